from pathlib import Path

from support.agents import (
    ANSWERS,
    ANYTHING,
    ASK,
    agent,
    calling,
    in_steps,
    python_tool,
    results,
    told,
    use,
)
from support.server import failure


def test_a_signature_and_docstring_become_the_declaration(project, serve):
    project.write(
        "tools.py",
        '''
        from __future__ import annotations
        from dataclasses import dataclass
        from datetime import date
        from typing import Literal

        @dataclass
        class Guest:
            name: str

        async def book(day: date, /, guest: Guest, state: str, json: Literal["a", "b"] = "a"):
            """Books a room.

            Args:
                day: The first
                    night.
                state (str): Such as CA.

            Returns:
                A receipt.
            """
            return [day.year, guest.name, state, json]
        ''',
    )
    arguments = {"day": "2027-03-01", "guest": {"name": "G"}, "state": "CA"}
    server = serve(in_steps(calling(("book", arguments))))
    project.run(ASK, agent(server, python_tool("book", read_only=True)), ANSWERS)
    declared = server.seen[0].body["tools"][0]["function"]
    properties = declared["parameters"]["properties"]
    assert (declared["name"], declared["description"]) == ("book", "Books a room.")
    assert declared["parameters"]["required"] == ["day", "guest", "state"]
    assert properties["day"] == {
        "type": "string",
        "format": "date",
        "description": "The first night.",
    }
    assert (properties["state"]["description"], properties["json"]["enum"]) == (
        "Such as CA.",
        ["a", "b"],
    )
    assert told(server.seen[1]) == ['[2027,"G","CA","a"]']


def test_mistakes_in_tools_are_found_before_any_call(project, serve):
    source = (
        "import socket\ndef add(state: dict): ...\ndef odd(s: socket.socket): ...\ndef f(): ..."
    )
    project.write("tools.py", source)
    server = serve(in_steps())
    schema = {"properties": {"host": {"type": "string"}}}
    http = {"type": "http", "name": "h", "url": server.url}
    for tools, cause in [
        ([python_tool("add")], "state_only: true"),
        ([python_tool("f", state_only=True)], 'needs a parameter "state"'),
        ([python_tool("odd")], "parameters must be JSON data"),
        ([python_tool("missing")], 'no function "missing"'),
        (["tools.py:f", python_tool("f")], 'two tools are named "f"'),
        ([python_tool("f", name="send email")], "letters, digits"),
        ([python_tool("f", readonly=True)], 'Did you mean "read_only"'),
        ([http | {"parameters": {"to": {"type": "string"}}}], "JSON Schema of an object"),
        ([http | {"parameters": {"properties": {"to": {"type": "text"}}}}], "not a valid JSON"),
        ([http | {"url": "http://{{ host }}/x", "parameters": schema}], "choose the host"),
        ([http | {"url": server.url + "/{{ order }}"}], "not a parameter or a column"),
        ([{"type": "mcp"}], 'either "command" or "url"'),
        ([{"type": "mcp", "command": "x", "env": {"API_TOKEN": "abc"}}], "stored as written"),
        (["search_documents"], "collections"),
        (["nowhere"], 'no saved tool "nowhere"'),
    ]:
        ran = project.run(ASK, agent(server, *tools), ANSWERS)
        assert (ran.code, cause in ran.err, "suite.yaml, line" in ran.err) == (2, True, True), (
            ran.err
        )
    assert server.seen == []


def test_an_http_tool_keeps_the_models_text_as_text(project, serve, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "made-up-shop-token")

    def reply(seen):
        if "missing" in seen.path:
            return failure(404, f"no order for {seen.headers['Authorization']}")
        return {"order": {"status": "shipped"}}

    service = serve(reply)
    tool = {
        "type": "http",
        "name": "order",
        "method": "GET",
        "url": service.url + "/orders/{{ id }}?plan={{ plan }}",
        "headers": {"Authorization": "Bearer {{ env.SHOP_TOKEN }}"},
        "parameters": {"properties": {"id": {"type": "string"}, "lang": {"type": "string"}}},
        "output": "order.status",
    }
    found, missing, parent = use(
        project,
        [tool],
        ("order", {"id": "a/b?{{ env }}", "lang": "sv&x=1", "plan": "free"}),
        ("order", {"id": "missing"}),
        ("order", {"id": ".."}),
    )
    assert sorted(seen.path for seen in service.seen) == [
        "/orders/a%2Fb%3F%7B%7B%20env%20%7D%7D?plan=gold&lang=sv%26x%3D1",
        "/orders/missing?plan=gold",
    ]
    assert (found.trace.output, missing.status, parent.status) == ("shipped", "fail", "fail")
    assert "HTTP 404" in missing.error and "Bearer [redacted]" in missing.error


def test_a_tool_suite_refuses_bad_cases_before_it_calls_anything(project):
    project.write("tools.py", "def send(to: str):\n    open('sent', 'w').close()")
    inputs = [
        {"tool": "send", "input": {"to": "a"}},
        {"tool": "sned", "input": {}},
        {"tool": "send", "input": {"too": "a"}},
        "send it",
    ]
    target = {"t": {"type": "tool", "tools": ["tools.py:send"]}}
    ran = project.run([{"input": given} for given in inputs], target, ANYTHING)
    assert (ran.code, Path("sent").exists()) == (2, False)
    assert [f"jsonl, line {line}" in ran.err for line in (1, 2, 3, 4)] == [False, True, True, True]


def test_a_tool_suite_reads_csv_and_checks_the_output(project):
    project.write(
        "cases.csv",
        """\
        id,input,expected
        right,"{""tool"": ""calculator"", ""input"": {""expression"": ""0.1 + 0.2""}}",0.3
        wrong,"{""tool"": ""calculator"", ""input"": {""expression"": ""2 + 2""}}",5
        """,
    )
    target = {"t": {"type": "tool", "tools": ["calculator"]}}
    ran = project.run({"file": "cases.csv"}, target, [{"type": "equals"}])
    assert [result.status for result in results(project, ran)] == ["pass", "fail"]
