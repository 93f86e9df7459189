"""A gossip peer as a process. It keeps its own time, and in training it waits for nobody."""

import time

from gridids_flwr.errors import RunError
from gridids_flwr.exchange.messages import GOSSIP_REQUEST, GossipReply, GossipRequest
from gridids_flwr.fleet import monitor
from gridids_flwr.fleet.own_site import OwnSite
from gridids_flwr.fleet.peer_network import TlsNetwork
from gridids_flwr.fleet.roster import Box
from gridids_flwr.fleet.store import Store
from gridids_flwr.report.result import Round, Traffic
from gridids_flwr.transport.grid import Refusal, call
from simulations import remote
from strategies.shim import SimulatedNetwork

_TICK_SECONDS = 0.3
_LINGER_TICKS = 6


class Peer:
    def __init__(self, box: Box, store: Store) -> None:
        self._config, self._timing, self._store = box.config, box.roster.timing, store
        self._number = box.member.number
        self._site, self._post, self._mail = (
            OwnSite(box, store),
            SimulatedNetwork(),
            TlsNetwork(box),
        )

    def run(self) -> None:
        self._settle(0, self._timing.join)
        for number in range(self._site.round + 1, self._config.training.rounds + 1):
            self._train(number)
        last = self._config.training.rounds + 1
        trained = self._settle(last, self._timing.deadline).trained
        assert trained
        for _ in range(_LINGER_TICKS):  # the others may still lack this peer's profile
            self._turn(last, give_up=True)
            time.sleep(_TICK_SECONDS)
        history = self._store.state.rounds or [Round(round=last - 1)]
        result, model = remote.conclude(
            self._site, self._config, trained, history, self._store.training_files
        )
        self._store.install(model, result)
        self._mail.server.stop(1).wait()

    def _settle(self, number: int, patience: float) -> GossipReply:
        """Take turns until the peers agree, or those that are there have waited long enough."""
        ends = time.monotonic() + patience
        while (outcome := self._turn(number, give_up=(late := time.monotonic() > ends))).waiting:
            ends = time.monotonic() + min(self._timing.deadline, 10) if late else ends
            time.sleep(_TICK_SECONDS)
        return outcome

    def _train(self, number: int) -> None:
        began = time.perf_counter()
        outcome = self._turn(number)
        while outcome.waiting:  # its encoder was outranked by a proposal that is not yet agreed
            self._settle(0, self._timing.deadline)
            outcome = self._turn(number)
        seconds = time.perf_counter() - began
        sent = Traffic(peer_to_peer=sum(len(letter) for _, letter in outcome.outbox))
        self._store.state.rounds.append(
            Round(
                round=number,
                train_seconds=seconds,
                consensus=outcome.distance,
                bytes=sent,
                sites=[self._number] * outcome.took_part,
                distrusted=outcome.distrusted,
                rejected=outcome.rejected,
            )
        )
        monitor.log_round(number, seconds, distance=outcome.distance, distrusted=outcome.distrusted)
        time.sleep(max(0.0, self._timing.round_seconds - seconds))

    def _turn(self, number: int, *, give_up: bool = False) -> GossipReply:
        state = self._store.state
        turn = GossipRequest(number, self._mail.collect(), resend=True, give_up=give_up)
        ((_, outcome),) = call(self._site, GOSSIP_REQUEST, {self._number: turn}, GossipReply)
        if isinstance(outcome, Refusal):
            raise RunError(outcome.reason)
        for sender, reason in outcome.rejected.items():
            monitor.log("refused", peer=sender, reason=reason[:300])
        self._post.accept(self._config, number, self._number, outcome.outbox)
        for receiver, letters in self._post.deliver(number).items():
            for _, letter in letters:
                state.letters_sent += 1
                self._mail.send(receiver, state.letters_sent, letter)
        return outcome


def peer(box: Box, store: Store, *, stay: bool) -> None:
    # Letters sent after the last save are unknown, so a restart numbers well past them.
    store.state.letters_sent += 1_000_000
    if not store.state.installed:
        Peer(box, store).run()
