"""Column names: when two spellings mean the same column, and what a name says of its role."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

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
_SOURCE = "(src|s|orig|idorig|client|ipv4src|ipsrc)"
_TARGET = "(dst|dest|d|resp|idresp|server|ipv4dst|ipdst)"
_ADDRESS = "(ip|ipaddr|ipaddress|addr|address|h|host|mac)"
_ROLES = {
    "time": r"ts|time|date|datetime|(start|end|last|s|l|event|frame|unix)time(epoch|stamp)?"
    r"|timestamp\w*|(first|last)seen",
    "source address": f"{_SOURCE}{_ADDRESS}|src|ipsrc",
    "destination address": f"{_TARGET}{_ADDRESS}|dst|ipdst",
    "source port": f"(l4|tcp|udp)?{_SOURCE}(port|pt)|idorigp",
    "service port": f"(l4|tcp|udp)?({_TARGET}|service)(port|pt)|idrespp|port",
    "id": r"(flow|record|event|session|conn|connection|community|row|pkseq)?(id|uid|uuid|guid)"
    r"|tunnelparents",
    "row number": r"unnamed\d*|index|idx|row|row(no|num|number)|no",
    "label": r"(\w*label|marker|class|attack|isattack|attack(cat|category|type|name|class)"
    r"|(is)?malicious|difficulty|groundtruth)\d?",
    "possible label": r"type|category|subcategory|target|outcome|result|threat|y",
}


@lru_cache(maxsize=8192)
def key(name: str) -> str:
    """What is left of a name without its case, padding, punctuation and abbreviations."""
    words = re.findall(
        r"[^\W_]+|[%+]", re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", name).casefold()
    )
    joined = "".join(_SHORT.get(word, word) for word in words)
    return _REORDERED.get(joined, joined)


@lru_cache(maxsize=8192)
def role(name: str) -> str | None:
    """What the name alone says that a column is, such as "source address"."""
    return next(
        (role for role, pattern in _ROLES.items() if re.fullmatch(pattern, key(name))), None
    )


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
