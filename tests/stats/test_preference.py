from seatrial.stats.preference import Votes, preference


def test_a_judge_that_always_takes_the_first_answer_prefers_neither():
    found = preference("all", [Votes(-1, 1, label=1)] * 30)
    assert (found.preference, found.position_bias, found.order_agreement) == (0, 1, 0)
    assert (found.flips, found.accuracy) == (30, 0.5)


def test_errors_widen_a_preference():
    found = preference("all", [Votes(1, 1)] * 20 + [Votes(None, None)] * 20)
    assert (found.preference, found.errors) == (1, 20) and found.interval[0] < 0
