import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial.core.outcome import MoreCases
from seatrial.stats.paired import Differences
from seatrial.stats.verdict import Rule

Z = 1.959964
graded = st.lists(st.integers(-100, 100).map(lambda x: x / 100), min_size=1, max_size=60)


@pytest.mark.parametrize(
    ("gains", "losses", "n", "interval", "verdict", "more"),
    [
        (0, 0, 20, (-17.18, 17.04), "need_more_data", (59, 59)),
        (0, 0, 50, (-7.47, 7.42), "need_more_data", (27, 27)),
        (0, 0, 100, (-3.82, 3.81), "ship", None),
        (3, 5, 100, (-8.84, 4.40), "need_more_data", (310, 450)),
        (0, 5, 20, (-48.12, -2.82), "dont_ship", None),
        (20, 45, 2000, (-2.09, -0.47), "ship", None),
        (15, 13, 164, (-5.46, 7.97), "need_more_data", (24, 961)),
    ],
)
def test_worked_examples(gains, losses, n, interval, verdict, more):
    differences = Differences.pass_fail(gains, losses, n)
    assert tuple(round(100 * limit, 2) for limit in Rule().interval(differences)) == interval
    assert Rule().decide(differences) == verdict
    assert more is None or Rule().more_cases(differences) == MoreCases(*more)


def test_published_tango_intervals():
    cavo = Differences.pass_fail(6, 16, 161)
    assert cavo.interval(Z) == pytest.approx((-0.1240, -0.0054), abs=5e-5)
    assert cavo.z(0) == pytest.approx(-2.132, abs=5e-4)
    bentur = Differences.pass_fail(1, 7, 21)
    assert bentur.interval(Z) == pytest.approx((-0.517, -0.026), abs=5e-4)


@pytest.mark.parametrize(("margin", "needed"), [(0.02, 193), (0.05, 76), (0.1, 37), (0.2, 20)])
def test_identical_scores_ship_from_a_known_size(margin, needed):
    rule = Rule(margin)
    assert rule.decide(Differences.pass_fail(0, 0, needed)) == "ship"
    assert rule.decide(Differences.pass_fail(0, 0, needed - 1)) == "need_more_data"


@given(st.integers(0, 40), st.integers(0, 40), st.integers(1, 200), st.integers(-90, 90))
def test_z_equals_tangos_closed_form(gains, losses, ties, points):
    n, delta = gains + losses + ties, points / 100
    b = -gains - losses + (2 * n - gains + losses) * delta
    q = (math.sqrt(max(b * b + 8 * n * losses * delta * (1 - delta), 0)) - b) / (4 * n)
    variance = n * (2 * q + delta * (1 - delta))
    tango = (gains - losses - n * delta) / math.sqrt(variance) if variance > 1e-12 else 0
    assert Differences.pass_fail(gains, losses, n).z(delta) == pytest.approx(tango, abs=1e-6)


@given(graded)
def test_swapping_the_sides_mirrors_an_interval_that_has_width(values):
    low, high = Differences.of(values).interval(Z)
    assert -1 <= low <= np.mean(values) + 1e-12 and np.mean(values) - 1e-12 <= high <= 1
    assert high - low > 0.01
    assert Differences.of(-np.array(values)).interval(Z) == pytest.approx((-high, -low))


@given(graded, st.integers(-50, 50))
def test_z_rises_with_every_difference(values, points):
    raised = [min(values[0] + 0.3, 1), *values[1:]]
    assert Differences.of(raised).z(points / 100) >= Differences.of(values).z(points / 100) - 1e-9
