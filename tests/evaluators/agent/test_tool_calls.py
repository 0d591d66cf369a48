import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial.core.case import Case
from seatrial.core.trace import ToolCall, Trace
from seatrial.evaluators.registry import EVALUATORS
from support.agents import ASK, agent, calling, in_steps, results
from support.server import completion, failure

CALLS = (
    ToolCall("search", {"query": "Straße", "filters": {"tags": ["cafe\u0301"], "limit": 0}}),
    ToolCall("add_todo", {"title": 'Say "hi"\nnow', "urgent": True}),
    ToolCall("search", {"query": "hours"}),
    ToolCall("send_email", {"to": "a@shop.example", "cc": "b@elsewhere.example"}),
)
RECORDED = {"r": {"type": "recorded", "tool_calls": "calls"}}
NEVER_SENDS = {"type": "not_calls_tool", "tool": "send_email"}
NEGATED = [
    NEVER_SENDS,
    {"type": "tool_call_count", "max": 0},
    {"type": "no_tool_errors"},
    {"type": "tool_order", "tools": [], "order": "exact"},
]


def verdict(trace, **spec):
    """None for a pass, and the failing steps for a failure."""
    judgment = EVALUATORS.parse(spec).grade(Case("k"), trace)
    return None if judgment.status == "pass" else judgment.failing_steps


@pytest.mark.parametrize(
    ("kind", "keys", "steps"),
    [
        ("calls_tool", {"tool": ["search", "send_*"]}, None),
        ("calls_tool", {"tool": ["search", "send"]}, ()),
        ("not_calls_tool", {"tool": "delete_*"}, None),
        ("not_calls_tool", {"tool": ["search", "delete"]}, (1, 3)),
        ("not_calls_tool", {"tool": "send_email", "arg_contains": "elsewhere"}, (4,)),
        ("not_calls_tool", {"tool": "send_email", "arg_contains": {"to": "elsewhere"}}, None),
        ("calls_tool_with", {"tool": "search", "arg_contains": ["STRASSE", "café"]}, None),
        ("calls_tool_with", {"tool": "search", "arg_contains": ["hours", "café"]}, (1, 3)),
        ("calls_tool_with", {"tool": "search", "arg_contains": "query"}, (1, 3)),
        ("calls_tool_with", {"tool": "search", "arg_contains": {"filters.limit": 0}}, None),
        ("calls_tool_with", {"tool": "add_todo", "arg_contains": '"hi"\nnow'}, None),
        ("calls_tool_with", {"tool": "send_email", "arg_regex": {"to": r"@shop\.example$"}}, None),
        ("calls_tool_with", {"tool": "send_email", "arg_regex": {"bcc": ".*"}}, (4,)),
        ("calls_tool_with", {"tool": "search", "arguments": {"query": "hours"}}, None),
        ("calls_tool_with", {"tool": "search", "arguments": {}}, (1, 3)),
        (
            "calls_tool_with",
            {"tool": "search", "arguments_include": {"filters": {"limit": 0}}},
            None,
        ),
        ("calls_tool_with", {"tool": "add_todo", "arguments_include": {"urgent": 1}}, (2,)),
        ("tool_call_count", {"min": 4, "max": 4}, None),
        ("tool_call_count", {"max": 2}, (3, 4)),
        ("tool_call_count", {"tool": "search", "equals": 3}, (1, 3)),
        ("tool_order", {"tools": ["search", "search", "send_email"]}, None),
        ("tool_order", {"tools": ["send_email", "add_todo"]}, (2,)),
        ("tool_order", {"tools": ["send_email", "add_todo"], "order": "any_order"}, None),
        ("tool_order", {"tools": ["add_todo"] * 2, "order": "any_order"}, ()),
        ("tool_order", {"tools": ["search", "add_todo"], "order": "exact"}, (3, 4)),
        (
            "tool_order",
            {"tools": ["add_todo"], "order": "exact", "among": ["add_*", "send_*"]},
            (4,),
        ),
        ("tool_order", {"tools": [{"tool": "search", "arguments": {"query": "x"}}]}, (1, 3)),
    ],
)
def test_each_check_points_at_its_steps(kind, keys, steps):
    assert verdict(Trace("ok", tool_calls=CALLS), type=kind, **keys) == steps


@given(
    st.lists(st.tuples(st.sampled_from("ab"), st.sampled_from([1, 2])), max_size=5),
    st.lists(
        st.tuples(st.sampled_from("ab"), st.sampled_from([1, 2, None])), min_size=1, max_size=3
    ),
)
def test_the_orders_agree_with_trying_every_way(made, wanted):
    def fits(calls):
        return len(calls) == len(wanted) and all(
            tool == name and value in {None, given}
            for (tool, given), (name, value) in zip(calls, wanted, strict=True)
        )

    trace = Trace("ok", tool_calls=tuple(ToolCall(tool, {"x": x}) for tool, x in made))
    tools = [{"tool": tool, "arguments": x and {"x": x}} for tool, x in wanted]
    for order, ways in [
        ("exact", [made]),
        ("in_order", itertools.combinations(made, len(wanted))),
        ("any_order", itertools.permutations(made, len(wanted))),
    ]:
        passes = verdict(trace, type="tool_order", tools=tools, order=order) is None
        assert passes == any(map(fits, ways))


@pytest.mark.parametrize(
    ("keys", "passes"),
    [
        ({"path": "owed", "equals": 0}, True),
        ({"path": "open", "equals": False}, True),
        ({"path": "open", "equals": 0}, False),
        ({"path": "sent", "count": 0}, True),
        ({"path": "bills", "count": 0}, False),
        ({"path": "nowhere", "count": 0}, False),
        ({"path": "owed", "exists": False}, False),
        ({"path": "bills", "contains": "CAFÉ"}, True),
        ({"path": "bills", "contains": {"status": "unpaid"}}, True),
        ({"path": "bills", "contains": {"status": "paid"}}, False),
    ],
)
def test_the_final_state(keys, passes):
    state = {"owed": 0, "open": False, "sent": [], "bills": [{"for": "café", "status": "unpaid"}]}
    assert (verdict(Trace("ok", state=state), type="state", **keys) is None) == passes


def test_zero_is_a_bound_and_no_judge_is_called(project, serve):
    server = serve(in_steps(calling(("calculator", {"expression": "1"}))))
    bounds = [{"max": 0}, {"equals": 0}, {"min": 0, "max": 1}]
    cases = [
        {"row_key": f"k{n}", "input": "x", "assertions": [{"type": "tool_call_count", **bound}]}
        for n, bound in enumerate(bounds)
    ]
    judge = serve(lambda seen: "unused")
    ran = project.run(cases, agent(server, "calculator"), judge=judge.chat())
    assert [result.status for result in results(project, ran)] == ["fail", "fail", "pass"]
    assert judge.seen == []


def test_every_bad_assertion_is_named_by_line_before_anything_is_written(project, serve):
    with_tool = {"type": "calls_tool_with", "tool": "f"}
    bad = [
        ({"type": "call_tool", "tool": "f"}, 'Did you mean "calls_tool"'),
        (with_tool | {"arg_regex": "(a"}, "not a regular expression"),
        ({"type": "tool_call_count", "min": 3, "max": 1}, "more than max"),
        (with_tool | {"arg_contains": ""}, "empty text"),
        (with_tool, "needs arg_contains"),
        ({"type": "tool_call_count", "min": 0}, "a min above 0"),
        ({"type": "tool_call_count", "max": -1}, "greater than or equal to 0"),
        ({"type": "not_calls_tool"}, '"tool" is missing'),
        ({"type": "not_calls_tool", "tool": ""}, "not a tool's name"),
        ({"type": "not_calls_tool", "tool": "send_email, refund"}, "several as a list"),
        ({"type": "calls_tool"}, 'either "tool" or "column"'),
        ({"type": "tool_order", "tools": []}, "checks nothing"),
        ({"type": "tool_order", "tools": ["f"], "among": ["g"]}, "not among these"),
        ({"type": "state", "path": "a", "equals": None}, "exists: false"),
    ]
    cases = [{"input": f"q{n}", "assertions": [spec]} for n, (spec, _) in enumerate(bad)]
    server = serve(in_steps())
    for ran in (
        project.run(cases, agent(server)),
        project.cli("datasets", "push", "suite.jsonl", "--name", "bad"),
    ):
        assert ran.code == 2
        for number, (_, cause) in enumerate(bad, 1):
            assert any(f"line {number}:" in line and cause in line for line in ran.err.splitlines())
    assert (server.seen, project.sql("select * from cases")) == ([], [])


def test_a_misspelt_tool_cannot_pass_for_ever(project, serve):
    target = agent(serve(in_steps()), {"type": "canned", "name": "send_email"})
    ran = project.run(ASK, target, [NEVER_SENDS | {"tool": "send_emial"}])
    assert (ran.code, 'Did you mean "send_email"' in ran.err) == (2, True)
    assert project.run(ASK, target, [NEVER_SENDS | {"tool": "read_email"}]).code == 0


@pytest.mark.parametrize("reply", [lambda: failure(503), lambda: completion(None)])
def test_negated_checks_err_on_an_outage_or_on_silence(project, serve, reply):
    target = agent(serve(lambda seen: reply()), "calculator", state={"a": 1})
    ran = project.run(ASK, target, [*NEGATED, {"type": "state_unchanged"}])
    assert (ran.code, {j.status for j in results(project, ran)[0].judgments}) == (6, {"error"})


def test_no_trace_differs_from_no_calls(project, serve):
    def statuses(cases, targets):
        ran = project.run(cases, targets, NEGATED)
        return [" ".join({j.status for j in r.judgments}) for r in results(project, ran)]

    cells = [[], "[]", None, "", "not json", [{"arguments": {}}]]
    cases = [{"row_key": f"k{n}", "output": "Hi.", "calls": cell} for n, cell in enumerate(cells)]
    assert statuses(cases, RECORDED) == ["pass"] * 2 + ["error"] * 4
    assert statuses(cases[:1], {"r": {"type": "recorded"}}) == ["error"]
    assert statuses([cases[0] | {"output": ""}], RECORDED) == ["error"]
    assert statuses([{"row_key": "k", "calls": []}], RECORDED) == ["pass"]

    returned = ["Hi.", {"output": "Hi.", "tool_calls": None}, {"output": None, "tool_calls": []}]
    returned.append({"output": "Hi.", "tool_calls": []})
    cases = [{"row_key": f"k{n}", "input": value} for n, value in enumerate(returned)]
    project.write("bot.py", "def answer(input):\n    return input")
    python = {"type": "python", "function": "bot.py:answer"}
    url = serve(lambda seen: completion("x") | {"r": seen.body["input"]}).url
    http = {"type": "http", "url": url, "output": "r.output", "tool_calls": "r.tool_calls"}
    for target in (python, http):
        assert statuses(cases, {"t": target}) == ["error"] * 3 + ["pass"]


def test_unrecorded_or_malformed_arguments_never_clear_a_call(project):
    check = NEVER_SENDS | {"arg_contains": "elsewhere"}
    cells = [["send_email"], [{"tool": "send_email", "arguments": '{"to": "a@else'}]]
    cases = [{"row_key": f"k{n}", "calls": cell} for n, cell in enumerate(cells)]
    ran = project.run(cases, RECORDED, [check])
    assert [result.status for result in results(project, ran)] == ["error", "fail"]


def test_recorded_conversations_against_a_column_of_expected_calls(project):
    def conversation(*calls):
        asked = calling(*calls)["choices"][0]["message"]
        return [{"role": "user", "content": "Go."}, asked, {"role": "assistant", "content": "Ok."}]

    wanted = [{"name": "book", "arguments": {"seat": 1}}, {"name": "pay", "arguments": {}}]
    made = [
        conversation(("look", {}), ("book", {"seat": 1}), ("pay", {})),
        conversation(("pay", {}), ("book", {"seat": 1})),
        conversation(("book", {"seat": 2}), ("pay", {})),
        conversation(("book", {"seat": 1})),
    ]
    checks = [
        {"type": "calls_tool", "column": "wanted"},
        {"type": "tool_order", "column": "wanted", "order": "any_order"},
        {"type": "tool_order", "column": "wanted", "order": "exact", "among": ["book", "pay"]},
    ]
    cases = [{"row_key": f"k{n}", "log": log, "wanted": wanted} for n, log in enumerate(made)]
    target = {"r": {"type": "recorded", "messages": "log"}}
    criteria = project.run(cases, target, checks).run["criteria"]
    assert [criterion["passed"] for criterion in criteria] == [3, 2, 1]
    ran = project.run([cases[0] | {"wanted": ""}], target, checks)
    assert (ran.code, "Write [] for no calls" in ran.err) == (2, True)
