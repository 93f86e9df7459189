"""What training decided about a table's columns. The model file keeps it, and reading obeys it."""

from dataclasses import dataclass, field

from gridids_flwr.data.reading.captures.protocol import Decoding
from gridids_flwr.data.reading.roles import Role
from gridids_flwr.data.reading.times import DateOrder


@dataclass(frozen=True, kw_only=True)
class Decisions:
    roles: dict[str, Role] = field(default_factory=dict)  # of every column; an input's is its type
    normal: tuple[str, ...] = ()  # the patterns of benign labels; none: the usual words
    gap_words: tuple[str, ...] = ()  # in columns of numbers, beside the usual quality words
    time: tuple[str, ...] = ()  # the columns that give a record's time
    dates: DateOrder | None = None
    zone: str | None = None
    by_order: bool = False  # history goes by the records' order, whatever their times
    stream: tuple[str, ...] = ()  # the columns that name a record's stream; none: its addresses
    decoding: Decoding | None = None  # of captures

    def with_role(self, *wanted: Role) -> list[str]:
        return [name for name, role in self.roles.items() if role in wanted]
