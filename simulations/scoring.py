"""Running a simulation's models on its held-out rows. No site is asked, so none has to answer."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np

from clients.site import unpack_encoder
from clients.state import unpack_state
from gridids_flwr.arrays import Array
from gridids_flwr.config import Config
from gridids_flwr.data.encoding.encoder import Encoded, Encoder
from gridids_flwr.data.splitting import corpus
from gridids_flwr.exchange import topology
from gridids_flwr.process import cores

CURVE_ROWS = 100_000  # of a global model, in each round
CURVE_ROWS_A_SITE = 128


@dataclass(frozen=True)
class Models:
    """The global model, or each honest site's own."""

    encoder: Encoder
    weights: list[Array]

    @classmethod
    def of_sites(cls, config: Config, states: Mapping[int, bytes]) -> Models:
        honest = sorted(states.keys() - topology.attackers(config.attack))
        unpacked = [unpack_state(states[site]) for site in honest]
        weights = [state.peer.weights for state in unpacked if state.peer.weights is not None]
        return cls(unpack_encoder(unpacked[0].encoder), weights)

    def classify(self, config: Config, rows: Callable[[int], Encoded]) -> list[Array]:
        """Each model's classes, for the rows that its position is given."""
        from gridids_flwr.models.network import network_for
        from gridids_flwr.training.loop import trainer_for

        trainer = trainer_for(network_for(config.model, self.encoder))

        def classes(position: int) -> Array:
            logits = trainer.predict(self.weights[position], rows(position))["logits"]
            return np.asarray(logits.argmax(axis=1), np.uint8)

        with ThreadPoolExecutor(cores()) as threads:
            return list(threads.map(classes, range(len(self.weights))))


@dataclass
class Curve:
    """Test accuracy after each round, on a sample of the rows unless the run stops by it."""

    config: Config
    source: corpus.Corpus
    _samples: dict[int, Encoded] = field(default_factory=dict)

    def accuracy(self, models: Models) -> float | None:
        if not (models.encoder.classes and models.weights):
            return None
        if not self._samples:
            self._samples = self._draw(models.encoder)
        if not len(self._samples[0]):
            return None

        def rows(position: int) -> Encoded:
            return self._samples[position % len(self._samples)]

        predicted = models.classify(self.config, rows)
        return float(np.mean([(p == rows(i).labels).mean() for i, p in enumerate(predicted)]))

    def _draw(self, encoder: Encoder) -> dict[int, Encoded]:
        """Each site's sample starts at another row, so that their mean rests on many more."""
        config, source = self.config, self.source
        labelled = encoder.label_codes(source.rows.labels, other=0) >= 0
        positions = np.flatnonzero((source.use == corpus.TEST) & labelled)
        own_models = config.pattern.own_models
        most = CURVE_ROWS_A_SITE if own_models else CURVE_ROWS
        stride = 1 if config.run.stop_at else max(1, -(-len(positions) // most))
        starts = range(min(stride, config.federation.sites) if own_models else 1)
        return {i: encoder.encode(source.rows.take(positions[i::stride])) for i in starts}
