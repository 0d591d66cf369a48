import asyncio
import threading

import pytest

from support.agents import ANSWERS, ASK, agent, calling, in_steps, python_tool, results, told, trace
from support.project import questions
from support.server import failure, free_port

TOOLS = """
    from pathlib import Path

    def note(text):
        with Path(__file__).with_name("effects.log").open("a") as log:
            print(text, file=log)
        return text

    def send_email(to: str):
        return note("email")

    def look_up(to: str):
        return note("look_up")

    def remember(to: str, state: dict):
        state["to"] = to

    def remember_and_send(to: str, state: dict):
        return note("remember_and_send")
"""
TO = {"type": "object", "properties": {"to": {"type": "string"}}}


@pytest.fixture
def effects(project):
    project.write("tools.py", TOOLS)
    log = project.write("effects.log", "")
    return lambda: log.read_text().split()


def http_tool(url, name="post", **more):
    return {"type": "http", "name": name, "url": url, "parameters": TO, **more}


def calls_every_tool(seen):
    names = [tool["function"]["name"] for tool in seen.body["tools"]]
    return "done" if told(seen) else calling(*((name, {"to": "a"}) for name in names))


@pytest.mark.parametrize("sandbox", [{}, {"sandbox": False}])
def test_a_model_that_calls_every_tool(project, serve, effects, sandbox, capfd):
    service, warned_first = serve(lambda seen: {"ok": True}), []

    def model(seen):
        warned_first.append("will be called for real" in capfd.readouterr().err)
        return calls_every_tool(seen)

    tools = [
        python_tool("send_email"),
        python_tool("look_up", read_only=True),
        python_tool("remember", state_only=True),
        python_tool("remember_and_send", uses_state=True),
        http_tool(f"{service.url}/send"),
        http_tool(f"{service.url}/find", "get", method="GET", read_only=True),
    ]
    ran = project.run(ASK, agent(serve(model), *tools, **sandbox), ANSWERS)
    requests = [(seen.method, seen.path, seen.body) for seen in service.seen]
    executed = [call.executed for call in trace(project, ran).tool_calls]
    assert (ran.code, ran.run["sandbox"], warned_first[0]) == (0, not sandbox, bool(sandbox))
    if sandbox:
        assert requests == [("POST", "/send", {"to": "a"}), ("GET", "/find?to=a", None)]
        assert (effects(), executed) == (["email", "look_up", "remember_and_send"], [True] * 6)
    else:
        assert (requests, effects()) == ([], ["look_up"])
        assert executed == [False, True, True, False, False, False]


def test_a_captured_tool_needs_neither_its_server_nor_its_secret(project, serve):
    headers = {"Authorization": "Bearer {{ env.NOT_SET_ANYWHERE }}"}
    tool = http_tool(f"http://127.0.0.1:{free_port()}/", headers=headers)
    server = serve(calls_every_tool)
    assert project.run(ASK, agent(server, tool), ANSWERS).code == 0
    ran = project.run(ASK, agent(server, tool, sandbox=False), ANSWERS)
    assert (ran.code, "NOT_SET_ANYWHERE" in ran.err) == (3, True)


def test_a_canned_result_comes_from_the_case_the_target_or_the_tool(project, serve, effects):
    tools = [{"type": "canned", "name": name, "result": "tool"} for name in "abc"]
    tools += [python_tool("send_email"), python_tool("look_up", read_only=True)]
    server = serve(calls_every_tool)
    cases = [{"input": "x", "tool_results": '{"a": 0, "look_up": {"found": false}}'}]
    project.run(cases, agent(server, *tools, tool_results={"a": "target", "b": "target"}), ANSWERS)
    assert told(server.seen[1]) == ["0", "target", "tool", '{"status":"ok"}', '{"found":false}']
    assert effects() == []


@pytest.mark.parametrize("sandbox", [True, False])
def test_empty_or_malformed_arguments_are_traced_and_never_run(project, serve, effects, sandbox):
    calls = [("send_email", arguments) for arguments in ("", "{}", "[1]", '{"to":"a')]
    target = agent(serve(in_steps(calling(*calls))), python_tool("send_email"), sandbox=sandbox)
    ran = project.run(ASK, target, [{"type": "not_calls_tool", "tool": "send_email"}])
    (result,) = results(project, ran)
    assert (ran.counts, result.judgments[0].failing_steps) == ((0, 1, 0), (1, 2, 3, 4))
    assert [call.arguments for call in result.trace.tool_calls] == [{}, {}, [1], '{"to":"a']
    assert ({call.executed for call in result.trace.tool_calls}, effects()) == ({False}, [])


@pytest.mark.parametrize(("read_only", "requests"), [(False, 1), (True, 2)])
def test_only_a_tool_that_reads_is_retried(project, serve, read_only, requests):
    service = serve(lambda seen: failure(503))
    tool = http_tool(service.url, read_only=read_only)
    target = agent(serve(calls_every_tool), tool, sandbox=False)
    ran = project.run(ASK, target, ANSWERS, settings={"retries": 1})
    assert (ran.counts, len(service.seen)) == ((0, 0, 1), requests)
    assert "the tool post: HTTP 503" in ran.run["first_error"]


def test_a_kill_repeats_no_model_step_and_no_side_effect(project, serve):
    """q00 dies waiting for the model after its call, and q01 in the middle of its call."""
    hanging, is_killed = threading.Semaphore(0), threading.Event()

    async def hang():
        if not is_killed.is_set():
            hanging.release()
            await asyncio.sleep(600)

    async def model(seen):
        if not told(seen):
            return calling(("post", {"to": seen.prompt}))
        await hang()
        return "done"

    async def post(seen):
        if seen.body["to"] == "q01":
            await hang()
        return {"sent": True}

    server, service = serve(model), serve(post)
    suite = project.suite(
        questions(2), agent(server, http_tool(service.url), sandbox=False), ANSWERS
    )
    command = ("run", suite, "--idempotency-key", "k", "--json")
    with project.started(*command) as child:
        assert hanging.acquire(timeout=120) and hanging.acquire(timeout=120)
        child.kill()
        assert "post will be called for real" in child.stderr.read()
    is_killed.set()
    ran = project.cli(*command)
    finished, cut_off = results(project, ran)
    assert (finished.status, cut_off.status) == ("pass", "error")
    assert "It may have happened, so it was not repeated" in cut_off.error
    assert sorted(seen.body["to"] for seen in service.seen) == ["q00", "q01"]
    assert sum(not told(seen) for seen in server.seen) == 2


def test_retrying_errors_says_that_it_repeats_side_effects(project, serve):
    outage = [failure(503)]
    service = serve(lambda seen: failure(500) if seen.body["to"] == "q01" else {"sent": True})

    def model(seen):
        if not told(seen):
            return calling(("post", {"to": seen.prompt}))
        return outage.pop() if outage else "done"

    target = agent(serve(model), http_tool(service.url), sandbox=False)
    first = project.run(questions(2), target, ANSWERS)
    again = project.cli("resume", first.run["id"], "--retry-errors", "--json")
    assert (first.counts, again.counts) == ((0, 0, 2), (1, 0, 1))
    assert (len(service.seen), "made again for real" in again.err) == (4, True)


def test_a_sandboxed_run_is_not_compared_with_a_live_one(project):
    project.write("shop.py", "def reply(messages): return 'yes'\ndef send(to: str): ...\n")
    agent = {
        "type": "chat",
        "model": "stand-in",
        "script": "shop.py:reply",
        "tools": "shop.py:send",
    }
    targets = {"captured": agent, "live": agent | {"sandbox": False}}
    rows = [{"input": f"q{n}"} for n in range(100)]
    ran = project.run(rows, targets, [{"type": "contains", "text": "yes"}])
    assert (ran.code, ran.counts, ran.comparison["compatible"]) == (6, (100, 0, 0), False)
    assert "the sandbox setting changed" in ran.json["summary"]
