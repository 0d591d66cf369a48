"""A suite's state, whatever else has happened in the workspace."""

import json
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
import pytest
from markupsafe import Markup
from msgspec.structs import replace

from seatrial.analysis.standing import Entry, Standing, standings
from seatrial.core.outcome import Verdict
from seatrial.core.run import RunStatus
from seatrial.store.runs import list_runs, save_runs
from seatrial.suites.catalogue import Catalogue
from support.console import TOKEN, local_console
from support.project import paired_rows, questions, recorded
from support.traffic import push_monitor, requests, tick

SCORE = [{"type": "score"}]


def run(project, losses, **more):
    return project.run(paired_rows(0, losses, 100), recorded("old", "new"), SCORE, **more).json


def standing(project):
    [found] = standings(project.workspace, Catalogue(project.workspace).known())
    return found


def home(project):
    return Markup(Path(project.ok("dashboard")["report"]).read_text()).striptags()


def test_only_its_own_newest_answers_set_a_suites_state(project):
    good, bad = run(project, 0), run(project, 30)
    project.ok("compare", *(each["id"] for each in good["runs"]))
    project.ok("resume", good["id"], "--retry-errors")
    project.cli("run", "suite.yaml", "--sample", 3)
    again = run(project, 30)
    project.suite(paired_rows(0, 0, 100), recorded("old", "new"), SCORE)
    project.ok("regrade", good["id"])
    found = standing(project)
    assert (found.state, found.verdict, found.needs_attention) == ("complete", "dont_ship", True)
    assert [entry.verdict for entry in found.history] == ["dont_ship"] * 2 + ["ship"] * 3
    assert (found.decided.id, found.regression.id) == (again["id"], bad["id"])
    [few] = standings(project.workspace, {}, most=1)
    assert few.regression.id == bad["id"]

    cut = [replace(each, status=RunStatus.CANCELLED) for each in found.history[0].runs]
    doubt = replace(found.history[0].outcome, verdict=Verdict.NEED_MORE_DATA)
    trials = [Entry(cut, doubt), *found.history]
    assert Standing("", "", "", trials, found.doubts).verdict == "dont_ship"

    going = [replace(r.as_frozen(), id=f"x{r.id}", trial_id="x") for r in found.history[0].runs]
    save_runs(project.workspace, going)
    assert (standing(project).state, standing(project).verdict) == ("running", "dont_ship")


@pytest.mark.slow
def test_a_ship_of_other_targets_lifts_no_dont_ship(project, serve):
    model = serve(lambda seen: "no" if seen.body["model"] == "bad" else "yes")
    [chat] = model.targets().values()
    names = {"old": "good", "same": "good", "new": "bad"}
    targets = {name: chat | {"model": each} for name, each in names.items()}
    gate = {"no_new_failures": True}
    project.suite(questions(2, expected="yes"), targets, [{"type": "equals"}], gate=gate)

    def state_after(verdict, *arguments):
        outcome = project.cli(*arguments, "--json").json
        assert outcome["verdict"] == verdict
        return outcome, standing(project).verdict

    suite = "run", "suite.yaml"
    others, alone = state_after("ship", *suite, "--models", "a,b")
    assert alone == "ship"  # it stands in while the suite has no run of its own
    whole, _ = state_after("dont_ship", *suite)
    for lifting in (
        (*suite, "--models", "a,b"),
        (*suite, "--targets", "old,same"),
        ("regrade", whole["runs"][0]["id"]),
        ("regrade", others["id"]),
    ):
        assert state_after("ship", *lifting)[1] == "dont_ship"
    assert (len(standing(project).trials), len(standing(project).history)) == (6, 1)

    targets["new"] = targets["old"]
    project.suite(questions(2, expected="yes"), targets, [{"type": "equals"}], gate=gate)
    own, _ = state_after("ship", *suite)
    assert state_after("dont_ship", *suite, "--models", "good,bad")[1] == "ship"
    targets["new"] = chat | {"model": "bad"}
    project.suite(questions(2, expected="yes"), targets, [{"type": "equals"}], gate=gate)
    last, state = state_after("dont_ship", *suite, "--targets", "new", "--baseline", "latest")
    assert (last["comparisons"][0]["baseline_id"], state) == (own["runs"][2]["id"], "dont_ship")


def test_no_run_that_asks_another_question_lifts_a_verdict_between_targets(project):
    bad = run(project, 30)
    latest = "run", "suite.yaml", "--baseline", "latest"
    for command in (("nightly", "suite.yaml"), ("nightly", "suite.yaml"), latest):
        assert project.cli(*command).code in {0, 6}
        found = standing(project)
        assert (found.verdict, found.regression.id) == ("dont_ship", bad["id"])
        assert found.needs_attention
    assert [entry.verdict for entry in found.history] == ["ship", "ship", None, "dont_ship"]
    [few] = standings(project.workspace, {}, most=1)
    assert few.verdict == "dont_ship"
    with local_console(project.workspace) as address:
        listed = httpx.get(f"{address}/api/suites", headers={"Authorization": f"Bearer {TOKEN}"})
    assert listed.json() == [{"name": "demo", "verdict": "dont_ship", "state": "complete"}]
    assert "To lift it, run the suite against its first target, old." in home(project)

    assert run(project, 2)["verdict"] == "need_more_data"
    assert project.cli(*latest).code == 0
    assert standing(project).verdict == "need_more_data"
    run(project, 0)
    assert standing(project).verdict == "ship"


def test_being_no_worse_than_a_regression_does_not_lift_it(project):
    def after(losses, *command):
        project.suite(paired_rows(0, losses, 100), recorded("new"), SCORE)
        code = project.cli(command[0], "suite.yaml", *command[1:]).code
        return code, standing(project).verdict

    night = ["nightly"]
    assert after(0, *night) == (6, None)
    assert after(30, *night) == (5, "dont_ship")
    [worse] = standing(project).decided.runs
    assert after(30, "run", "--baseline", worse.id) == (0, "dont_ship")
    assert after(0, *night) == (0, "ship")
    assert after(30, *night) == (5, "dont_ship")
    assert after(30, *night, "--renew") == (6, None)


def test_beating_a_weak_older_run_lifts_nothing_and_the_card_names_what_does(project):
    def after(losses, *options):
        project.suite(paired_rows(0, losses, 100), recorded("new"), SCORE)
        outcome = project.cli("run", "suite.yaml", *options, "--json").json
        return outcome["verdict"], standing(project).verdict

    after(50)
    after(0)
    good, weak = list_runs(project.workspace)
    assert after(30, "--baseline", "latest") == ("dont_ship", "dont_ship")
    assert after(30, "--baseline", weak.id) == ("ship", "dont_ship")
    assert f"run the suite with --baseline {good.id}. Or pin a run" in home(project)
    assert after(0, "--baseline", good.id) == ("ship", "ship")

    assert after(30) == ("dont_ship", "dont_ship")
    assert after(30, "--baseline", "latest") == ("ship", "dont_ship")
    assert after(0, "--baseline", "latest") == ("ship", "ship")

    assert after(30, "--baseline", "latest") == ("dont_ship", "dont_ship")
    project.ok("baseline", "pin", "--force")
    assert after(30, "--baseline", "pinned") == ("ship", "ship")


def test_renaming_a_target_does_not_lift_what_a_night_found(project):
    def night(name, losses, *options):
        project.suite(paired_rows(0, losses, 100), {name: recorded("new")["new"]}, SCORE)
        return project.cli("nightly", "suite.yaml", *options).code, standing(project).verdict

    night("bot", 0)
    assert night("bot", 30) == (5, "dont_ship")
    assert night("helper", 30) == (6, "dont_ship")
    assert night("helper", 30) == (6, "dont_ship")
    assert night("helper", 30, "--renew") == (6, None)


def test_nor_does_renaming_and_editing_it_at_once(project):
    rows = [row | {"newer": row["new"]} for row in paired_rows(0, 40, 100)]
    assert project.run(rows, recorded("old", "new"), SCORE).code == 5
    project.suite(rows, recorded("old", "newer"), SCORE)
    nights = [project.cli("nightly", "suite.yaml").code for _ in range(2)]
    assert (nights, standing(project).verdict) == ([6, 0], "dont_ship")


def test_a_night_names_each_target_that_it_pins(project):
    project.suite(paired_rows(0, 0, 100), recorded("old", "new"), SCORE)
    assert "each of old, new is now its baseline" in project.cli("nightly", "suite.yaml").out


def test_nights_that_pin_fail_and_do_not_come(project):
    def night(**more):
        project.suite(paired_rows(0, 0, 100), recorded("old"), SCORE, **more)
        project.cli("nightly", "suite.yaml")
        return standing(project)

    pinned = night(schedule="0 3 * * *")
    assert (pinned.state, pinned.verdict, pinned.needs_attention) == ("pinned", None, False)
    failed = night(schedule={"cron": "0 3 * * *", "notify": [{"webhook_env": "NO_SUCH_HOOK"}]})
    assert (failed.state, failed.needs_attention) == ("could_not_run", True)
    assert "NO_SUCH_HOOK" in failed.reason
    assert night(schedule="@daily").state == "complete"

    for each in reversed(list_runs(project.workspace)):
        then = datetime.now(UTC) - timedelta(days=13, hours=1)
        save_runs(project.workspace, [replace(each, started_at=then)])
    silent = standing(project)
    assert (silent.state, silent.needs_attention) == ("overdue", True)
    assert "13 days" in silent.reason

    project.ok("suites", "archive", "demo")
    assert (standing(project).state, standing(project).needs_attention) == ("archived", False)
    assert Catalogue(project.workspace).by_name()["demo"].schedule is None
    project.ok("suites", "archive", "demo", "--restore")
    assert standing(project).state == "overdue"
    assert "demo" in project.cli("suites", "archive", "demos").err


def test_a_suite_that_breaks_says_so_until_it_is_mended(project):
    catalogue = Catalogue(project.workspace)
    for schedule, state in [(None, "never_run"), ("nightly", "broken"), (None, "never_run")]:
        project.suite(paired_rows(0, 0, 1), recorded("old"), SCORE, schedule=schedule)
        [found] = standings(project.workspace, catalogue.known())
        assert (found.name, found.state) == ("demo", state)


def test_each_target_has_a_line_that_no_other_hides(project):
    rows = [row | {"third": 1} for row in paired_rows(0, 30, 100)]
    for _ in range(2):
        project.run(rows, recorded("old", "new", "third"), SCORE)
    page = Path(project.ok("dashboard")["report"]).read_text()
    lines = re.findall(r'stroke:(#\w+);stroke-width:2" stroke-dasharray="([^"]+)', page)
    assert lines == [("#4c78d9", "6 0"), ("#b05fc9", "6 6"), ("#1b9aa8", "6 12")]


def test_an_alerting_monitor_comes_before_a_healthy_suite_and_a_judge_is_listed(project):
    run(project, 0)
    push_monitor(project)
    project.write_rows("traces/log.jsonl", requests(0, 60, lambda _: True))
    tick(project)
    judge = {"name": "strict", "type": "judge", "model": "openai/gpt-5.4-mini"}
    manifest = {"schema_version": 1, "kind": "evaluators", "spec": judge}
    project.ok("evaluators", "push", "--text", json.dumps(manifest))
    page = Markup(Path(project.ok("dashboard")["report"]).read_text().partition("<main>")[2])
    order = "Needs attention.*live Alerting.*Suites.*demo Ship.*Judges.*strict Not calibrated"
    assert re.search(order, page.striptags())
