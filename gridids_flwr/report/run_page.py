"""The report of one run."""

from pathlib import Path

from gridids_flwr.report import page, sections, time_section, words
from gridids_flwr.report.page import Section
from gridids_flwr.report.result import Result
from gridids_flwr.report.tables import Table


def write(result: Result, path: Path) -> None:
    config = result.config
    groups = {config["strategy"]: [result]}
    rejected = [
        (str(r.round), str(site), why) for r in result.rounds for site, why in r.rejected.items()
    ]
    events = result.test.events if result.test else None
    parts = [
        *([time_section.section(result.over_time, events)] if result.over_time else []),
        sections.learning(groups),
        sections.by_class(groups),
        sections.by_site(groups),
        sections.traffic(groups),
        Section(
            "The federation",
            plots=[sections.topology(result), sections.participation(result)],
            tables=[Table(["Round", "Site", "Why"], rejected[:100], "Updates left out")]
            if rejected
            else [],
        ),
        *(
            [Section("Columns left out", words.left_out(result.left_out))]
            if result.left_out
            else []
        ),
        sections.provenance([result], result.command),
    ]
    title = f"{config['model']} by {config['strategy']} on {config['dataset']}"
    page.write(path, title, words.verdict(result), parts, synthetic=result.synthetic)
