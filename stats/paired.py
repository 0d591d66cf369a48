"""The score interval for the mean of paired differences in [-1, 1].

On pass/fail data it is Tango's (1998) interval. docs/statistics.md gives the formulas.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
_TOLERANCE = 1e-11


@dataclass(frozen=True, eq=False)
class Differences:
    """Candidate minus baseline, held as each distinct value and how often it occurs."""

    values: Floats
    counts: Floats
    _tilts: dict[float, float] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, differences: ArrayLike) -> "Differences":
        values, counts = np.unique(np.asarray(differences, dtype=float), return_counts=True)
        return cls(values, counts.astype(float))

    @classmethod
    def pass_fail(cls, gains: int, losses: int, n: int) -> "Differences":
        counts = np.array([losses, n - gains - losses, gains], dtype=float)
        return cls(np.array([-1.0, 0.0, 1.0])[counts > 0], counts[counts > 0])

    @cached_property
    def n(self) -> int:
        return int(self.counts.sum())

    @cached_property
    def mean(self) -> float:
        return float(self.values @ self.counts) / self.n

    def variance_at(self, delta: float) -> float:
        """The variance of the likeliest distribution on [-1, 1] whose mean is `delta`."""
        gap = self.mean - delta
        if abs(gap) < _TOLERANCE:
            return float((self.values - delta) ** 2 @ self.counts) / self.n
        return gap / self._tilt(delta)

    def _tilt(self, delta: float) -> float:
        """That distribution weighs each value by 1 / (1 + tilt * (value - delta))."""
        if delta not in self._tilts:
            side = math.copysign(1.0, self.mean - delta)
            room, residuals = 1 + side * delta, side * (self.values - delta)
            size = _multiplier(residuals, self.counts, 1 / room) if room > 0 else math.inf
            self._tilts[delta] = side * size
        return self._tilts[delta]

    def z(self, delta: float) -> float:
        """How many standard errors the observed mean lies above `delta`."""
        gap = self.mean - delta
        if abs(gap) < _TOLERANCE:
            return 0.0
        variance = self.variance_at(delta)
        return gap * math.sqrt(self.n / variance) if variance else math.copysign(math.inf, gap)

    def root(self, delta: float) -> float:
        """The signed root of the likelihood ratio, which a few huge gains sway less than Z."""
        gap = self.mean - delta
        if abs(gap) < _TOLERANCE or math.isinf(tilt := self._tilt(delta)):
            return self.z(delta)
        ratio = float(np.log1p(tilt * (self.values - delta)) @ self.counts)
        return math.copysign(math.sqrt(2 * max(ratio, 0.0)), gap)

    def z_or_root(self, delta: float) -> float:
        return min(self.z(delta), self.root(delta))

    def interval(self, z_lower: float, z_upper: float | None = None) -> tuple[float, float]:
        return self.limit(-1.0, z_lower, self.z), self.limit(1.0, z_upper or z_lower, self.z)

    def limit(self, end: float, z: float, statistic: Callable[[float], float]) -> float:
        """Secant steps from the mean towards -1 or 1, inside a bracket: Z is nearly straight."""
        inside, outside = self.mean, end
        previous, previous_excess = inside, -z
        at = inside + (end - inside) * z / (z + math.sqrt(self.n))
        while abs(outside - inside) > _TOLERANCE:
            excess = abs(statistic(at)) - z
            if abs(excess) < 1e-10:
                return at
            inside, outside = (at, outside) if excess < 0 else (inside, at)
            change = excess - previous_excess
            step = excess * (at - previous) / change if change else math.inf
            previous, previous_excess, at = at, excess, at - step
            if not min(inside, outside) < at < max(inside, outside):
                at = (inside + outside) / 2
        return inside


def _multiplier(residuals: Floats, counts: Floats, ceiling: float) -> float:
    """Maximises sum(log(1 + x * residual)) over (0, ceiling], by Newton steps inside a bracket."""
    low, high = 0.0, ceiling * (1 - 1e-14)
    if (residuals / (1 + high * residuals)) @ counts >= 0:
        return ceiling
    x = 0.0
    for _ in range(200):
        terms = residuals / (1 + x * residuals)
        slope = float(terms @ counts)
        low, high = (x, high) if slope > 0 else (low, x)
        step = slope / float((terms * terms) @ counts)
        if x > 0 and abs(step) <= 1e-12 * x:
            break
        x = x + step if low < x + step < high else (low + high) / 2
    return x
