import numpy as np
import pytest

from seatrial.stats.correction import Stratum, corrected_mean

Z = 1.959964


def test_the_corrected_estimate_matches_ppi_python():
    labels, judged = np.array([(1, 1)] * 40 + [(0, 1)] * 6 + [(1, 0)] * 4 + [(0, 0)] * 10, float).T
    others = np.array([1.0] * 700 + [0.0] * 240)
    found = corrected_mean([Stratum(labels, judged, others)], Z, Z)
    assert found.value == pytest.approx(0.721953, abs=1e-6)


@pytest.mark.parametrize("enriched", [False, True])
def test_corrected_intervals_cover_the_truth_under_a_lenient_judge(enriched):
    random, covered, estimates = np.random.default_rng(0), 0, []
    for _ in range(100):
        truth = (random.random(1000) < 0.7).astype(float)
        judged = np.where(random.random(1000) < 0.5, 1.0, truth)
        parts = [judged == 0, judged == 1] if enriched else [judged >= 0]
        n = 100 // len(parts)
        strata = [Stratum(truth[p][:n], judged[p][:n], judged[p][n:]) for p in parts]
        found = corrected_mean(strata, Z, Z)
        covered += found.low <= 0.7 <= found.high
        estimates.append(found.value)
    assert covered >= 94 and np.mean(estimates) == pytest.approx(0.7, abs=0.015)


def test_a_stratum_with_no_labels_adds_its_whole_range():
    none = np.array([])
    labelled = Stratum(np.tile([1.0, -1.0], 45), np.zeros(90), none)
    alone = corrected_mean([labelled], 1.96, 1.96)
    both = corrected_mean([labelled, Stratum(none, none, np.zeros(10))], 1.96, 1.96)
    assert both.low == pytest.approx(0.9 * alone.low - 0.1)
