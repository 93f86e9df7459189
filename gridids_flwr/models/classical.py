"""The first paper's scikit-learn baselines, and gradient boosting as the pooled ceiling."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from gridids_flwr.arrays import Array
from gridids_flwr.data.encoding.encoder import Encoded, Encoder

_ESTIMATORS: dict[str, Callable[[int], Any]] = {
    "svm": lambda _: SVC(C=10, cache_size=1000),
    "logistic-regression": lambda _: LogisticRegression(C=10, max_iter=500),
    "knn": lambda _: KNeighborsClassifier(3),
    "naive-bayes": lambda _: MultinomialNB(),
    # Without the penalty, a class of a few rows makes boosting diverge.
    "gradient-boosting": lambda seed: HistGradientBoostingClassifier(
        max_iter=200, l2_regularization=1.0, early_stopping=False, random_state=seed
    ),
}


class Classical:
    def __init__(self, model: str, seed: int, encoder: Encoder, rows: Encoded) -> None:
        self._codes = sum(encoder.vocabularies)
        labelled = rows.take(rows.labels >= 0)
        self._estimator = _ESTIMATORS[model](seed).fit(self._matrix(labelled), labelled.labels)

    def predict(self, rows: Encoded) -> Array:
        return np.asarray(self._estimator.predict(self._matrix(rows)))

    def _matrix(self, rows: Encoded) -> Array:
        one_hot = np.zeros((len(rows), self._codes), np.float32)
        np.put_along_axis(one_hot, rows.codes, 1, axis=1)
        return np.asarray(np.c_[rows.numbers.clip(0), one_hot])
