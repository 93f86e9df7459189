"""The model file, the detector and its alerts. Nothing here imports TensorFlow, Flower or Ray."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gridids_flwr.detection.detector import Detector

__all__ = ["Detector"]


def __getattr__(name: str) -> Any:
    """Imported on first use, so that `--help` can read this package's settings without LiteRT."""
    if name != "Detector":
        raise AttributeError(name)
    from gridids_flwr.detection.detector import Detector

    return Detector
