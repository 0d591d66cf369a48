"""Before any case is run: how likely each verdict is, on pass/fail results."""

import math
from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import bdtr

from seatrial.core.outcome import Verdict
from seatrial.stats.paired import Differences
from seatrial.stats.sequential import Betting, look_sizes
from seatrial.stats.verdict import FLOOR, Rule

MOST_CASES = 1_000_000
_RANK = {Verdict.DONT_SHIP: 0, Verdict.NEED_MORE_DATA: 1, Verdict.SHIP: 2}
_EXACT_LOSS_COUNTS = 120


@dataclass(frozen=True)
class Chances:
    ship: float
    dont_ship: float
    need_more_data: float


def chances(rule: Rule, n: int, change: float, discordance: float) -> Chances:
    """Sums over the counts of losses and gains. `discordance` is the share of cases that differ."""
    p_loss, p_gain = (discordance - change) / 2, (discordance + change) / 2
    gain_given_no_loss = min(p_gain / (1 - p_loss), 1.0) if p_loss < 1 else 0.0
    reach = 6 * math.sqrt(n * p_loss * (1 - p_loss)) + 4
    first, last = max(int(n * p_loss - reach), 0), min(int(n * p_loss + reach), n)
    stride = 2 * ((last - first) // _EXACT_LOSS_COUNTS) + 1  # neighbours share a wide range's sums
    ship = dont_ship = 0.0
    for start in range(first, last + 1, stride):
        stop = min(start + stride - 1, last)
        losses = (start + stop) // 2
        weight = _at_most(stop, n, p_loss) - _at_most(start - 1, n, p_loss)
        undecided_from, ships_from = (_fewest_gains(rule, losses, n, rank) for rank in (1, 2))
        dont_ship += weight * _at_most(undecided_from - 1, n - losses, gain_given_no_loss)
        ship += weight * (1 - _at_most(ships_from - 1, n - losses, gain_given_no_loss))
    return Chances(ship, dont_ship, max(1 - ship - dont_ship, 0.0))


def stopping_early(
    rule: Rule, n: int, change: float, discordance: float, runs: int = 2000
) -> tuple[Chances, float]:
    """Simulated, with a fixed seed: the chances, and the mean number of cases that are run."""
    random, values = np.random.default_rng(0), np.array([-1.0, 0.0, 1.0])
    shares = np.clip(
        [(discordance - change) / 2, 1 - discordance, (discordance + change) / 2], 0, 1
    )
    counts, done, spent = np.zeros((runs, 3), dtype=int), 0, 0
    ended: Counter[Verdict] = Counter()
    for size in [*look_sizes(n), n]:
        counts += random.multinomial(size - done, shares, len(counts))
        spent, done = spent + (size - done) * len(counts), size
        look, sums = Betting.at(rule, size / n), counts.T.astype(float)
        is_due = look.evidence_of(values, sums, rule.bar, 1) >= look.to_ship
        is_due |= look.evidence_of(values, sums, rule.target, -1) >= look.to_block
        deciding = look if size < n else replace(rule, after_looks=n > FLOOR)
        going = np.ones(len(counts), dtype=bool)
        for at in np.flatnonzero(is_due | (size == n)):
            verdict = deciding.decide(Differences.pass_fail(counts[at, 2], counts[at, 0], size))
            going[at] = verdict is Verdict.NEED_MORE_DATA and size < n
            ended[verdict] += not going[at]
        counts = counts[going]
    return Chances(**{verdict.value: ended[verdict] / runs for verdict in Verdict}), spent / runs


def cases_to_ship(rule: Rule, change: float, discordance: float, power: float) -> int | None:
    """The size from which Ship has this chance. None if no size up to a million gives it."""
    if change <= rule.bar:
        return None

    def enough(n: int) -> bool:
        return chances(rule, n, change, discordance).ship >= power

    size = FLOOR
    while not enough(size):
        if (size := size * 4) > 4 * MOST_CASES:
            return None
    found = bisect_left(range(size), True, lo=size // 4, key=enough)
    return found if found <= MOST_CASES else None


def _fewest_gains(rule: Rule, losses: int, n: int, rank: int) -> int:
    """A verdict only improves with each gain, so its thresholds can be bisected."""

    def rank_with(gains: int) -> int:
        return _RANK[rule.decide(Differences.pass_fail(gains, losses, n))]

    return bisect_left(range(n - losses + 1), rank, key=rank_with)


def _at_most(k: int, n: int, p: float) -> float:
    return 0.0 if k < 0 else 1.0 if k >= n else float(bdtr(k, n, np.clip(p, 0, 1)))
