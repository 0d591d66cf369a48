"""The rule that turns paired differences into a verdict."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from seatrial.core.outcome import MoreCases, Verdict
from seatrial.stats.paired import Differences
from seatrial.stats.rates import z_for

DEFAULT_MARGIN = 0.05
FLOOR = 20
LOOKS = 20
CURTAILMENT_Z = 3.0


def look_sizes(units: int) -> list[int]:
    """After how many units a run may stop early: each 5%, from the floor on."""
    sizes = {math.ceil(units * look / LOOKS) for look in range(1, LOOKS)}
    return sorted(size for size in sizes if FLOOR <= size < units)


class Evidence(Protocol):
    """Any estimate of a difference that has limits."""

    @property
    def n(self) -> int: ...

    def is_above(self, delta: float, z: float) -> bool: ...

    def is_below(self, delta: float, z: float) -> bool: ...


@dataclass(frozen=True)
class Rule:
    margin: float = DEFAULT_MARGIN
    confidence: float = 0.95
    candidates: int = 1
    metrics: int = 1
    must_be_better: bool = False
    share_done: float = 1.0  # below 1, a verdict must be all but certain to hold for the whole

    @property
    def bar(self) -> float:
        """Ship needs the whole interval above this."""
        return 0.0 if self.must_be_better else -self.margin

    @property
    def target(self) -> float:
        """Don't ship needs the whole interval below this."""
        return self.bar + self.margin

    @cached_property
    def _doubt(self) -> float:
        """How far the cases still to come could move Z."""
        return CURTAILMENT_Z * math.sqrt(1 - self.share_done)

    @cached_property
    def z_lower(self) -> float:
        return z_for(self.confidence, self.candidates) * math.sqrt(self.share_done) + self._doubt

    @cached_property
    def z_upper(self) -> float:
        return z_for(self.confidence, self.metrics) * math.sqrt(self.share_done) + self._doubt

    def interval(self, differences: Differences) -> tuple[float, float]:
        return differences.interval(self.z_lower, self.z_upper)

    def decide(self, worst: Evidence, best: Evidence | None = None) -> Verdict:
        """`worst` and `best` fill unknown scores against the candidate, and in its favour."""
        best = best or worst
        if worst.n == 0:
            return Verdict.NEED_MORE_DATA
        if worst.n >= FLOOR and worst.is_above(self.bar, self.z_lower):
            return Verdict.SHIP
        cannot_ship = not best.is_above(self.bar, self.z_lower - 2 * self._doubt)
        if cannot_ship and best.is_below(self.target, self.z_upper):
            return Verdict.DONT_SHIP
        return Verdict.NEED_MORE_DATA

    def more_cases(self, complete: Differences) -> MoreCases:
        pace = max(complete.z(self.bar) / self.z_lower, -complete.z(self.target) / self.z_upper)
        width = self.z_lower * math.sqrt(complete.variance_at(self.bar))
        width += self.z_upper * math.sqrt(complete.variance_at(self.target))

        def beyond(total: float) -> int:
            return max(max(math.ceil(total), FLOOR) - complete.n, 1)

        return MoreCases(beyond(complete.n / pace**2), beyond((width / self.margin) ** 2))

    def cases_for_a_tie(self) -> int | None:
        """From how many cases identical scores ship."""
        if self.must_be_better:
            return None
        return max(math.floor(self.z_lower**2 * (1 - self.margin) / self.margin) + 1, FLOOR)
