"""The peer-messaging shim: a network carries opaque bytes between peers, and never opens them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Set

from gridids_flwr.exchange.messages import Addressed

type Delayed = list[tuple[int, int, int, bytes]]  # the round when due, sender, receiver, message
# Asked once for each wait, at the start or the end of a run. For each try, it pauses, and says
# whether to give up on the peers that have not been heard.
type Patience = Callable[[bool], Iterator[bool]]


class PeerNetwork(ABC):
    def __init__(self, patience: Patience | None = None) -> None:
        self.patience = patience  # None: nothing that peers wait for is ever lost
        self.delayed: Delayed = []  # held back on purpose, and so part of a run's saved state

    @abstractmethod
    def send(self, number: int, outboxes: Mapping[int, Addressed]) -> None:
        """Each sender's messages of training round `number`; 0 is outside training."""

    @abstractmethod
    def receive(self) -> dict[int, Addressed]:
        """What has come for each peer that is played here."""

    def late(self, number: int) -> Set[int]:
        """The senders whose messages of this round are known to be late."""
        return set()


class InProcessNetwork(PeerNetwork):
    def __init__(self) -> None:
        super().__init__()
        self._inboxes: dict[int, Addressed] = {}

    def send(self, number: int, outboxes: Mapping[int, Addressed]) -> None:
        for sender, outbox in outboxes.items():
            for receiver, message in outbox:
                self._inboxes.setdefault(receiver, []).append((sender, message))

    def receive(self) -> dict[int, Addressed]:
        inboxes, self._inboxes = self._inboxes, {}
        return inboxes
