"""Runs a strategy written to Flower's `Strategy` class: one of Flower's own, or the user's."""

import logging
import random
from dataclasses import dataclass
from typing import Any

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Message
from flwr.serverapp import Grid
from flwr.serverapp import strategy as built_in

from gridids_flwr import plugins, wire
from gridids_flwr.arrays import Array, seeded
from gridids_flwr.config import Config
from gridids_flwr.data.encoding.encoder import Encoder
from gridids_flwr.errors import InputError, NoAnswerError, RunError
from gridids_flwr.exchange.codecs import checked
from gridids_flwr.pattern import FLOWER_STRATEGIES
from gridids_flwr.report.result import Round
from gridids_flwr.transport.grid import SAT_OUT, in_order, is_late
from strategies.base import Server

STRATEGIES = {name: getattr(built_in, name) for name in FLOWER_STRATEGIES}
_PLAIN = (bool, int, float, str, type(None))


@dataclass
class FlowerState:
    encoder: bytes
    weights: Array
    # The strategy's own attributes, by the kinds that can be stored without pickle.
    plain: dict[str, bool | int | float | str | None]
    arrays: dict[str, Array]
    lists: dict[str, list[Array]]
    named: dict[str, dict[str, Array]]
    records: dict[str, list[Array]]


def build(config: Config) -> Any:
    kind = plugins.find(config.pattern.strategy, STRATEGIES)
    if not (isinstance(kind, type) and issubclass(kind, built_in.Strategy)):
        raise InputError(
            f"strategy {config.pattern.strategy} is not a subclass of Flower's Strategy"
        )
    defaults = {
        "min_train_nodes": 1,
        "min_available_nodes": 1,
        "proximal_mu": 0.01,
        "client_learning_rate": config.training.learning_rate,
        "num_malicious_nodes": config.attack.attackers,
        "eta": 0.02,  # Flower's 0.1 is a step of 0.1 in every weight
    }
    accepted = {
        name: value for name, value in defaults.items() if name in plugins.parameter_names(kind)
    }
    return kind(**accepted | plugins.with_options(kind, config.run.options).keywords)


class FlowerStrategy(Server):
    def __init__(self, config: Config, grid: Grid) -> None:
        super().__init__(config, grid)
        logging.getLogger("flwr").setLevel(logging.ERROR)
        self.strategy = build(config)

    def train_round(self, number: int) -> Round:
        # Flower samples nodes with Python's global generator.
        random.seed(int(seeded(self.config.run.seed, "flower", number).integers(2**62)))
        settings = ConfigRecord({"encoder": wire.pack(self.encoder), "server-round": number})
        requests = self.strategy.configure_train(
            number, ArrayRecord([self.weights]), settings, self.grid
        )
        asked = {
            m.metadata.dst_node_id: m
            for m in sorted(requests, key=lambda m: m.metadata.dst_node_id)
        }
        for message in asked.values():
            message.metadata.group_id = str(number)
        record, usable = Round(round=number), []
        for answer in in_order(self.grid, list(asked.values())):
            site = answer.metadata.src_node_id
            if answer.has_error() and answer.error.code == SAT_OUT:
                del asked[site]
                continue
            try:
                if answer.has_error():
                    raise wire.MalformedError(answer.error.reason)
                record.bytes.to_cloud += _payload_bytes(answer)
                sent = answer.content.array_records["arrays"].to_numpy_ndarrays()
                checked(np.concatenate(sent), len(self.weights))
                (record.late if is_late(answer) else record.sites).append(site)
                usable += [] if is_late(answer) else [answer]
            except (ValueError, KeyError, TypeError) as error:
                record.rejected[site] = str(error)
        if asked and not (record.sites or record.late or record.rejected):
            raise NoAnswerError(f"no site answered in round {number}")
        record.bytes.down = sum(map(_payload_bytes, asked.values()))
        arrays, _ = self.strategy.aggregate_train(number, usable) if usable else (None, None)
        if arrays is not None:
            try:
                self.weights = checked(
                    np.concatenate(arrays.to_numpy_ndarrays()).astype(np.float32), len(self.weights)
                )
            except wire.MalformedError as error:
                raise RunError(
                    f"the result of strategy={self.config.pattern.strategy} is unusable: {error}"
                ) from error
        return record

    def save(self) -> bytes:
        state = FlowerState(wire.pack(self.encoder), self.weights, {}, {}, {}, {}, {})
        for name, value in vars(self.strategy).items():
            if isinstance(value, _PLAIN):
                state.plain[name] = value
            elif isinstance(value, np.ndarray):
                state.arrays[name] = value
            elif isinstance(value, ArrayRecord):
                state.records[name] = value.to_numpy_ndarrays()
            elif isinstance(value, list) and all(isinstance(item, np.ndarray) for item in value):
                state.lists[name] = value
            elif isinstance(value, dict) and all(
                isinstance(item, np.ndarray) for item in value.values()
            ):
                state.named[name] = value
        return wire.pack(state)

    def restore(self, saved: bytes) -> None:
        state = wire.unpack(FlowerState, saved)
        self.encoder, self.weights = wire.unpack(Encoder, state.encoder), state.weights
        own = vars(self.strategy)
        own |= state.plain | {name: value.copy() for name, value in state.arrays.items()}
        own |= {name: [item.copy() for item in items] for name, items in state.lists.items()}
        own |= {
            name: {k: v.copy() for k, v in items.items()} for name, items in state.named.items()
        }
        own |= {name: ArrayRecord(items) for name, items in state.records.items()}


def _payload_bytes(message: Message) -> int:
    return sum(record.count_bytes() for record in message.content.array_records.values())
