"""How an answer ended, and which retries it needed, as results keep them."""

import asyncio
import json

import pytest

from support.project import questions
from support.server import completion, failure

LIMA = [{"type": "contains", "text": "Lima"}]
PRICED = {"price": {"input": 1, "output": 1}}


def stored(project):
    rows = project.sql("select * from results order by row_key")
    return [row | json.loads(row["evidence"] or "{}") for row in rows]


def cut_off(_):
    return completion("Lima is", finish_reason="length")


@pytest.mark.parametrize("more", [{}, {"tools": [{"type": "canned", "name": "look"}]}])
@pytest.mark.parametrize("case", [{"input": "a"}, {"turns": ["a", "b"]}])
def test_only_a_limit_of_our_own_makes_an_error(project, serve, case, more):
    server, cap = serve(cut_off), {"max_cost": 1}
    theirs = server.targets(params={"max_tokens": 5}, **PRICED, **more)
    assert project.run([case], theirs, LIMA, settings=cap).counts == (1, 0, 0)
    assert stored(project)[0]["ending"] == "cut_off"
    ran = project.run([case], server.targets(**PRICED, **more), LIMA, settings=cap)
    assert ran.counts == (0, 0, 1)
    assert "a limit that Seatrial chose" in ran.run["first_error"]


def test_a_full_context_is_the_providers_limit_even_under_a_cap(project, serve):
    server = serve(lambda seen: completion("Cu", finish_reason="model_context_window_exceeded"))
    ran = project.run(questions(1), server.targets(**PRICED), LIMA, settings={"max_cost": 1})
    assert (ran.counts, stored(project)[0]["ending"]) == ((0, 1, 0), "cut_off")


def test_retries_are_kept_through_a_resume_and_timed_for_a_service(project, serve):
    async def reply(seen):
        if len(server.seen) == 1:
            await asyncio.sleep(0.2)
        return [failure(500), failure(429), {"reply": "Lima"}][len(server.seen) - 1]

    server = serve(reply)
    target = {"app": {"type": "http", "url": server.url, "output": "reply"}}
    first = project.run(questions(1), target, LIMA, settings={"retries": 3, "max_calls": 1})
    assert project.cli("resume", first.json["id"], "--max-calls", 9).code != 2
    [result] = stored(project)
    assert (result["status"], result["retries"]) == ("pass", ["HTTP 500", "HTTP 429"])
    assert result["latency_s"] >= 0.2


def test_a_call_that_never_succeeds_keeps_its_retries(project, serve):
    server = serve(lambda seen: failure(503))
    project.run(questions(1), server.targets(), LIMA, settings={"retries": 1})
    assert stored(project)[0]["retries"] == ["HTTP 503"]


def test_a_judges_and_a_simulators_retries_are_not_the_targets(project, serve):
    def every_other(text):
        server = serve(lambda seen: failure(500) if len(server.seen) % 2 else text)
        return server.chat()

    targets = serve(lambda seen: "Lima").targets(simulator=every_other("Thanks [END]"))
    judge = {"type": "judge", "rubric": "Polite", **every_other('{"reason":"","verdict":"pass"}')}
    case = {"simulated_user": {"goal": "Ask"}, "expected": "Lima"}
    assert project.run([case], targets, [judge], settings={"retries": 1}).counts == (1, 0, 0)
    assert "retries" not in stored(project)[0]
