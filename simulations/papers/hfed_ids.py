"""Reproduces the first paper: hierarchical federated intrusion detection for 5G smart grids."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gridids_flwr.models.settings import CLASSICAL
from gridids_flwr.report import plots, sections
from gridids_flwr.report.page import Section
from gridids_flwr.report.tables import Table
from simulations.grid import Cell
from simulations.papers.study import (
    RECIPES,
    THREE_FIGURES,
    Claim,
    Reader,
    Study,
    accuracy,
    cell,
    judge,
    weighted,
)

TITLE = "HFed-IDS"
_ATTACKS, _RATES = ("dos", "probe", "r2l", "u2r"), ("precision", "recall", "f1")
# As published: P, DR and F of each attack class (Tables 5, 7), then P, DR, F and ACC (6, 8).
_PUBLISHED = {
    "central": {
        "svm": (
            "99.04 96.63 80.33 64.28",
            "98.21 95.05 55.56 35.00",
            "98.63 95.83 65.69 46.15",
            "97.76 97.8 97.76 97.81",
        ),
        "logistic-regression": (
            "99.08 97.28 79.35 72.73",
            "97.89 95.70 75.09 32.00",
            "98.48 96.48 77.16 44.44",
            "97.94 97.95 97.94 97.95",
        ),
        "knn": (
            "98.77 98.68 87.16 61.54",
            "99.45 96.69 67.62 32.00",
            "99.11 97.67 76.16 42.11",
            "98.76 98.79 98.76 98.79",
        ),
        "naive-bayes": (
            "97.72 56.31 26.63 16.36",
            "84.24 91.32 31.23 36.00",
            "90.48 96.67 28.75 22.50",
            "91.09 88.65 89.31 88.65",
        ),
        "dnn-3": (
            "99.73 98.06 79.33 15.79",
            "98.38 97.45 72.80 12.00",
            "99.03 97.76 75.92 13.63",
            "98.48 98.49 98.48 98.5",
        ),
        "gru-mlp": (
            "99.30 97.53 78.45 11.76",
            "98.05 96.54 54.41 8.00",
            "98.67 97.03 64.25 9.52",
            "97.98 98.04 97.99 98.05",
        ),
        "dnn-16": (
            "99.55 98.61 81.79 18.75",
            "99.46 98.74 55.94 12.00",
            "99.51 98.67 66.44 14.63",
            "98.86 98.91 98.86 98.92",
        ),
        "transformer-idm": (
            "99.85 98.76 87.21 78.57",
            "99.91 98.85 87.55 44.00",
            "99.88 98.81 87.38 56.41",
            "99.49 99.49 99.49 99.48",
        ),
        "gradient-boosting": ("- - - -",) * 4,  # not in the paper: the pooled ceiling
    },
    "hierarchical": {
        "dnn-3": (
            "99.74 97.99 81.34 21.05",
            "98.33 97.39 74.33 16.00",
            "99.03 97.69 77.68 18.18",
            "98.50 98.51 98.5 98.51",
        ),
        "gru-mlp": (
            "99.39 97.51 79.82 20.00",
            "97.94 96.37 52.29 16.00",
            "98.66 96.93 63.19 17.78",
            "97.98 98.03 97.97 98.03",
        ),
        "dnn-16": (
            "99.75 98.57 80.25 25.00",
            "98.70 98.62 72.41 16.00",
            "99.22 98.59 76.13 19.51",
            "98.76 98.78 98.76 98.78",
        ),
        "transformer-idm": (
            "99.87 98.86 87.36 80.00",
            "99.91 98.64 87.36 48.00",
            "99.89 98.75 87.36 60.00",
            "99.49 99.49 99.49 99.49",
        ),
    },
}
_PARAMETERS = {
    "dnn-3": "26,935",
    "gru-mlp": "105,557",
    "dnn-16": "636,037",
    "transformer-idm": "20,503",
}
_OURS = "transformer-idm"


def plan(given: Mapping[str, Any], *, quick: bool) -> tuple[list[Cell], list[str]]:
    cells = []
    for recipe, preset in zip(RECIPES, ("hfed-ids-paper", "hfed-ids"), strict=True):
        for strategy, models in {**_PUBLISHED, "fedavg": [_OURS]}.items():
            for model in models:
                keys = {**given, "preset": preset, "strategy": strategy, "model": model}
                if recipe == "paper" and strategy == "central":
                    keys["rounds"] = 10  # the paper's 100 epochs
                if recipe == "default" and model == "dnn-16":
                    keys["learning-rate"] = 0.0005  # 16 layers do not train at the preset's rate
                if quick and model not in CLASSICAL:
                    keys |= {"rounds": 5, "local-epochs": 1}
                if not (quick and model in ("svm", "knn")):
                    cells.append(
                        cell({"recipe": recipe, "strategy": strategy, "model": model}, keys)
                    )
    cut = (
        "--quick cut every network to 5 rounds of 1 epoch and left out SVM and KNN, "
        "so these verdicts say little."
    )
    return cells, [cut] * quick


def _of_class(name: str, rate: str) -> Reader:
    return lambda scores: getattr(scores.classes.get(name), rate, None)


def _tables(study: Study, strategy: str, first: int) -> list[Table]:
    by_class, overall = [], []
    for model, (*per_class, totals) in _PUBLISHED[strategy].items():
        names = {"strategy": strategy, "model": model}
        for title, rate, published in zip(("P", "DR", "F"), _RATES, per_class, strict=True):
            figures = zip(published.split(), _ATTACKS, strict=True)
            by_class.append(
                [
                    model,
                    title,
                    *(
                        study.three_figures(p, _of_class(name, rate), **names)
                        for p, name in figures
                    ),
                ]
            )
        readers = zip(totals.split(), (*map(weighted, _RATES), accuracy), strict=True)
        counts = [f"{r.parameters:,}" for r in study.results(**names)]
        sizes = [" / ".join([_PARAMETERS[model], *counts])] if strategy != "central" else []
        overall.append(
            [model, *(study.three_figures(p, read, **names) for p, read in readers), *sizes]
        )
    where = "on pooled rows" if strategy == "central" else "federated"
    return [
        Table(
            ["Model", "", "DoS", "Probe", "R2L", "U2R"],
            by_class,
            f"Table {first}: each attack class, {where}",
            THREE_FIGURES,
        ),
        Table(
            ["Model", "P", "DR", "F", "ACC", "Parameters"][: len(overall[0])],
            overall,
            f"Table {first + 1}: all classes, {where}",
            THREE_FIGURES,
        ),
    ]


def _core_megabytes(study: Study, recipe: str, strategy: str) -> float:
    results = study.results(recipe=recipe, strategy=strategy, model=_OURS)
    return sum(record.bytes.to_cloud for record in results[0].rounds) / 1e6 if results else np.nan


def report(study: Study) -> list[Section]:
    parts = [
        Section("Without federation", tables=_tables(study, "central", 5)),
        Section("With federation", tables=_tables(study, "hierarchical", 7)),
    ]
    for recipe in RECIPES:
        groups = {
            m: found
            for m in _PARAMETERS
            if (found := study.results(recipe=recipe, strategy="hierarchical", model=m))
        }
        parts.append(
            Section(
                f"Accuracy by round and by uplink bytes: the {recipe} recipe",
                plots=sections.learning(groups, f"{recipe}-").plots,
            )
        )
    core = {
        f"{recipe} recipe": [_core_megabytes(study, recipe, s) for s in ("fedavg", "hierarchical")]
        for recipe in RECIPES
    }
    bars = plots.bars(
        "core-network",
        "Uploads that cross the core network, over the whole run.",
        ["without edges", "with 3 edges"],
        core,
        "MB",
    )
    return [*parts, Section("The core network", plots=[bars])]


def claims(study: Study) -> list[Claim]:
    def score(
        strategy: str, model: str = _OURS, recipe: str = "paper", read: Reader = accuracy
    ) -> float:
        return study.mean(read, recipe=recipe, strategy=strategy, model=model)

    def leads(claim: str, strategy: str, read: Reader = accuracy) -> Claim:
        rivals = {
            m: score(strategy, m, read=read)
            for m in _PUBLISHED[strategy]
            if m not in (_OURS, "gradient-boosting")
        }
        rival = max(rivals, key=lambda model: np.nan_to_num(rivals[model]))
        ours = score(strategy, read=read)
        evidence = f"{ours:.2%} against {rivals[rival]:.2%} for {rival}."
        return judge(claim, ours - rivals[rival], evidence)

    def sent_to_reach(model: str) -> float:
        rounds = [
            r
            for result in study.results(recipe="paper", strategy="hierarchical", model=model)
            for r in result.rounds
        ]
        return next(
            (r.round * r.bytes.uplink / 1e6 for r in rounds if (r.accuracy or 0) >= 0.98), np.inf
        )

    federated, flat = score("hierarchical"), score("fedavg")
    cost = {model: sent_to_reach(model) for model in _PARAMETERS}
    sizes = {model: f"{mb:.1f} MB" if mb < np.inf else "never" for model, mb in cost.items()}
    rival = min(set(cost) - {_OURS}, key=cost.__getitem__)
    core = [_core_megabytes(study, "paper", strategy) for strategy in ("hierarchical", "fedavg")]
    return [
        judge(
            "Federated Transformer-IDM reaches 99.49%.",
            federated - 0.9949,
            f"{federated:.2%}; {score('hierarchical', recipe='default'):.2%} by the "
            "default recipe.",
        ),
        leads("On pooled rows, it is more accurate than every baseline.", "central"),
        leads("Federated, it is more accurate than every baseline.", "hierarchical"),
        leads("Federated, it has the best F on R2L.", "hierarchical", _of_class("r2l", "f1")),
        leads("Federated, it has the best F on U2R.", "hierarchical", _of_class("u2r", "f1")),
        judge(
            "Two tiers score as flat averaging does (within 0.1 point).",
            0.001 - abs(federated - flat),
            f"{federated:.2%} and {flat:.2%}.",
        ),
        judge(
            "It needs the fewest uplink bytes for its accuracy (taken at 98%).",
            cost[rival] - cost[_OURS],
            f"{sizes[_OURS]} against {sizes[rival]} for {rival}.",
            untested="No model reached 98%.",
        ),
        judge(
            "Edges cut the traffic in the core network.",
            core[1] - core[0],
            f"{core[0]:.1f} MB against {core[1]:.1f} MB.",
        ),
    ]
