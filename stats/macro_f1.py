"""Macro-F1, and limits on its change by a padded Bayesian bootstrap.

A plain bootstrap knows only the mistakes that it has seen, so it is too sure of a rare class.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from seatrial.stats.correction import Estimate
from seatrial.stats.rates import NORMAL

DRAWS = 4000
PADDING = 0.5
KINDS_AT_ONCE = 256

# The true class, the class named (any other value is wrong), and the answer's share of its unit.
Answers = tuple[tuple[str, str, float], ...]
Unit = tuple[Answers, Answers]  # the baseline's, and the candidate's
Counts = NDArray[np.float64]  # by side; then hits, or cases and guesses together; then by class


def macro_f1_change(units: Mapping[Unit, int], z_lower: float, z_upper: float) -> Estimate:
    """From how many units there are of each kind. Only classes that have cases count."""
    support = defaultdict[str, float](float)
    for (before, _), count in units.items():
        for truth, _, share in before:
            support[truth] += count * share
    classes = sorted(support, key=lambda name: (-support[name], name))
    places, random = {name: at for at, name in enumerate(classes)}, np.random.default_rng(0)

    def weighed(kinds: list[tuple[Unit, float]]) -> Counts:
        """The counts as they are, and then in each draw."""
        total = np.zeros((1 + DRAWS, 2, 2, len(places)))
        for start in range(0, len(kinds), KINDS_AT_ONCE):
            some, sizes = zip(*kinds[start : start + KINDS_AT_ONCE], strict=True)
            weights = np.vstack([sizes, random.gamma(sizes, size=(DRAWS, len(sizes)))])
            total += np.tensordot(weights, [_counts(unit, places) for unit in some], 1)
        return total

    seen = weighed(sorted(units.items()))
    usual, next_most = [*classes, ""][:2]
    slips: list[tuple[Unit, float]] = [
        ((((c, c, 1.0),), ((c, next_most if c == usual else usual, 1.0),)), PADDING)
        for c in classes
    ]
    # Against the candidate for the lower limit, and with the sides swapped for the upper.
    padding = weighed(slips)[1:]
    lower, upper = (_change(seen[1:] + each) for each in (padding, padding[:, ::-1]))
    low, high = np.quantile(lower, NORMAL.cdf(-z_lower)), np.quantile(upper, NORMAL.cdf(z_upper))
    return Estimate(float(_change(seen[:1])[0]), float(low), float(high), sum(units.values()))


def _counts(unit: Unit, places: Mapping[str, int]) -> Counts:
    counts = np.zeros((2, 2, len(places)))
    for (hits, mentions), answers in zip(counts, unit, strict=True):
        for truth, named, share in answers:
            hits[places[truth]] += share * (named == truth)
            mentions[places[truth]] += share
            if named in places:
                mentions[places[named]] += share
    return counts


def _change(counts: Counts) -> NDArray[np.float64]:
    f1 = (2 * counts[:, :, 0] / counts[:, :, 1]).mean(axis=-1)
    return np.asarray(f1[:, 1] - f1[:, 0]).round(12)


@dataclass(frozen=True)
class ClassScore:
    hits: int
    cases: int
    guesses: int

    @property
    def precision(self) -> float | None:
        return self.hits / self.guesses if self.guesses else None

    @property
    def f1(self) -> float:
        return 2 * self.hits / (self.cases + self.guesses)


def class_scores(confusion: Mapping[tuple[str, str | None], int]) -> dict[str, ClassScore]:
    """From the count of each true class and class named."""
    cases, guesses = Counter[str](), Counter[str | None]()
    for (truth, named), count in confusion.items():
        cases[truth] += count
        guesses[named] += count
    return {c: ClassScore(confusion.get((c, c), 0), cases[c], guesses[c]) for c in sorted(cases)}
