"""What labels mean: which are blank, which are benign, and which spell the same class."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from unicodedata import normalize

import numpy as np

from gridids_flwr.arrays import Array
from gridids_flwr.data.reading import cells, names
from gridids_flwr.errors import InputError

MAX_CLASSES = 200
BLANK = "(blank)"  # how --normal names the blank label
ENOUGH_BENIGN = 200
# All of these are as `key` spells them.
NORMAL_WORDS = ("normal", "benign", "noattack", "nonattack", "notattack", "legitimate")
BENIGN_WORDS = (*NORMAL_WORDS, "natural", "noevents")
ATTACK_WORDS = ("attack", "malicious")
_NO, _YES = ("0", "false", "f", "no"), ("1", "true", "t", "yes")
_NOTHING = ("-", "none")  # benign, unless another label says that
_ANY_BENIGN, _ANY_ATTACK = (*NORMAL_WORDS, *_NO, *_NOTHING), (*ATTACK_WORDS, *_YES)
_PLACEHOLDER = re.compile(
    r"|\?+|na|nan|null|nil|empty|blank|tbd|todo|-999+|unknown|undefined|unclassified|unassigned"
    r"|(no|needs?manual|missing)label|(un|not)labell?ed"
)


@lru_cache(maxsize=4096)
def key(label: str) -> str:
    """What is left of a label without its case, spaces and punctuation."""
    word = normalize("NFKC", label).strip().casefold()
    if number := re.fullmatch(r"(?:\+|(-))?(\d+)(?:\.0*)?", word):
        return "".join(number.groups(""))
    return re.sub(r"(?<=\d)([\W_])[\W_]*(?=\d)|[\W_]+", lambda m: "." if m[1] else "", word) or word


def is_blank(label: str) -> bool:
    return bool(_PLACEHOLDER.fullmatch(key(label)))


def names_blank(normal: Sequence[str]) -> bool:
    return any(key(pattern) in ("", "blank", "empty") for pattern in normal)


def is_benign(label: str, normal: Sequence[str] = ()) -> bool:
    """By the patterns of --normal, or without them by the usual words."""
    if not normal:
        return key(label) in (*BENIGN_WORDS, *_NO, *_NOTHING)
    return any(_matches(label, pattern) for pattern in normal)


def _matches(label: str, pattern: str) -> bool:
    if names_blank([pattern]):
        return key(label) == "normal"  # what a blank is read as, then
    if "*" in pattern or "?" in pattern:
        return fnmatchcase(label.strip().casefold(), pattern.casefold().replace("[", "[[]"))
    return key(label) == key(pattern)


def count(column: cells.Column) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for label, rows in cells.counted_words(column).items():
        if label.strip():
            counts[label.strip()[:200]] += rows
    if len(counts) > MAX_CLASSES:
        raise InputError(
            f"the label column has over {MAX_CLASSES} values; name the right one with --label"
        )
    return dict(counts)


def agree(
    sites: Iterable[Mapping[str, int]], normal: Sequence[str], rows: int
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The classes and the benign ones, from each site's counts of labels among `rows` in all.

    There are none if the labels are too few to learn from.
    """
    spelt: dict[str, str] = {}
    counts: Counter[str] = Counter()
    for site in sites:
        blanks = _blanks(site, normal)
        for label in sorted(site, key=lambda label: (-site[label], label)):
            if label not in blanks:
                if "\ufffd" in spelt.setdefault(key(label), label):  # from a file that is not UTF-8
                    spelt[key(label)] = label
                counts[key(label)] += site[label]
    benign = [word for word, label in spelt.items() if is_benign(label, normal)]
    _check_benign(list(spelt.values()), normal)
    attacks = [word for word in spelt if word not in benign]
    unlabelled = rows - sum(counts[word] for word in spelt)
    if not attacks or sum(counts[word] for word in benign) < min(ENOUGH_BENIGN, unlabelled / 5):
        return (), ()
    # Words that say no more than "benign" or "attack" are one class each.
    for synonyms, among in ((_ANY_BENIGN, benign), (_ANY_ATTACK, attacks)):
        for word in [word for word in synonyms if word in among][1:]:
            del spelt[word]
    ordered = sorted(spelt.values(), key=lambda label: names.natural_order(cells.label_word(label)))
    classes = tuple(ordered[:MAX_CLASSES])
    return classes, tuple(label for label in classes if key(label) in benign)


def _blanks(labels: Collection[str], normal: Sequence[str]) -> set[str]:
    """Those of one holder's labels that say nothing."""
    said = any(is_benign(label, normal) and key(label) not in _NOTHING for label in labels)
    return {
        label
        for label in labels
        if (is_blank(label) or (said and key(label) in _NOTHING))
        and not (normal and label.strip() and is_benign(label, normal))
    }


def _check_benign(labels: list[str], normal: Sequence[str]) -> None:
    unmatched = [pattern for pattern in normal if not any(_matches(x, pattern) for x in labels)]
    if labels and (unmatched or not any(is_benign(label, normal) for label in labels)):
        listed = ", ".join(map(repr, sorted(labels, key=names.natural_order)[:12]))
        asked = (
            f"normal={unmatched[0]!r} does not match"
            if normal
            else "cannot tell the benign one among"
        )
        raise InputError(
            f"{asked} the labels {listed}; name it with --normal, which takes patterns with *, "
            f"and '{BLANK}' for an empty label"
        )


def codes(
    column: cells.Column,
    classes: Sequence[str],
    benign: Sequence[str],
    normal: Sequence[str],
    *,
    other: int,
) -> Array:
    """Each label's position in `classes`: -1 for a blank, and `other` for an attack of no class.

    `benign` are the benign classes, and `normal` the patterns that they were found by.
    """
    exact = {cells.label_word(name): code for code, name in enumerate(classes)}
    alike = {key(name): code for code, name in enumerate(classes)}
    plainest = min(benign, key=lambda name: key(name) not in _ANY_BENIGN, default=None)
    any_attack = (alike.get(word) for word in _ANY_ATTACK)
    attack = next((c for c in any_attack if c is not None and classes[c] not in benign), other)

    counts_from_one = any(key(name) in _YES for name in (*benign, *normal))  # then 0 is not benign
    words, positions = cells.as_words(column)
    blanks = _blanks(written := words.to_pylist(), normal)

    def code(label: str) -> int:
        word = key(label)
        if (known := exact.get(cells.label_word(label), alike.get(word))) is not None:
            return known
        if label in blanks:
            return -1
        usual = is_benign(label) and not (word in _NO and counts_from_one)
        if plainest and (usual or (normal and is_benign(label, normal))):
            return classes.index(plainest)
        return attack if word in _ANY_ATTACK else other

    return np.array(list(map(code, written)), np.int32)[positions]
