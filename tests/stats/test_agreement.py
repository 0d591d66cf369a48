import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial.core.qualification import Confusion
from seatrial.stats.agreement import Share, calibration_status, kappa, kappa_interval, reliability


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
