import json
import re
import shutil
from pathlib import Path

import pytest

from seatrial.core.errors import PrerequisiteFailed
from seatrial.core.outcome import Verdict
from seatrial.core.schedule import Channel
from seatrial.pipeline.announcing import announce
from seatrial.pipeline.concluding import conclude_trial
from seatrial.pipeline.freezing import freeze
from seatrial.pipeline.nightly import only_pinned, pin_new_baselines, plan_night
from seatrial.pipeline.session import start_shard
from seatrial.pipeline.shards import run_shards
from seatrial.pipeline.suite_catalogue import Catalogue, scheduled
from support.project import questions, recorded
from support.server import failure

YES = [{"type": "contains", "text": "yes"}]


def cases(wrong=0, n=80):
    return [row | {"out": "no" if i < wrong else "yes"} for i, row in enumerate(questions(n))]


def against(project, rows, baseline="pinned", evaluators=YES):
    return project.run(rows, recorded("out"), evaluators, args=["--baseline", baseline])


def pinned(project, rows):
    ran = project.run(rows, recorded("out"), YES)
    assert project.cli("baseline", "pin").code == 0
    return ran.run["id"]


def pins(project):
    return {pin["target"]: pin["run"] for pin in project.cli("baseline", "show", "--json").json}


def night(project, **options):
    workspace = project.workspace
    trial = freeze(workspace, plan_night(workspace, "suite.yaml", **options))
    run_shards(trial, submit=start_shard)
    return pin_new_baselines(workspace, conclude_trial(workspace, trial.id))


def test_small_losses_add_up_because_the_baseline_stays(project):
    first = pinned(project, cases(n=200))
    ran = [against(project, cases(wrong, 200)) for wrong in (3, 6, 20)]
    assert [each.code for each in ran] == [0, 5, 5]
    assert {each.comparison["baseline_id"] for each in ran} == {first}


@pytest.mark.parametrize("baseline", ["pinned", "gone.json", "ci/baseline", "t0123456789-1"])
def test_a_missing_baseline_is_a_failed_prerequisite(project, baseline):
    assert (against(project, cases(), baseline).code, project.sql("select id from runs")) == (3, [])


def test_a_run_with_errors_is_pinned_only_on_request(project):
    project.run([*cases(), {"row_key": "empty", "out": ""}], recorded("out"), YES)
    refused = project.cli("baseline", "pin", "suite.yaml")
    assert (refused.code, "1 case (empty)" in refused.err, pins(project)) == (2, True, {})
    assert project.cli("baseline", "pin", "demo", "--allow-errors").code == 0


def test_extend_takes_only_new_and_edited_cases(project):
    pinned(project, cases())
    assert project.cli("baseline", "extend", "--json").json == []
    later = cases(wrong=12, n=90)
    assert "baseline extend demo" in against(project, later).json["notes"][-1]
    later[0]["input"] = "edited"
    del later[50]
    stuck = against(project, later)
    assert (stuck.code, "baseline extend demo" in stuck.json["next_step"]) == (6, True)

    [pin] = project.cli("baseline", "extend", "demo", "--json").json
    assert (pin["run"]["cases"], pin["run"]["failed"]) == (89, 1)
    after = against(project, later)  # the drop on the old cases is not forgiven
    assert (after.code, after.comparison["pairs"], after.comparison["losses"]) == (5, 89, 11)


def test_changed_graders_say_how_to_renew_and_that_works(project):
    pinned(project, cases())
    stricter = [*YES, {"type": "not_contains", "text": "maybe"}]
    stuck = against(project, cases(), evaluators=stricter)
    assert (stuck.code, project.cli("baseline", "extend").code) == (6, 4)
    for command in re.findall("`seatrial (.*?)`", stuck.json["next_step"]):
        assert project.cli(*command.split()).code == 0
    assert against(project, cases(), evaluators=stricter).code == 0


def test_an_exported_baseline_gates_an_empty_workspace(project):
    assert project.cli("baseline", "export", "b.json").code == 3
    pinned(project, cases(wrong=2))
    here = against(project, cases(wrong=15))
    assert project.cli("baseline", "export", "b.json").code == 0
    shutil.rmtree(project.workspace.root)
    project.write("b.json", b"\xef\xbb\xbf" + Path("b.json").read_bytes())
    for _ in range(2):
        there = against(project, cases(wrong=15), "b.json")
        assert (there.code, there.json["summary"]) == (5, here.json["summary"])
    assert project.sql("select count(*) n from results") == [{"n": 3 * 80}]


def test_a_damaged_baseline_file_is_refused(project):
    run_id = project.run(cases(), recorded("out"), YES).run["id"]
    project.cli("baseline", "export", "b.json", "--run", run_id)
    whole = Path("b.json").read_text()
    short = json.loads(whole)
    short["runs"][0]["results"].pop()
    for text in (whole[:500], "[]", json.dumps(short)):
        project.write("b.json", text.encode())
        assert against(project, cases(), "b.json").code == 2


def test_each_target_meets_its_own_baseline_from_the_first_good_night(project, serve):
    replies = {"a": "yes", "b": None}

    def reply(seen):  # a target that passes nothing would never be pinned
        return "yes" if seen.prompt == "q00" else replies[seen.body["model"]] or failure(500)

    server = serve(reply)
    targets = {name: {"type": "chat", **server.chat(model=name)} for name in "ab"}
    project.suite(questions(8), targets, YES)
    first = night(project)
    assert (first.verdict, only_pinned(first)) == (Verdict.NEED_MORE_DATA, False)
    assert [(name, run["repeats"]) for name, run in pins(project).items()] == [("a", 3)]

    replies["b"] = "no"
    night(project)
    baselines = {name: run["id"] for name, run in pins(project).items()}
    assert baselines["a"] == first.runs[0].id
    replies["a"] = "no"
    third = night(project)
    assert {c.candidate: c.baseline_id for c in third.comparisons} == baselines
    assert (third.verdict, third.runs[-1].repeats) == (Verdict.DONT_SHIP, 1)
    assert only_pinned(night(project, renew=True)) and pins(project)["a"]["passed"] == 1


def test_a_first_night_never_ships_and_keeps_the_suites_own_floor(project):
    project.suite(cases(), recorded("out"), YES)
    assert night(project).verdict is Verdict.NEED_MORE_DATA
    project.suite(cases(40), recorded("out"), YES, gate={"min_pass_rate": 0.9})
    assert night(project, renew=True).verdict is Verdict.DONT_SHIP


def test_each_change_is_told_once_and_a_failure_is_tried_again(project):
    told, down = [], {"b/b"}
    channels = [Channel(block="a/a"), Channel(block="b/b")]

    def send(channel, previous):
        if channel.block in down:
            raise PrerequisiteFailed("down")
        told.append((channel.block, previous))

    def tell(verdict):
        announce(project.workspace, "demo", channels, Verdict(verdict), send)

    tell("ship")
    with pytest.raises(PrerequisiteFailed):
        tell("dont_ship")
    down.clear()
    tell("dont_ship")
    tell("dont_ship")
    tell("ship")
    assert told == [("a/a", "ship"), ("b/b", "ship"), ("a/a", "dont_ship"), ("b/b", "dont_ship")]


@pytest.mark.parametrize(
    ("schedule", "message"),
    [
        ("nightly", "five fields"),
        ({"cron": "0 3 * * *", "timezone": "Europe/Berln"}, 'Did you mean "Europe/Berlin"'),
        ({"cron": "0 3 * * *", "notify": {}}, "give one of"),
    ],
)
def test_a_bad_schedule_is_named(project, schedule, message):
    ran = project.run(cases(), recorded("out"), YES, schedule=schedule)
    assert (ran.code, message in ran.err) == (2, True)


def test_a_suite_that_is_being_edited_keeps_its_schedule(project):
    project.suite(
        {"rows": cases()}, recorded("out"), YES, file="evals/a.yaml", schedule="0 3 * * *"
    )
    project.suite(cases(), recorded("out"), YES, file=".venv/b.yaml", schedule="0 4 * * *")
    project.write("compose.yaml", "services: {{ not a suite")
    assert project.cli("suites", "push", "evals/a.yaml").code == 0
    catalogue = Catalogue(project.workspace)
    suites, problems = catalogue.refresh()
    assert ([s.reference for s in scheduled(suites)], problems) == (["evals/a.yaml"], [])
    project.write("evals/a.yaml", "cases: [")
    again, problems = catalogue.refresh()
    assert (again, len(problems), catalogue.refresh()[1]) == (suites, 1, [])
