"""Which model a run trains."""

from dataclasses import dataclass

from gridids_flwr.keys import Settings, key

NETWORKS = ("transformer-idm", "tae", "dnn-3", "dnn-16", "gru-mlp", "cnn", "lstm", "rnn", "rbm")
CLASSICAL = ("svm", "logistic-regression", "knn", "naive-bayes", "gradient-boosting")


@dataclass(frozen=True, kw_only=True)
class ModelSettings(Settings):
    model: str = key(
        "transformer-idm", "The classifier", choices=(*NETWORKS, *CLASSICAL), plugin=True
    )
    options: str | None
    false_alarm_rate: float | None

    @property
    def classical(self) -> bool:
        return self.model in CLASSICAL
