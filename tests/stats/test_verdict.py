import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial.stats.paired import Differences
from seatrial.stats.sequential import Betting
from seatrial.stats.verdict import Rule

scores = st.sampled_from([0, 0.25, 1, 1, 1, 1])
pairs = st.lists(
    st.tuples(scores, scores, st.sampled_from([0] * 12 + [1, 2])), min_size=20, max_size=120
)
rules = st.builds(
    lambda kind, margin, better: kind(margin, must_be_better=better),
    st.sampled_from([Rule, Betting]),
    st.sampled_from([0.05, 0.2, 0.4]),
    st.booleans(),
)


@given(pairs, rules)
def test_an_unknown_result_never_turns_a_verdict_into_another(rows, rule):
    before, after, hidden = np.array(rows).T
    worst = np.where(hidden == 2, 0, after) - np.where(hidden == 1, 1, before)
    best = np.where(hidden == 2, 1, after) - np.where(hidden == 1, 0, before)
    with_unknowns = rule.decide(Differences.of(worst), Differences.of(best))
    assert with_unknowns in {"need_more_data", rule.decide(Differences.of(after - before))}


@given(pairs, st.randoms())
def test_order_does_not_matter(rows, random):
    values = [after - before for before, after, _ in rows]
    shuffled = random.sample(values, len(values))
    assert Rule().interval(Differences.of(values)) == Rule().interval(Differences.of(shuffled))


@pytest.mark.parametrize(
    ("differences", "figures", "ships"),
    [
        (Differences.pass_fail(0, 0, 75), (1.9868, 2.7738, 1.9995), False),
        (Differences.pass_fail(0, 0, 76), (2.0000, 2.7922, 1.9993), True),
        (Differences.pass_fail(14, 6, 20), (2.0150, 2.0352, 2.2278), False),
        (Differences.pass_fail(3, 5, 100), (0.9879, 1.0174, 1.9983), False),
        (Differences.of([-0.07] * 258 + [1] * 10), (2.2509, 1.9848, 1.9794), True),
    ],
)
def test_the_statistics_and_the_critical_value(differences, figures, ships):
    found = differences.z(-0.05), differences.root(-0.05), Rule().c_lower(differences)
    assert found == pytest.approx(figures, abs=6e-5)
    assert (Rule().decide(differences) == "ship") is ships


@pytest.mark.parametrize(
    ("counts", "limits"),
    [
        ((14, 6, 20), (-0.0959,)),
        ((3, 5, 100), (-0.0884,)),
        ((360, 76, 1319), (0.1864, 0.2445)),
        ((152, 209, 1319), (-0.0717, -0.0148)),
        ((15, 13, 164), (-0.0546, 0.0797)),
        ((527, 208, 2146), (0.1245, 0.1728)),
        ((1061, 1007, 11963), (-0.0030, 0.0120)),
    ],
)
def test_the_interval(counts, limits):
    found = Rule().interval(Differences.pass_fail(*counts))
    assert found[: len(limits)] == pytest.approx(limits, abs=6e-5)


@given(pairs, rules)
def test_ship_is_a_lower_limit_above_the_bar(rows, rule):
    differences = Differences.of([after - before for before, after, _ in rows])
    assert (rule.decide(differences) == "ship") is (rule.interval(differences)[0] > rule.bar)


def test_a_few_huge_gains_do_not_carry_many_small_losses():
    differences = Differences.of([-0.07] * 262 + [1] * 10)
    assert differences.z(-0.05) > Rule().c_lower(differences)
    assert Rule().decide(differences) == "need_more_data"
    assert Rule().interval(differences)[0] < -0.05


@pytest.mark.parametrize("rule", [Rule(0.2), Rule(confidence=0.9)])
def test_an_unusual_gate_gets_the_larger_correction(rule):
    assert rule.c_lower(Differences.pass_fail(0, 0, 100)) == pytest.approx(rule.z_lower + 0.12)


def test_only_the_floor_is_asked_for_when_it_alone_is_in_the_way():
    more = Rule().more_cases(Differences.pass_fail(19, 0, 19))
    assert (more.trend, more.settle) == (1, 1)


def test_what_a_tie_needs():
    assert (Rule().cases_for_a_tie(), Rule(0.5).cases_for_a_tie()) == (76, 20)
    margin = Rule().margin_for_a_tie(40)
    assert (Rule(margin).ships_a_tie(40), Rule(margin - 0.001).ships_a_tie(40)) == (True, False)
