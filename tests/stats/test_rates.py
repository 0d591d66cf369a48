import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from seatrial.stats.rates import all_of_k, any_of_k, holm, wilson


def test_wilson_and_holm_oracles():
    assert wilson(81, 263) == pytest.approx((0.255289, 0.366210), abs=1e-6)
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])


@given(st.integers(0, 300), st.integers(1, 300))
def test_wilson_equals_scipy(passed, failed):
    theirs = binomtest(passed, passed + failed).proportion_ci(method="wilson")
    assert wilson(passed, passed + failed) == pytest.approx(tuple(theirs), abs=1e-12)


def test_pass_at_and_to_the_k():
    assert (all_of_k(3, 4, 2), any_of_k(1, 4, 2), all_of_k(1, 4, 2)) == (0.5, 0.5, 0)
