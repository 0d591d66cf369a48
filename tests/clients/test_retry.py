import asyncio
import time
from email.utils import formatdate

import pytest

from seatrial.clients.retry import asked_wait, wait_before
from seatrial.core.errors import CallFailed
from support.project import questions
from support.server import anthropic_message, completion, failure, point_providers_at

ANY = [{"type": "regex", "pattern": "."}]


@pytest.mark.parametrize("model", [None, "openai/gpt-5.4-mini", "anthropic/claude-haiku-4-5"])
def test_retry_after_is_honoured_and_left_out_of_latency(project, serve, monkeypatch, model):
    answer = anthropic_message("a") if "anthropic" in (model or "") else completion("a")
    server = serve(lambda seen: answer if len(server.seen) > 1 else failure(429, Retry_After="1"))
    point_providers_at(server, monkeypatch)
    target = {"m": {"type": "chat", "model": model}} if model else server.targets()
    run = project.run(questions(1), target, ANY, settings={"retries": 3}).run
    first, second = server.seen
    assert second.at - first.at >= 1
    assert (run["passed"], run["latency_p50_s"] < time.time() - first.at - 1) == (1, True)


def test_waits_are_bounded_and_read_dates():
    assert asked_wait(
        CallFailed("", 429, formatdate(time.time() + 30, usegmt=True))
    ) == pytest.approx(30, abs=2)
    assert asked_wait(CallFailed("", 429, "soon")) is None
    assert wait_before(30, CallFailed("", 429, "86400")) == 60


@pytest.mark.parametrize(("status", "requests"), [(500, 3), (429, 3), (400, 1)])
def test_retries_are_bounded(project, serve, status, requests):
    server = serve(lambda seen: failure(status))
    ran = project.run(questions(1), server.targets(), ANY, settings={"retries": 2})
    assert (ran.code, len(server.seen)) == (6, requests)


def test_a_hung_call_costs_only_its_own_case(project, serve):
    async def reply(seen):
        await asyncio.sleep(600 if seen.prompt == "q03" else 0)
        return "a"

    ran = project.run(
        questions(50), serve(reply).targets(), ANY, args=["--timeout", 2, "--concurrency", 2]
    )
    assert (ran.counts, "no reply within 2 s" in ran.run["first_error"]) == ((49, 0, 1), True)


def test_a_throttling_server_costs_no_case(project, serve):
    accepted = []

    def reply(seen):
        if sum(seen.at - at < 0.1 for at in accepted[-10:]) >= 10:
            return failure(429)
        accepted.append(seen.at)
        return "a"

    server = serve(reply)
    assert project.run(questions(200), server.targets(), ANY, settings={"retries": 3}).counts == (
        200,
        0,
        0,
    )
    assert len(server.seen) < 400


def test_repeated_fatal_errors_stop_the_run_and_a_resume_asks_again(project, serve):
    server = serve(lambda seen: failure(401, "bad key"))
    ran = project.run(questions(300), server.targets(), ANY, settings={"concurrency": 4})
    assert (ran.code, "bad key" in ran.err, len(server.seen) < 15) == (3, True, True)
    server.reply = lambda seen: "a"
    assert project.cli("resume", ran.err.split()[-1], "--json").counts == (300, 0, 0)


def test_scattered_refusals_that_come_back_first_do_not_stop_it(project, serve):
    async def reply(seen):
        if seen.prompt.endswith("7"):
            return failure(403)
        await asyncio.sleep(0.2)
        return "a"

    ran = project.run(questions(100), serve(reply).targets(), ANY, settings={"concurrency": 100})
    assert ran.counts == (90, 0, 10)
