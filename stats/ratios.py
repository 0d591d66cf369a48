"""The ratio of two paired means, such as cost or latency.

Its interval holds each ratio that the rule for scores does not rule out, and so allows for
dear answers being more common than they were in the sample, or absent from it.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq

from seatrial.stats.paired import Differences, Floats
from seatrial.stats.verdict import Rule

UNSEEN = 5  # an answer that the sample missed may overspend by this many times the mean


@dataclass(frozen=True)
class Ratio:
    estimate: float
    low: float
    high: float  # infinite if the baseline's mean cannot be told from zero


def paired_ratio(baseline: ArrayLike, candidate: ArrayLike, rule: Rule, limit: float) -> Ratio:
    """`limit` is the ratio that matters: the test there decides which side of it a limit lies."""
    x, y = np.asarray(baseline, dtype=float), np.asarray(candidate, dtype=float)
    if not x.any():
        return Ratio(math.inf, math.inf, math.inf) if y.any() else Ratio(1.0, 1.0, 1.0)
    at_zero = Rule(confidence=rule.confidence, candidates=rule.candidates, must_be_better=True)
    estimate = float(y.mean() / x.mean())
    low = 1 / _highest(y, x, at_zero, 1 / limit) if y.any() else 0.0
    return Ratio(estimate, low, _highest(x, y, at_zero, limit))


def _highest(x: Floats, y: Floats, rule: Rule, limit: float) -> float:
    """A ratio r is searched as the share r / (1 + r), which has an end."""

    def excess(share: float) -> float:
        allowed, spent = share * x, (1 - share) * y
        most = max(allowed.max(), spent.max(), UNSEEN * spent.mean())
        room = Differences.of((allowed - spent) / (most or 1.0))
        return room.z_or_root(0.0) - rule.c_lower(room)

    at_limit = limit / (1 + limit)
    if excess(at_limit) > 0:
        share = brentq(excess, 0.0, at_limit, xtol=1e-10)
    elif excess(1.0) > 0:
        share = brentq(excess, at_limit, 1.0, xtol=1e-10)
    else:
        return math.inf
    return float(share / (1 - share))
