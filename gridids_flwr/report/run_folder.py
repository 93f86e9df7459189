"""The files of a finished run."""

from pathlib import Path

from gridids_flwr.detection.model_file import ModelFile
from gridids_flwr.report.result import Result

RESULT = "result.json"
MODEL = "model.gridids"
REPORT = "report.html"


def publish(folder: Path, result: Result, model: ModelFile | None) -> None:
    """result.json comes last, since it marks the run as finished."""
    from gridids_flwr.report import run_page  # Matplotlib

    if model:
        model.save(folder / MODEL)
    run_page.write(result, folder / REPORT)
    result.save(folder / RESULT)
