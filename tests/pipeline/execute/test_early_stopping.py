from collections import Counter

import pytest

from support.project import questions

YES = [{"type": "equals", "text": "yes"}]
# Each model fails the cases whose number ends in these digits.
FAILS = {"old": "012", "better": "", "worse": "0123456", "close": "013"}


@pytest.fixture
def models(serve):
    return serve(lambda seen: "no" if seen.prompt[-1] in FAILS[seen.body["model"]] else "yes")


def run(project, server, names, cases=None, **more):
    target = {"m": {"type": "chat", **server.chat()}}
    args = ["--early-stop", "--models", names, "--concurrency", 4]
    return project.run(cases or questions(400), target, YES, args=args, **more)


@pytest.mark.parametrize(("candidate", "code"), [("better", 0), ("worse", 5)])
def test_a_clear_verdict_stops_and_compare_agrees(project, models, candidate, code):
    ran = run(project, models, f"old,{candidate}")
    assert (ran.code, ran.run["status"]) == (code, "stopped_early")
    assert ran.json["calls_saved"] == 800 - len(models.seen) > 560
    assert len(models.seen) <= 2 * (ran.comparison["stopped_after"] + 4)
    assert ran.comparison["pairs"] == ran.comparison["stopped_after"]
    again = project.cli("compare", *(each["id"] for each in ran.json["runs"]), "--json")
    assert (again.code, again.comparison) == (code, ran.comparison)
    assert (
        run(project, models, f"old,{candidate}").comparison["interval"]
        == ran.comparison["interval"]
    )


def test_each_candidate_stops_on_its_own(project, models):
    ran = run(project, models, "old,worse,close")
    calls = Counter(seen.body["model"] for seen in models.seen)
    assert (calls["old"], calls["close"], calls["worse"] < 120) == (400, 400, True)
    assert [c["verdict"] for c in ran.json["comparisons"]] == ["dont_ship", "need_more_data"]


def test_a_stopped_run_is_no_baseline_until_it_is_finished(project, models):
    stopped = run(project, models, "old,better").run["id"]
    paid = len(models.seen)
    refused = project.cli("run", "suite.yaml", "--models", "old", "--baseline", stopped)
    assert (refused.code, len(models.seen)) == (6, paid)
    finished = project.cli("resume", stopped, "--json")
    assert (finished.code, finished.run["status"], finished.comparison["pairs"]) == (
        0,
        "complete",
        400,
    )
    assert len(models.seen) == 800
    assert len(project.sql("select 1 from comparisons")) == 1
    other = run(project, models, "old,worse").json["runs"][0]["id"]
    assert project.cli("compare", other, stopped).code == 6


@pytest.mark.parametrize("gate", [{"critical": "vital"}, {"no_new_failures": "vital"}])
def test_cases_that_must_pass_are_run_before_an_early_ship(project, serve, gate):
    def reply(seen):
        if seen.prompt == "vital":
            return "no" if seen.body["model"] == "better" else "yes"
        return "no" if seen.prompt[-1] in FAILS[seen.body["model"]] else "yes"

    cases = [*questions(400), {"input": "vital", "tags": "vital"}]
    ran = run(project, serve(reply), "old,better", cases, gate=gate)
    assert (ran.code, ran.run["status"]) == (5, "stopped_early")


@pytest.mark.parametrize("gate", [{"min_pass_rate": 0.99}, {"max_latency_increase": 9}])
def test_gates_on_the_whole_run_are_not_cut_short(project, models, gate):
    assert run(project, models, "old,better", questions(100), gate=gate).run["status"] == "complete"


def test_a_wider_margin_does_not_let_a_stopped_run_skip_a_gate(project, models):
    ran = run(project, models, "old,worse", gate={"max_cost_increase": 0.1})
    again = project.cli("compare", *(each["id"] for each in ran.json["runs"]), "--margin", 0.9)
    assert (ran.code, again.code) == (5, 6)
