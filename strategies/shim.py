"""The peer-messaging shim: a post that carries opaque bytes between peers, and never opens them."""

from dataclasses import dataclass, field

from gridids_flwr.config import Config
from gridids_flwr.exchange import faults

LATE_BY = 3  # rounds


@dataclass
class SimulatedNetwork:
    in_transit: list[tuple[int, int, int, bytes]] = field(default_factory=list)  # due, from, to

    def accept(
        self, config: Config, number: int, sender: int, outbox: list[tuple[int, bytes]]
    ) -> None:
        """Take a peer's letters of round `number`. Simulated faults strike only training rounds."""
        training = 0 < number <= config.training.rounds
        due = (
            number + LATE_BY if training and faults.late(config.faults, number)[sender] else number
        )
        for receiver, letter in outbox:
            if not (training and faults.lost(config.faults, number, sender, receiver)):
                self.in_transit.append((due, sender, receiver, letter))

    def deliver(self, number: int) -> dict[int, list[tuple[int, bytes]]]:
        """Each receiver's letters that are due by round `number`, with their senders."""
        inboxes: dict[int, list[tuple[int, bytes]]] = {}
        for due, sender, receiver, letter in self.in_transit:
            if due <= number:
                inboxes.setdefault(receiver, []).append((sender, letter))
        self.in_transit = [entry for entry in self.in_transit if entry[0] > number]
        return inboxes
