import math
from collections import Counter
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial.core.case import Case
from seatrial.core.qualification import ControlTally
from seatrial.judges.controls import CHANGED, WANTED, controls_for, controls_status
from support.judges import lenient, material, sound, sums
from support.project import recorded
from support.server import completion, failure, grade

CASES = sums(20, out=())


def run(project, server, cases=CASES, judge={}, **more):  # noqa: B006
    evaluators = [{"type": "judge", **server.chat(), **judge}]
    return project.run(cases, recorded("out"), evaluators, **more)


def test_a_lenient_judge_cannot_give_ship_then_or_later(project, serve):
    server = serve(lenient)
    cases = sums(80, old=(), new=range(8))
    ran = project.run(cases, recorded("old", "new"), [{"type": "judge", **server.chat()}])
    assert (ran.code, ran.comparison["verdict"]) == (6, "need_more_data")
    assert "failed its controls" in ran.json["summary"]
    assert [judge["state"] for judge in ran.json["judges"]] == ["failed"]
    calls = len(server.seen)
    later = project.cli("compare", *(each["id"] for each in ran.json["runs"]))
    assert (later.code, len(server.seen)) == (6, calls)


def test_a_sound_judge_is_tried_once_and_is_still_not_qualified(project, serve):
    server = serve(sound)
    first = run(project, server)
    [standing] = first.json["judges"]
    assert (first.code, standing["state"]) == (0, "absent")
    assert "passed its controls (40 of 40 right), which is not qualification" in standing["reason"]
    assert len(server.seen) == 20 + 28  # the right answers had been graded already
    assert run(project, server, sums(30, out=())).code == 0
    assert len(server.seen) == 20 + 28 + 10
    assert run(project, server, gate={"require_qualified_judge": True}).code == 6


def test_another_model_behind_the_same_name_is_tried_again(project, serve):
    server = serve(sound)
    assert run(project, server).code == 0
    server.reply = lambda seen: completion(lenient(seen), model="mock-2")
    assert run(project, server, sums(21, out=())).code == 6


@pytest.mark.parametrize(
    "off",
    [
        {"gate": {"judge_controls": False}},
        {"judge": {"controls": False}},
        {"judge": {"reference_free": True, "rubric": "Pass if it is polite."}},
    ],
)
def test_controls_can_be_off(project, serve, off):
    server = serve(lenient)
    assert (run(project, server, **off).code, len(server.seen)) == (0, 20)


def test_controls_count_against_the_cap_and_resume(project, serve):
    server = serve(sound)
    capped = run(project, server, args=["--max-calls", 30])
    assert (capped.code, capped.run["status"], len(server.seen)) == (6, "capped", 30)
    resumed = project.cli("resume", capped.run["id"], "--max-calls", 100)
    assert (resumed.code, len(server.seen)) == (0, 48)


def test_controls_that_err_are_no_pass_and_are_tried_again(project, serve):
    def erring(seen):
        shown = material(seen)
        return grade("pass") if shown["answer"] == shown["reference"] else failure(500)

    server = serve(erring)
    ran = run(project, server)
    assert (ran.code, "28 of 40 controls got no grade" in ran.json["summary"]) == (6, True)
    server.reply = sound
    assert project.cli("regrade", ran.json["id"]).code == 0


def test_a_failed_judge_that_the_gate_does_not_read_blocks_nothing(project, serve):
    evaluators = [{"type": "equals"}, {"type": "judge", **serve(lenient).chat()}]
    cases = sums(80, old=(), new=())
    ran = project.run(cases, recorded("old", "new"), evaluators, gate={"metrics": ["equals"]})
    assert (ran.code, ran.json["judges"][0]["state"]) == (0, "failed")


def chance_of_failing(right, wrong):
    """Exactly, for a judge with these accuracies on right answers and on wrong ones."""
    total, sizes = 0.0, list(WANTED.values())
    for counts in product(*(range(n + 1) for n in sizes)):
        chance = math.prod(
            math.comb(n, k) * p**k * (1 - p) ** (n - k)
            for n, k, p in zip(sizes, counts, (right, wrong, wrong, wrong), strict=True)
        )
        if chance > 1e-8:
            tallies = [
                ControlTally(kind=kind, tried=n, right=k, errors=0)
                for (kind, n), k in zip(WANTED.items(), counts, strict=True)
            ]
            total += chance * (controls_status(tallies) == "failed")
    return total


def test_chance_hardly_ever_fails_a_sound_judge():
    assert chance_of_failing(0.9, 0.9) < 0.0003
    assert chance_of_failing(0.8, 0.8) < 0.017
    assert chance_of_failing(1.0, 0.4) > 0.98


@pytest.mark.parametrize(
    ("reference", "changed"),
    [
        ("3 boxes cost $1,200.50", ["3 boxes cost $9,200.50"]),
        ("Bobby Scott", ["Marlowe"]),
        ("It was signed in Paris.", ["It was signed in Marlowe."]),
        ("Yes", []),
        ("Restart it. Then wait.", []),
        (["0", "7"], []),
    ],
)
def test_a_changed_answer_is_really_wrong(reference, changed):
    controls = controls_for([Case("k", "q", reference)])
    assert [control.answer for control in controls if control.kind == CHANGED] == changed


@given(st.lists(st.lists(st.text("ab 1Z.", max_size=6), min_size=1, max_size=2), max_size=30))
def test_no_wrong_control_is_an_acceptable_answer(references):
    controls = controls_for([Case(f"k{i}", "q", each) for i, each in enumerate(references)])
    assert Counter(control.kind for control in controls) <= Counter(WANTED)
    for control in controls:
        assert (control.answer in control.case.expected) == control.should_pass
