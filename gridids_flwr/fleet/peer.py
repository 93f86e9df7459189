"""A gossip peer as a process. It keeps its own time, and in training it waits for nobody."""

import time

from clients.site import unpack_encoder
from gridids_flwr.fleet import monitor
from gridids_flwr.fleet.host import BoxHost
from gridids_flwr.fleet.own_site import OwnSite
from gridids_flwr.fleet.peer_network import TICK_SECONDS, TlsNetwork
from gridids_flwr.fleet.roster import Box
from gridids_flwr.fleet.store import Store
from gridids_flwr.report.result import Round
from strategies import assembly, conclusion, engine

_LINGER_TICKS = 6


class _PeerHost(BoxHost):
    def __init__(self, box: Box, store: Store, site: OwnSite) -> None:
        super().__init__(store)
        self._box, self._site = box, site

    def save(self, run: engine.SavedRun) -> None:
        if not run.rounds:  # the encoder has just been agreed
            monitor.log_left_out(unpack_encoder(self._site.encoder), self._box.roster.names("peer"))
            time.sleep(TICK_SECONDS)  # for its last messages, in case it is the one left out
        super().save(run)

    def show(self, record: Round) -> None:
        for sender, reason in record.rejected.items():
            monitor.log("refused", peer=sender, reason=reason[:300])
        facts = {"distance": record.consensus, "distrusted": record.distrusted}
        monitor.log_round(record.round, record.train_seconds, **facts)
        time.sleep(max(0.0, self._box.roster.timing.round_seconds - record.train_seconds))


def peer(box: Box, store: Store, *, stay: bool) -> None:
    config, state, site = box.config, store.state, OwnSite(box, store)
    network = TlsNetwork(box, state)
    if not state.trained:
        _train(box, store, site, network)
    assert state.trained
    if not state.installed:
        history = state.rounds or [Round(round=config.training.rounds)]
        result, model = conclusion.conclude(config, state.trained, history, site.training_files)
        conclusion.score_at_sites(result, site, config, state.trained)
        site.install(model, result)
    if stay:  # to hand its model to peers that come late
        network.server.wait_for_termination()
    network.server.stop(1).wait()


def _train(box: Box, store: Store, site: OwnSite, network: TlsNetwork) -> None:
    rounds, host = box.config.training.rounds, _PeerHost(box, store, site)
    # One that has trained keeps its own model, and goes on whoever is there.
    if not site.round and (finished := network.greet()):
        monitor.log("late", reason="the others have finished, so this box takes their model")
        store.keep(finished)
        return
    gossip = assembly.peers(site, box.config, network)
    if site.round > len(store.state.rounds):  # the site's state is stored first
        gossip.start()
        host.skip_to(site.round, store.state.strategy or gossip.save(), [box.member.number])
    trained, _ = engine.train(gossip, host)
    for _ in range(_LINGER_TICKS):  # the others may still lack this peer's profile
        gossip.step(rounds + 1, give_up=True)
        time.sleep(TICK_SECONDS)
    store.keep(trained)
