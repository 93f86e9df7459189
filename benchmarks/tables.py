"""Tables that stand for a user's own files: public ones, and synthetic flows of any size."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from gridids_flwr.data.sets import nsl_kdd
from gridids_flwr.data.sets.catalogue import default_folder


def nsl(rows: int, name: str = nsl_kdd.TRAIN, *, fine: bool = False) -> pd.DataFrame:
    source = nsl_kdd.read(default_folder("nsl-kdd") / name)
    frame = source.table.to_pandas().drop(columns="difficulty")
    types = frame.pop(nsl_kdd.ATTACK_TYPE)
    frame["label"] = types if fine else source.labels.to_pylist()
    return frame.sample(min(rows, len(frame)), random_state=0)


def by_rules(rows: int, seed: int = 0) -> pd.DataFrame:
    """Attacks are thresholds on a few of 30 columns, which suits trees; 1% of labels are wrong."""
    random = np.random.default_rng(seed)
    values = random.lognormal(3, 1.5, (rows, 30)).astype(np.float32).round(1)
    port = random.choice([80, 443, 502, 2404, 20000, 22], rows)
    rules = {
        "flood": (values[:, 0] > 60) & (values[:, 1] < 20),
        "scan": (port == 502) & (values[:, 2] < 12),
        "exfiltration": (values[:, 3] > 30) & (values[:, 3] < 70) & (values[:, 4] > 25),
    }
    labels = np.select(list(rules.values()), list(rules), "benign")
    labels = np.where(random.random(rows) < 0.01, random.permutation(labels), labels)
    return pd.DataFrame(values).add_prefix("f").assign(dst_port=port, label=labels)


def by_mixtures(rows: int, seed: int = 0) -> pd.DataFrame:
    """Each class is a few overlapping heavy-tailed clusters in 12 of 40 columns."""
    random = np.random.default_rng(seed)
    centres, spreads = random.normal(0, 0.9, (24, 12)), random.uniform(0.4, 1.2, (24, 12))
    cluster = random.choice(24, rows, p=random.dirichlet([2] * 24))
    values = random.standard_normal((rows, 40), np.float32)
    values[:, :12] = centres[cluster] + spreads[cluster] * values[:, :12]
    names = np.array(["benign"] * 12 + ["dos", "scan", "replay", "injection"] * 3)
    return pd.DataFrame(np.exp(2 + values).round(2)).add_prefix("f").assign(label=names[cluster])


def pmu() -> pd.DataFrame:
    return pd.read_csv(default_folder("msu-ornl") / "data1-52-columns.csv").sample(
        frac=1, random_state=0
    )


TABLES: dict[str, Callable[[], pd.DataFrame]] = {
    "nsl-kdd 2k": lambda: nsl(2000),
    "nsl-kdd 20k, attack types": lambda: nsl(20_000, fine=True),
    "nsl-kdd 126k": lambda: nsl(126_000),
    "msu-ornl 5k, shuffled": pmu,
    "synthetic rules 2k": lambda: by_rules(2000),
    "synthetic rules 20k": lambda: by_rules(20_000),
    "synthetic rules 200k": lambda: by_rules(200_000),
    "synthetic mixtures 2k": lambda: by_mixtures(2000),
    "synthetic mixtures 20k": lambda: by_mixtures(20_000),
    "synthetic mixtures 2M": lambda: by_mixtures(2_000_000),
}
