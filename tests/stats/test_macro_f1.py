import numpy as np
import pytest

from seatrial.stats.macro_f1 import class_scores, macro_f1_change


def change(cells):
    units = {(((t, a, 1.0),), ((t, b, 1.0),)): n for (t, a, b), n in cells.items() if n}
    return macro_f1_change(units, 1.96, 1.96)


def test_the_limits_of_a_known_table():
    found = change({"000": 88, "001": 2, "111": 6, "110": 3, "101": 1})
    assert found.value == pytest.approx(-0.1163, abs=5e-5)
    assert (found.low, found.high) == pytest.approx((-0.295, 0.065), abs=0.01)


def test_a_rare_class_with_no_mistake_seen_still_leaves_doubt():
    found = change({"000": 196, "111": 4})
    assert found.low < -0.05 < 0.05 < found.high


def test_the_lower_limit_is_seldom_above_the_truth():
    chances = {"000": 0.93, "001": 0.01, "010": 0.01, "111": 0.03, "110": 0.02}
    truth = change({cell: chance * 100 for cell, chance in chances.items()}).value
    samples = np.random.default_rng(1).multinomial(100, list(chances.values()), 200)
    above = sum(change(dict(zip(chances, s, strict=True))).low > truth for s in samples)
    assert above <= 5


def test_an_answer_outside_the_classes_costs_recall_alone():
    scores = class_scores({("a", "a"): 3, ("a", ""): 1, ("b", "a"): 2, ("b", None): 1})
    assert (scores["a"].precision, scores["a"].f1) == (0.6, pytest.approx(2 / 3))
    assert (scores["b"].precision, scores["b"].f1) == (None, 0)
