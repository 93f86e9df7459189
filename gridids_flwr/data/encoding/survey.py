"""The first summary of a user's table, from which sites agree on its types and classes."""

from collections import ChainMap, Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow.compute as pc

from gridids_flwr.arrays import Array
from gridids_flwr.data.encoding.encoder import Category, Encoder, Number
from gridids_flwr.data.reading import cells, names
from gridids_flwr.data.reading.cells import Column
from gridids_flwr.data.reading.layout import MAX_COLUMNS
from gridids_flwr.data.reading.records import Records
from gridids_flwr.data.sets import msu_ornl
from gridids_flwr.data.sets.settings import DataSettings
from gridids_flwr.errors import InputError, NoAnswerError
from gridids_flwr.keys import listed
from gridids_flwr.wire import MalformedError

MIN_WORD_COUNT = 3
MAX_WORDS = 100
MAX_WORD_LENGTH = 200
MAX_CLASSES = 200
MOST_LACKING = 0.25
_INPUTS = ("number", "category")
BENIGN = ("normal", "benign", "natural", "noevents", "no attack", "none", "-", "0", "false")
_LOOKS = {
    "address": r"(?i)^\s*(\d{1,3}(\.\d{1,3}){3}"
    r"|[\da-f]{0,4}([:-][\da-f]{0,4}){3,7}|\w*::[\w:]*)\s*$",
    "time": r"^\s*(\d{1,4}[-/. ]\w{1,9}[-/. ]\d{1,4}|\d{1,2}:\d\d|[A-Z][a-z]+ \d{1,2}, \d{4})",
}
_IDENTIFIERS = ("time", "source address", "destination address", "source port", "id", "row number")


@dataclass(frozen=True)
class ColumnFacts:
    kind: str  # "number", "category", "blank", or the reason to leave it out
    words: dict[str, int]


@dataclass(frozen=True)
class Survey:
    rows: int
    columns: dict[str, ColumnFacts]
    labels: dict[str, int]
    site: int = -1  # by its own word, and only to name it

    def __post_init__(self) -> None:
        lists = [self.labels, *(facts.words for facts in self.columns.values())]
        if len(self.columns) > MAX_COLUMNS or max(map(len, lists)) > MAX_CLASSES:
            raise MalformedError("a survey past the limits")

    @classmethod
    def of_names(cls, columns: Iterable[str], site: int) -> Survey:
        """Only the names of the columns, which no row can change."""
        return cls(0, dict.fromkeys(columns, ColumnFacts("number", {})), {}, site)


def survey(rows: Records, settings: DataSettings) -> Survey:
    columns = {}
    for name in rows.table.column_names:
        kind = _kind(name, rows.table[name], settings)
        columns[name] = ColumnFacts(
            kind, _common_words(rows.table[name]) if kind == "category" else {}
        )
    return Survey(len(rows), columns, count_labels(rows.labels))


def count_labels(column: Column) -> dict[str, int]:
    words, positions = cells.as_words(column)
    counts = np.bincount(positions, minlength=len(words)).tolist()
    labels: Counter[str] = Counter()
    for word, count in zip(words.to_pylist(), counts, strict=True):
        if word.strip():
            labels[word.strip()[:MAX_WORD_LENGTH]] += count
    if len(labels) > MAX_CLASSES:
        raise InputError(
            f"the label column has over {MAX_CLASSES} values; name the right one with --label"
        )
    return dict(labels)


def _kind(name: str, column: Column, settings: DataSettings) -> str:
    role = names.role(name)
    if names.find(name, listed(settings.columns.ignore)):
        return "ignored as asked"
    if names.find(name, listed(settings.columns.site_column)):
        return "names the site"
    values, unreadable = cells.as_numbers(column)
    numeric = unreadable is None
    if numeric and np.isnan(values).all():
        return "blank"
    kind = "number" if numeric and role != "service port" else "category"
    if names.find(name, listed(settings.columns.keep)):
        return kind
    if role in _IDENTIFIERS:
        return f"identifier ({role})"
    if role == "label" or (
        role == "possible label" and {"normal", "benign"} & set(_common_words(column))
    ):
        return "a second label column"
    looks = _numbers_look_like(values) if numeric else _words_look_like(column)
    return f"identifier ({looks})" if looks else kind


def _numbers_look_like(values: Array) -> str | None:
    if len(values) < 30 or not np.isfinite(values).all():
        return None
    # A site holds some of a file's rows, in order, so a row counter rises with gaps.
    steps = np.diff(values)
    if (steps > 0).all() and (values % 1 == 0).all() and values[0] >= 0 and steps.min() == 1:
        return "row number"
    for unit in (1, 1e3, 1e6, 1e9):
        if ((values > 9e8 * unit) & (values < 2.5e9 * unit)).all() and (steps >= 0).mean() > 0.9:
            return "time"
    return None


def _words_look_like(column: Column) -> str | None:
    words, positions = cells.as_words(column)
    for looks, pattern in _LOOKS.items():
        if cells.to_numpy(pc.match_substring_regex(words, pattern))[positions].mean() > 0.8:
            return looks
    return "nearly every value differs" if len(words) > max(50, 0.9 * len(column)) else None


def _common_words(column: Column) -> dict[str, int]:
    words, positions = cells.as_words(column)
    counts: Counter[str] = Counter()
    for word, count in zip(words.to_pylist(), np.bincount(positions).tolist(), strict=True):
        counts[cells.category_word(word)] += count
    common = sorted(counts.items(), key=lambda item: (-item[1], item[0]))[:MAX_WORDS]
    return {w: n for w, n in common if n >= MIN_WORD_COUNT and len(w) <= MAX_WORD_LENGTH}


def agree_on_schema(surveys: Iterable[Survey], settings: DataSettings) -> Encoder:
    """Columns, types, vocabularies and classes. The knots come from later passes."""
    sites = list(surveys)
    if not sites:
        raise NoAnswerError("no site sent a usable summary")
    sites, sites_left_out = _alike(sites)
    if settings.dataset == "msu-ornl":
        shared = set.intersection(*(set(map(names.key, site.columns)) for site in sites))
        labels = [label for site in sites for label in site.labels]
        schema = msu_ornl.schema(shared, labels, settings.labelling)
        return replace(schema, sites_left_out=sites_left_out)
    columns: dict[str, tuple[str, list[ColumnFacts]]] = {}
    for site in sites:
        for name, facts in site.columns.items():
            columns.setdefault(names.key(name), (name, []))[1].append(facts)
    numbers, categories, left_out = [], [], {}
    for _, (name, reports) in sorted(columns.items()):
        kinds = Counter(facts.kind for facts in reports if facts.kind != "blank")
        kind = max(sorted(kinds), key=kinds.__getitem__, default="blank in every row")
        if len(reports) < len(sites):
            left_out[name] = f"only {len(reports)} of {len(sites)} sites have it"
        elif kind == "number":
            numbers.append(name)
        elif kind == "category":
            categories.append(Category(name, _vocabulary(reports)))
        else:
            left_out[name] = kind
    if not numbers and not categories:
        raise InputError("the sites share no column to train on")
    classes, normal = agree_on_classes([site.labels for site in sites], settings)
    bins = int(np.clip(sum(site.rows for site in sites) ** 0.5 / 4, 8, 32))
    return Encoder(
        numbers=tuple(Number(name, bins) for name in numbers),
        categories=tuple(categories),
        classes=classes,
        normal=normal,
        left_out=left_out,
        sites_left_out=sites_left_out,
    )


def _alike(sites: list[Survey]) -> tuple[list[Survey], dict[int, str]]:
    """Those that have three quarters of the usual inputs, and what each of the others lacks. A
    site with another table must not take the others' columns away."""
    inputs = [
        {names.key(name): name for name, facts in site.columns.items() if facts.kind in _INPUTS}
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


def agree_on_classes(
    sites: list[dict[str, int]], settings: DataSettings
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """All classes, and the benign ones, from each site's counts of labels."""
    spellings: dict[str, str] = {}
    for site in sites:
        for label in sorted(site, key=lambda label: (-site[label], label)):
            spellings.setdefault(cells.label_word(label), label)
    ordered = sorted(spellings, key=names.natural_order)[:MAX_CLASSES]
    classes = tuple(spellings[word] for word in ordered)
    benign = [cells.label_word(word) for word in listed(settings.columns.normal)]
    if not benign:
        # "0" or "-" is taken for benign only where no label says so in words.
        in_words = [word for word in BENIGN[:5] if word in spellings]
        benign = in_words or [word for word in BENIGN[5:] if word in spellings]
        if len(benign) > 1 and benign[0] in BENIGN[5:]:
            benign = []
    normal = tuple(name for name in classes if cells.label_word(name) in benign)
    if classes and (not normal or len(normal) < len(set(benign))):
        asked = (
            f"normal={settings.columns.normal!r} does not match"
            if settings.columns.normal
            else "cannot tell the benign one among"
        )
        raise InputError(
            f"{asked} the labels {', '.join(map(repr, classes[:12]))}; name it with --normal"
        )
    return classes, normal
