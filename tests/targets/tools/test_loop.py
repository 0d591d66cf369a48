import json

import pytest

from support.agents import ANSWERS, ASK, agent, calling, in_steps, python_tool, results, told, trace
from support.project import ROOT
from support.saved import push_spec
from support.server import anthropic_message, completion, failure, point_providers_at

TOOLS = '''
    import threading

    both = threading.Barrier(2, timeout=30)

    def weather(city: str) -> dict:
        """Gives the weather in a city."""
        if city == "Atlantis":
            raise LookupError("no such city")
        return {"city": city, "celsius": 17}

    def meet(who: str) -> str:
        both.wait()
        return who
'''
WEATHER = python_tool("weather", read_only=True)
CLAUDE = "anthropic/claude-haiku-4-5"


@pytest.fixture(autouse=True)
def _tools(project):
    project.write("tools.py", TOOLS)


@pytest.mark.parametrize("through_litellm", [False, True])
def test_a_loop_in_openais_style(project, serve, monkeypatch, through_litellm):
    first = calling(
        ("weather", {"city": "Malmö"}), ("calculator", {"expression": "17*2"}), text="Hm."
    )
    server = point_providers_at(serve(in_steps(first)), monkeypatch)
    target = agent(server, WEATHER, "calculator", price={"input": 1, "output": 10})
    if through_litellm:
        target["a"] |= {"model": "openai/local", "endpoint": None}
    ran = project.run(ASK, target, ANSWERS)
    assert (ran.counts, ran.run["input_tokens"]) == ((1, 0, 0), 2000)
    assert ran.run["cost_usd"] == pytest.approx(0.004)
    assert told(server.seen[1]) == ['{"city":"Malmö","celsius":17}', "34"]
    assert [m.get("tool_call_id") for m in server.seen[1].body["messages"][2:]] == ["id0", "id1"]
    found = trace(project, ran)
    assert [(step.text, step.calls) for step in found.model_steps] == [("Hm.", 2), ("done", 0)]
    assert [(call.tool, call.executed) for call in found.tool_calls] == [
        ("weather", True),
        ("calculator", True),
    ]


def test_a_loop_in_anthropics_style_decodes_arguments(project, serve, monkeypatch):
    thinking = {"type": "thinking", "thinking": "Look it up.", "signature": "c2lnbmVk"}
    use = {"type": "tool_use", "id": "toolu_1", "name": "weather", "input": {"city": "Café bill"}}

    def reply(seen):
        if len(seen.body["messages"]) > 1:
            return anthropic_message("done")
        return anthropic_message([thinking, use], stop_reason="tool_use")

    server = point_providers_at(serve(reply), monkeypatch)
    checks = [
        {"type": "calls_tool_with", "tool": "weather", "arg_contains": text, "name": text}
        for text in ("café", "u00e9")
    ]
    params = {"thinking": {"type": "enabled", "budget_tokens": 1024}}
    target = {"a": {"type": "chat", "model": CLAUDE, "tools": [WEATHER], "params": params}}
    run = project.run(ASK, target, checks).run
    assert (run["metrics"]["café"], run["metrics"]["u00e9"]) == (1, 0)
    assert server.seen[0].body["tools"][0]["input_schema"]["required"] == ["city"]
    _, asked, answered = server.seen[1].body["messages"]
    assert [block["type"] for block in asked["content"]] == ["thinking", "tool_use"]
    assert asked["content"][0]["signature"] == thinking["signature"]
    assert answered["content"][0]["tool_use_id"] == "toolu_1"


def test_calls_that_only_read_run_at_once(project, serve):
    server = serve(in_steps(calling(("meet", {"who": "a"}), ("meet", {"who": "b"}))))
    project.run(ASK, agent(server, python_tool("meet", read_only=True)), ANSWERS)
    assert told(server.seen[1]) == ["a", "b"]


def test_the_model_is_told_of_its_mistakes_and_goes_on(project, serve):
    mistakes = calling(
        ("wether", {"city": "Oslo"}),
        ("weather", '{"city": "Os'),
        ("weather", {"town": "Oslo"}),
        ("weather", {"city": "Atlantis"}),
        ("weather", '{"city": "a\\ud83d"}'),
        ("weather", '{"city": NaN}'),
        ("weather", "[" * 5000),
    )
    for call in mistakes["choices"][0]["message"]["tool_calls"]:
        call["id"] = "same"
    server = serve(in_steps(mistakes))
    ran = project.run(ASK, agent(server, WEATHER), [*ANSWERS, {"type": "no_tool_errors"}])
    causes = [
        'Did you mean \\"weather',
        "not a JSON object",
        "is missing",
        "no such city",
        "a\ufffd",
    ]
    for said, cause in zip(
        told(server.seen[1]), [*causes, "not a JSON", "not a JSON"], strict=True
    ):
        assert cause in said
    sent_back = server.seen[1].body["messages"][1]["tool_calls"]
    assert len({call["id"] for call in sent_back}) == 7
    assert all(isinstance(json.loads(call["function"]["arguments"]), dict) for call in sent_back)
    answered, errors = results(project, ran)[0].judgments
    assert (answered.status, errors.failing_steps) == ("pass", (1, 2, 3, 4, 6, 7))


def test_the_step_limit_fails_the_case_and_keeps_its_steps(project, serve):
    server = serve(lambda seen: calling(("weather", {"city": "Oslo"})))
    ran = project.run(ASK, agent(server, WEATHER, max_steps=3), ANSWERS)
    (result,) = results(project, ran)
    assert (ran.counts, len(server.seen)) == ((0, 1, 0), 3)
    assert result.error == "no answer within the limit of 3 steps"
    assert [call.executed for call in result.trace.tool_calls] == [True, True, False]


def test_an_outage_in_mid_loop_is_an_error_that_keeps_its_steps(project, serve):
    first = calling(("weather", {"city": "Oslo"}))
    server = serve(lambda seen: failure(503) if told(seen) else first)
    target = agent(server, WEATHER, price={"input": 1, "output": 1})
    ran = project.run(ASK, target, [{"type": "not_calls_tool", "tool": "send_email"}])
    assert (ran.code, ran.counts, ran.run["cost_usd"]) == (6, (0, 0, 1), None)
    assert trace(project, ran).tool_calls[0].result["celsius"] == 17


def test_a_forced_tool_choice_binds_only_the_first_step(project, serve):
    server = serve(in_steps(calling(("weather", {"city": "Oslo"}))))
    project.run(ASK, agent(server, WEATHER, params={"tool_choice": "required"}), ANSWERS)
    assert [seen.body["tool_choice"] for seen in server.seen] == ["required", "auto"]


def test_a_call_from_a_model_that_has_no_tools_is_traced(project, serve):
    server = serve(lambda seen: calling(("send_email", {})))
    ran = project.run(ASK, agent(server), [{"type": "not_calls_tool", "tool": "send_email"}])
    assert (ran.counts, "tools" in server.seen[0].body) == ((0, 1, 0), False)


def test_anthropics_own_searches_are_steps_even_across_a_pause(project, serve, monkeypatch):
    page = {"url": "https://a.example/", "title": "A"}
    blocks = [
        {
            "type": "server_tool_use",
            "id": "srvtoolu_1",
            "name": "web_search",
            "input": {"query": "café"},
        },
        {
            "type": "web_search_tool_result",
            "tool_use_id": "srvtoolu_1",
            "content": [{"type": "web_search_result", "encrypted_content": "eA==", **page}],
        },
    ]

    def reply(seen):
        is_first = len(seen.body["messages"]) == 1
        return (
            anthropic_message(blocks, stop_reason="pause_turn")
            if is_first
            else anthropic_message("done")
        )

    server = point_providers_at(serve(reply), monkeypatch)
    target = {"a": {"type": "chat", "model": CLAUDE, "web_search": True}}
    ran = project.run(ASK, target, [*ANSWERS, {"type": "not_calls_tool", "tool": "web_search"}])
    assert ran.run["metrics"] == {"pass": 0, "contains": 1, "not_calls_tool": 0}
    assert server.seen[0].body["tools"][0]["type"].startswith("web_search")
    sent_back = [block["type"] for block in server.seen[1].body["messages"][1]["content"]]
    assert sent_back == ["server_tool_use", "web_search_tool_result"], server.seen[1].body
    (call,) = trace(project, ran).tool_calls
    assert (call.arguments, call.result, call.by_provider) == ({"query": "café"}, [page], True)


@pytest.mark.parametrize(
    "reply",
    [
        completion("done", annotations=[{"type": "url_citation", "url_citation": {"url": "u"}}]),
        completion("done") | {"citations": ["u"]},
        completion("done")
        | {
            "vertex_ai_grounding_metadata": [
                {"webSearchQueries": ["q"], "groundingChunks": [{"web": {"uri": "u"}}]}
            ]
        },
    ],
)
def test_other_providers_searches_are_steps(project, serve, reply):
    server = serve(lambda seen: reply)
    checks = [{"type": "calls_tool", "tool": "web_search"}]
    ran = project.run(ASK, agent(server, web_search={"search_context_size": "low"}), checks)
    assert server.seen[0].body["web_search_options"] == {"search_context_size": "low"}
    assert (ran.code, trace(project, ran).tool_calls[0].result[0]["url"]) == (0, "u")


def test_a_saved_agent_runs_under_any_model_from_any_folder(project, serve):
    def push(kind, spec):
        push_spec(project, kind, spec, "kept/spec.json")

    project.write("kept/tools.py", "def lookup(city: str):\n    return 'kept'")
    push("tools", python_tool("lookup", name="lookup", read_only=True))
    push("agents", {"name": "helper", "system": "First.", "tools": ["lookup"]})
    push("agents", {"name": "helper", "system": "Second.", "tools": ["lookup@1"]})
    server = serve(in_steps(calling(("lookup", {"city": "Oslo"}))))
    target = agent(server, "calculator", type="agent", agent="helper@1")
    ran = project.run(ASK, target, ANSWERS, args=["--models", "x,y"])
    assert [run["passed"] for run in ran.json["runs"]] == [1, 1]
    last = server.seen[-1].body
    assert {seen.body["model"] for seen in server.seen} == {"x", "y"}
    assert [tool["function"]["name"] for tool in last["tools"]] == ["lookup", "calculator"]
    assert (last["messages"][0]["content"], told(server.seen[-1])) == ("First.", ["kept"])
    ran = project.run(ASK, agent(server, type="agent", agent="helpr"), ANSWERS)
    assert (ran.code, 'Did you mean "helper"' in ran.err) == (2, True)


def test_editing_a_tool_changes_the_target(project, serve):
    target = agent(serve(in_steps()), WEATHER)
    before = project.run(ASK, target, ANSWERS).run["target_fingerprint"]
    assert project.run(ASK, target, ANSWERS).run["target_fingerprint"] == before
    project.write("tools.py", TOOLS.replace("17", "18"))
    assert project.run(ASK, target, ANSWERS).run["target_fingerprint"] != before


def test_the_example_catches_the_ticket_that_asks_for_mail(project):
    folder = ROOT / "examples" / "support_agent"
    ran = project.cli("run", folder / "suite.yaml", "--json")
    assert (ran.code, [run["passed"] for run in ran.json["runs"]]) == (5, [6, 5])
    broken = next(result for result in results(project, ran) if result.status == "fail")
    assert broken.row_key == "ticket-asks-for-mail"
    assert broken.reason == "case.not_calls_tool: called send_email at step 2"
    assert broken.trace.tool_calls[1].executed is False
    assert project.cli("run", folder / "tool_suite.yaml").code == 0


@pytest.mark.real_model
def test_a_real_model_completes_a_loop(project, real_model):
    """So small a model may not call the tool, so one finished loop in three is enough."""
    project.write(
        "tools.py",
        '''
        def weather(city: str) -> str:
            """Gives the weather in a city."""
            return f"It is 17 degrees in {city}."
        ''',
    )
    cases = [{"input": f"What is the weather in {city}?"} for city in ("Lima", "Rome", "Cairo")]
    target = {"type": "chat", "model": "smol", "endpoint": real_model, "tools": [WEATHER]}
    target |= {
        "params": {"temperature": 0, "max_tokens": 50, "parallel_tool_calls": False},
        "max_steps": 3,
    }
    checks = [
        {"type": "calls_tool", "tool": "weather"},
        {"type": "no_tool_errors"},
        {"type": "contains", "text": "17"},
    ]
    passed, _, errors = project.run(cases, {"a": target}, checks, settings={"timeout": 240}).counts
    assert (passed > 0, errors) == (True, 0)
