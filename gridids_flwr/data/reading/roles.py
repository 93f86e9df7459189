"""What a column is for, and what a header's names say about that."""

import re
from collections.abc import Iterable
from enum import StrEnum
from functools import lru_cache

from gridids_flwr.data.reading import names


class Role(StrEnum):
    NUMBER = "number"
    CATEGORY = "category"
    SERVICE_PORT = "service port"  # the third kind of input; no role below is one
    LABEL = "label"
    SECOND_LABEL = "second label"
    TIME = "time"
    SOURCE_ADDRESS = "source address"
    SOURCE_MAC = "source MAC"
    SOURCE_PORT = "source port"
    DESTINATION_ADDRESS = "destination address"
    DESTINATION_MAC = "destination MAC"
    DESTINATION_PORT = "destination port"  # of one message: a reply goes to the client's port
    ADDRESS = "address"
    CHANNEL = "channel"  # tells streams between the same two addresses apart
    ID = "id"
    ROW_NUMBER = "row number"
    FREE_TEXT = "free text"
    LIST = "list"
    BINARY = "binary"
    COPY = "copy"
    BLANK = "blank"
    IGNORED = "ignored"
    SITE = "site"
    UNSHARED = "unshared"


INPUTS = (Role.NUMBER, Role.CATEGORY, Role.SERVICE_PORT)

# The patterns match `names.key`, in which "source" is "src" and "destination" is "dst".
_LAYER = "(id|ip|ipv4|ipv6|l4|tcp|udp|eth|ether|flow|wscol|in|out)?"
_SOURCE, _DESTINATION = "(src|orig|client|sender)", "(dst|dest|resp|server|receiver)"
_ADDRESS = "((ip|ipv4|ipv6|4|6)?(addr|address)?|ips|h|host)"
_MAC = "(mac|macs|macaddr|macaddress|l2addr)"
_PORT = "(port|pt|p|transportport|portnumber)"
_UNIT = "(s|sec|secs|seconds|ms|msec|milliseconds|us|microseconds|ns|nanoseconds|min|h)"
_CLOCK = (
    "(start|end|first|last|stop|s|l|event|frame|unix|epoch|utc|gmt|local|gps|sample|log|record"
    "|relative|rel|elapsed|absolute|abs|sim|simulation|system|device|src|server|wscol)"
)
_NAMED = {
    Role.TIME: f"{_CLOCK}?(ts|time|date|datetime|dateandtime|timestamp)"
    f"(epoch|relative|utc|gmt|local|ofday)?{_UNIT}?(utc)?|timestamp.*|.*timestamp"
    f"|.*(first|last)seen{_UNIT}?|flow(start|end){_UNIT}?|t(first|last)|(first|last)switched"
    f"|(sys)?uptime{_UNIT}?|epoch{_UNIT}?|utc|fracsec|millitm|tstamp",
    Role.SOURCE_MAC: f"{_LAYER}({_SOURCE}|s){_MAC}|(eth|mac)src",
    Role.DESTINATION_MAC: f"{_LAYER}({_DESTINATION}|d|r){_MAC}|(eth|mac)dst",
    Role.SOURCE_ADDRESS: f"{_LAYER}(src{_ADDRESS}|{_SOURCE}(?=.){_ADDRESS})|s(ips?|addr|address)",
    Role.DESTINATION_ADDRESS: f"{_LAYER}(dst{_ADDRESS}|{_DESTINATION}(?=.){_ADDRESS})"
    "|[dr](ips?|addr|address)",
    Role.SOURCE_PORT: f"{_LAYER}({_SOURCE}{_PORT}|s(port|pt))",
    Role.SERVICE_PORT: f"{_LAYER}({_DESTINATION}{_PORT}|(d|ds|r|service)port|dpt)|port",
    Role.ADDRESS: "(src|dst)oui",
    Role.ID: "(flow|record|event|session|conn|connection|community|row|pkseq|tx|parent)?"
    "(id|uid|uuid|guid)|fuid|tunnelparents",
    Role.ROW_NUMBER: r"unnamed\d*|index|idx|row|(row|frame)(no|num|number)|no|indexlevel\d+"
    "|pcapcnt",
}
# Names that mean this only beside their fellows: elsewhere SP is a set point, and DP a pressure.
_TOGETHER = {
    ("sa", "da"): {
        "sa": Role.SOURCE_ADDRESS,
        "da": Role.DESTINATION_ADDRESS,
        "sp": Role.SOURCE_PORT,
        "dp": Role.SERVICE_PORT,
        "ismc": Role.SOURCE_MAC,
        "odmc": Role.DESTINATION_MAC,
        **dict.fromkeys(("te", "tr"), Role.TIME),
        **dict.fromkeys(("idmc", "osmc", "nh", "nhb", "ra"), Role.ADDRESS),
    },
    ("idrespp", "dstp"): {"dstp": Role.DESTINATION_PORT},
    ("year", "month", "day"): dict.fromkeys(
        ("year", "month", "day", "hour", "minute", "second"), Role.TIME
    ),
    ("soc", "fracsec"): {"soc": Role.TIME},
}


@lru_cache(maxsize=8192)
def of_name(name: str) -> Role | None:
    key = names.key(name)
    return next((role for role, pattern in _NAMED.items() if re.fullmatch(pattern, key)), None)


def by_name(columns: Iterable[str]) -> dict[str, Role]:
    """The role of each column whose name tells it."""
    keys = {name: names.key(name) for name in columns}
    present, special = set(keys.values()), dict[str, Role]()
    for fellows, meanings in _TOGETHER.items():
        if present.issuperset(fellows):
            special |= meanings
    return {name: role for name, key in keys.items() if (role := special.get(key) or of_name(name))}
