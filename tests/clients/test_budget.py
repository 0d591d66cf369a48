"""Caps and rate limits, and the forecast of what a run will spend."""

import time

import pytest

from support.project import questions
from support.server import failure, grade

ANY = [{"type": "regex", "pattern": "."}]
PRICE = {"input": 1, "output": 10}


@pytest.mark.parametrize(
    "limit", [{"requests_per_minute": 1200}, {"tokens_per_minute": 1200 * 108}]
)
def test_rate_limits_are_shared_by_all_shards(project, serve, limit):
    server = serve(lambda seen: "a")
    started = time.time()
    project.run(questions(24), server.targets(), ANY, settings={"concurrency": 2, **limit})
    assert server.seen[-1].at - started >= 1


def test_the_call_cap_counts_calls_in_flight_judges_and_both_halves(project, serve):
    server = serve(lambda seen: grade("pass") if "<answer" in seen.prompt else "a")
    judged = [{"type": "judge", **server.chat()}]
    options = {"args": ["--max-calls", 25], "gate": {"judge_controls": False}}
    ran = project.run(questions(40, expected="e"), server.targets(), judged, **options)
    assert (ran.code, ran.run["status"], len(server.seen)) == (6, "capped", 25)
    assert "cap of 25 calls" in ran.json["summary"]
    assert (project.cli("resume", ran.run["id"]).code, len(server.seen)) == (6, 25)
    assert (project.cli("resume", ran.run["id"], "--max-calls", 80).code, len(server.seen)) == (
        0,
        80,
    )


@pytest.mark.parametrize("params", [{}, {"max_tokens": 100}])
def test_the_cost_cap_is_never_passed(project, serve, params):
    server = serve(lambda seen: "a")  # $0.002 a call, more than its short prompt suggests
    ran = project.run(
        questions(200), server.targets(price=PRICE, params=params), ANY, args=["--max-cost", 0.1]
    )
    assert (ran.code, ran.run["cost_usd"]) == (6, pytest.approx(len(server.seen) * 0.002))
    assert (49 if params else 29) <= len(server.seen) <= 50


def test_a_cost_cap_needs_prices(project, serve):
    server = serve(lambda seen: {"a": 1})
    app = {"type": "http", "url": server.url}
    for targets in (server.targets(), {"app": app}):
        assert project.run(questions(9), targets, ANY, args=["--max-cost", 1]).code == 2
    project.run(questions(9), {"app": app | {"max_call_cost": 0.25}}, ANY, args=["--max-cost", 1])
    assert len(server.seen) == 4


def test_a_dry_run_counts_and_prices_without_calling(project, serve):
    server = serve(lambda seen: grade("pass"))
    cases, judged = questions(10, expected="e"), [{"type": "judge", **server.chat(price=PRICE)}]
    options = {"settings": {"repeats": 2}, "gate": {"judge_controls": False}}
    target = server.targets(price=PRICE, params={"max_tokens": 100})
    dry = project.run(cases, target, judged, args=["--dry-run"], **options).json
    assert (dry["calls"], dry["targets"][0]["cost_usd"]) == (40, pytest.approx(0.02, rel=0.02))
    assert (server.seen, project.workspace.root.exists()) == ([], False)
    project.run(cases, target, judged, **options)
    informed = project.run(cases, target, judged, args=["--dry-run"], **options).json
    assert informed["targets"][0]["cost_usd"] == pytest.approx(0.04)
    assert project.run(cases, server.targets(), judged, args=["--dry-run"]).json["cost_usd"] is None


def test_a_cap_set_on_resume_counts_the_first_half(project, serve):
    server = serve(lambda seen: "a" if len(server.seen) <= 10 else failure(401))
    err = project.run(questions(50), server.targets(), ANY, settings={"concurrency": 1}).err
    server.reply = lambda seen: "a"
    assert (project.cli("resume", err.split()[-1], "--max-calls", 20).code, len(server.seen)) == (
        6,
        20,
    )
