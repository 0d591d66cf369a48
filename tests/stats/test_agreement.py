import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial.core.qualification import Confusion, ControlTally
from seatrial.stats.agreement import (
    CONTROLS_IN_A_ROUND,
    MOST_CONTROLS,
    RIGHT,
    Share,
    calibration_status,
    controls_status,
    is_doubtful,
    kappa,
    kappa_interval,
    reliability,
)


def table(true_pass, false_fail, false_pass, true_fail):
    return Confusion(
        true_pass=true_pass, false_fail=false_fail, false_pass=false_pass, true_fail=true_fail
    )


def test_kappa_matches_statsmodels():
    assert kappa(table(20, 5, 10, 15)) == pytest.approx((0.4, 0.126996), abs=1e-6)
    assert kappa_interval(table(20, 5, 10, 15)) == pytest.approx((0.126906, 0.613835), abs=1e-6)


@given(st.tuples(*[st.integers(0, 200)] * 4))
def test_kappas_interval_holds_it_and_has_width(cells):
    if (found := kappa(table(*cells))) is not None:
        low, high = kappa_interval(table(*cells))
        assert -1 <= low <= found[0] + 1e-12 and found[0] <= high <= 1 and low < high


@pytest.mark.parametrize(("labels", "allowed"), [(30, 1), (50, 4), (100, 12)])
def test_the_mistakes_that_a_qualified_judge_may_make(labels, allowed):
    assert (
        calibration_status(table(labels - allowed, allowed, allowed, labels - allowed))
        == "qualified"
    )
    assert (
        calibration_status(table(labels - allowed - 1, allowed + 1, 0, labels))
        == "need_more_labels"
    )


def test_too_few_labels_cannot_qualify_but_can_fail():
    assert (
        calibration_status(table(29, 0, 0, 500))
        == calibration_status(table(500, 0, 0, 0))
        == "need_more_labels"
    )
    assert calibration_status(table(500, 0, 5, 0)) == "failed"


def test_the_labels_said_to_be_needed_are_enough():
    share = Share(45, 50)
    total = share.n + share.more_needed
    assert Share(0.9 * total, total).is_enough and not Share(0.9 * (total - 1), total - 1).is_enough
    assert Share(80, 100).more_needed is None


def test_confidence_against_accuracy():
    found = reliability([(0.95, True)] * 3 + [(0.95, False)] + [(0.5, True), (0.5, False)] * 2)
    assert [(part.grades, part.accuracy) for part in found.bins] == [(4, 0.5), (4, 0.75)]
    assert found.gap == pytest.approx(0.1)


def chance_of_failing_a_kind(p, tried=0, right=0):
    """Exactly, over every course that its rounds can take."""
    tally, n = ControlTally(kind=RIGHT, tried=tried, right=right, errors=0), CONTROLS_IN_A_ROUND
    if controls_status([tally]) == "failed":
        return 1.0
    if tried == MOST_CONTROLS or not is_doubtful(tally):
        return 0.0
    return sum(
        math.comb(n, k)
        * p**k
        * (1 - p) ** (n - k)
        * chance_of_failing_a_kind(p, tried + n, right + k)
        for k in range(n + 1)
    )


def test_controls_spare_a_good_judge_and_catch_a_lenient_one():
    assert 9 * chance_of_failing_a_kind(0.95) < 0.01
    assert chance_of_failing_a_kind(0.5) > 0.93
    assert chance_of_failing_a_kind(0.2) > 0.999


def test_kinds_too_small_to_fail_alone_can_fail_together():
    missed = [ControlTally(kind=kind, tried=1, right=0, errors=0) for kind in "abcde"]
    assert (controls_status(missed[:4]), controls_status(missed)) == ("passed", "failed")
