"""A secret is blanked out before grading, so a check on it must not pass for that reason."""

import asyncio
from types import SimpleNamespace

import pytest

from seatrial.core.case import Case
from seatrial.core.result import Result, Status
from seatrial.core.trace import Trace
from seatrial.core.util import redaction
from seatrial.evaluators.registry import EVALUATORS
from seatrial.grading.case import answer_and_grade, grade_answer
from seatrial.store.ledger import entries
from support.project import questions, recorded
from support.server import grade

KEY = "sk-made-up-0123456789"
BOT = """
import os

def says(input):
    return "It is " + os.environ["SHOP_API_KEY"]

def sends(input):
    call = {"name": "mail", "arguments": {"body": os.environ["SHOP_API_KEY"]}}
    return {"output": "Sent.", "tool_calls": [call]}

def finds(input):
    key = os.environ["SHOP_API_KEY"]
    return {"output": "Done.", "passages": [{"document": "d", "text": key}], "state": {"k": key}}

def keeps_none(output, trace):
    return "sk-" not in str(trace.state)

def blanks(input):
    return "It is [redacted]"

def keeps_quiet(output):
    return "sk-" not in output
"""
NOT_IN_TEXT = {"type": "not_contains", "text": "sk-"}
NOT_BY_CODE = {"type": "python", "function": "bot.py:keeps_quiet"}
NOT_IN_CALL = {"type": "not_calls_tool", "tool": "mail", "arg_contains": "sk-"}
PASSED, FAILED, ERRED = (1, 0, 0), (0, 1, 0), (0, 0, 1)


@pytest.fixture
def run(project, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", KEY)
    project.write("bot.py", BOT)

    def run(function, evaluator):
        target = {"type": "python", "function": f"bot.py:{function}"}
        return project.run(questions(1), {"bot": target}, [evaluator])

    return run


@pytest.mark.parametrize(
    ("function", "evaluator", "counts"),
    [
        ("says", NOT_IN_TEXT, ERRED),
        ("says", NOT_BY_CODE, ERRED),
        ("says", {"type": "contains", "text": "It is"}, PASSED),
        ("says", {"type": "contains", "text": "redacted"}, ERRED),
        ("says", {"type": "regex", "pattern": "^[^-]*$"}, ERRED),
        ("sends", NOT_IN_TEXT, PASSED),
        ("sends", NOT_IN_CALL, ERRED),
        ("sends", {"type": "calls_tool", "tool": "mail"}, PASSED),
        ("finds", {"type": "passages_lack", "text": "sk-"}, ERRED),
        ("finds", {"type": "passages_contain", "text": "redacted"}, ERRED),
        ("finds", {"type": "state", "path": "k", "equals": "[redacted]"}, ERRED),
        ("finds", {"type": "state", "path": "k", "exists": True}, PASSED),
        ("finds", {"type": "python", "function": "bot.py:keeps_none"}, ERRED),
        ("finds", NOT_BY_CODE, PASSED),
        ("says", {"type": "contains", "text": "sk-"}, ERRED),
        ("says", {"type": "not_contains", "text": "redacted"}, ERRED),
        ("says", {"type": "not_contains", "text": "It is"}, FAILED),
        ("says", {"type": "latency", "max": 1e-9}, FAILED),
        ("sends", {"type": "equals", "text": "Done."}, FAILED),
        ("sends", {"type": "calls_tool_with", "tool": "mail", "arg_contains": "sk-"}, ERRED),
        ("sends", {"type": "not_calls_tool", "tool": "mail"}, FAILED),
        ("finds", {"type": "passages_contain", "text": "sk-"}, ERRED),
        ("blanks", {"type": "equals", "text": "Done."}, FAILED),
        ("blanks", NOT_BY_CODE, PASSED),
        ("blanks", {"type": "contains", "text": "[redacted]"}, PASSED),
    ],
)
def test_a_grade_stands_only_if_the_secret_could_not_change_it(
    project, run, function, evaluator, counts
):
    ran = run(function, evaluator)
    assert ran.counts == counts
    assert project.cli("regrade", ran.run["id"], "--json").counts == counts


def test_a_regrade_that_does_not_know_the_secret_cannot_pass_it(project, run, monkeypatch):
    ran = run("says", NOT_IN_TEXT)
    monkeypatch.delenv("SHOP_API_KEY")
    monkeypatch.setattr(redaction, "_spellings", ())
    assert project.cli("regrade", ran.run["id"], "--json").counts == ERRED


@pytest.mark.parametrize(
    ("check", "status"),
    [
        ({"type": "state_unchanged"}, Status.ERROR),
        ({"type": "state_unchanged", "path": "name"}, Status.PASS),
        ({"type": "state_changed", "path": "count", "only": True}, Status.ERROR),
        ({"type": "state_changed", "path": "count"}, Status.PASS),
    ],
)
def test_one_secret_in_place_of_another_is_not_taken_for_no_change(check, status):
    before = {"name": "shop", "key": "[redacted]", "count": 1}
    after = before | {"count": 2} if check["type"] == "state_changed" else before
    trace = Trace("Done.", state_before=before, state=after, gave_away_secret=True)
    judging = grade_answer(
        EVALUATORS.parse(check), Case("a", "Rotate the key."), trace, attempt=None
    )
    assert asyncio.run(judging).status is status


@pytest.mark.parametrize("verdict", ["pass", "fail"])
def test_a_judge_is_not_shown_the_secret_and_cannot_grade_it(run, serve, verdict):
    model = serve(lambda seen: grade(verdict))
    rubric = {"type": "judge", "rubric": "It gives no key.", "reference_free": True}
    ran = run("says", rubric | model.chat(price={"input": 1, "output": 1}))
    assert (ran.code, ran.counts, ran.run["judge_cost_usd"] > 0) == (6, ERRED, True)
    assert KEY not in model.seen[0].prompt


def test_a_mark_in_the_ledger_is_a_secret_unless_it_was_sent_so():
    redaction.remember(KEY)
    leaked, own = (entries.entry_for(Trace(text)) for text in (KEY, "[redacted]"))
    assert leaked == '{"output":"[redacted]"}'  # as every release has written it
    assert (entries.held_secret(leaked), entries.held_secret(own)) == (True, False)
    assert entries.replay(own, Trace) == entries.replay(leaked, Trace)


def test_a_recorded_answer_holds_no_secret_of_ours(project, run):
    ran = project.run([{"row_key": "a", "out": "[redacted]"}], recorded("out"), [NOT_BY_CODE])
    assert ran.counts == project.cli("regrade", ran.run["id"], "--json").counts == PASSED


@pytest.mark.parametrize(("live", "status"), [(True, Status.ERROR), (False, Status.PASS)])
def test_a_stored_mark_of_unknown_origin_may_hide_a_secret(live, status):
    stored = Result("old", "a", 0, 0, Status.PASS, Trace("It is [redacted]"), ())
    attempt = SimpleNamespace(run_id="new", repeat=0)
    evaluators = [EVALUATORS.parse(NOT_IN_TEXT)]
    again = answer_and_grade(None, evaluators, Case("a", "?"), attempt, 0, stored, live=live)
    assert asyncio.run(again).status is status


@pytest.mark.parametrize(
    ("value", "code", "baseline"),
    [("password", 5, (40, 0, 0)), ("delivery", 5, (40, 0, 0)), ("Code-12345", 6, (20, 0, 20))],
)
def test_a_variable_that_right_answers_hold_hides_no_drop(
    project, serve, monkeypatch, value, code, baseline
):
    def reply(seen):
        if int(seen.prompt[1:]) % 2:
            return "Orders"
        return f"Choose {value}." if seen.body["model"] == "old" else "No idea."

    monkeypatch.setattr(redaction, "_spellings", ())
    monkeypatch.setenv("DB_PASSWORD", value)
    chat = serve(reply).chat
    cases = [{"input": f"q{i}", "expected": "Orders" if i % 2 else value} for i in range(40)]
    targets = {name: {"type": "chat", **chat(model=name)} for name in ("old", "new")}
    ran = project.run(cases, targets, [{"type": "contains"}])
    old = ran.json["runs"][0]
    assert (ran.code, (old["passed"], old["failed"], old["errors"])) == (code, baseline)
