"""A mean corrected for a judge's bias by a random sample of reference labels (PPI++)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from seatrial.stats.paired import Differences, Floats

LEAST_LABELLED_CASES = 50


@dataclass(frozen=True, eq=False)
class Stratum:
    """Cases that all had the same chance of being labelled. Values are scores or differences."""

    labels: Floats
    judged: Floats  # the judge's values on the labelled cases
    others: Floats  # and on the rest

    @property
    def size(self) -> int:
        return len(self.labels) + len(self.others)


@dataclass(frozen=True)
class Estimate:
    """Its limits already hold the critical values that it was made with."""

    value: float
    low: float
    high: float
    n: int


def corrected_mean(strata: Sequence[Stratum], z_lower: float, z_upper: float) -> Estimate:
    """Strata count by their size, which undoes a draw that was richer in some of them."""
    strata = [stratum for stratum in strata if stratum.size]
    total = sum(stratum.size for stratum in strata)
    weights = np.array([stratum.size / total for stratum in strata])
    values, below, above = np.array([_within(s, z_lower, z_upper) for s in strata]).T
    value = float(weights @ values)
    between = float(weights @ (values - value) ** 2) / total  # the sizes are a sample too

    # A stratum with no labels may be wrong all one way, so its range adds in full.
    unseen = sum(stratum.size for stratum in strata if not len(stratum.labels)) / total

    def reach(distances: Floats, z: float) -> float:
        return unseen + math.sqrt(float(((weights * distances) ** 2).sum()) + z * z * between)

    return Estimate(value, value - reach(below, z_lower), value + reach(above, z_upper), total)


def _within(stratum: Stratum, z_lower: float, z_upper: float) -> tuple[float, float, float]:
    """The estimate, and the distance to each limit."""
    if not len(stratum.labels):
        return 0.0, 0.0, 0.0
    weight = _reliance(stratum)
    residuals = stratum.labels - weight * stratum.judged
    scale = max(1.0, float(np.abs(residuals).max()))
    scaled = Differences.of(residuals / scale)
    low, high = scaled.interval(z_lower, z_upper)
    value, error = scaled.mean * scale, 0.0
    if weight:
        value += weight * float(stratum.others.mean())
        error = weight * math.sqrt(float(stratum.others.var()) / len(stratum.others))
    return (
        value,
        math.hypot((scaled.mean - low) * scale, z_lower * error),
        math.hypot((high - scaled.mean) * scale, z_upper * error),
    )


def _reliance(stratum: Stratum) -> float:
    """How far to lean on the judge: 0 leaves the labels alone, 1 takes it at its word."""
    labels, judged, others = stratum.labels, stratum.judged, stratum.others
    if not len(others) or not (spread := float(np.concatenate([judged, others]).var(ddof=1))):
        return 0.0
    covariance = float(((labels - labels.mean()) * (judged - judged.mean())).mean())
    return min(max(covariance / ((1 + len(labels) / len(others)) * spread), 0.0), 1.0)
