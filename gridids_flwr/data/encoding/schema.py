"""From the sites' surveys to one schema: each column's role, the vocabularies and the classes."""

from collections import ChainMap, Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import cast

import numpy as np

from gridids_flwr.data.encoding.encoder import Category, Encoder, Number
from gridids_flwr.data.encoding.survey import MAX_WORD_LENGTH, MAX_WORDS, ColumnFacts, Survey
from gridids_flwr.data.reading import cells, labels, names
from gridids_flwr.data.reading.block import check_width
from gridids_flwr.data.reading.captures.protocol import Decoding
from gridids_flwr.data.reading.decisions import Decisions
from gridids_flwr.data.reading.roles import INPUTS, Role
from gridids_flwr.data.reading.times import DateOrder
from gridids_flwr.data.sets import msu_ornl
from gridids_flwr.data.sets.settings import ColumnSettings, DataSettings
from gridids_flwr.errors import InputError, NoAnswerError
from gridids_flwr.keys import listed

MOST_LACKING = 0.25
TOO_FEW_LABELS = "too few labels to learn from, so training goes as with none"
_MAX_BANDS = 32
_REASONS = {
    Role.SECOND_LABEL: "a second label column",
    Role.FREE_TEXT: "identifier (nearly every value differs)",
    Role.LIST: "each cell is a list",
    Role.BINARY: "bytes that are no text",
    Role.COPY: "a copy of another column",
    Role.BLANK: "blank in every row",
    Role.IGNORED: "ignored as asked",
    Role.CHANNEL: "tells streams apart",
    Role.SITE: "names the site",
}


def agree_on_schema(surveys: Iterable[Survey], settings: DataSettings) -> Encoder:
    """The knots come from later passes."""
    sites = list(surveys)
    encoder = proposed(sites, settings)
    if settings.dataset == "table" and (why := nothing_to_learn(encoder, sites)):
        raise InputError(why)
    return encoder


def proposed(sites: list[Survey], settings: DataSettings) -> Encoder:
    if not sites:
        raise NoAnswerError("no site sent a usable summary")
    captures = all(site.capture for site in sites)
    sites, sites_left_out = (sites, {}) if captures else _alike(sites)
    if settings.dataset != "msu-ornl":
        return replace(_of_table(sites, settings.columns), sites_left_out=sites_left_out)
    shared = set.intersection(*(set(map(names.key, site.columns)) for site in sites))
    seen = [label for site in sites for label in site.labels]
    return replace(msu_ornl.schema(shared, seen, settings.labelling), sites_left_out=sites_left_out)


def _of_table(sites: list[Survey], settings: ColumnSettings) -> Encoder:
    by_key: dict[str, tuple[str, list[ColumnFacts]]] = {}
    for site in sites:
        for name, facts in site.columns.items():
            by_key.setdefault(names.key(name), (name, []))[1].append(facts)
    reports = dict(column for _, column in sorted(by_key.items()))
    captures = all(site.capture for site in sites)
    check_width(len(reports) if captures else 0)
    roles = {name: _role(own, 0 if captures else len(sites)) for name, own in reports.items()}
    numbers = [name for name, role in roles.items() if role is Role.NUMBER]
    categories = [name for name, role in roles.items() if role in INPUTS[1:]]

    rows, patterns = sum(site.rows for site in sites), tuple(listed(settings.normal))
    classes, normal = labels.agree([site.labels for site in sites], patterns, rows)
    left_out = {
        name: _REASONS.get(role, f"identifier ({role})")
        for name, role in roles.items()
        if role not in (*INPUTS, Role.LABEL)
    }
    for name, role in roles.items():
        if role is Role.UNSHARED:
            left_out[name] = f"only {len(reports[name])} of {len(sites)} sites have it"
        elif role is Role.LABEL and not classes:
            left_out[name] = TOO_FEW_LABELS
    bins = int(np.clip(max(rows, 0) ** 0.5 / 4, 8, 32))
    gap_words = _vocabulary([facts for name in numbers for facts in reports[name]])
    return Encoder(
        numbers=tuple(_number(name, bins, reports[name]) for name in numbers),
        categories=tuple(Category(name, _vocabulary(reports[name])) for name in categories),
        classes=classes,
        normal=normal,
        positional=tuple(listed(settings.columns)),
        left_out=left_out,
        decisions=Decisions(
            roles=roles,
            normal=patterns,
            gap_words=tuple(sorted({word.lower() for word in gap_words})),
            time=Counter(site.time for site in sites).most_common(1)[0][0],
            dates=cast(DateOrder | None, settings.dates),
            zone=settings.zone,
            by_order=settings.time == "rows",
            stream=tuple(listed(settings.stream)),
            decoding=Decoding.of(settings.protocols, settings.ports) if captures else None,
        ),
    )


def _role(reports: list[ColumnFacts], sites: int) -> Role:
    """What most sites say. In a tie, a column is rather left out than made an input."""
    telling = [facts for facts in reports if not _shows_nothing(facts)]
    telling = telling or [facts for facts in reports if facts.kind != Role.BLANK]
    votes = Counter(Role(facts.kind) if facts.kind in Role else Role.ID for facts in telling)
    role = max(sorted(votes), key=lambda r: (votes[r], r not in INPUTS), default=Role.BLANK)
    return Role.UNSHARED if len(reports) < sites and role is not Role.LABEL else role


def _shows_nothing(facts: ColumnFacts) -> bool:
    """A tag that is dead at one site, or a label that is always Normal, looks like a category."""
    if facts.kind != Role.CATEGORY or not facts.words:
        return facts.kind == Role.BLANK
    return all(cells.is_gap(word) or word == "normal" for word in facts.words)


def nothing_to_learn(encoder: Encoder, sites: list[Survey]) -> str | None:
    remedy = "export more columns, or name one that is left out with --keep"
    if not encoder.columns:
        return f"the sites share no column to train on; {remedy}"
    keys = set(map(names.key, encoder.columns))
    reports = (f for site in sites for name, f in site.columns.items() if names.key(name) in keys)
    if all(facts.constant or facts.kind not in INPUTS for facts in reports):
        some = ", ".join(map(repr, encoder.columns[:5]))
        return f"nothing to learn from: every input ({some}) is constant; {remedy}"
    return None


def _number(name: str, bins: int, reports: list[ColumnFacts]) -> Number:
    """Where only its last digits vary, its knots for now show the first pass where to look."""
    bands = {(facts.band.low, facts.band.width) for facts in reports if facts.band}
    sane = sorted(band for band in bands if all(abs(part) < 1e30 for part in band))
    steps = (-256, -16, -1, 0, 1, 2, 16, 256)
    edges = {low + step * width for low, width in sane[:_MAX_BANDS] for step in steps}
    return Number(name, bins, tuple(sorted(edges)), precise=bool(edges))


def _alike(sites: list[Survey]) -> tuple[list[Survey], dict[int, str]]:
    """Those that have three quarters of the usual inputs, and what each of the others lacks. A
    site with another table must not take the others' columns away."""
    inputs = [
        {names.key(name): name for name, facts in site.columns.items() if facts.kind in INPUTS}
        for site in sites
    ]
    holders, spellings = Counter(key for own in inputs for key in own), ChainMap(*inputs)
    usual = {key for key, count in holders.items() if 2 * count > len(sites)}
    alike, left_out = [], {}
    for site in sites:
        lacking = sorted(usual - set(map(names.key, site.columns)))
        if len(lacking) <= MOST_LACKING * len(usual):
            alike.append(site)
        else:
            left_out[site.site] = (
                f"it lacks {len(lacking)} of the {len(usual)} inputs that most sites have, "
                f"such as {spellings[lacking[0]][:MAX_WORD_LENGTH]!r}"
            )
    if not alike:
        raise InputError("every site lacks over a quarter of the inputs that most sites have")
    return alike, left_out


def _vocabulary(reports: list[ColumnFacts]) -> tuple[str, ...]:
    """Words by their summed shares, so that every site has the same say."""
    shares: dict[str, float] = {}
    for facts in reports:
        total = max(sum(facts.words.values()), 1)
        for word, count in facts.words.items():
            shares[word] = shares.get(word, 0) + count / total
    return tuple(sorted(sorted(shares, key=lambda word: (-shares[word], word))[:MAX_WORDS]))
