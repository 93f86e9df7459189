"""Reproduces "Decentralized Federated Anomaly Detection in Smart Grids: A P2P Gossip Approach"."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gridids_flwr.data.sets import msu_ornl
from gridids_flwr.data.sets.catalogue import locate
from gridids_flwr.errors import InputError
from gridids_flwr.pattern import GOSSIP
from gridids_flwr.presets import resolution
from gridids_flwr.report import plots, sections, statistics
from gridids_flwr.report.page import Section
from gridids_flwr.report.tables import Table
from simulations.grid import Cell
from simulations.papers.study import (
    RECIPES,
    THREE_FIGURES,
    Claim,
    Study,
    accuracy,
    cell,
    judge,
    weighted,
)

TITLE = "gossip with the TAE"
_MODELS = ("tae", "cnn", "lstm", "rnn", "rbm")
_STRATEGIES = (*GOSSIP, "fedavg")
_LABELLINGS = ("binary", "three-class")
_FULL_SET = 15
_HEADLINE = {"model": "tae", "strategy": "random-walk", "split": "rows"}
# As published, for the five models: accuracy, precision, recall and F-score.
_PUBLISHED = {
    ("I", "random-walk", "binary"): (
        "94.2 91.5 81.9 75.1 79.8",
        "92.6 90.9 78.4 72.8 78.4",
        "92.9 90.7 77.8 72.3 77.9",
        "93.7 91.2 79.1 72.5 78.2",
    ),
    ("II", "random-walk", "three-class"): (
        "93.3 92.4 82.8 76.8 78.7",
        "91.5 91.9 76.5 74.0 80.3",
        "94.5 91.6 75.9 71.0 76.0",
        "93.9 92.1 77.3 74.2 76.4",
    ),
    ("III", "epidemic", "binary"): (
        "91.5 91.4 82.0 75.2 79.9",
        "89.7 91.0 78.5 72.9 78.5",
        "89.8 90.6 77.9 72.4 78.0",
        "90.6 91.3 79.2 72.6 78.3",
    ),
    ("IV", "epidemic", "three-class"): (
        "92.2 90.4 81.4 75.2 79.2",
        "90.8 89.9 78.8 71.0 77.4",
        "91.7 90.3 75.4 71.5 76.1",
        "92.3 90.5 76.7 73.1 78.1",
    ),
}
_MEASURES = {
    "Accuracy": accuracy,
    "Precision": weighted("precision"),
    "Recall": weighted("recall"),
    "F-score": weighted("f1"),
}


def _files(given: Mapping[str, Any]) -> dict[str, list[Path]]:
    """The files at hand for each labelling. Where columns differ, those like the longest file."""
    configs = (
        resolution.resolve({**given, "preset": "gossip", "labelling": n}) for n in _LABELLINGS
    )
    found = {file for config in configs for file in locate(config.data, config.split)[0]}
    read = {}
    for file in sorted(found, key=lambda file: (len(file.name), file)):
        if file.suffix.lower() != ".tsv" or len(found) == 1:
            rows = msu_ornl.read(file)
            read[file] = (
                len(rows),
                rows.table.num_columns,
                msu_ornl.schema([], rows.labels.unique().to_pylist(), "binary").classes,
            )
    columns = max(read.values())[1]
    files = {
        name: [f for f, facts in read.items() if facts[1:] == (columns, msu_ornl.CLASSES[name])]
        for name in _LABELLINGS
    }
    if not any(files.values()):
        raise InputError(
            "the paper uses MSU-ORNL's binary and three-class files, and there is none"
        )
    return files


def plan(given: Mapping[str, Any], *, quick: bool) -> tuple[list[Cell], list[str]]:
    files, cells = _files(given), []
    setups = [
        ("tae", "fedavg", "rows"),
        ("tae", "random-walk", "blocks"),
        *((m, s, "rows") for m in _MODELS for s in GOSSIP),
    ]
    for labelling, paths in files.items():
        for path in paths[: 1 if quick else None]:
            for recipe, preset in zip(RECIPES, ("gossip-paper", "gossip"), strict=True):
                for model, strategy, split in setups:
                    names = {
                        "recipe": recipe,
                        "labelling": labelling,
                        "model": model,
                        "strategy": strategy,
                        "split": split,
                    }
                    keys = {
                        **given,
                        "preset": preset,
                        "data": path,
                        **{k: v for k, v in names.items() if k != "recipe"},
                    }
                    cells.append(
                        cell(names | {"file": path.name}, keys | ({"rounds": 60} if quick else {}))
                    )
    cuts = [
        "--quick cut each run to 60 rounds, on one file of each labelling, "
        "so these verdicts say little."
    ] * quick
    if any(len(paths) < _FULL_SET for paths in files.values()):
        at_hand = " and ".join(f"{len(paths)} {name}" for name, paths in files.items())
        cuts.append(
            f"The paper averages {_FULL_SET} files of each labelling; here there are {at_hand}, "
            "so the figures are not like for like."
        )
    return cells, cuts


def _seconds(study: Study, recipe: str, strategy: str) -> float:
    results = study.results(recipe=recipe, strategy=strategy, model="tae", split="rows")
    return (
        float(np.mean([statistics.training_seconds(result) for result in results]))
        if results
        else np.nan
    )


def report(study: Study) -> list[Section]:
    tables = []
    for (number, strategy, labelling), published in _PUBLISHED.items():
        names = {"strategy": strategy, "labelling": labelling, "split": "rows"}
        rows = [
            [
                title,
                *(
                    study.three_figures(p, read, model=m, **names)
                    for p, m in zip(figures.split(), _MODELS, strict=True)
                ),
            ]
            for (title, read), figures in zip(_MEASURES.items(), published, strict=True)
        ]
        tables.append(
            Table(
                ["", *_MODELS],
                rows,
                f"Table {number}: {strategy}, {labelling}, random rows",
                THREE_FIGURES,
            )
        )
    readers = {
        "Accuracy": accuracy,
        "Macro-F1": lambda s: s.macro_f1,
        "Largest class": lambda s: s.majority_accuracy,
    }
    by_split = [
        [
            split,
            *(
                study.three_figures("-", read, model="tae", strategy="random-walk", split=split)
                for read in readers.values()
            ),
        ]
        for split in ("rows", "blocks")
    ]
    tables.append(
        Table(
            ["Split", *readers],
            by_split,
            "Random rows against held-out blocks: the TAE by random-walk",
            THREE_FIGURES,
        )
    )

    matrices, by_file = [], []
    for recipe in RECIPES:
        for labelling in _LABELLINGS:
            runs = {
                s: study.results(
                    recipe=recipe, labelling=labelling, strategy=s, model="tae", split="rows"
                )
                for s in _STRATEGIES
            }
            what, name = f"{labelling}, the {recipe} recipe", f"{recipe}-{labelling}"
            matrices += [
                sections.confusion(runs[s][0], f"confusion-{name}-{s}", f"{s}, {what}, first file.")
                for s in GOSSIP
                if runs[s]
            ]
            if runs["fedavg"] and len(set(map(len, runs.values()))) == 1:
                scores = {
                    s: [100 * (r.test.accuracy or 0) for r in found if r.test]
                    for s, found in runs.items()
                }
                by_file.append(
                    plots.bars(
                        f"files-{name}",
                        f"Accuracy by file: {what}.",
                        [Path(r.data[0].name).name for r in runs["fedavg"]],
                        scores,
                        "accuracy (%)",
                    )
                )
    seconds = {
        f"{recipe} recipe": [_seconds(study, recipe, s) for s in _STRATEGIES] for recipe in RECIPES
    }
    times = plots.bars(
        "training-times",
        "Simulated training time of the TAE on one machine, with no network delay.",
        _STRATEGIES,
        seconds,
        "seconds",
    )
    return [
        Section("Tables I to IV", tables=tables),
        Section("Confusion matrices", plots=matrices),
        Section("Scores by file", plots=by_file),
        Section("Training times", plots=[times]),
    ]


def claims(study: Study) -> list[Claim]:
    def score(strategy: str, recipe: str = "paper", model: str = "tae", **names: str) -> float:
        return study.mean(
            accuracy, recipe=recipe, strategy=strategy, model=model, split="rows", **names
        )

    majority = study.mean(lambda scores: scores.majority_accuracy, recipe="paper", **_HEADLINE)

    def reaches(labelling: str, published: float) -> Claim:
        ours, default = (score("random-walk", recipe, labelling=labelling) for recipe in RECIPES)
        evidence = f"{ours:.1%}; {default:.1%} by the default recipe."
        files = len(study.results(recipe="paper", labelling=labelling, **_HEADLINE))
        return judge(
            f"Random Walk reaches {published:.1%} on {labelling} files.",
            ours - published if files >= _FULL_SET else np.nan,
            evidence,
            untested=f"It needs all {_FULL_SET} files. On {files}: {evidence}"
            if files
            else f"No {labelling} file is at hand.",
        )

    def beats(title: str, other: str) -> Claim:
        pairs = [
            f"{score('random-walk', recipe):.1%} against {score(other, recipe):.1%}"
            for recipe in RECIPES
        ]
        return judge(
            f"Random Walk is more accurate than {title}.",
            score("random-walk") - score(other),
            f"{pairs[0]}; by the default recipe {pairs[1]}. The largest class is {majority:.1%}.",
        )

    def quicker(title: str, other: str, by: float) -> Claim:
        walk, rival = (_seconds(study, "paper", strategy) for strategy in ("random-walk", other))
        return judge(
            f"Random Walk trains {by:.0%} quicker than {title}.",
            (1 - by) * rival - walk,
            f"{walk:.1f} s against {rival:.1f} s for the same rounds, with no network delay.",
        )

    rival = max(_MODELS[1:], key=lambda model: np.nan_to_num(score("random-walk", model=model)))
    best, next_best = score("random-walk"), score("random-walk", model=rival)
    return [
        reaches("binary", 0.942),
        reaches("three-class", 0.933),
        judge(
            "The TAE is more accurate than every baseline.",
            best - next_best,
            f"{best:.1%} against {next_best:.1%} for {rival}.",
        ),
        beats("Epidemic", "epidemic"),
        beats("ordinary federated learning", "fedavg"),
        quicker("Epidemic", "epidemic", 0.30),
        quicker("ordinary federated learning", "fedavg", 0.35),
    ]
