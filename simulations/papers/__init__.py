"""`gridids reproduce`: each paper's tables and claims, by its own recipe and by the default one."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gridids_flwr.files import write_atomically
from gridids_flwr.report import page, run_folder, sections
from gridids_flwr.report.page import Section
from gridids_flwr.report.tables import Table
from simulations import batch
from simulations.papers import gossip, hfed_ids
from simulations.papers.study import Study


def reproduce(name: str, given: Mapping[str, Any], out: Path, *, quick: bool) -> int:
    paper = {"hfed-ids": hfed_ids, "gossip": gossip}[name]
    cells, cuts = paper.plan(given, quick=quick)
    done = batch.run_all(cells, out)
    if done.interrupted:
        return done.exit_status
    study = Study(done)
    claims = Table(["Claim", "Verdict", "Evidence"], paper.claims(study), "Claims")
    parts: list[Section] = paper.report(study)
    held = sum(verdict == "holds" for _, verdict, _ in claims.rows)
    verdict = [
        f"The paper's own recipe bears out {held} of its {len(claims.rows)} claims, at one seed.",
        *cuts,
        *(f"Failed: {run.cell.label}: {run.failure}" for run in done.runs if run.failure),
    ]
    tables = [claims, *(table for part in parts for table in part.tables)]
    write_atomically(
        out / "tables.md",
        "\n".join([*(line + "\n" for line in verdict), *(table.as_markdown() for table in tables)]),
    )
    write_atomically(out / "tables.tex", "\n".join(table.as_latex() for table in tables))
    results = [run.result for run in done.runs if run.result]
    command = f"gridids reproduce {name}{' --quick' * quick}" + (
        f" --data {given['data']}" if given.get("data") else ""
    )
    parts = [
        Section("Verdicts", tables=[claims]),
        *parts,
        *([sections.provenance(results, command)] if results else []),
    ]
    page.write(
        out / run_folder.REPORT, f"Reproduction: {paper.TITLE}", verdict, parts, synthetic=False
    )
    print(
        "",
        *verdict,
        *(f"{verdict}: {claim} {evidence}" for claim, verdict, evidence in claims.rows),
        f"Wrote {out}",
        sep="\n",
    )
    return done.exit_status
