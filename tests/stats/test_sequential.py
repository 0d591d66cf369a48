import math

import pytest

from seatrial.stats.paired import Differences
from seatrial.stats.sequential import Betting, Curtailed, is_behind, look_sizes
from seatrial.stats.verdict import Rule


@pytest.mark.parametrize(
    ("counts", "up", "down", "last_look", "interval", "verdict"),
    [
        ((0, 0, 100), 41.13, 1, 2.0198, (-0.0522, 0.0597), "need_more_data"),
        ((0, 0, 105), 51.20, 1, 2.0202, (-0.0498, 0.0570), "ship"),
        ((10, 10, 300), 43.14, 0.2404, 2.0867, (-0.0510, 0.0556), "need_more_data"),
        ((2, 20, 100), 0.01297, 1425, 2.0891, (-0.3308, -0.0353), "dont_ship"),
    ],
)
def test_the_evidence_at_a_look(counts, up, down, last_look, interval, verdict):
    differences, rule = Differences.pass_fail(*counts), Betting(share_done=0.2)
    evidence = rule.evidence(differences, -0.05, 1), rule.evidence(differences, 0, -1)
    assert list(map(math.exp, evidence)) == pytest.approx([up, down], rel=5e-4)
    assert Rule(after_looks=True).c_lower(differences) == pytest.approx(last_look, abs=6e-5)
    assert rule.interval(differences) == pytest.approx(interval, abs=6e-5)
    assert rule.decide(differences) == verdict


def test_a_real_drop_that_may_yet_be_inside_the_margin_goes_on():
    differences, rule = Differences.pass_fail(0, 15, 500), Betting(share_done=0.3)
    assert rule.evidence(differences, 0, -1) > rule.to_block
    assert rule.decide(differences) == "need_more_data"


def test_looks_come_each_five_units_and_then_each_twentieth():
    sizes = look_sizes(1319)
    assert (look_sizes(20), sizes[:2], sizes[19:23], len(sizes)) == (
        [],
        [20, 25],
        [115, 120, 126, 132],
        71,
    )
    assert 75 < Betting().ties_to_ship(Differences.of([])) < 80


def test_seven_losses_and_no_gain_fall_behind_from_forty_cases():
    counts = (0, 6, 40), (0, 7, 40), (0, 30, 39)
    assert [is_behind(Differences.pass_fail(*each)) for each in counts] == [False, True, False]


def test_a_curtailed_run_is_read_as_it_was_decided():
    ties = (Differences.pass_fail(0, 0, n) for n in (198, 264))
    verdicts = [Curtailed(share_done=each.n / 1319).decide(each) for each in ties]
    assert verdicts == ["need_more_data", "ship"]
