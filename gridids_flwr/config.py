"""Every setting of a run. A field is at once a flag, a preset key and a run-config key."""

from dataclasses import dataclass, field, fields
from typing import Any

from gridids_flwr.training import accounting

FLOWER_STRATEGIES = (
    *("FedAvg", "FedAvgM", "FedProx", "FedAdam", "FedAdagrad", "FedYogi", "QFedAvg"),
    *("FedMedian", "FedTrimmedAvg", "Krum", "MultiKrum", "Bulyan"),
)
GOSSIP = ("random-walk", "epidemic")
TIERED = ("hierarchical", "fedavg")
STRATEGIES = (*TIERED, *GOSSIP, "central", "isolated")
NETWORKS = ("transformer-idm", "tae", "dnn-3", "dnn-16", "gru-mlp", "cnn", "lstm", "rnn", "rbm")
CLASSICAL = ("svm", "logistic-regression", "knn", "naive-bayes", "gradient-boosting")
SYNTHETIC = ("demo-meters", "demo-pmu")
ATTACKS = (
    *("sign-flip", "label-flip", "noise", "scale", "backdoor"),
    *("alie", "inner-product", "false-count", "false-summary"),
)

# Where a key has a meaning. "flower" stands for Flower's strategies and the user's own.
_SERVERS = (*TIERED, "flower")
_LINKED = (*TIERED, *GOSSIP)
_FEDERATED = (*_SERVERS, *GOSSIP)


@dataclass(frozen=True)
class Key:
    """What a setting means and which values it takes."""

    help: str
    choices: tuple[str, ...] = ()
    within: str = ""  # an interval, such as "(0, 1]"
    strategies: tuple[str, ...] = ()  # empty: all of them
    plugin: bool = False  # also takes module:name


def _key(default: Any, help: str, **rules: Any) -> Any:
    return field(default=default, metadata={"key": Key(help, **rules)})


@dataclass(frozen=True, kw_only=True)
class Config:
    preset: str = _key("demo", "A preset's name, or the path of a TOML file")
    out: str | None = _key(None, "The run's folder; a new one under runs/ if unset")
    resume: bool = _key(False, "Go on from the checkpoint in the run's folder")
    seed: int = _key(0, "Draws the split, the partition and the training", within="[0, 4e9]")

    dataset: str = _key(
        "demo-meters", "The data set", choices=(*SYNTHETIC, "nsl-kdd", "msu-ornl", "table")
    )
    data: str | None = _key(None, "A file or folder; named sets default to $GRIDIDS_DATA/<name>")
    test_data: str | None = _key(None, "A file or folder of test rows, in place of a split")
    label: str | None = _key(None, "A table's label column, or 'none'; found by name if unset")
    normal: str | None = _key(None, "A table's benign labels, with commas")
    ignore: str | None = _key(None, "A table's columns to leave out, with commas")
    keep: str | None = _key(None, "A table's columns to use although they look like identifiers")
    site_column: str | None = _key(None, "The column of a table that names each row's site")
    labelling: str = _key(
        "binary", "Which MSU-ORNL files to read", choices=("binary", "three-class", "scenario")
    )
    site_rows: int = _key(400, "Training rows a site in the synthetic sets", within="[10, 1e6]")
    split: str = _key(
        "rows",
        "How test rows are held out",
        choices=("rows", "blocks", "files", "official", "hash"),
    )
    test_share: float = _key(0.2, "The share of rows held out for testing", within="[0, 1)")
    validation: float = _key(0.0, "The share of training rows held out to tune on", within="[0, 1)")
    partition: str | None = _key(
        None,
        "How rows are dealt to sites; if unset, by site column, a table's files, or iid",
        choices=("iid", "dirichlet", "files", "column"),
    )
    alpha: float = _key(0.5, "Dirichlet concentration; lower is more skewed", within="(0, 1e6]")
    encoder: str = _key(
        "quantile", "How numbers are scaled", choices=("quantile", "min-max", "pca")
    )

    model: str = _key(
        "transformer-idm", "The classifier", choices=(*NETWORKS, *CLASSICAL), plugin=True
    )
    false_alarm_rate: float | None = _key(
        None, "Adds the novelty model, and holds alerts on normal rows to this", within="(0, 1)"
    )
    anomaly_share: float = _key(
        0.005, "The most of its training rows that a TAE's inflection may flag", within="[0, 1]"
    )
    rounds: int = _key(20, "Rounds of training", within="[1, 1e5]")
    local_epochs: int | None = _key(
        None,
        "Passes over a site's rows in a round; sized from the data if unset",
        within="[1, 1e4]",
    )
    local_steps: int | None = _key(None, "Steps in a round, in place of epochs", within="[1, 1e6]")
    batch_size: int = _key(128, "Rows a step", within="[2, 8192]")
    optimizer: str = _key("adam", "Adam, or steps along the signs", choices=("adam", "sign"))
    keep_moments: bool = _key(False, "Meters keep Adam's moments between rounds; regions always do")
    learning_rate: float = _key(0.005, "The optimiser's highest rate", within="(0, 10]")
    schedule: str = _key("cosine", "The rate over the rounds", choices=("cosine", "constant"))
    weight_decay: float = _key(0.0, "Decoupled weight decay", within="[0, 10]")
    jitter: float = _key(0.0, "Noise added to encoded training numbers", within="[0, 1]")
    balance: float = _key(0.0, "Weighs each class by its share to minus this", within="[0, 1]")
    skew_correction: bool = _key(True, "Adjusts a site's training for its own mix of classes")

    strategy: str = _key(
        "hierarchical", "Who talks to whom", choices=(*STRATEGIES, *FLOWER_STRATEGIES), plugin=True
    )
    sites: int = _key(10, "Meters or regions", within="[1, 1e5]")
    edges: int = _key(3, "Edge servers", within="[1, 1e4]", strategies=("hierarchical",))
    clusters: str | None = _key(
        None, "Meters under each edge, such as 5,3,2; even if unset", strategies=("hierarchical",)
    )
    participation: float = _key(
        1.0, "The share of meters sampled each round", within="(0, 1]", strategies=_SERVERS
    )
    server_momentum: float = _key(0.0, "Momentum at the cloud", within="[0, 1)", strategies=TIERED)
    aggregate: str = _key(
        "mean",
        "How edges and the cloud combine updates",
        choices=("mean", "median", "trimmed-mean", "krum", "norm-clip"),
        strategies=TIERED,
        plugin=True,
    )
    defence: bool = _key(True, "Screens out and names outlying sites", strategies=_LINKED)
    codec: str | None = _key(
        None,
        "How weights travel; if unset, sign in gossip and otherwise float32",
        choices=("float32", "int8", "sign"),
        strategies=_LINKED,
    )
    topology: str = _key(
        "regular",
        "Links among peers: complete, ring, regular, or the path of an edge list",
        strategies=GOSSIP,
    )
    degree: int = _key(3, "Links a peer in 'regular'", within="[2, 64]", strategies=GOSSIP)
    radius: int = _key(1, "Hops that a region sends to", within="[1, 64]", strategies=("epidemic",))
    gossip_rule: str = _key(
        "consensus",
        "Pull toward peers' models, or the paper's vote on gradient signs",
        choices=("consensus", "vote"),
        strategies=GOSSIP,
    )
    pull: float = _key(0.5, "How far a region moves to a peer", within="(0, 1]", strategies=GOSSIP)

    epsilon: float | None = _key(
        None, "Each site's privacy budget for the run", within="[0.01, 1e3]"
    )
    delta: float = _key(1e-5, "The delta of the privacy guarantee", within="[1e-12, 1)")
    clip_norm: float = _key(1.0, "The L2 bound on a row's gradient", within="(0, 1e6]")
    sample_rate: float = _key(0.1, "A row's chance to be in a private step", within="(0, 1]")

    dropout: float = _key(
        0.0, "The chance that a site misses a round", within="[0, 1)", strategies=_FEDERATED
    )
    stragglers: float = _key(
        0.0, "The chance that a site's message comes late", within="[0, 1)", strategies=_FEDERATED
    )
    edge_failure: float = _key(
        0.0,
        "The chance that an edge is down for a round, and its meters move",
        within="[0, 1)",
        strategies=("hierarchical",),
    )
    message_loss: float = _key(
        0.0, "The chance that a gossip message is lost", within="[0, 1)", strategies=GOSSIP
    )
    attackers: int = _key(0, "Sites that attack", within="[0, 1e5]", strategies=_FEDERATED)
    attack: str = _key(
        "sign-flip", "What attackers do", choices=ATTACKS, strategies=_FEDERATED, plugin=True
    )
    placement: str = _key(
        "spread", "Where attackers sit", choices=("spread", "cluster"), strategies=_FEDERATED
    )
    options: str | None = _key(
        None, "Parameters of the model, strategy, rule or attack, such as factor=10,width=64"
    )

    stop_at: float | None = _key(None, "For timing: stop at this test accuracy", within="(0, 1]")
    engine: str = _key("ray", "Flower's Ray engine, or this process", choices=("ray", "local"))
    supernodes: int | None = _key(
        None, "SuperNodes that host the sites; one for every 4 cores if unset", within="[1, 1024]"
    )
    ray_address: str | None = _key(None, "An existing Ray cluster to run on, as host:port")

    set_by_user: tuple[str, ...] = field(default=(), compare=False)  # not a key itself

    @property
    def family(self) -> str:
        """The strategy's name, or "flower" for one written to Flower's Strategy class."""
        return self.strategy if self.strategy in STRATEGIES else "flower"

    @property
    def averaged(self) -> bool:
        """Whether a server combines the sites' updates."""
        return self.family in _SERVERS

    @property
    def gossips(self) -> bool:
        return self.strategy in GOSSIP

    @property
    def private(self) -> bool:
        return self.epsilon is not None

    def mechanism(self) -> tuple[accounting.Mechanism, float]:
        """The noise that fits the whole run into `epsilon`, and what it spends."""
        assert self.epsilon
        steps = self.rounds * (self.local_steps or 1)
        return accounting.calibrate(self.epsilon, self.sample_rate, steps, self.delta)

    @property
    def learners(self) -> int:
        """How many sites train: `central` pools them into one."""
        return 1 if self.strategy == "central" else self.sites

    def as_keys(self) -> dict[str, Any]:
        return {key: getattr(self, key.replace("-", "_")) for key in KEYS}

    def as_run_config(self) -> dict[str, Any]:
        """Flower's run config has no null, so "" stands for unset."""
        return {key: "" if value is None else value for key, value in self.as_keys().items()}

    @classmethod
    def from_keys(cls, keys: dict[str, Any]) -> Config:
        """The inverse of `as_keys` and `as_run_config`, for values that are already checked."""
        values: dict[str, Any] = {
            k.replace("-", "_"): None if v == "" else v for k, v in keys.items()
        }
        return cls(**values)


KEYS: dict[str, Key] = {
    f.name.replace("_", "-"): f.metadata["key"] for f in fields(Config) if f.metadata
}


def listed(value: str | None) -> list[str]:
    """The items of a key that holds a list with commas."""
    return [item.strip() for item in (value or "").split(",") if item.strip()]
