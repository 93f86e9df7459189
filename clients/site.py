"""A site's rows and what is derived from them. All of it can be rebuilt; none of it is state."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from flwr.app import Context

from gridids_flwr import wire
from gridids_flwr.config import Config
from gridids_flwr.data.encoding import pca
from gridids_flwr.data.encoding.encoder import Encoded, Encoder
from gridids_flwr.data.reading.records import Records
from gridids_flwr.data.splitting import corpus
from gridids_flwr.detection import suspects
from gridids_flwr.errors import InputError
from gridids_flwr.exchange import topology

if TYPE_CHECKING:
    from gridids_flwr.training.learner import Learner

HELD_OUT_SHARE = 0.15  # of a site's normal rows, to set thresholds on
MAX_HELD_OUT = 20_000
_opening = threading.RLock()


@dataclass(frozen=True)
class Prepared:
    """A site's rows under one encoder."""

    encoder: Encoder
    learner: Learner
    held_out: Encoded


@dataclass
class Host:
    """What the sites in one process share."""

    config: Config
    corpus: corpus.Corpus
    sites: dict[int, Site] = field(default_factory=dict)
    encoded: dict[tuple[str, int], Encoded] = field(default_factory=dict)

    @cached_property
    def peer_lists(self) -> list[list[int]]:
        return topology.peer_lists(self.config)

    def rows_for(self, use: int, encoder: Encoder) -> Encoded:
        with _opening:
            if (encoder.hash, use) not in self.encoded:
                self.encoded[encoder.hash, use] = encoder.encode(self.corpus.used_for(use))
            return self.encoded[encoder.hash, use]


class Site:
    def __init__(self, host: Host, index: int, *, own_data: bool, durable: bool) -> None:
        self.host, self.config, self.index = host, host.config, index
        self.durable = durable  # on a box of its own, where an order may come twice
        self._holds_all = own_data or self.config.strategy == "central"
        self._prepared: Prepared | None = None

    @property
    def attacks(self) -> bool:
        return self.index in topology.attackers(self.config)

    def training_rows(self) -> Records:
        source = self.host.corpus
        return (
            source.used_for(corpus.TRAIN) if self._holds_all else source.training_rows(self.index)
        )

    def test_rows(self) -> Records:
        source = self.host.corpus
        return source.rows.take(
            np.flatnonzero(
                (source.use == corpus.TEST) & ((source.owners == self.index) | self._holds_all)
            )
        )

    def prepared(self, packed_encoder: bytes) -> Prepared:
        if not packed_encoder:
            raise wire.MalformedError("has no encoder yet")
        encoder = unpack_encoder(packed_encoder)
        if self._prepared is None or self._prepared.encoder.hash != encoder.hash:
            self._prepared = self._prepare(encoder)
        return self._prepared

    def _prepare(self, encoder: Encoder) -> Prepared:
        from gridids_flwr.training.learner import Learner  # TensorFlow, which summaries do without

        raw = self.training_rows()
        rows = encoder.encode(raw)
        if encoder.projection:
            rows = replace(
                rows, numbers=encoder.scale(pca.impute(encoder.read_numbers(raw.table)[0]))
            )
        held = doubted = presumed = np.zeros(len(rows), bool)
        if not encoder.classes:
            doubted, presumed = suspects.find(rows, encoder)
        held, normal = held.copy(), np.flatnonzero(encoder.presumed_normal(rows.labels))
        if self.config.false_alarm_rate and len(normal) > 1:
            share = min(HELD_OUT_SHARE, MAX_HELD_OUT / len(normal))
            kinds = rows.labels[normal]
            held[normal] |= corpus.hold_out(kinds, share, self.config, "threshold", self.index)
        learner = Learner(self.config, encoder, rows.take(~held & ~doubted))
        return Prepared(encoder, learner, rows.take(held & ~presumed))


@lru_cache(maxsize=2)
def unpack_encoder(packed: bytes) -> Encoder:
    return wire.unpack(Encoder, packed)


def site_of(context: Context) -> Site:
    """The site that this context describes. Its data and its ceiling on epsilon come from
    `node_config`, which is the box's own, and no run config can change them."""
    own = context.node_config
    index = int(own["partition-id"])
    with _opening:
        host = _host(
            tuple(context.run_config.items()),
            own.get("run"),
            own.get("data"),
            index if "data" in own else 0,
        )
        check_ceiling(host.config, own)
        if index not in host.sites:
            host.sites[index] = Site(
                host, index, own_data="data" in own, durable="data" in own or "box" in own
            )
        return host.sites[index]


def check_ceiling(config: Config, own: Mapping[str, Any]) -> None:
    ceiling = float(own.get("max-epsilon", np.inf))
    if (config.epsilon or np.inf) > ceiling:
        raise InputError(
            f"this site allows epsilon {ceiling:g} at most, "
            f"and the run asks for {config.epsilon or 'no privacy'}"
        )


@lru_cache(maxsize=1)
def _host(
    run_config: tuple[tuple[str, Any], ...], _run: object, data: str | None, index: int
) -> Host:
    config = Config.from_keys(dict(run_config))
    if data is None:
        return Host(config, corpus.load(config))
    own_rows = replace(
        config, data=data, test_data=None, sites=1, partition="iid", site_column=None
    )
    return Host(config, corpus.load(own_rows, first_file=index))
