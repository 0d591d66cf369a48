import numpy as np
import pytest
from scipy.stats import ttest_1samp

from seatrial.stats.ratios import paired_ratio


def test_fiellers_limits_are_where_the_t_test_turns():
    random = np.random.default_rng(0)
    before = random.lognormal(size=50)
    after = before * 1.2 + random.random(50)
    ratio = paired_ratio(before, after, 0.025)
    for limit in (ratio.low, ratio.high):
        assert ttest_1samp(after - limit * before, 0).pvalue == pytest.approx(0.05)
    assert ratio.low < ratio.estimate < ratio.high
