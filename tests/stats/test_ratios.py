import math

import numpy as np
import pytest
from scipy.stats import binom

from seatrial.stats.paired import Differences
from seatrial.stats.ratios import Ratio, paired_ratio
from seatrial.stats.verdict import Rule


def test_the_limits_are_where_the_rule_for_scores_turns():
    random, rule = np.random.default_rng(0), Rule(must_be_better=True)
    before = random.lognormal(0, 0.5, 200)
    after = before * 1.2 + random.random(200)
    ratio = paired_ratio(before, after, Rule(), 1.1)
    for limit, side in ((ratio.low, -1), (ratio.high, 1)):
        spent = after if side == 1 else limit * before
        most = max(limit * before.max(), after.max(), 5 * spent.mean())
        room = side * (limit * before - after) / most
        differences = Differences.of(room)
        assert differences.z_or_root(0) == pytest.approx(rule.c_lower(differences))
    assert 1.1 < ratio.low < ratio.estimate < ratio.high


def test_a_rare_dear_answer_that_the_sample_missed_is_allowed_for():
    # If 2% cost six times as much, the mean is 10% higher, and 13% of samples of 100 hold none.
    def passes(n, dear):
        return paired_ratio([1] * n, [6] * dear + [1] * (n - dear), Rule(), 1.1).high <= 1.1

    for n in (20, 60, 100, 150, 200, 330, 500):
        assert sum(binom.pmf(dear, n, 0.02) for dear in range(5) if passes(n, dear)) < 0.025
    assert passes(200, 0)
    assert paired_ratio([1] * 20, [0.5] * 20, Rule(), 1.1).high < 1.1


def test_costs_of_nothing():
    free, paid = [0] * 30, [1] * 30
    assert paired_ratio(free, free, Rule(), 1.1) == Ratio(1, 1, 1)
    assert paired_ratio(free, paid, Rule(), 1.1).low == math.inf
    assert paired_ratio(paid, free, Rule(), 1.1).high < 0.01
    assert paired_ratio([1], [2], Rule(), 1.1) == Ratio(2, 0, math.inf)
