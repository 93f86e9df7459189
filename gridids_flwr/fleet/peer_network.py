"""A peer's links. Sending never blocks: what cannot go is dropped, and the protocol mends it."""

import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from queue import Full, Queue

from gridids_flwr import wire
from gridids_flwr.errors import RunError
from gridids_flwr.exchange import topology
from gridids_flwr.exchange.messages import Addressed, TrainedModel
from gridids_flwr.fleet import tls
from gridids_flwr.fleet.roster import Box, Member
from gridids_flwr.fleet.store import NodeState
from strategies.peer_network import PeerNetwork

MAX_WAITING_MESSAGES = 32
TICK_SECONDS = 0.3


@dataclass(frozen=True)
class Envelope:
    run: str
    number: int = 0  # only ever rises, so that a replay shows
    message: bytes = b""  # none: a greeting, which a finished peer answers with its model


class TlsNetwork(PeerNetwork):
    def __init__(self, box: Box, state: NodeState) -> None:
        super().__init__(self._tries)
        self._box, self._state, self._timing = box, state, box.roster.timing
        self._run, self._own = box.roster.run, box.member.number
        # Messages sent after the last save are unknown, so a restart numbers well past them.
        state.messages_sent += 1_000_000
        lists = topology.peer_lists(box.config.gossip)
        self._linked = {*lists[self._own], *(n for n, its in enumerate(lists) if self._own in its)}
        self._lock, self._heard = threading.Lock(), time.monotonic()
        self._inbox = {
            site: deque[bytes](maxlen=MAX_WAITING_MESSAGES) for site in sorted(self._linked)
        }
        self._last_number: dict[int, int] = {}
        self._outgoing: dict[int, Queue[bytes]] = {}
        self._greeted: dict[int, bytes] = {}  # each peer's answer
        for member in self._admitted():
            self._outgoing[member.number] = Queue(MAX_WAITING_MESSAGES)
            threading.Thread(target=self._carry, args=(member,), daemon=True).start()
        self.server = tls.listen(box, self._admitted, self._on_envelope)

    def _admitted(self) -> list[Member]:
        return [
            member for member in self._box.roster.active("peer") if member.number in self._linked
        ]

    def _on_envelope(self, sender: Member, request: bytes) -> bytes:
        envelope = wire.unpack(Envelope, request)
        tls.require_run(envelope.run, self._run)
        if not envelope.message:
            return wire.pack(self._state.trained) if self._state.trained else b""
        with self._lock:
            if envelope.number <= self._last_number.get(sender.number, -1):
                raise wire.MalformedError("a stale or replayed message")
            self._last_number[sender.number], self._heard = envelope.number, time.monotonic()
            waiting = self._inbox[sender.number]
            waiting.append(envelope.message)
            while sum(map(len, waiting)) > tls.MAX_MESSAGE_BYTES:
                waiting.popleft()
        return b""

    def _carry(self, peer: Member) -> None:
        connection, greeting = tls.Connection(self._box, peer.name), wire.pack(Envelope(self._run))
        while True:
            envelope = self._outgoing[peer.number].get()
            answer = connection.call(envelope, self._timing.deadline)
            if envelope == greeting and answer is not None:
                self._greeted[peer.number] = answer

    def greet(self) -> TrainedModel | None:
        """Wait for a peer that is training. If most have finished instead, give one's model."""
        seconds = max(self._timing.join, self._timing.deadline)
        ends, answers = time.monotonic() + seconds, self._greeted
        while all(said := list(answers.values())) and 2 * len(said) <= len(self._outgoing):
            if time.monotonic() > ends:
                break
            for peer, queue in self._outgoing.items():
                if peer not in answers and queue.empty():
                    queue.put(wire.pack(Envelope(self._run)))
            time.sleep(TICK_SECONDS / 3)
        if not said:
            raise _nobody_there(seconds)
        with suppress(wire.MalformedError):
            return wire.unpack(TrainedModel, said[0]) if all(said) else None
        return None

    def _tries(self, at_start: bool) -> Iterator[bool]:
        timing, self._heard = self._timing, time.monotonic()
        ends = time.monotonic() + (timing.join if at_start else timing.deadline)
        while True:
            if late := time.monotonic() > ends:
                ends = time.monotonic() + min(timing.deadline, 10)
            yield late
            if time.monotonic() > self._heard + (longest := timing.join + 2 * timing.deadline):
                raise _nobody_there(longest)
            time.sleep(TICK_SECONDS)

    def send(self, number: int, outboxes: Mapping[int, Addressed]) -> None:
        for receiver, message in outboxes.get(self._own, []):
            self._state.messages_sent += 1
            envelope = wire.pack(Envelope(self._run, self._state.messages_sent, message))
            tls.require_size(envelope, "a message to a peer")
            with suppress(Full, KeyError):
                self._outgoing[receiver].put_nowait(envelope)

    def receive(self) -> dict[int, Addressed]:
        with self._lock:
            inbox = [(sender, message) for sender, its in self._inbox.items() for message in its]
            for waiting in self._inbox.values():
                waiting.clear()
        return {self._own: inbox}


def _nobody_there(seconds: float) -> RunError:
    return RunError(
        f"no peer has answered in {seconds:g} s. If they have finished, start them with --stay, "
        "and this box takes their model; if they have yet to start, raise `join`"
    )
