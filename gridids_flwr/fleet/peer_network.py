"""A peer's links. Sending never blocks: what cannot go is dropped, and the protocol mends it."""

import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from queue import Full, Queue

from gridids_flwr import wire
from gridids_flwr.exchange import topology
from gridids_flwr.fleet import tls
from gridids_flwr.fleet.roster import Box, Member

MAX_WAITING_LETTERS = 32
MAX_WAITING_BYTES = tls.MAX_MESSAGE_BYTES


@dataclass(frozen=True)
class Envelope:
    run: str
    number: int  # only ever rises, so that a replay shows
    letter: bytes


class TlsNetwork:
    def __init__(self, box: Box) -> None:
        self._box, self._run, own = box, box.roster.run, box.member.number
        lists = topology.peer_lists(box.config.gossip)
        self._linked = {*lists[own], *(site for site, peers in enumerate(lists) if own in peers)}
        self._lock = threading.Lock()
        self._inbox: dict[int, deque[bytes]] = {
            site: deque(maxlen=MAX_WAITING_LETTERS) for site in sorted(self._linked)
        }
        self._last_number: dict[int, int] = {}
        self._outgoing: dict[int, Queue[bytes]] = {}
        for member in self._admitted():
            queue = self._outgoing[member.number] = Queue(MAX_WAITING_LETTERS)
            threading.Thread(
                target=self._carry, args=(tls.Connection(box, member.name), queue), daemon=True
            ).start()
        self.server = tls.listen(box, self._admitted, self._on_parcel)

    def _admitted(self) -> list[Member]:
        return [
            member for member in self._box.roster.active("peer") if member.number in self._linked
        ]

    def _on_parcel(self, sender: Member, request: bytes) -> bytes:
        parcel = wire.unpack(Envelope, request)
        with self._lock:
            if parcel.run != self._run:
                raise wire.MalformedError(
                    f"is in run {parcel.run[:60]}, and this node is in {self._run}"
                )
            if parcel.number <= self._last_number.get(sender.number, -1):
                raise wire.MalformedError("a stale or replayed letter")
            self._last_number[sender.number] = parcel.number
            waiting = self._inbox[sender.number]
            waiting.append(parcel.letter)
            while sum(map(len, waiting)) > MAX_WAITING_BYTES:
                waiting.popleft()
        return b""

    def _carry(self, line: tls.Connection, queue: Queue[bytes]) -> None:
        while True:
            line.call(queue.get(), self._box.roster.timing.deadline)

    def send(self, receiver: int, number: int, letter: bytes) -> None:
        with suppress(Full, KeyError):
            self._outgoing[receiver].put_nowait(wire.pack(Envelope(self._run, number, letter)))

    def collect(self) -> list[tuple[int, bytes]]:
        with self._lock:
            letters = [
                (sender, letter) for sender, waiting in self._inbox.items() for letter in waiting
            ]
            for waiting in self._inbox.values():
                waiting.clear()
        return letters
