"""A baseline is answers, not grades."""

import shutil

import pytest

from seatrial.clients.component import Component
from seatrial.core.util.json import without
from seatrial.evaluators.base import Evaluator
from seatrial.evaluators.text import Contains
from support.baselines import YES, cases
from support.judges import material, sound, sums
from support.project import questions, recorded
from support.server import completion, failure, grade

NO_CONTROLS = {"gate": {"judge_controls": False}}


def pin_first(project, rows, targets, evaluators, **more):
    run_id = project.run(rows, targets, evaluators, **more).run["id"]
    project.ok("baseline", "pin")
    return run_id


def judged(server, **more):
    return [{"type": "judge", **server.chat(), **more}]


@pytest.mark.parametrize(
    "kind", ["pinned", *(pytest.param(kind, marks=pytest.mark.slow) for kind in ("id", "file"))]
)
def test_a_corrected_reference_costs_one_call_once(project, serve, kind):
    judge, rows = serve(sound), sums(80, out=())
    rows[0]["expected"] = "a slip"
    run_id = pin_first(project, rows, recorded("out"), judged(judge), **NO_CONTROLS)
    project.ok("baseline", "export", "b.json")
    baseline = {"id": run_id, "file": "b.json"}.get(kind, kind)
    judge.seen.clear()
    rows[0]["expected"] = "100"
    for _ in range(2):
        args = ["--baseline", baseline]
        ran = project.run(rows, recorded("out"), judged(judge), args=args, **NO_CONTROLS)
        assert (ran.code, ran.comparison["pairs"], ran.comparison["gains"]) == (0, 80, 0)
    assert [material(seen)["reference"] for seen in judge.seen] == ["100"]
    assert project.ok("runs", "list")[0]["id"] == ran.run["id"]


@pytest.mark.slow
def test_only_judgments_that_changed_are_paid_for(project):
    code = "def ok(output, expected):\n    open('calls', 'a').write('x')\n    return True\n"
    project.write("check.py", code)
    rows, own = sums(80, out=()), {"type": "python", "function": "check.py:ok"}
    pin_first(project, rows, recorded("out"), [own])
    for at in (0, 1):  # each night also grades the candidate's 80 answers
        project.write("calls", "")
        rows[at]["expected"] = "corrected"
        evaluators = [own | {"name": "renamed"}, {"type": "not_contains", "text": "x"}]
        assert (
            project.run(rows, recorded("out"), evaluators, args=["--baseline", "pinned"]).code == 0
        )
        assert len((project.folder / "calls").read_text()) == 81


def test_a_new_evaluator_grades_both_sides(project):
    old = pin_first(project, cases(), recorded("out"), YES)
    rows = [row | {"out": "yes, maybe"} for row in cases()[:20]] + cases()[20:]
    stricter = [*YES, {"type": "not_contains", "text": "maybe"}]
    ran = project.run(rows, recorded("out"), stricter, args=["--baseline", "pinned"])
    assert (ran.code, ran.comparison["losses"]) == (5, 20)
    alone = project.run(rows, recorded("out"), stricter).run["id"]
    for candidate in (ran.run["id"], alone):
        assert project.cli("compare", old, candidate, "--json").comparison["losses"] == 20


def test_stored_grades_are_the_baselines_own(project):
    def rows(poor):
        return [
            row | {"out": "a", "grade": 0.1 if i < poor else 0.9}
            for i, row in enumerate(questions(80))
        ]

    score = {"type": "score", "column": "grade"}
    pin_first(project, rows(0), recorded("out"), [score])
    ran = project.run(
        rows(30), recorded("out"), [score | {"threshold": 0.8}], args=["--baseline", "pinned"]
    )
    assert (ran.code, ran.comparison["losses"]) == (5, 30)


@pytest.mark.slow
def test_compare_calls_no_model_and_mixes_no_grades(project, serve):
    judge, rows = serve(sound), sums(80, out=())
    ids = [
        project.run(rows, recorded("out"), judged(judge, rubric=rubric), **NO_CONTROLS).run["id"]
        for rubric in ("Right.", "Quite right.")
    ]
    judge.seen.clear()
    ran = project.cli("compare", *ids, "--json")
    assert (ran.code, ran.comparison["compatible"], judge.seen) == (6, False, [])
    assert project.cli(*ran.json["next_step"].partition("seatrial ")[2].split()).code == 0


@pytest.mark.slow
def test_a_case_changes_only_in_what_is_read(project, serve):
    server = serve(lambda seen: "yes")
    targets = {"app": {"type": "chat", **server.chat(), "prompt": "{{ input }} {{ context }}"}}
    pin_first(project, questions(80, context="a", day="Monday"), targets, YES)
    for columns, code in (({"context": "a", "day": "Friday"}, 0), ({"context": "b"}, 6)):
        ran = project.run(questions(80, **columns), targets, YES, args=["--baseline", "pinned"])
        assert ran.code == code
    assert "context of k00" in ran.json["summary"]


@pytest.mark.slow
def test_the_cap_covers_the_baseline_and_a_resume_pays_nothing_twice(project, serve):
    judge, rows = serve(lambda seen: grade("pass")), sums(80, out=(), new=range(80))
    old = project.run(rows, recorded("out"), [{"type": "equals"}]).run["id"]
    args = ["--baseline", old, "--max-calls", 30]
    capped = project.run(rows, recorded("new"), judged(judge), args=args, **NO_CONTROLS)
    assert (capped.code, capped.run["status"], len(judge.seen)) == (6, "capped", 30)
    assert project.cli("resume", capped.run["id"], "--max-calls", 160).code == 0
    assert len(judge.seen) == 160


@pytest.mark.slow
def test_an_outage_while_the_baseline_is_graded_does_not_last(project, serve):
    down = [True]
    judge = serve(
        lambda seen: failure(500) if down and "wrong" not in seen.prompt else grade("pass")
    )
    rows = sums(80, out=(), new=range(80))
    old = project.run(rows, recorded("out"), [{"type": "equals"}]).run["id"]
    ran = project.run(rows, recorded("new"), judged(judge), args=["--baseline", old], **NO_CONTROLS)
    assert ran.comparison["unknown"] == 80
    down.clear()
    again = project.cli("resume", ran.run["id"], "--retry-errors", "--json")
    assert (again.code, again.comparison["unknown"]) == (0, 0)


def revise_contains(monkeypatch):
    """As a release might: from now on, "maybe" fails."""
    before = Contains.grade

    def stricter(self, case, trace):
        return self.failed("vague") if "maybe" in trace.text else before(self, case, trace)

    monkeypatch.setattr(Contains, "revision", Contains.revision + 1)
    monkeypatch.setattr(Contains, "grade", stricter)


@pytest.mark.parametrize("as_assertion", [False, True])
def test_a_revised_check_grades_the_baseline_again(project, monkeypatch, as_assertion):
    rows = [row | {"out": "yes, maybe"} for row in cases()[:20]] + cases()[20:]
    rows = [row | {"assertions": YES} for row in rows] if as_assertion else rows
    evaluators = [] if as_assertion else YES
    older = project.run(rows, recorded("out"), evaluators).run["id"]
    old = pin_first(project, rows, recorded("out"), evaluators)
    revise_contains(monkeypatch)
    ran = project.run(rows, recorded("out"), evaluators, args=["--baseline", "pinned"])
    assert (ran.code, [run["passed"] for run in ran.json["runs"]]) == (0, [60, 60])
    for pair in ((older, ran.run["id"]), (ran.run["id"], old)):
        both = project.cli("compare", *pair, "--json")
        assert (both.code, [run["passed"] for run in both.json["runs"]]) == (0, [60, 60])


def test_an_unfinished_run_resumes_under_a_revised_selector(project, serve, monkeypatch):
    def first_identity(self):
        return without(Component.identity(self), "name")

    project.write("check.py", "def ok(output): return True\n")
    suite = (
        questions(6, topic="a"),
        serve(lambda seen: "yes").targets(),
        [{"type": "python", "function": "check.py:ok", "when": {"topic": "a"}}],
    )
    args = ["--idempotency-key", "k", "--concurrency", 1, "--max-calls"]
    with monkeypatch.context() as released:
        released.setattr(Evaluator, "identity", first_identity)
        capped = project.run(*suite, args=[*args, 2]).run
    project.write("check.py", "def ok(output): return 1\n")
    assert project.cli("resume", capped["id"], "--max-calls", 6).code == 4
    project.write("check.py", "def ok(output): return True\n")
    done = project.run(*suite, args=[*args, 6])
    assert (done.run["id"], done.counts) == (capped["id"], (6, 0, 0))
    assert done.run["graders"] != capped["graders"]


def test_an_unfinished_run_resumes_under_a_revised_check(project, serve, monkeypatch):
    server = serve(lambda seen: "yes, maybe")
    args = ["--idempotency-key", "k", "--concurrency", 1, "--max-calls"]
    capped = project.run(questions(12), server.targets(), YES, args=[*args, 5]).run
    assert (capped["status"], capped["passed"]) == ("capped", 5)
    revise_contains(monkeypatch)
    done = project.run(questions(12), server.targets(), YES, args=[*args, 12])
    assert (done.run["id"], done.counts, len(server.seen)) == (capped["id"], (0, 12, 0), 12)
    assert project.sql("select distinct version from judgments") == [
        {"version": done.run["graders"]["contains"]}
    ]


@pytest.mark.slow
def test_an_old_file_is_graded_again_in_an_empty_workspace(project):
    pin_first(project, cases(), recorded("out"), YES)
    project.ok("baseline", "export", "b.json")
    shutil.rmtree(project.workspace.root)
    more = [*YES, {"type": "not_contains", "text": "maybe"}]
    assert project.run(cases(), recorded("out"), more, args=["--baseline", "b.json"]).code == 0


def test_the_baseline_follows_the_model_that_replies_for_the_judge(project, serve):
    model = ["judge-1"]

    def reply(seen):
        text = '{"reason": "because", "verdict": "pass"}'
        return completion(text, model=model[0])

    judge, rows = serve(reply), sums(8, out=(), new=range(8))
    old = project.run(rows, recorded("out"), judged(judge), **NO_CONTROLS).run["id"]
    model[0] = "judge-2"
    for _ in range(2):
        args = ["--baseline", old]
        ran = project.run(rows, recorded("new"), judged(judge), args=args, **NO_CONTROLS)
        assert [run["judge_models"] for run in ran.json["runs"]] == [["judge-2"]] * 2
        assert (ran.comparison["pairs"], len(judge.seen)) == (8, 24)


@pytest.mark.parametrize("baseline", ["pinned", pytest.param("b.json", marks=pytest.mark.slow)])
def test_a_dry_run_counts_the_baselines_grades(project, serve, baseline):
    def forecast():
        found = project.run(*suite, args=[*args, "--dry-run"], **NO_CONTROLS).json
        return {line["name"]: line["calls"] for line in found["judges"]}

    judge, rows, args = serve(sound), sums(10, out=()), ["--baseline", baseline]
    pin_first(project, rows, recorded("out"), judged(judge), **NO_CONTROLS)
    project.ok("baseline", "export", "b.json")
    if baseline != "pinned":
        shutil.rmtree(project.workspace.root)
    suite, runs = (rows, recorded("out"), judged(judge)), project.ok("runs", "list")
    assert forecast() == {"judge": 10}
    rows[0]["expected"] = "corrected"
    assert forecast() == {"judge": 10, "judge, for the baseline": 1}
    suite[2][0]["rubric"] = "Be strict."
    assert forecast() == {"judge": 10, "judge, for the baseline": 10}
    assert project.ok("runs", "list") == runs


def test_a_dry_run_warns_of_a_weak_or_outdated_baseline(project):
    weak = project.run(cases(78), recorded("out"), YES).run["id"]
    ran = project.run(cases()[2:], recorded("out"), YES, args=["--baseline", weak, "--dry-run"])
    assert ran.code == 0 and "--accept weak_baseline" in ran.err
    assert f"cannot be compared with {weak}: 2 cases" in ran.err
