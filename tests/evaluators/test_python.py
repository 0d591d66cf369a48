"""Python evaluators, and through their named scores, what holds for the parts of any judgment."""

import pytest

from support.project import recorded

GRADER = """
def grade(output, longest, mark="."):
    if output == "boom":
        raise ValueError("no")
    short = {"pass": len(output) <= longest, "reason": f"{len(output)} letters"}
    return {"scores": {"short": short, "ends": output.endswith(mark)}}
"""
CHECK = {"type": "python", "function": "g.py:grade", "args": {"longest": 5}}
GATE = {"metrics": ["python.short"]}


def rows(*pairs):
    both = [(old, new) for count, old, new in pairs for _ in range(count)]
    return [{"row_key": f"k{i:03}", "old": a, "new": b} for i, (a, b) in enumerate(both)]


def test_named_scores_are_metrics_that_a_gate_can_name(project):
    project.write("g.py", GRADER)
    cases = rows((20, "ok", "too long."), (20, "ok.", "ok."))
    ran = project.run(cases, recorded("old", "new"), [CHECK], gate=GATE)
    assert ran.run["metrics"] == {
        "pass": 0.5, "python": 0.75, "python.ends": 1.0, "python.short": 0.5
    }  # fmt: skip
    assert (ran.code, ran.comparison["metric"], ran.comparison["difference"]) == (
        5, "python.short", -0.5
    )  # fmt: skip
    shown = project.cli("runs", "show", ran.run["id"], "k000").out
    assert "python.short: 9 letters" in shown


def test_an_error_leaves_every_named_score_unknown(project):
    project.write("g.py", GRADER)
    cases = rows((100, "ok.", "ok."), (30, "boom", "boom"))
    ran = project.run(cases, recorded("old", "new"), [CHECK], gate=GATE)
    assert (ran.json["verdict"], ran.comparison["unknown"]) == ("need_more_data", 30)
    assert {c["name"]: c["errors"] for c in ran.run["criteria"]}["python.short"] == 30


def test_a_gated_score_that_is_never_given_does_not_ship(project):
    project.write("g.py", GRADER)
    gate = {"metrics": ["python.shrot"]}
    ran = project.run(rows((100, "ok.", "ok.")), recorded("old", "new"), [CHECK], gate=gate)
    assert ran.json["verdict"] == "need_more_data"
    assert 'Did you mean "python.short"?' in ran.comparison["next_step"]


def test_named_scores_survive_a_baseline_file_and_a_regrade(project, monkeypatch):
    project.write("g.py", GRADER)
    cases = rows((30, "ok.", "ok."), (10, "longer.", "ok."))
    first = project.run(cases, {"bot": recorded("old")["old"]}, [CHECK], gate=GATE).run
    project.ok("baseline", "pin", first["id"])
    project.ok("baseline", "export", "base.json")
    for longest, gain in ((5, 0.25), (9, 0.0)):
        monkeypatch.setenv("SEATRIAL_HOME", str(project.folder / f"home{longest}"))
        check, target = CHECK | {"args": {"longest": longest}}, {"bot": recorded("new")["new"]}
        ran = project.run(cases, target, [check], gate=GATE, args=["--baseline", "base.json"])
        assert (ran.comparison["pairs"], ran.comparison["difference"]) == (40, gain)


@pytest.mark.parametrize(
    ("returned", "reason"),
    [
        ('{"score": 1, "passed": False}', 'unknown key "passed". Did you mean "pass"?'),
        ('{"scores": {"a": {"score": 1, "why": ""}}}', 'unknown key "why"'),
        ('{"scores": {"a": None}}', "for a, not a boolean or a score"),
        ('{"scores": {}}', "not a dict of scores"),
    ],
)
def test_what_cannot_be_read_is_an_error(project, returned, reason):
    project.write("g.py", f"def grade(output):\n    return {returned}")
    ran = project.run(rows((1, "a", "a")), recorded("old"), [CHECK | {"args": {}}])
    assert ran.counts == (0, 0, 1)
    assert reason in ran.run["first_error"]


def test_an_argument_that_the_function_lacks_is_refused(project):
    project.write("g.py", GRADER)
    ran = project.run(rows((1, "a", "a")), recorded("old"), [CHECK | {"args": {"longst": 5}}])
    assert ran.code == 2
    assert 'takes no "longst". Did you mean "longest"?' in ran.err


def test_a_score_that_some_answers_lack_is_not_blamed_on_a_crash(project):
    project.write("g.py", 'def grade(output):\n    return {"scores": {output: True}}')
    check, cases = CHECK | {"args": {}}, rows((70, "short", "short"), (30, "short", "other"))
    ran = project.run(cases, recorded("old", "new"), [check], gate=GATE)
    assert (ran.code, ran.comparison["unknown"]) == (6, 30)
    assert "give python.short for every answer" in ran.comparison["next_step"]
