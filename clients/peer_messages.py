"""What one peer sends another. Carriers see only the packed bytes."""

from dataclasses import dataclass, field

from gridids_flwr.exchange.links import Changes


@dataclass(frozen=True)
class PeerMessage:
    rank: tuple[int, int, str]  # of the sender's encoder or proposal
    proposal: bytes = b""
    summaries: dict[int, bytes] = field(default_factory=dict)
    profiles: dict[int, bytes] = field(default_factory=dict)
    changes: Changes | None = None
    received: int | None = None  # asks for the changes after this one again
    votes: bytes = b""


PeerMessages = list[tuple[int, PeerMessage]]  # each with its sender, or its receiver
