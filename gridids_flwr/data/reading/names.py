"""Column names: when two spellings mean the same column, and what a name says of its role."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from unicodedata import normalize

# CICFlowMeter shortened its words between versions, and reordered a few names.
_SHORT = {
    **dict.fromkeys(("packet", "packets", "pkts"), "pkt"),
    **dict.fromkeys(("bytes", "byts"), "byt"),
    "total": "tot",
    "length": "len",
    "forward": "fwd",
    "backward": "bwd",
    "count": "cnt",
    "source": "src",
    "destination": "dst",
    "average": "avg",
    "segment": "seg",
    "of": "",
    "variance": "var",
    "cwe": "cwr",
    "bulk": "b",
    "blk": "b",
    "%": "pct",
    "+": "plus",
}
_NARROW = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)}  # full-width letters and digits
_REORDERED = {
    "minpktlen": "pktlenmin",
    "maxpktlen": "pktlenmax",
    "avgpktsize": "pktsizeavg",
    "minsegsizefwd": "fwdsegsizemin",
    "actdatapktfwd": "fwdactdatapkt",
    **{
        old.format(way): new.format(way)
        for way in ("fwd", "bwd")
        for old, new in (
            ("avg{}segsize", "{}segsizeavg"),
            ("{}avgbytb", "{}bytbavg"),
            ("{}avgpktb", "{}pktbavg"),
            ("{}avgbrate", "{}brateavg"),
            ("initwinbyt{}", "init{}winbyt"),
            ("{}initwinbyt", "init{}winbyt"),
            ("{}pktlentot", "totlen{}pkt"),
        )
    },
}


@lru_cache(maxsize=8192)
def key(name: str) -> str:
    """What is left of a name without its case, padding, punctuation and abbreviations."""
    words = re.findall(
        r"[^\W_]+|[%+]",
        re.sub(
            r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", normalize("NFC", name).translate(_NARROW)
        ).casefold(),
    )
    joined = "".join(_SHORT.get(word, word) for word in words)
    return _REORDERED.get(joined, joined)


def distinct(names: Iterable[str]) -> list[str]:
    """Names without padding; a repeated one is numbered, as pandas does it."""
    seen: Counter[str] = Counter()
    result = []
    for position, given in enumerate(names):
        name = given.strip() if key(given) else f"Unnamed: {position}"
        result.append(f"{name}.{seen[key(name)]}" if seen[key(name)] else name)
        seen[key(name)] += 1
    return result


def find(name: str, among: Iterable[str]) -> str | None:
    """The spelling that `among` has for this column."""
    return next((other for other in among if key(other) == key(name)), None)


def natural_order(name: str) -> list[str]:
    """A sort key that puts site2 before site10."""
    return [
        part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name.casefold())
    ]
