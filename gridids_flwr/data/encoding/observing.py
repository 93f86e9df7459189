"""From a table to what the temporal models see of it, for training and detection alike."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gridids_flwr.arrays import Array
from gridids_flwr.data.encoding.encoder import Encoder
from gridids_flwr.data.reading import addresses, cells, names, roles
from gridids_flwr.data.reading.cells import Column
from gridids_flwr.data.reading.decisions import Decisions
from gridids_flwr.data.reading.records import Records, by_key
from gridids_flwr.data.reading.roles import Role
from gridids_flwr.temporal.budget import RECORD_SECONDS
from gridids_flwr.temporal.kinds import Columns
from gridids_flwr.temporal.observations import Observations, Words, key_of
from gridids_flwr.temporal.period import Period

_SEQUENCE_NUMBER = re.compile(r"seq|sq|cnt|counter|ctr|trans")
_ENDS = {
    "source": (Role.SOURCE_ADDRESS, Role.SOURCE_MAC),
    "target": (Role.DESTINATION_ADDRESS, Role.DESTINATION_MAC),
}
# Of grid and plant protocols, besides those under 1024.
_SERVICES = (1883, 2404, 4712, 4713, 4840, 8883, 19998, 19999, 20000, 44818, 47808)


def columns_of(decisions: Decisions) -> Columns:
    """The inputs, and any counter that rose so steadily that it was taken for a row number."""
    steady = decisions.with_role(Role.ROW_NUMBER)
    counters = [name for name in steady if _SEQUENCE_NUMBER.search(names.key(name))]
    return Columns(
        (*decisions.with_role(Role.NUMBER), *counters),
        tuple(decisions.with_role(Role.CATEGORY, Role.SERVICE_PORT)),
        clock=not decisions.by_order,
    )


def with_numbers_read(table: pa.Table, decisions: Decisions) -> tuple[pa.Table, Array]:
    """So that no text is parsed twice; and the rows in which a number is no number."""
    wanted = set(map(names.key, decisions.with_role(Role.NUMBER)))
    columns, unreadable = table.columns, np.zeros(len(table), bool)
    for place, name in enumerate(table.column_names):
        if names.key(name) in wanted:
            columns[place], words = cells.as_numbers(columns[place], decisions.gap_words)
            unreadable |= False if words is None else words
    return pa.table(columns, table.column_names), unreadable


def observe(table: pa.Table, seconds: Array, decisions: Decisions, done: int = 0) -> Observations:
    """`done` is the number of the source's earlier records. A column that is not there is blank."""
    wanted, present = columns_of(decisions), by_key(table)
    blank = pa.nulls(len(table), pa.float64())
    numbers = {
        name: cells.as_numbers(present.get(names.key(name), blank), decisions.gap_words)[0]
        for name in wanted.numbers
    }
    words = {name: present.get(names.key(name), blank) for name in wanted.words}
    unused = set(map(names.key, decisions.with_role(Role.IGNORED, Role.UNSHARED)))
    named = roles.by_name(name for name in table.column_names if names.key(name) not in unused)
    if origin := next((name for name in named if named[name] is Role.SOURCE_PORT), None):
        for name in decisions.with_role(Role.SERVICE_PORT):
            words[name] = _service(words[name], table[origin])
    ends = _ends(table, named) if decisions.with_role(*_ENDS["source"], *_ENDS["target"]) else {}
    chosen = [present[key] for key in map(names.key, decisions.stream) if key in present]
    site = [present[k] for k in map(names.key, decisions.with_role(Role.SITE)) if k in present]
    keys = [_words(column).values for column in chosen] or [
        ends[end].values for end in _ENDS if end in ends
    ]
    if chosen and not ends:
        ends["source"] = _words(pc.binary_join_element_wise(*map(cells.as_text, chosen), " "))
    channels = [
        present[k] for k in map(names.key, decisions.with_role(Role.CHANNEL)) if k in present
    ]
    keys += [_words(column).values for column in (*site, *channels)]
    return Observations(
        moments(seconds, decisions, done),
        key_of(*keys) if keys else np.zeros(len(table), np.int64),
        numbers,
        {name: _words(column) for name, column in words.items()},
        ends,
    )


def moments(seconds: Array, decisions: Decisions, done: int = 0) -> Array:
    return (done + np.arange(len(seconds))) * RECORD_SECONDS if decisions.by_order else seconds


def period_of(stretches: Sequence[Records], encoder: Encoder) -> Period:
    sources = [observe(part.table, part.times.seconds, encoder.decisions) for part in stretches]
    attacks = [not_normal(part.labels, encoder) for part in stretches]
    return Period(sources, np.concatenate([np.zeros(0, bool), *attacks]))


def not_normal(labels: Column, encoder: Encoder) -> Array:
    """Attacks; and where there are labels to learn from, records without one."""
    codes = encoder.label_codes(labels, other=-1 if encoder.classes else 1)
    return ~encoder.presumed_normal(codes) if encoder.classes else np.asarray(codes == 1)


def _words(column: Column) -> Words:
    texts, codes = cells.as_words(column)
    return Words.coded(texts.to_pylist(), codes, cells.category_word)


def _ends(table: pa.Table, named: dict[str, Role]) -> dict[str, Words]:
    addressed = {n: role for n, role in named.items() if any(role in e for e in _ENDS.values())}
    found, ends = addresses.ends(table, addressed), {}
    for end, (address, mac) in _ENDS.items():
        if columns := [found[role] for role in (address, mac) if role in found]:
            ends[end] = _address(pc.coalesce(*columns))
        # By the header alone: what a block happens to hold must not matter.
        if {address, mac} <= set(addressed.values()):
            ends[f"{end} mac"] = _address(found[mac])
    return ends


def _address(column: Column) -> Words:
    texts, codes = cells.as_words(column)
    return Words.coded(texts.to_pylist(), codes)


def _service(target: Column, origin: Column) -> Column:
    """A reply goes to whatever port the client chose, and comes from the service's."""
    ports = np.array([cells.as_numbers(column)[0] for column in (target, origin)])
    serves = (ports < 1024) | np.isin(ports, _SERVICES)
    return pc.if_else(serves[1] & ~serves[0], cells.as_text(origin), cells.as_text(target))
