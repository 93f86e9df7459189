"""The cloud, an edge and a meter as processes, on the same strategies and sites as a simulation."""

import time
from functools import partial

from flwr.app import Message

from gridids_flwr import wire
from gridids_flwr.data.encoding.encoder import Encoder
from gridids_flwr.exchange.messages import (
    FINISH,
    PROGRESS,
    TRAIN_REQUEST,
    Progress,
    Summaries,
    TrainedModel,
    TrainRequest,
    Update,
)
from gridids_flwr.fleet import monitor, recovery
from gridids_flwr.fleet.children import ChildGrid
from gridids_flwr.fleet.host import BoxHost
from gridids_flwr.fleet.own_site import OwnSite
from gridids_flwr.fleet.parent import work_for_parent
from gridids_flwr.fleet.roster import Box
from gridids_flwr.fleet.store import Store
from gridids_flwr.transport.grid import body_of, call, reply
from strategies import assembly, conclusion, engine
from strategies.base import Server
from strategies.edges import EdgeGrid, EdgeState


class _CloudHost(BoxHost):
    def __init__(self, box: Box, store: Store, server: Server) -> None:
        super().__init__(store)
        self._box, self._server = box, server

    def save(self, run: engine.SavedRun) -> None:
        if not run.rounds:  # the encoder has just been agreed
            monitor.log_left_out(self._server.encoder, self._box.roster.names("meter"))
        super().save(run)


def cloud(box: Box, store: Store, *, stay: bool) -> None:
    config, state, children, host = box.config, store.state, ChildGrid(box), BoxHost(store)
    if state.strategy:
        children.expect_no_joining()
    if not state.trained:
        server = assembly.server(children, config, box.roster.clusters)
        host = _CloudHost(box, store, server)
        _catch_up(box, store, server, children)
        trained, _ = engine.train(server, host)
        store.keep(trained)
    assert state.trained
    if not state.installed:
        result, model = conclusion.conclude(config, state.trained, state.rounds)
        result.links = list(box.roster.clusters.values())
        engine.patiently(
            host, partial(conclusion.score_at_sites, result, children, config, state.trained)
        )
        store.install(model, result)
    _hand_down(children, store, stay=stay)


def _catch_up(box: Box, store: Store, server: Server, children: ChildGrid) -> None:
    host, done = BoxHost(store), len(store.state.rounds) if store.state.strategy else -1
    if held := engine.patiently(host, partial(recovery.recover, children, done, store.path)):
        server.adopt(held.encoder, held.weights)
        # Meters answer that round again with the same bytes, except to Flower's messages.
        done = held.round - (not box.config.pattern.by_flower)
        clusters = box.roster.clusters
        sites = [site for child in held.children for site in clusters.get(child, [child])]
        host.skip_to(done, server.save(), sites)
        children.expect_no_joining()
        monitor.log("recovered", round=held.round)


def _hand_down(children: ChildGrid, store: Store, *, stay: bool) -> None:
    """Offer the finished model for one deadline; with `stay`, for as long as the node runs."""
    served: set[int] = set()
    while True:
        waiting = sorted(set(children.get_node_ids()) - served)
        offers = dict.fromkeys(waiting, store.state.trained)
        answers = call(children, FINISH, offers, Summaries)
        served |= {child for child, answer in answers if isinstance(answer, Summaries)}
        if not stay:
            children.server.stop(1).wait()
            return
        time.sleep(1)


def _take_model(message: Message, store: Store) -> Message:
    trained = body_of(message.content, TrainedModel)
    wire.unpack(Encoder, trained.encoder)
    store.keep(trained)
    return reply(message, Summaries([]))


def edge(box: Box, store: Store, *, stay: bool) -> None:
    state, number, meters = store.state, box.member.number, ChildGrid(box)
    grid = assembly.edges(meters, box.config, {number: []})
    if state.strategy:
        grid.states[number] = wire.unpack(EdgeState, state.strategy)
        meters.expect_no_joining()

    def answer(message: Message) -> Message:
        message_type, held = message.metadata.message_type, grid.states[number].aggregator
        if message_type == FINISH:
            return _take_model(message, store)
        if message_type == PROGRESS:
            reached, done = held.copy.round if held.copy else 0, body_of(message.content, int)
            return reply(message, Progress.of(reached, held.encoder, held.copy, done))
        if message_type == TRAIN_REQUEST:
            return _edge_round(message, grid, store)
        return next(grid.exchange([message]))

    if not state.trained:
        work_for_parent(box, answer)
    assert state.trained
    if not state.installed:  # each box builds the model file itself, so that only weights travel
        store.install(conclusion.model_file(box.config, state.trained, []))
    _hand_down(meters, store, stay=stay)


def _edge_round(message: Message, grid: EdgeGrid, store: Store) -> Message:
    state, began = store.state, time.perf_counter()
    number = body_of(message.content, TrainRequest).round
    last = wire.unpack(Update, state.last_reply) if state.last_reply else None
    if last and last.round == number and last.payload:
        return reply(message, last)
    if last and number < last.round:
        raise wire.MalformedError(f"round {number} is stale; this edge is at {last.round}")
    answer = next(grid.exchange([message]))
    if not answer.has_error():
        update = body_of(answer.content, Update)
        assert update.beneath
        state.strategy = wire.pack(grid.states[message.metadata.dst_node_id])
        state.last_reply = wire.pack(update)
        store.save()
        monitor.log_round(number, time.perf_counter() - began, meters=update.beneath.sites)
    return answer


def meter(box: Box, store: Store, *, stay: bool) -> None:
    site = OwnSite(box, store)

    def answer(message: Message) -> Message:
        is_model = message.metadata.message_type == FINISH
        return _take_model(message, store) if is_model else site.answer(message)

    if not store.state.trained:
        work_for_parent(box, answer)
    assert store.state.trained
    if not store.state.installed:
        site.install(conclusion.model_file(box.config, store.state.trained, site.training_files))
