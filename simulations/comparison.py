"""`gridids compare`: run the plan, then write its table, its CSV and its report."""

from pathlib import Path

import numpy as np

from gridids_flwr.detection.formats import csv_text
from gridids_flwr.files import write_atomically
from gridids_flwr.report import page, run_folder, sections, statistics, words
from gridids_flwr.report.page import Section
from gridids_flwr.report.result import Result
from gridids_flwr.report.tables import Table
from simulations import batch
from simulations.grid import Plan

TARGET_SHARE = 0.99  # of the best mean validation accuracy, unless the user sets a target


def compare(plan: Plan, out: Path, target: float | None) -> int:
    done = batch.run_all(plan.cells, out)
    groups = {cell.label: results for cell in plan.cells if (results := done.results(cell))}
    validation = [
        statistics.by_seed(statistics.VALIDATION, results, 0) for results in groups.values()
    ]
    accuracy = [statistics.by_seed(statistics.ACCURACY, results, 0) for results in groups.values()]
    basis = validation if any(validation) else accuracy
    target = target or TARGET_SHARE * max(
        (float(np.mean(list(v.values()))) for v in basis if v), default=1.0
    )
    table = _table(plan, done, target)
    verdict = (
        _verdict(groups, basis, on_validation=basis is validation)
        if groups
        else ["No run finished."]
    )
    verdict += [
        f"Failed: {run.cell.label}, seed {run.config.run.seed}: {run.failure}"
        for run in done.runs
        if run.failure
    ]
    write_atomically(out / "runs.csv", _csv(plan, done, target))
    write_atomically(out / "table.md", table.as_markdown())
    write_atomically(out / "table.tex", table.as_latex())
    results = [result for group in groups.values() for result in group]
    parts = [
        Section("Means over seeds", tables=[table]),
        *(_details(groups, plan.command) if groups else []),
    ]
    page.write(
        out / run_folder.REPORT,
        "Comparison",
        verdict,
        parts,
        synthetic=any(r.synthetic for r in results),
    )
    print("", table.as_text(), "", *verdict, f"Wrote {out}", sep="\n")
    return done.exit_status


def _table(plan: Plan, done: batch.Batch, target: float) -> Table:
    groups = [done.results(cell) for cell in plan.cells]
    columns = {
        measure.title: statistics.cells(measure, groups, target) for measure in statistics.MEASURES
    }
    columns = {
        title: cells
        for title, cells in columns.items()
        if set(cells) != {"-"} or title == "Epsilon"
    }
    failed = [sum(run.cell is cell for run in done.runs if run.failure) for cell in plan.cells]
    counts = [
        f"{len(results)}" + f" ({bad} failed)" * bool(bad)
        for results, bad in zip(groups, failed, strict=True)
    ]
    rows = [
        [*cell.values.values(), *rest]
        for cell, *rest in zip(plan.cells, counts, *columns.values(), strict=True)
    ]
    note = (
        "Means with 95% intervals. ≈: the seeds do not show a difference from the column's best "
        f"(paired t-test). The target is {target:.2%} test accuracy."
    )
    return Table([*plan.cells[0].values, "Runs", *columns], rows, note=note)


def _verdict(
    groups: dict[str, list[Result]], basis: list[dict[int, float]], *, on_validation: bool
) -> list[str]:
    labels, best = list(groups), statistics.leader(statistics.ACCURACY, basis)
    first = groups[labels[best]][0]
    if not (basis[best] and first.test):
        return ["The held-out rows have no labels, so accuracy is not measured."]
    tied = [
        label
        for i, label in enumerate(labels)
        if i != best and not statistics.differ(basis[i], basis[best])
    ]
    return [
        f"Best on {'validation' if on_validation else 'test'} rows: {labels[best]}, "
        f"at {np.mean(list(basis[best].values())):.2%}.",
        f"The seeds do not separate it from: {'; '.join(tied)}."
        if tied
        else "The seeds support its lead over every other.",
        f"Test scores are on {first.test.rows:,} {'synthetic ' * first.synthetic}rows of "
        f"{first.config['dataset']} "
        f"(split {first.test.split}); always naming the largest class scores "
        f"{words.percent(first.test.majority_accuracy)}.",
    ]


def _details(groups: dict[str, list[Result]], command: str) -> list[Section]:
    shapes = {
        str((r[0].links, r[0].config["sites"])): (label, r[0])
        for label, r in reversed(groups.items())
        if r[0].config["strategy"] not in ("central", "isolated")
    }
    drawn = [
        sections.topology(result, f"topology-{n}", label)
        for n, (label, result) in enumerate(list(shapes.values())[-4:], start=1)
    ]
    return [
        sections.learning(groups),
        sections.by_class(groups),
        sections.by_site(groups),
        sections.traffic(groups),
        Section("Topology", plots=drawn),
        sections.provenance([result for group in groups.values() for result in group], command),
    ]


def _csv(plan: Plan, done: batch.Batch, target: float) -> str:
    names = [measure.name for measure in statistics.MEASURES]
    lines = [[*plan.cells[0].values, "seed", "status", *names, "synthetic", "folder", "error"]]
    for run in done.runs:
        if run.result:
            values = [measure.read(run.result, target) for measure in statistics.MEASURES]
            outcome = ["done", *("" if value is None else str(value) for value in values)]
            outcome += [str(run.result.synthetic).lower(), f"runs/{run.folder.name}", ""]
        else:
            outcome = ["failed" if run.failure else "not run", *[""] * len(names)]
            outcome += ["", "", run.failure]
        lines.append([*run.cell.values.values(), str(run.config.run.seed), *outcome])
    return "".join(",".join(map(csv_text, line)) + "\n" for line in lines)
