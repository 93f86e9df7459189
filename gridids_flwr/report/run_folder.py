"""The files of a finished run."""

import re
from pathlib import Path

from gridids_flwr.detection.model_file import ModelFile
from gridids_flwr.report.result import Result

RESULT = "result.json"
MODEL = "model.gridids"
REPORT = "report.html"
SITES = "sites"


def site_name(source: str) -> str:
    """A file's name up to its first dot, or a site's own name, as a safe name for its model."""
    return re.sub(r"[^\w -]", "_", source.partition(".")[0])[:100] or "_"


def site_model(sites: Path, name: str) -> Path:
    return sites / f"{name}.gridids"


def keep_site_model(folder: Path, name: str, model: ModelFile) -> None:
    model.save(site_model(folder / SITES, name))


def publish(folder: Path, result: Result, model: ModelFile | None) -> None:
    """result.json comes last, since it marks the run as finished."""
    from gridids_flwr.report import run_page  # Matplotlib

    if model:
        model.save(folder / MODEL)
    run_page.write(result, folder / REPORT)
    result.save(folder / RESULT)
