"""The cloud, an edge and a meter as processes, on a simulation's strategies and ClientApp."""

import time
from collections.abc import Callable

from flwr.app import Message

from gridids_flwr import wire
from gridids_flwr.data.encoding.encoder import Encoder
from gridids_flwr.errors import NoAnswerError
from gridids_flwr.exchange import faults
from gridids_flwr.exchange.messages import (
    FINISH,
    TRAIN_REQUEST,
    Summaries,
    TrainedModel,
    TrainRequest,
    Update,
)
from gridids_flwr.fleet import monitor
from gridids_flwr.fleet.children import ChildGrid
from gridids_flwr.fleet.own_site import OwnSite
from gridids_flwr.fleet.parent import work_for_parent
from gridids_flwr.fleet.roster import Box
from gridids_flwr.fleet.store import Store
from gridids_flwr.report.result import Round
from gridids_flwr.transport.grid import Refusal, body_of, call, reply
from simulations import remote
from strategies import loop
from strategies.cloud import Cloud
from strategies.edges import EdgeGrid, EdgeState
from strategies.flower import FlowerStrategy


def cloud(box: Box, store: Store, *, stay: bool) -> None:
    config, state, children = box.config, store.state, ChildGrid(box)
    federation = (FlowerStrategy if config.pattern.by_flower else Cloud)(config, children)
    if state.role_state:
        federation.restore(state.role_state)
        children.expect_no_joining()
    else:
        _until_answered(federation.start)
        state.role_state = federation.save()
        store.save()
    while len(state.rounds) < config.training.rounds:
        record = next(loop.rounds(federation, done=len(state.rounds)))
        if _nobody_answered(record) and not faults.absent(config.faults, record.round).all():
            federation.restore(state.role_state)  # a round is not spent on silence
            time.sleep(1)
            continue
        state.role_state = federation.save()
        state.rounds.append(record)
        store.save()
        monitor.log_round(
            record.round,
            record.train_seconds,
            sites=len(record.sites),
            distrusted=record.distrusted,
            rejected=record.rejected,
        )
    loop.require_progress(state.rounds)
    if not state.installed:
        trained = state.trained = _until_answered(federation.finish)
        result, model = _until_answered(
            lambda: remote.conclude(children, config, trained, state.rounds)
        )
        store.install(model, result)
    _hand_down(children, store, stay=stay)


def _nobody_answered(record: Round) -> bool:
    return not (record.sites or record.late or record.rejected or record.distrusted)


def _until_answered[T](step: Callable[[], T]) -> T:
    while True:
        try:
            return step()
        except NoAnswerError as error:
            monitor.log("waiting", reason=str(error))
            time.sleep(1)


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
    store.state.trained = trained
    store.save()
    return reply(message, Summaries([]))


def edge(box: Box, store: Store, *, stay: bool) -> None:
    state, number, meters = store.state, box.member.number, ChildGrid(box)
    grid = EdgeGrid(meters, box.config, only=number)
    if state.role_state:
        grid.states[number] = wire.unpack(EdgeState, state.role_state)
        meters.expect_no_joining()

    def answer(message: Message) -> Message:
        if message.metadata.message_type == FINISH:
            return _take_model(message, store)
        if message.metadata.message_type != TRAIN_REQUEST:
            return next(grid.exchange([message]))
        last = wire.unpack(Update, state.last_reply) if state.last_reply else None
        order, began = body_of(message.content, TrainRequest), time.perf_counter()
        if last and last.round == order.round and last.payload:
            return reply(message, last)
        if last and order.round < last.round:
            raise wire.MalformedError(f"round {order.round} is stale; this edge is at {last.round}")
        folded = next(grid.exchange([message]), None) or reply(
            message, Refusal("down, as edge-failure asks")
        )
        if not folded.has_error():
            update = body_of(folded.content, Update)
            state.role_state, state.last_reply = wire.pack(grid.states[number]), wire.pack(update)
            store.save()
            monitor.log_round(
                order.round,
                time.perf_counter() - began,
                meters=update.beneath.sites if update.beneath else [],
            )
        return folded

    if not state.trained:
        work_for_parent(box, answer)
    store.install_trained()
    _hand_down(meters, store, stay=stay)


def meter(box: Box, store: Store, *, stay: bool) -> None:
    site = OwnSite(box, store)

    def answer(message: Message) -> Message:
        if message.metadata.message_type == FINISH:
            return _take_model(message, store)
        return site.answer(message)

    if not store.state.trained:
        work_for_parent(box, answer)
    store.install_trained()
