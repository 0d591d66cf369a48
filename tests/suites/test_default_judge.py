"""Cases go only to providers that the suite names."""

import json
from datetime import UTC, datetime

import pytest

from seatrial.core.errors import BadInput
from seatrial.judges import pairwise
from seatrial.monitors.manage import load_monitor
from seatrial.monitors.spec import Monitor
from seatrial.pipeline.create_suite import case_request, chat_targets, save_new_suite
from seatrial.pipeline.freeze.load import load
from seatrial.pipeline.request import RunRequest
from support.assistant import in_process
from support.project import questions, recorded
from support.server import grade, point_providers_at

CASES = questions(2, expected="yes", a="yes", b="no")
LOCAL = {"type": "chat", "model": "openai/gpt-oss-20b", "endpoint": "http://127.0.0.1:1/v1"}
JUDGE = {"type": "judge"}


@pytest.fixture
def provider(serve, monkeypatch):
    """Stands in for OpenAI and Anthropic."""
    return point_providers_at(serve(lambda seen: grade("pass")), monkeypatch)


def chats(*models, **more):
    return {model: {"type": "chat", "model": model, **more} for model in models}


def judge_of(project, targets, request=None, **more):
    suite = project.suite(CASES, targets, **more)
    (judge,) = load(project.workspace, RunRequest(suite=suite, **request or {})).assignment.shared
    return judge


@pytest.mark.parametrize(
    ("models", "judge"),
    [
        (["gemini/g", "anthropic/c", "openai/o"], "openai/gpt-5.4-mini"),
        (["gemini/g", "anthropic/c", "groq/openai/o"], "anthropic/claude-haiku-4-5"),
        (["ollama/l", "gemini/g"], "gemini/gemini-3.5-flash"),
    ],
)
def test_the_default_is_of_the_first_provider_that_a_target_uses(project, models, judge):
    found = judge_of(project, chats(*models, api_key_env="TEAM_KEY"))
    assert (found.model, found.api_key_env) == (judge, "TEAM_KEY")
    assert judge_of(project, chats(*models), {"targets": models[:1]}).model == judge


def test_a_named_judge_wins(project, monkeypatch):
    monkeypatch.setenv("SEATRIAL_JUDGE_MODEL", "groq/j")
    assert judge_of(project, chats("openai/o")).model == "groq/j"
    assert judge_of(project, chats("openai/o"), judge={"model": "xai/j"}).model == "xai/j"


@pytest.mark.parametrize(
    ("cases", "targets", "evaluators"),
    [
        (CASES, {"m": LOCAL}, []),
        (CASES, chats("azure/gpt-5.4-mini"), []),
        (CASES, recorded("a"), [JUDGE]),
        (questions(1, expected="yes", a="yes", assertions=[JUDGE]), recorded("a"), []),
    ],
)
def test_with_no_such_provider_the_suite_is_refused(project, provider, cases, targets, evaluators):
    for args in ((), ("--dry-run",)):
        ran = project.run(cases, targets, evaluators, args=args)
        assert (ran.code, "No judge is named" in ran.err, provider.seen) == (2, True, [])


@pytest.mark.slow
def test_an_unfinished_run_keeps_its_judge(project, serve, provider, monkeypatch):
    monkeypatch.setenv("SEATRIAL_JUDGE_MODEL", "openai/gpt-5.4-mini")
    targets = serve(lambda seen: "yes").targets()
    capped = project.run(CASES, targets, args=["--max-calls", 1])
    monkeypatch.delenv("SEATRIAL_JUDGE_MODEL")
    resumed = project.cli("resume", capped.run["id"], "--max-calls", 100, "--json")
    assert (capped.run["status"], resumed.counts) == ("capped", (2, 0, 0))
    assert {seen.body["model"] for seen in provider.seen} == {"gpt-5.4-mini"}


def test_a_saved_judge_a_monitor_and_pairwise_judging_need_one_named(project, provider):
    runs = project.run(CASES, recorded("a", "b"), [{"type": "equals"}]).json["runs"]
    project.write(
        "j.yaml",
        json.dumps({"schema_version": 1, "kind": "evaluators", "spec": JUDGE | {"name": "j"}}),
    )
    project.ok("evaluators", "push", "j.yaml")
    monitor = {"name": "m", "source": ".", "evaluator": JUDGE, "threshold": 0.1}
    project.write("m.yaml", json.dumps(monitor | {"budget": {"max_calls": 5}}))
    for command in (
        ("judges", "pairwise", *(run["id"] for run in runs)),
        ("judges", "calibrate", "j", "--reference", "demo.cases", "--label", "a"),
        ("monitors", "push", "m.yaml"),
    ):
        ran = project.cli(*command)
        assert (ran.code, "No judge is named" in ran.err) == (2, True), ran.err
    assert provider.seen == []


def test_pairwise_judging_does_not_take_the_former_default_for_a_named_judge():
    stored = {"judge": {"model": "openai/gpt-5.4-mini"}, "targets": {"m": LOCAL}}
    assert pairwise._judge_of(stored) is None
    assert pairwise._judge_of(stored | {"targets": chats("openai/o")}) == stored["judge"]


def test_the_form_and_an_assistant_need_one_named(project):
    request = case_request("faq", "input,expected\nq,yes\n", "", "")
    spec = {"targets": chat_targets(["m"], "", LOCAL["endpoint"]), "evaluators": [JUDGE]}
    with pytest.raises(BadInput, match="No judge is named"):
        save_new_suite(project.workspace, request, spec)
    project.suite(CASES, {"m": LOCAL}, [{"type": "equals"}])
    with in_process() as assistant:
        assert assistant("create_eval_suite", name="new", target="demo/m")["judge_model"] is None
        cases = [{"input": "q", "expected": "yes"}]
        assert "No judge is named" in assistant.error("add_eval_cases", suite="new", cases=cases)


def test_a_dry_run_lists_every_host(project, serve, provider, monkeypatch):
    app, local, tool = (serve(lambda seen: "yes") for _ in range(3))
    monkeypatch.setenv("APP_URL", f"{app.url}/chat?team=7")
    look = {"type": "http", "name": "look", "url": tool.url}
    captured = {"type": "http", "name": "send", "url": "http://127.0.0.1:1/send"}
    targets = {
        "app": {"type": "http", "url": "{{ env.APP_URL }}"},
        "local": {"type": "chat", **local.chat(), "tools": [look], "sandbox": False},
        "boxed": {"type": "chat", **local.chat(), "tools": [captured]},
        "hosted": {"type": "chat", "model": "anthropic/claude-haiku-4-5"},
    }
    suite = project.suite(CASES, targets)
    assert project.ok("run", suite, "--dry-run")["hosts"] == {
        f"127.0.0.1:{app.port}": ["app"],
        f"127.0.0.1:{local.port}": ["local", "boxed"],
        f"127.0.0.1:{tool.port}": ["local"],
        f"127.0.0.1:{provider.port}": ["hosted", "default-judge"],
    }
    monkeypatch.delenv("ANTHROPIC_API_BASE")
    shown = project.cli("run", suite, "--dry-run").out
    assert "Cases go to api.anthropic.com (hosted, default-judge)." in shown


def test_a_stored_monitor_whose_judge_names_no_model_opens_and_is_blocked(project):
    spec = {"name": "m", "source": str(project.folder), "evaluator": JUDGE, "threshold": 0.1}
    stored = Monitor(name="m", spec=spec, folder=".", threshold=0.1, created_at=datetime.now(UTC))
    assert "No judge is named" in load_monitor(project.workspace, stored).obstacle
