"""Simulated federations: the ServerApp, the launcher, comparisons and presets.

from simulations import run
result = run("demo", rounds=5, engine="local")
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gridids_flwr.report.result import Result


def run(preset: str = "demo", **keys: Any) -> Result:
    """Train as `gridids run` does, with keys as keyword arguments, and return the typed result."""
    from gridids_flwr.presets import resolution
    from simulations import launcher

    return launcher.launch(resolution.resolve({"preset": preset, **keys}))
