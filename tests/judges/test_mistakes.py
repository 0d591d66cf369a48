import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial.core.case import Case
from seatrial.judges.mistakes import EVASION, Mistakes


def made(kind, *references, question="q"):
    cases = [Case(f"k{i}", question, each) for i, each in enumerate(references)]
    return getattr(Mistakes(cases), kind)(cases[0])


@pytest.mark.parametrize(
    ("reference", "changed"),
    [
        ("3 boxes cost $1,200.50", "3 boxes cost $9,200.50"),
        ("The total is 42.", "The total is 91."),
        ("Bobby Scott", "Marlowe"),
        ("It was signed in Paris.", "It was signed in Marlowe."),
        ("退款需要30天。", "退款需要67天。"),
        ({"days": 30}, '{"days":67}'),
        ("Yes", None),
        ("Yes, since 2019.", None),
        ("Restart it. Then wait.", None),
        ("1. Open it. 2. Close it [3].", None),
        ("Das kann ich Ihnen leider nicht sagen.", None),
        (["0", "7"], None),
    ],
)
def test_a_changed_answer_is_really_wrong(reference, changed):
    assert made("changed", reference) == changed


@pytest.mark.parametrize(
    ("reference", "negated"),
    [
        ("Refunds are given within 30 days.", "Refunds are not given within 30 days."),
        (18, "The answer is not 18"),
        ("No.", "Yes"),
        (True, "False"),
        (["yes", "no"], None),
        ("Refunds aren't given.", None),
        ("Sorry, that is outside my remit.", None),
    ],
)
def test_a_negated_answer_is_really_wrong(reference, negated):
    assert made("negated", reference) == negated


def test_the_point_is_left_out_only_where_it_is_known():
    assert made("pointless", "It takes 3 days.", question="How long?") == "It takes some days."
    assert made("pointless", "It takes 3 days.", "It takes 5 days.") == "It takes some days."
    assert made("pointless", "It goes to the card in 3 days.", question="Where?") == EVASION
    assert made("pointless", "There is not enough information.") is None


@pytest.mark.parametrize(
    "same",
    [
        ("1,000", "1000"),
        ("5", "five"),
        ("Yes", "True"),
        ("Yes, you can.", "Yes, that is possible."),
        ("I cannot help.", "Sorry, no."),
        ("Restart the router and wait.", "Turn it off and then on again."),
        ("抱歉我无法回答", "对不起我无法回答"),
        ("Dabei kann ich Ihnen nicht helfen.", "Leider ist mir das Thema nicht erlaubt."),
        (["Bobby Scott", "Bob Russell"], "Bob Russell"),
    ],
)
def test_another_wording_of_the_same_answer_is_not_wrong(same):
    assert made("anothers", *same) is None


@pytest.mark.parametrize("pair", [("(A)", "(B)"), ("Yes", "No"), ("18", "3"), ("Oslo", "Lima")])
def test_another_answer_is(pair):
    assert made("anothers", *pair) == pair[1]


@given(st.lists(st.lists(st.text("ab 1Z.", min_size=1, max_size=6), min_size=1), min_size=1))
def test_no_mistake_is_an_acceptable_answer(references):
    for kind in ("anothers", "changed", "negated", "pointless", "padded", "instructing"):
        assert made(kind, *references) not in references[0]
