"""What `gridids data check` says of a capture: who is there, and what they say."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gridids_flwr.data.reading import cells
from gridids_flwr.data.reading.records import Records
from gridids_flwr.data.reading.roles import Role

MOST_LINES, MOST_WORDS = 25, 6
_USED = "source mac", "source ip", "protocol", "function", "channel", "service port", "decoded"


def describe(records: Records) -> Iterator[str]:
    times = records.times.seconds
    seconds = sum(np.ptp(times[records.origins == n]) for n in range(len(records.sources)))
    table = pa.table({name: cells.as_text(records.table[name]) for name in _USED})
    for name in ("source", "destination"):
        ip, mac = (cells.as_text(records.table[f"{name} {kind}"]) for kind in ("ip", "mac"))
        table = table.append_column(name, pc.if_else(pc.equal(ip, ""), mac, ip))

    def section(title: str, by: list[str], joint: str, *listed: str) -> Iterator[str]:
        groups = table.group_by(by, use_threads=False).aggregate(
            [([], "count_all"), *((name, "distinct") for name in listed)]
        )
        yield f"{title} ({len(groups):,}):"
        for group in groups.sort_by([("count_all", "descending")])[:MOST_LINES].to_pylist():
            count = group["count_all"]
            facts = [
                f"{count:,} message{'s' * (count > 1)}"
                + (f", {_rate(count / seconds)}" if seconds else "")
            ]
            facts += filter(None, (_some(group[f"{name}_distinct"]) for name in listed))
            yield f"  {joint.join(group[name] or 'unknown' for name in by)}: {'; '.join(facts)}"
        if len(groups) > MOST_LINES:
            yield f"  and {len(groups) - MOST_LINES:,} more"

    yield from section("Devices", ["source mac"], "", "source ip", "protocol")
    yield from section("Protocols", ["protocol"], "", "function")
    yield from section("Conversations", ["source", "destination"], " > ", "channel")
    roles = {name: role for source in records.sources for name, role in source.roles.items()}
    points = [name for name, role in roles.items() if role is Role.NUMBER]
    yield f"Values and counters ({len(points):,}): {_some(points) or 'none'}"
    unread = table.filter(pc.equal(table["decoded"], "no"))
    ports = pc.value_counts(unread["service port"]).to_pylist()
    commonest = _some([port["values"] for port in sorted(ports, key=lambda p: -p["counts"])])
    yield f"Not decoded: {len(unread) / len(table):.2%} of the messages" + (
        f", on ports {commonest}; name a protocol's port as in --ports modbus=5020"
        if commonest
        else ""
    )


def _rate(a_second: float) -> str:
    for unit, seconds in (("a second", 1), ("a minute", 60), ("an hour", 3600)):
        if a_second * seconds >= 1:
            return f"{a_second * seconds:,.1f} {unit}"
    return f"{a_second * 86400:.1f} a day"


def _some(words: list[str]) -> str:
    words = list(filter(None, words))
    more = f" and {len(words) - MOST_WORDS:,} more" if len(words) > MOST_WORDS else ""
    return ", ".join(words[:MOST_WORDS]) + more
