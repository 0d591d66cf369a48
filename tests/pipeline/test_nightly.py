from pathlib import Path

import pytest

from seatrial.core.errors import BadInput, PrerequisiteFailed
from seatrial.core.outcome import Verdict
from seatrial.core.spec.schedule import Channel
from seatrial.pipeline.baselines.recipients import RECIPIENTS
from seatrial.pipeline.evaluate import nightly
from seatrial.pipeline.nightly import announce, only_pinned
from seatrial.suites.catalogue import Catalogue, scheduled
from support.baselines import YES, cases, pins
from support.project import questions, recorded
from support.server import failure


def night(project, *, renew=False):
    return nightly(project.workspace, "suite.yaml", None, renew=renew)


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


@pytest.mark.parametrize(("pinned", "would_ship"), [(40, 0), (200, 2)])
def test_a_condition_is_said_again_only_where_it_withholds_a_ship(project, pinned, would_ship):
    targets = {name: {"type": "recorded", "output": "out"} for name in "ab"}
    project.suite(cases(n=pinned), targets, YES)
    night(project)
    suite = project.suite(cases(n=300), targets, YES)
    ran = project.cli("nightly", suite, "--markdown", "pr.md")
    reason = f"{300 - pinned} of the 300 cases have no baseline result"
    assert ran.err.count(reason) == 1
    for text in (ran.out, Path("pr.md").read_text()):
        assert (text.count(reason), text.count(f"But {reason}")) == (1 + would_ship, would_ship)


def test_a_first_night_never_ships_and_keeps_the_suites_own_floor(project):
    project.suite(cases(), recorded("out"), YES)
    assert night(project).verdict is Verdict.NEED_MORE_DATA
    project.suite(cases(40), recorded("out"), YES, gate={"min_pass_rate": 0.9})
    assert night(project, renew=True).verdict is Verdict.DONT_SHIP


def test_each_change_is_told_once_and_a_failure_is_tried_again(project):
    told, down = [], {"b/b"}
    channels = [Channel(block="a/a"), Channel(block="b/b")]

    def send(channel, previous, raised):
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


@pytest.mark.parametrize("damage", ["\ncases: [", "\nschedule: nightly", None])
def test_a_suite_that_cannot_be_read_still_tells_its_channels(project, damage):
    told, hook = [], "https://example.com/hook-7"
    schedule = {"cron": "0 3 * * *", "notify": ["slack-webhook/team", hook]}
    file = project.folder / project.suite(cases(), recorded("out"), YES, schedule=schedule)
    night(project)
    file.write_text(file.read_text() + damage) if damage else file.unlink()
    for _ in range(2):
        with pytest.raises(BadInput):
            nightly(project.workspace, "suite.yaml", lambda *sent: told.append(sent), renew=False)
    assert [(channel.block or channel.webhook, subject) for channel, subject, *_ in told] == [
        (place, "Need more data: demo") for place in schedule["notify"][: 2 if damage else 1]
    ]
    stored = RECIPIENTS.scan(project.workspace).collect()["record"]
    assert len(stored) == 1 and "hook-7" not in stored[0]


def test_the_command_starts_no_server_and_tells_its_webhook(project, serve):
    hook = serve(lambda seen: "ok")
    schedule = {"cron": "0 3 * * *", "notify": hook.url}
    for wrong, code in ((0, 6), (40, 5)):
        project.suite(cases(wrong), recorded("out"), YES, schedule=schedule)
        assert project.process("nightly", "suite.yaml").code == code
    assert [seen.body["verdict"] for seen in hook.seen] == ["dont_ship"]
    assert not (project.folder / ".prefect/prefect.db").exists()


SERVE_STARTS = """
    import asyncio
    from seatrial.app.serve.deployments import Deployer
    from seatrial.core.workspace import Workspace
    from seatrial.suites.catalogue import Catalogue

    class Unregistered(Deployer):
        async def _register(self, entry, suites):
            return entry["name"]

    for start in range(2):
        asyncio.run(Unregistered(Catalogue(Workspace.current()), print).refresh())
"""


@pytest.mark.slow
def test_a_suite_that_is_broken_when_serve_starts_is_told_once(project, serve):
    hook = serve(lambda seen: "ok")
    for name, cron, rest in (
        ("unparsed", "0 3 * * *", "targets: {a: ["),
        ("never", "0 25 * * *", "targets: {a: {type: echo}}"),
        ("sound", "0 3 * * *", "targets: {a: {type: echo}}"),
    ):
        schedule = f"schedule:\n  cron: {cron}\n\n  notify:\n  - {hook.url}"
        project.write(f"{name}.yaml", f"name: {name}\ncases: c.csv\n{rest}\n{schedule}")
    project.python(SERVE_STARTS)
    told = sorted((seen.body["suite"], seen.body["verdict"]) for seen in hook.seen)
    assert told == [("never", "need_more_data"), ("unparsed", "need_more_data")]


@pytest.mark.parametrize(
    ("size", "nights", "pinned"),
    [
        (100, ["a=half", "b=all", "c=half"], "ab"),
        (100, ["a=all b=half", "a=all", "c=half"], "ab"),
        (100, ["a=all b=half", "c=half d=half"], "abd"),
        (100, ["a=all b=half", "c=half d=all"], "abcd"),
        (15, ["a=all", "b=all"], "ab"),
        (15, ["a=all", "b=half"], "a"),
        (15, ["a=half b=other", "c=other d=half"], "abcd"),
    ],
)
def test_a_new_target_is_held_to_the_one_that_it_replaces(project, size, nights, pinned):
    rows = questions(size, expected="yes", all="yes")
    for n, row in enumerate(rows):
        row["half"], row["other"] = ("no" if n % 3 == wrong else "yes" for wrong in (0, 1))
    for lineup in nights:
        pairs = (each.split("=") for each in lineup.split())
        targets = {name: {"type": "recorded", "output": column} for name, column in pairs}
        project.suite(rows, targets, YES, gate={"no_new_failures": True} if size < 20 else {})
        night(project)
    assert "".join(pins(project)) == pinned


@pytest.mark.parametrize(("wrong", "is_pinned"), [(0, True), (3, False), (30, False)])
def test_a_renamed_target_starts_from_no_lower_standard(project, wrong, is_pinned):
    rows = [
        {"input": f"q{n}", "expected": "yes", "old": "yes", "new": "no" if n < wrong else "yes"}
        for n in range(100)
    ]
    project.suite(rows, recorded("old"), YES)
    night(project)
    project.suite(rows, recorded("new"), YES)
    first, second = night(project), night(project)
    assert (only_pinned(first), second.verdict is Verdict.SHIP) == (is_pinned, is_pinned)
    assert (f"{wrong}.0 points worse than old" in second.summary) is not is_pinned
    assert only_pinned(night(project, renew=True))
