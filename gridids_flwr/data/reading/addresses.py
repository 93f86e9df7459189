"""Who sent each record to whom, and so the stream that it belongs to."""

import re
from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from gridids_flwr.data.reading import cells, names
from gridids_flwr.data.reading.cells import Column
from gridids_flwr.data.reading.roles import Role

MAC = r"(?i)^([\da-f]{2}([:-][\da-f]{2}){5}|[\da-f]{4}(\.[\da-f]{4}){2})$"
_ENDS = (
    (Role.SOURCE_ADDRESS, Role.SOURCE_MAC),
    (Role.DESTINATION_ADDRESS, Role.DESTINATION_MAC),
)
_UNSET = pa.array(["", "-", "(empty)", "00:00:00:00:00:00"])


def ends(table: pa.Table, roles: Mapping[str, Role]) -> dict[Role, Column]:
    """Each record's addresses and ports, as text; null where it has none.

    The port that a record goes to is under SERVICE_PORT, even for a reply.
    """
    found: dict[Role, list[Column]] = {}
    for address, mac in _ENDS:
        hosts, macs = _filled(table, roles, address), _filled(table, roles, mac)
        for position, column in enumerate(hosts):  # one column may hold both kinds
            words, which = cells.as_words(column)
            is_mac = pc.match_substring_regex(words, MAC).take(which)
            if pc.any(is_mac).as_py():
                hosts[position] = pc.if_else(is_mac, None, column)
                macs.append(pc.if_else(is_mac, column, None))
        found |= {address: hosts, mac: list(map(pc.ascii_lower, macs))}
    found[Role.SOURCE_PORT] = _filled(table, roles, Role.SOURCE_PORT)
    found[Role.SERVICE_PORT] = _filled(table, roles, Role.DESTINATION_PORT, Role.SERVICE_PORT)
    return {role: pc.coalesce(*columns) for role, columns in found.items() if columns}


def streams(table: pa.Table, roles: Mapping[str, Role]) -> Column:
    """Each record's stream, as "sender > receiver"; empty text if the table has no addresses."""
    addressed = {name: role for name, role in roles.items() if any(role in end for end in _ENDS)}
    found = ends(table, addressed)
    if not found:
        return pa.repeat("", len(table))
    both = [pc.coalesce(*(found[role] for role in end if role in found), "") for end in _ENDS]
    return cells.whole(pc.binary_join_element_wise(*both, " > "))


def _filled(table: pa.Table, roles: Mapping[str, Role], *wanted: Role) -> list[Column]:
    """The columns with these roles. Zeek's `id.` columns come last: they name the ends of the
    connection, and so are the wrong way round for a reply."""
    chosen = [name for role in wanted for name in table.column_names if roles.get(name) is role]
    chosen.sort(key=lambda name: bool(re.match("id(orig|resp)", names.key(name))))
    texts = [pc.ascii_trim_whitespace(cells.as_text(table[name])) for name in chosen]
    return [pc.if_else(pc.is_in(text, _UNSET), None, text) for text in texts]
