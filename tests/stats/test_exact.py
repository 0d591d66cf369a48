import itertools
import math
import random

import pytest
from scipy.stats import fisher_exact

from seatrial.stats.exact import has_collapsed, sign_test, stratified_test


def test_one_stratum_is_fishers_test():
    expected = fisher_exact([[3, 6], [8, 1]], alternative="less").pvalue
    assert stratified_test([(8, 1, 3, 6)]) == pytest.approx(expected)


@pytest.mark.parametrize(("gains", "losses"), [(0, 6), (3, 9), (9_900, 10_100)])
def test_strata_of_one_try_a_side_are_the_sign_test(gains, losses):
    strata = [(0, 1, 1, 0)] * gains + [(1, 0, 0, 1)] * losses + [(1, 0, 1, 0)] * 5
    assert stratified_test(strata) == pytest.approx(sign_test(gains, losses))


@pytest.mark.parametrize("seed", range(5))
def test_it_equals_dealing_the_tries_out_in_every_way(seed):
    draw = random.Random(seed)
    strata = [tuple(draw.randint(0, 2) for _ in range(4)) for _ in range(3)]
    deals = [
        [sum(deal) for deal in itertools.combinations([1] * (a + c) + [0] * (b + d), c + d)]
        for a, b, c, d in strata
    ]
    seen = sum(stratum[2] for stratum in strata)
    as_bad = sum(sum(each) <= seen for each in itertools.product(*deals))
    assert stratified_test(strata) == pytest.approx(as_bad / math.prod(map(len, deals)))
    assert stratified_test([]) == 1


@pytest.mark.parametrize(
    ("cases", "left", "collapsed"), [(6, 0, True), (5, 0, False), (8, 2, True), (11, 3, False)]
)
def test_a_collapse_leaves_a_quarter_at_most_and_is_beyond_chance(cases, left, collapsed):
    assert has_collapsed([1] * cases, [1] * left + [0] * (cases - left)) is collapsed
