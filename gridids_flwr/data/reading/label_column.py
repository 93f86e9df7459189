"""Finding the label column, and any second one, by names and values together."""

import re
from collections.abc import Collection, Sequence
from enum import IntEnum

import pyarrow as pa
import pyarrow.compute as pc

from gridids_flwr.data.reading import cells, labels, names
from gridids_flwr.data.reading.cells import Column
from gridids_flwr.errors import InputError

_LABEL = re.compile(
    r"((?!.*(flow|mpls)label)\w*label|marker|class|attack|isattack|attack(cat|category|type|name|class)"
    r"|(is)?malicious|groundtruth)\d?"
)
_FLAG = re.compile(  # with a 0 or 1 in it, this can be nothing but a label
    r".*(attack|malicious|(?<!flow)(?<!mpls)label).*|lable.*|(is|has)?(att|atk|anomaly|anomalous"
    r"|intrusion|(ab)?normal|benign|malware|tampered|compromised|spoofed|injected)(flag)?"
)
_HINT = re.compile(f"{_FLAG.pattern}|.*(anomal|intrusion|benign).*|(att|atk)(type|id)|difficulty")
_COMMON = "type|category|subcategory|target|outcome|result|threat|y"
_COMMON_WITH_WORDS = re.compile(
    f"{_COMMON}|status|state|event(type)?|condition|scenario|tag|verdict|truth|classification|flag"
)
_COMMON_WITH_FLAGS = re.compile(
    "target|outcome|result|threat|y(true)?|gt|verdict|truth|classification"
)
_ATTACK = re.compile(
    "attack|malicious|anomal|abnormal|intrusion|^d?dos|scan$|flood|inject|replay|spoof|mitm|probe"
    "|exploit|botnet|bruteforce|^fdia?$|tamper|malware|backdoor|masquerad|recon(naissance)?$"
)
_FLAGS = {"0", "1", "-1", "true", "false", "t", "f", "yes", "no"}
_LEGEND = re.compile(r"(-?\d+)\s*[:=]\s*([^\W\d][^,;/()\[\]]*)")


class _Standing(IntEnum):
    NONE = 0
    POSSIBLE = 1  # may as well be a measurement
    SUSPECT = 2  # no input, though it may not be the label
    LIKELY = 3
    NAMED = 4
    CALLED_LABEL = 5


def named_as_label(name: str) -> bool:
    return any(pattern.fullmatch(names.key(name)) for pattern in (_LABEL, _HINT))


def find(
    table: pa.Table, candidates: Collection[str], asked: str | None, kept: Collection[str] = ()
) -> tuple[str | None, list[str]]:
    """The label column among `candidates`, or the one `asked` for, and the further ones."""
    standings = {name: _standing(name, table[name]) for name in candidates}
    if asked:
        label = names.find(asked, table.column_names)
    else:
        label = _best({n: s for n, s in standings.items() if n not in kept or s >= _Standing.NAMED})
    further = [
        name
        for name, standing in standings.items()
        if standing >= _Standing.SUSPECT
        or (standing and label and cells.follows(table[name], cells.as_words(table[label])[1]))
    ]
    return label, [name for name in further if name != label]


def _best(standings: dict[str, _Standing]) -> str | None:
    highest = max(standings.values(), default=_Standing.NONE)
    best = [name for name, standing in standings.items() if standing == highest]
    if not highest:
        return None
    if highest < _Standing.LIKELY:
        raise InputError(
            f"column {best[0]!r} may be the label; say so with --label {best[0]!r}, "
            "or else give --label none"
        )
    if len(best) > 1:
        raise InputError(
            f"{' and '.join(map(repr, best[:4]))} could each be the label; choose with --label"
        )
    return best[0]


def _standing(name: str, column: Column) -> _Standing:
    key = names.key(name)
    if _LABEL.fullmatch(key):
        return _Standing.CALLED_LABEL if key == "label" else _Standing.NAMED
    # Suricata's anomaly.* fields tell of a packet that broke its protocol.
    hinted = bool(_HINT.fullmatch(key)) and not name.startswith("anomaly.")
    if cells.is_numeric(column) and not hinted and not _COMMON_WITH_FLAGS.fullmatch(key):
        return _Standing.NONE
    if (
        len(pc.unique(column[:2000])) > labels.MAX_CLASSES
        or len(distinct := pc.unique(column)) > labels.MAX_CLASSES
    ):
        return _Standing.NONE
    written = cells.as_text(distinct)
    words = {labels.key(word) for word in written.to_pylist() if not labels.is_blank(word)}
    benign = words.intersection(labels.BENIGN_WORDS)
    attacks = {word for word in words - benign if _ATTACK.search(word)}
    flags = words and words <= _FLAGS and _FLAG.fullmatch(key)
    if flags or "benign" in words or (benign and (attacks or hinted)):
        return _Standing.LIKELY
    if hinted:  # a score or a rate is a measurement
        return (
            _Standing.NONE
            if (cells.as_numbers(written)[0] % 1 > 0).any() or not words
            else _Standing.SUSPECT
        )
    if ("normal" in words and re.fullmatch(_COMMON, key)) or words.intersection(
        labels.ATTACK_WORDS
    ):
        return _Standing.SUSPECT
    in_words = (benign or attacks - {"anomaly"}) and _COMMON_WITH_WORDS.fullmatch(key)
    in_flags = words <= _FLAGS and _COMMON_WITH_FLAGS.fullmatch(key)
    return _Standing.POSSIBLE if len(words) > 1 and (in_words or in_flags) else _Standing.NONE


def read(name: str, column: Column, normal: Sequence[str]) -> Column:
    """The column's labels, in words where its name says what its codes mean."""
    legend = {labels.key(code): word.strip() for code, word in _LEGEND.findall(name)}
    if re.fullmatch("(is)?(normal|benign)(flag)?", names.key(name)):
        legend = dict.fromkeys(("1", "true", "t", "yes"), "normal")
        legend |= dict.fromkeys(("0", "false", "f", "no"), "attack")
    if any(labels.key(pattern) in legend for pattern in normal):
        legend = {}  # the user speaks of the codes
    blank_is_benign = labels.names_blank(normal)
    if not legend and not blank_is_benign:
        return cells.whole(cells.as_text(column))
    words, positions = cells.as_words(column)
    meant = [
        "normal"
        if blank_is_benign and labels.is_blank(word)
        else legend.get(labels.key(word), word)
        for word in words.to_pylist()
    ]
    return pa.array(meant, pa.string()).take(positions)
