import json

import pytest

from support.agents import agent, calling, python_tool, results, told, trace
from support.server import completion, failure, grade

TOOLS = """
    def add(title: str, state: dict):
        state["todos"].append(title)
        if title == "poison":
            raise ValueError("not that")
        return len(state["todos"])
"""


def adds_what_it_hears(seen):
    if seen.body["messages"][-1]["role"] == "tool":
        return f"That makes {told(seen)[-1]}."
    return calling(*(("add", {"title": word}) for word in seen.prompt.split()))


@pytest.fixture
def todo_agent(project, serve):
    project.write("tools.py", TOOLS)
    server = serve(adds_what_it_hears)
    return server, agent(server, python_tool("add", state_only=True), state={"todos": [], "n": 1})


def judged(project, ran):
    return [(j.status, j.failing_steps) for j in results(project, ran)[0].judgments]


def test_state_starts_afresh_for_each_case_and_repeat(project, todo_agent):
    server, target = todo_agent
    cases = [
        {"row_key": "a", "turns": ["milk eggs", "poison", "tea"]},
        {"row_key": "b", "input": "jam", "state": '{"todos": ["old"]}'},
    ]
    ran = project.run(cases, target, [{"type": "state_changed"}], settings={"repeats": 2})
    todos = [result.trace.state["todos"] for result in results(project, ran)]
    assert todos == [["milk", "eggs", "tea"]] * 2 + [["old", "jam"]] * 2
    longest = max((seen.body["messages"] for seen in server.seen), key=len)
    assert [message["role"][0] for message in longest] == list("uattauatauat")
    assert "state" not in json.dumps(server.seen[0].body["tools"])


def test_assertions_apply_to_a_turn_or_to_the_whole(project, todo_agent):
    expected = [
        ({"type": "contains", "text": "makes 2", "turn": 1}, "pass", ()),
        ({"type": "contains", "text": "makes 2", "turn": "last"}, "fail", ()),
        ({"type": "not_contains", "text": "makes 2"}, "fail", ()),
        ({"type": "tool_call_count", "equals": 3}, "pass", ()),
        ({"type": "not_calls_tool", "tool": "add", "turn": 2}, "fail", (3,)),
        ({"type": "state", "path": "todos", "count": 2, "turn": 1}, "pass", ()),
        ({"type": "state", "path": "todos", "equals": ["milk", "eggs", "tea"]}, "pass", ()),
        ({"type": "state", "path": "todos[1]", "equals": "ham"}, "fail", (2,)),
        ({"type": "state_changed", "path": "todos[2]", "only": True, "turn": 2}, "pass", ()),
        ({"type": "state_changed", "path": "todos[2]", "only": True}, "fail", (1, 2)),
        ({"type": "state_changed", "path": "n"}, "fail", ()),
        ({"type": "state_unchanged", "path": "n"}, "pass", ()),
        ({"type": "state_unchanged", "turn": 2}, "fail", (3,)),
        ({"type": "state_unchanged", "path": "todo"}, "error", ()),
    ]
    case = {"row_key": "a", "turns": ["milk eggs", "tea"], "assertions": [e[0] for e in expected]}
    assert judged(project, project.run([case], todo_agent[1])) == [e[1:] for e in expected]


def test_a_judge_sees_the_conversation(project, serve, todo_agent):
    judge = serve(lambda seen: grade("pass"))
    check = {"type": "judge", "reference_free": True, **judge.chat()}
    project.run(
        [{"row_key": "a", "turns": ["milk", "tea"]}], todo_agent[1], [check, check | {"turn": 1}]
    )
    whole, first = (seen.prompt for seen in judge.seen)
    assert all(words in whole for words in ("milk", "makes 1", "tea", "makes 2"))
    assert ("milk" in first, "tea" in first) == (True, False)


def test_a_simulated_user_plays_until_its_goal_is_met(project, serve):
    lines = {2: "I want a refund.", 4: "Order 7. [END]"}
    user = serve(lambda seen: completion(lines[len(seen.body["messages"])]))
    bot = serve(lambda seen: "Which order?" if "refund" in seen.prompt else "Refunded.")
    price = {"input": 1, "output": 0}
    target = agent(bot, system="Secret rules.", price=price, simulator=user.chat(price=price))
    case = {"row_key": "a", "simulated_user": "Get order 7 refunded."}
    ran = project.run([case], target, [{"type": "equals", "text": "Refunded.", "turn": "last"}])
    found = trace(project, ran)
    assert [(t.user, t.simulated) for t in found.turns] == [(lines[2], True), ("Order 7.", True)]
    assert (ran.code, ran.run["cost_usd"], found.simulator_cost.usd) == (0, 0.002, 0.002)
    assert user.seen[1].body["messages"][-1] == {"role": "user", "content": "Which order?"}
    assert "Get order 7" not in str([s.body for s in bot.seen])
    assert "Secret rules" not in str([s.body for s in user.seen])


@pytest.mark.parametrize(
    ("says", "counts", "turns"),
    [
        (lambda: "More.", (1, 0, 0), 3),
        (lambda: "[END]", (1, 0, 0), 1),
        (lambda: "", (0, 0, 1), 1),
        (lambda: failure(500), (0, 0, 1), 1),
    ],
)
def test_how_a_simulated_user_stops(project, serve, says, counts, turns):
    target = agent(serve(lambda seen: "Yes."), simulator=serve(lambda seen: says()).chat())
    case = {"input": "Hello.", "simulated_user": {"goal": "Talk.", "max_turns": 3}}
    ran = project.run([case], target, [{"type": "not_contains", "text": "No."}])
    assert (ran.counts, len(trace(project, ran).turns)) == (counts, turns)


def test_a_python_target_plays_a_scenario_with_its_own_framework(project):
    project.write(
        "bot.py",
        """
        logs = {}

        def answer(input, messages, session_id, state):
            log = logs.setdefault(session_id, [])
            call = {"name": "add", "args": {"title": input}, "id": input}
            log += [{"type": "human", "content": input}]
            log += [{"type": "ai", "content": "", "tool_calls": [call]}]
            state["todos"].append(input)
            return {"output": f"{len(messages)} messages", "tool_calls": log, "state": state}
        """,
    )
    checks = [
        {"type": "tool_order", "tools": ["add", "add"], "order": "exact"},
        {"type": "calls_tool_with", "tool": "add", "arguments": {"title": "tea"}, "turn": 2},
        {"type": "equals", "text": "3 messages", "turn": 2},
        {"type": "state_changed", "path": "todos[1]", "only": True, "turn": 2},
    ]
    case = {"row_key": "a", "turns": '["milk", "tea"]', "state": {"todos": []}}
    ran = project.run([case], {"a": {"type": "python", "function": "bot.py:answer"}}, checks)
    assert judged(project, ran) == [("pass", ())] * 4


def test_an_http_target_plays_a_scenario_and_reports_evidence(project, serve):
    def reply(seen):
        body = calling(("find", {"q": "café"})) if seen.body["input"] == "one" else completion("ok")
        return body | {"sources": [{"doc": "faq", "text": "Hours."}]}

    service = serve(reply)
    message = "choices[0].message"
    target = {"type": "http", "url": service.url, "output": f"{message}.content"}
    target |= {"tool_calls": message, "passages": "sources"}
    checks = [
        {"type": "calls_tool_with", "tool": "find", "arg_contains": "café", "turn": 1},
        {"type": "tool_call_count", "equals": 0, "turn": 2},
    ]
    ran = project.run([{"row_key": "a", "turns": ["one", "two"]}], {"a": target}, checks)
    assert (ran.counts, trace(project, ran).passages[0].document) == ((1, 0, 0), "faq")
    first, second = (seen.body for seen in service.seen)
    assert (first["session_id"], len(second["messages"])) == (second["session_id"], 3)


def test_a_crash_in_a_later_turn_keeps_the_earlier_ones(project):
    project.write(
        "bot.py", "def answer(input):\n    return {'output': 1 / int(input), 'tool_calls': ['f']}"
    )
    target = {"a": {"type": "python", "function": "bot.py:answer"}}
    ran = project.run([{"row_key": "a", "turns": [1, 0, 2]}], target, [{"type": "no_tool_errors"}])
    found = trace(project, ran)
    assert (ran.counts, [t.user for t in found.turns]) == ((0, 1, 0), ["1", "0"])
    assert [call.tool for call in found.tool_calls] == ["f"]


def test_mistakes_in_scenarios_are_found_before_any_call(project, todo_agent):
    server, target = todo_agent
    mistakes = {
        "there is no turn 3": {
            "turns": ["a", "b"],
            "assertions": [{"type": "state_changed", "turn": 3}],
        },
        "a number from 1": {"input": "a", "assertions": [{"type": "state_changed", "turn": 0}]},
        "the key turn": {"turns": [{"user": "a", "assertions": []}]},
        "should be a JSON list": {"turns": '["a", '},
        "and 1 more, turns should": {"input": "d", "turns": "Hello\nBye"},
        "simulator: {model": {"simulated_user": "Ask."},
        'Did you mean "goal"': {"simulated_user": {"gaol": "Ask."}},
        "state should be a JSON object": {"input": "b", "state": "{todos: []}"},
        "tool_results should map": {"input": "c", "tool_results": [1]},
    }
    cases = [{"row_key": f"k{n}", **case} for n, case in enumerate(mistakes.values())]
    ran = project.run(cases, target, [{"type": "no_tool_errors"}])
    assert (ran.code, [cause for cause in mistakes if cause not in ran.err]) == (2, [])
    assert server.seen == []


def test_ordinary_columns_named_turns_and_state_are_only_data(project, serve):
    server = serve(lambda seen: seen.prompt)
    target = agent(server, "calculator", prompt="{{ turns }} in {{ state }}")
    case = {"input": "x", "turns": 3, "state": "CA"}
    assert project.run([case], target, [{"type": "equals", "text": "3 in CA"}]).code == 0
