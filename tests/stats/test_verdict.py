import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from seatrial.stats.paired import Differences
from seatrial.stats.verdict import Rule, look_sizes

scores = st.sampled_from([0, 0.25, 1, 1, 1, 1])
pairs = st.lists(
    st.tuples(scores, scores, st.sampled_from([0] * 12 + [1, 2])), min_size=20, max_size=120
)
rules = st.builds(
    Rule,
    st.sampled_from([0.05, 0.2, 0.4]),
    share_done=st.sampled_from([1, 0.5]),
    must_be_better=st.booleans(),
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


@given(st.integers(0, 60), st.integers(0, 60), st.integers(20, 400), st.integers(1, 19))
def test_an_early_verdict_is_stricter_than_the_plain_rule(gains, losses, ties, look):
    differences = Differences.pass_fail(gains, losses, gains + losses + ties)
    assert Rule(share_done=look / 20).decide(differences) in {
        "need_more_data",
        Rule().decide(differences),
    }


def test_looks_come_each_twentieth_from_the_floor():
    assert (look_sizes(20), look_sizes(200)[:2], look_sizes(1319)[::18]) == (
        [],
        [20, 30],
        [66, 1254],
    )
