import asyncio
import random
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from seatrial.clients.calls import STOP_POLL_S
from seatrial.pipeline.liveness import cancel
from seatrial.store.ledger.ledger import Ledger
from support.processes import wait_until
from support.project import questions
from support.server import failure, grade

ECHO = [{"type": "regex", "pattern": "[^7]$"}]  # fails every tenth case
PRICE = {"input": 1, "output": 10}  # $0.002 a call


@pytest.fixture
def gated(serve):
    """Answers the first `server.allowed` requests, and holds the rest until that is raised."""

    async def reply(seen):
        number = len(server.seen)
        while number > server.allowed:
            await asyncio.sleep(0.01)
        return seen.prompt

    server = serve(reply)
    server.allowed = 0
    return server


def suite_for(project, server, n, **settings):
    target = server.targets(price=PRICE)
    return project.suite(questions(n), target, ECHO, settings=settings)


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_run_finishes_as_it_was_frozen(project, gated, ending):
    gated.allowed = 6
    with project.started("run", suite_for(project, gated, 10, concurrency=1)) as child:
        wait_until(lambda: len(gated.seen) == 7)
        assert project.cli("runs", "list", "--json").json[0]["status"] == "running"
        child.send_signal(ending)
        err = child.communicate()[1]
    [before] = project.cli("runs", "list", "--json").json
    assert before["status"] == "interrupted"
    if ending == signal.SIGINT:
        assert (child.returncode, f"seatrial resume {before['trial_id']}" in err) == (6, True)

    suite_for(project, gated, 3)  # the cases are edited meanwhile
    gated.allowed = 99
    ran = project.cli("resume", before["id"], "--json")
    assert (ran.code, ran.counts, len(gated.seen)) == (5, (9, 1, 0), 11)
    assert (ran.run["cost_usd"], ran.run["started_at"]) == (
        pytest.approx(0.02),
        before["started_at"],
    )
    assert project.sql("select count(*) as n from runs") == [{"n": 1}]
    assert (project.cli("resume", before["id"]).code, len(gated.seen)) == (5, 11)


def test_kills_at_random_moments_lose_and_double_nothing(project, serve):
    async def reply(seen):
        await asyncio.sleep(0.005)
        if "<answer" in seen.prompt:
            return grade("fail" if "q07" in seen.prompt else "pass")
        return failure(500) if seen.prompt == "q13" else seen.prompt

    server = serve(reply)
    judge = {"type": "judge", **server.chat(price=PRICE)}
    target, options = server.targets(), {"gate": {"judge_controls": False}}
    suite = project.suite(
        questions(200, expected="e"), target, [judge], settings={"concurrency": 4}, **options
    )
    moments = sorted(random.Random(1).sample(range(1, 380), 4))
    for moment in moments:
        with project.started("run", suite, "--idempotency-key", "k") as child:
            wait_until(lambda moment=moment: len(server.seen) >= moment, every=0.001)
            child.kill()
    ran = project.cli("run", suite, "--idempotency-key", "k", "--json")
    assert (ran.counts, ran.run["judge_cost_usd"]) == ((198, 1, 1), pytest.approx(199 * 0.002))
    assert project.sql("select count(*) n, count(distinct row_key) d from results") == [
        {"n": 200, "d": 200}
    ]
    assert 399 <= len(server.seen) <= 399 + 4 * len(moments)


def test_a_full_disk_stops_the_calls_and_loses_nothing(project, serve):
    """The file size limit makes every write past it fail, as on a full disk."""
    resource = pytest.importorskip("resource")
    server = serve(lambda seen: "x" * 20_000 + seen.prompt)
    limit = (400_000, 400_000)
    suite = suite_for(project, server, 100, concurrency=2)
    full = project.process(
        "run", suite, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit)
    )
    assert (full.code, "Traceback" in full.err, "seatrial resume" in full.err) == (3, False, True)
    assert len(server.seen) < 50
    assert project.cli("resume", full.err.split()[-1], "--json").counts == (90, 10, 0)
    assert len(server.seen) <= 102


def test_a_resume_after_an_edit_is_refused(project):
    project.write("prompt.txt", "one")
    source = project.write("bot.py", "def answer(q): return q").read_text()
    target = {"b": {"type": "python", "function": "bot.py:answer", "depends_on": "*.txt"}}
    run_id = project.run(questions(5), target, ECHO, args=["--max-calls", 2]).run["id"]
    for name, edited, original in [
        ("bot.py", source + " + q", source),
        ("prompt.txt", "two", "one"),
    ]:
        project.write(name, edited)
        refused = project.cli("resume", run_id, "--max-calls", 9)
        assert (refused.code, 'the target "b" changed' in refused.err) == (4, True)
        project.write(name, original)
    assert project.cli("resume", run_id, "--max-calls", 9).code == 0


def test_one_key_gives_one_run_even_from_several_processes(project, serve):
    server = serve(lambda seen: seen.prompt)
    suite = suite_for(project, server, 50)
    with ThreadPoolExecutor(3) as pool:
        args = ("run", suite, "--idempotency-key", "night", "--json")
        ran = list(pool.map(lambda _: project.process(*args), range(3)))
    assert len({(each.code, each.run["id"], each.counts) for each in ran}) == 1
    assert (len(server.seen), len(project.sql("select id from outcomes"))) == (50, 1)


def test_a_key_conflicts_with_any_change_to_the_graders(project, serve):
    server = serve(lambda seen: grade("pass"))
    cases, target = (
        questions(2, expected="e", out="a"),
        {"t": {"type": "recorded", "output": "out"}},
    )

    def run(rubric="r", pattern="a", model="mock", args=("--idempotency-key", "k")):
        judge = {"type": "judge", **server.chat(model=model), "rubric": rubric}
        graders = [judge, {"type": "regex", "pattern": pattern}]
        return project.run(cases, target, graders, args=args, gate={"judge_controls": False})

    baseline = run().run["id"]
    for change in ({"rubric": "s"}, {"pattern": "b"}, {"model": "other"}):
        assert run(**change).code == 4
        graded, candidate = run(**change, args=["--baseline", baseline]).json["runs"]
        assert (graded["made_from"], graded["graders"]) == (baseline, candidate["graders"])
    assert run().run["id"] == baseline


def test_a_background_run_is_followed_cancelled_and_resumed(project, gated):
    gated.allowed = 5
    started = project.cli(
        "run", suite_for(project, gated, 40, concurrency=2), "--no-wait", "--json"
    )
    run_id = started.run["id"]
    assert (started.code, started.json["verdict"]) == (0, None)
    assert project.cli("wait", run_id, "--wait-timeout", 0.2).code == 6
    wait_until(lambda: project.cli("result", run_id, "--json").json["done"] == 5)

    with project.started("wait", run_id) as waiter:
        waiter.send_signal(signal.SIGINT)
    assert project.cli("result", run_id, "--json").json["status"] == "running"

    with ThreadPoolExecutor(1) as pool:
        cancelling = pool.submit(project.process, "cancel", run_id, "--json")
        wait_until(lambda: "cancelled" in (stop_of(project, started.json["id"]) or ""))
        time.sleep(1)
        gated.allowed = 99
    assert cancelling.result().json["status"].startswith("cancel")
    ended = project.cli("wait", run_id, "--json")
    assert (ended.code, ended.run["status"], sum(ended.counts), len(gated.seen)) == (
        6,
        "cancelled",
        7,
        7,
    )

    assert project.cli("resume", run_id, "--wait-timeout", 120, "--json").counts == (36, 4, 0)
    assert len(gated.seen) == 40


def test_a_resume_waits_for_the_calls_of_a_cancelled_run_and_then_goes_on(project, gated):
    suite = suite_for(project, gated, 10, concurrency=1)
    trial_id = project.cli("run", suite, "--no-wait", "--json").json["id"]
    wait_until(lambda: gated.seen)
    cancel(project.workspace, trial_id)
    time.sleep(2 * STOP_POLL_S)
    answer = threading.Timer(2, setattr, [gated, "allowed", 99])
    answer.start()
    assert project.cli("resume", trial_id, "--json").counts == (9, 1, 0)
    assert len(gated.seen) == 10


def stop_of(project, trial_id):
    with Ledger(project.workspace) as ledger:
        return ledger.entry(trial_id).stop


def test_eight_processes_in_one_workspace_lose_nothing(project, serve):
    server = serve(lambda seen: seen.prompt)
    target = server.targets()
    suites = [
        project.suite(questions(20 + i % 4), target, ECHO, file=f"s{i}.yaml") for i in range(8)
    ]
    with ThreadPoolExecutor(8) as pool:
        ran = list(pool.map(lambda suite: project.process("run", suite, "--json"), suites))
    stored = Counter(row["run_id"] for row in project.sql("select run_id from results"))
    assert stored == {each.run["id"]: 20 + i % 4 for i, each in enumerate(ran)}
    assert len(project.sql("select id from outcomes")) == 8
    for run in project.sql("select cases, revision from runs"):
        assert (
            len(project.sql(f"select 1 from cases where revision = {run['revision']}"))
            == run["cases"]
        )
    assert all(each.json["verdict"] == "dont_ship" for each in ran)
