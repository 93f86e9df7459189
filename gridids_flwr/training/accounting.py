"""The privacy accountant: what a mechanism spends, and the noise that fits a budget."""

import math
import threading
from dataclasses import dataclass
from functools import cache
from typing import Any

_LEAST_NOISE = 0.2
_ORDERS = [2**power for power in range(1, 13)]
_calibrating = threading.Lock()


@dataclass(frozen=True)
class Mechanism:
    """The Poisson-sampled Gaussian mechanism, `steps` times over."""

    noise: float  # the deviation, in clip norms
    rate: float
    steps: int


def epsilon_spent(mechanisms: list[Mechanism], delta: float) -> float:
    """All of them together, by their privacy loss distributions."""
    import dp_accounting  # slow to import, and most runs are not private

    event = dp_accounting.ComposedDpEvent(list(map(_event, mechanisms)))
    # The quick, looser bound says how fine the exact one has to be.
    roughly = dp_accounting.rdp.RdpAccountant(_ORDERS).compose(event).get_epsilon(delta)
    return float(_accountant(max(roughly, 0.01)).compose(event).get_epsilon(delta))


def calibrate(epsilon: float, rate: float, steps: int, delta: float) -> tuple[Mechanism, float]:
    """The mechanism with the least noise that keeps within `epsilon`, and what it spends."""
    with _calibrating:
        return _calibrated(epsilon, rate, steps, delta)


@cache
def _calibrated(epsilon: float, rate: float, steps: int, delta: float) -> tuple[Mechanism, float]:
    import dp_accounting

    def event(noise: float) -> Any:
        return _event(Mechanism(noise, rate, steps))

    def spent(noise: float) -> float:
        return float(_accountant(epsilon).compose(event(noise)).get_epsilon(delta))

    enough = max(1.0, 4 * rate * math.sqrt(steps) / epsilon)
    while spent(enough) > epsilon:
        enough *= 2
    # Less noise than this takes the accountant minutes, and buys no accuracy.
    while enough > _LEAST_NOISE and spent(enough * 0.7) <= epsilon:
        enough *= 0.7
    if enough > _LEAST_NOISE:
        enough = dp_accounting.calibrate_dp_mechanism(
            lambda: _accountant(epsilon),
            event,
            epsilon,
            delta,
            dp_accounting.ExplicitBracketInterval(enough * 0.7, enough),
            tol=enough * 1e-3,
        )
    return Mechanism(float(enough), rate, steps), spent(enough)


def _event(mechanism: Mechanism) -> Any:
    import dp_accounting

    gaussian = dp_accounting.GaussianDpEvent(mechanism.noise)
    step = dp_accounting.PoissonSampledDpEvent(mechanism.rate, gaussian)
    return dp_accounting.SelfComposedDpEvent(step, mechanism.steps)


def _accountant(near_epsilon: float) -> Any:
    import dp_accounting

    return dp_accounting.pld.PLDAccountant(value_discretization_interval=near_epsilon / 3000)
