"""Which columns weighed most in an alert.

Of the columns that are least usual for normal traffic, each in turn gets its usual value, and
the three whose change lowers the alert's score most are named.
"""

import numpy as np

from gridids_flwr.arrays import Array
from gridids_flwr.data.encoding.encoder import Encoded
from gridids_flwr.detection import profile
from gridids_flwr.detection.detector import Detector, Verdicts
from gridids_flwr.detection.litert import LiteNetwork

TRIED, NAMED = 5, 3


class Explainer:
    def __init__(self, detector: Detector) -> None:
        self._detector, encoder = detector, detector.encoder
        self._network = LiteNetwork(detector.model.litert)  # the detector's is on another thread
        behind = [name for name, _ in encoder.inputs] + (
            [c.name for c in encoder.categories] or [""]
        )
        self._names = [name for name in dict.fromkeys(behind) if name]
        self._belongs = np.equal.outer(self._names, behind)  # (columns, inputs and codes)
        shares = profile.usual_shares(detector.model.manifest.profile, encoder)
        self._surprise = -np.log(np.concatenate(shares) + 1e-4).astype(np.float32)
        count = len(encoder.inputs)
        middles = [np.searchsorted(np.cumsum(column), 0.5) for column in shares[:count]]
        self._usual_numbers = np.clip(
            (np.array(middles, np.float32) - 1) / (profile.VALUE_BINS - 3), 0, 1
        )
        offsets = np.cumsum((0, *encoder.vocabularies[:-1]))
        self._usual_codes = (offsets + [column.argmax() for column in shares[count:]]).astype(
            np.int32
        )

    def columns(self, verdicts: Verdicts, positions: Array) -> list[list[str]]:
        if not len(positions):
            return []
        encoder = self._detector.encoder
        bins = profile.bins_of(verdicts.rows.take(positions), encoder)
        by_classifier = (
            profile.margins(verdicts.outputs, encoder)[positions] > self._detector.thresholds.margin
        )
        # The rows of a flood fall in the same bins, and the first speaks for them all.
        patterns = np.c_[bins, by_classifier, verdicts.classes[positions]].astype(np.uint16)
        as_one = patterns.view(np.dtype((np.void, patterns[0].nbytes))).ravel()
        _, first, which = np.unique(as_one, return_index=True, return_inverse=True)
        rows = verdicts.rows.take(positions[first])
        named = self._heaviest(rows, bins[first], by_classifier[first])
        return [named[index] for index in which.tolist()]

    def _heaviest(self, rows: Encoded, bins: Array, by_classifier: Array) -> list[list[str]]:
        encoder = self._detector.encoder
        surprise = self._surprise[bins] @ self._belongs.T.astype(np.float32)
        tried = np.argsort(-surprise, axis=1)[:, :TRIED]
        count = len(encoder.inputs)
        numbers = np.where(
            self._belongs[:, :count][tried], self._usual_numbers, rows.numbers[:, None]
        )
        codes = np.where(self._belongs[:, count:][tried], self._usual_codes, rows.codes[:, None])
        altered = Encoded(
            numbers.reshape(tried.size, -1), codes.reshape(tried.size, -1), tried.ravel()
        )
        outputs = self._network.predict(altered)
        left = np.where(
            by_classifier.repeat(tried.shape[1]),
            profile.margins(outputs, encoder),
            profile.novelties(outputs),
        )
        heaviest = np.argsort(left.reshape(tried.shape), axis=1, kind="stable")[:, :NAMED]
        columns = np.take_along_axis(tried, heaviest, axis=1)
        named: list[list[str]] = np.array(self._names, object)[columns].tolist()
        return named
