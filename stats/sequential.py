"""Verdicts at interim looks, on betting evidence. docs/statistics.md has the formulas."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from seatrial.stats.paired import Differences, Floats
from seatrial.stats.rates import NORMAL
from seatrial.stats.verdict import FLOOR, Rule

VARIANCES = np.array([0.005, 0.05, 0.2])  # each stake is about the best for one of these
BEHIND_FROM, BEHIND_Z = 40, -2.5


def look_sizes(units: int) -> list[int]:
    """After how many units a run may stop. The error rates hold for these looks, or fewer."""
    sizes, size = [], FLOOR
    while size < units:
        sizes.append(size)
        size += max(5, size // 20)
    return sizes


def is_behind(against_leader: Differences) -> bool:
    return against_leader.n >= BEHIND_FROM and against_leader.z(0.0) < BEHIND_Z


@dataclass(frozen=True)
class Interim(Rule):
    share_done: float = 0.0  # of the units

    @classmethod
    def at(cls, rule: Rule, share_done: float) -> Self:
        return cls(**vars(rule), share_done=share_done)


class Betting(Interim):
    """For an interim look. Evidence is the log of what bets against a mean would have won."""

    @property
    def to_ship(self) -> float:
        return math.log(1.25 / self.ship_risk)

    @property
    def to_block(self) -> float:
        return math.log(2.5 / self.block_risk)

    @property
    def z_lower(self) -> float:
        """How far out a normal estimate must lie for any bet to win as much."""
        return math.sqrt(2 * self.to_ship)

    @property
    def z_upper(self) -> float:
        return math.sqrt(2 * self.to_block)

    def evidence(self, differences: Differences, delta: float, side: int) -> float:
        """That the mean is above `delta` (side 1), or below it (side -1)."""
        return float(self.evidence_of(differences.values, differences.counts, delta, side))

    def evidence_of(self, values: Floats, counts: Floats, delta: float, side: int) -> Floats:
        """`counts` may have a column for each of many samples."""
        stakes = self.margin / (self.margin + VARIANCES[:, None])
        logs = np.log(1 - stakes + stakes * (1 + side * values) / (1 + side * delta)) @ counts
        return np.asarray(np.logaddexp.reduce(logs) - math.log(len(logs)))

    def clears_bar(self, worst: Differences) -> bool:
        return self.evidence(worst, self.bar, 1) >= self.to_ship

    def falls_short(self, best: Differences) -> bool:
        """A real drop may yet prove to be inside the margin, so Ship must be out of reach too."""
        done, z = self.share_done, NORMAL.inv_cdf(1 - self.ship_risk)
        reach = z * math.sqrt(done) - 2 * math.sqrt(1 - done)
        return self.evidence(best, self.target, -1) >= self.to_block and best.z(self.bar) <= reach

    def interval(self, differences: Differences) -> tuple[float, float]:
        low = _last(lambda delta: self.evidence(differences, delta, 1) >= self.to_ship)
        return low, -_last(lambda delta: self.evidence(differences, -delta, -1) >= self.to_block)

    def ties_to_ship(self, worst: Differences) -> float:
        """No fewer further units would ship it, unless some of them gain."""
        return (self.to_ship - self.evidence(worst, self.bar, 1)) / -math.log1p(-self.margin)


def _last(holds: Callable[[float], bool]) -> float:
    """The point of [-1, 1] up to which it holds."""
    low, high = -1.0, 1.0
    while high - low > 1e-11:
        middle = (low + high) / 2
        low, high = (middle, high) if holds(middle) else (low, middle)
    return low


class Curtailed(Interim):
    """Reads stored runs that stopped by stochastic curtailment, as they were decided."""

    @property
    def _doubt(self) -> float:
        return 3 * math.sqrt(1 - self.share_done)

    @property
    def z_lower(self) -> float:
        return super().z_lower * math.sqrt(self.share_done) + self._doubt

    @property
    def z_upper(self) -> float:
        return super().z_upper * math.sqrt(self.share_done) + self._doubt

    def clears_bar(self, worst: Differences) -> bool:
        return worst.z(self.bar) > self.z_lower

    def falls_short(self, best: Differences) -> bool:
        cannot_ship = best.z(self.bar) <= self.z_lower - 2 * self._doubt
        return cannot_ship and best.z(self.target) < -self.z_upper

    def interval(self, differences: Differences) -> tuple[float, float]:
        return differences.interval(self.z_lower, self.z_upper)
