"""Synthetic exports, in the shapes of each convention."""

import base64
import json

import pytest

from seatrial.traces.read import observed_traces

TRACE, START = "ab" * 16, 1_700_000_000
ASKED = {"role": "user", "content": "Weather in Oslo?"}
CALL = {"id": "c1", "function": {"name": "weather", "arguments": '{"city": "Oslo"}'}}
CALLING = {"role": "assistant", "content": None, "tool_calls": [CALL]}
RESULT = {"role": "tool", "tool_call_id": "c1", "content": "Rain"}
REPLY = {"role": "assistant", "content": "It rains."}


def span(number, attributes, parent=1, **more):
    times = {"start_time": (START + number) * 10**9, "end_time": (START + number + 1) * 10**9}
    ids = {"trace_id": TRACE, "span_id": f"{number:016x}"}
    ids |= {"parent_span_id": f"{parent:016x}"} if number > 1 else {}
    return {"name": f"step {number}", **ids, **times, "attributes": attributes, **more}


def chat(asked, replied):
    def in_parts(message):
        if "tool_calls" in message:
            part = {"type": "tool_call", "id": "c1", "name": "weather"}
            return {"role": "assistant", "parts": [part | {"arguments": {"city": "Oslo"}}]}
        return {"role": message["role"], "parts": [{"type": "text", "content": message["content"]}]}

    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": json.dumps(list(map(in_parts, asked))),
        "gen_ai.output.messages": json.dumps([in_parts(replied)]),
    }


TOOL = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "weather"}
GEN_AI = [
    span(1, {}),
    span(2, chat([ASKED], CALLING)),
    span(3, TOOL | {"gen_ai.tool.call.result": "Rain"}),
    span(4, chat([ASKED, CALLING], REPLY)),
]
OUT, KIND = "llm.output_messages.0.message", "openinference.span.kind"
OPEN_INFERENCE = [
    span(1, {KIND: "CHAIN", "input.value": '{"question": "Weather in Oslo?"}'}),
    span(
        2,
        {
            KIND: "LLM",
            f"{OUT}.tool_calls.0.tool_call.function.name": "weather",
            f"{OUT}.tool_calls.0.tool_call.function.arguments": '{"city": "Oslo"}',
        },
    ),
    span(3, {KIND: "TOOL", "tool.name": "weather", "output.value": "Rain"}),
    span(4, {KIND: "LLM", f"{OUT}.role": "assistant", f"{OUT}.content": "It rains."}),
]


def otlp(spans):
    def encoded(s):
        ids = {"traceId": "trace_id", "spanId": "span_id", "parentSpanId": "parent_span_id"}
        pairs = [{"key": k, "value": {"stringValue": v}} for k, v in s["attributes"].items()]
        return {
            **{k: base64.b64encode(bytes.fromhex(s.get(v, ""))).decode() for k, v in ids.items()},
            "startTimeUnixNano": str(s["start_time"]),
            "endTimeUnixNano": str(s["end_time"]),
            "attributes": pairs,
        }

    return {"resourceSpans": [{"scopeSpans": [{"spans": list(map(encoded, spans))}]}]}


def generation(second, asked, replied):
    time = f"2026-01-01T00:00:0{second}Z"
    payloads = {"input": json.dumps(asked), "output": json.dumps(replied)}
    return {"id": time, "type": "GENERATION", "startTime": time, "endTime": time, **payloads}


EXPORTS = {
    "gen_ai": json.dumps(GEN_AI),
    "one span a line, latest first": "\n".join(map(json.dumps, GEN_AI[::-1])),
    "console": "\ufeff" + "\r\n".join(json.dumps(s, indent=2) for s in GEN_AI),
    "otlp in two batches": json.dumps([otlp(OPEN_INFERENCE[2:]), otlp(OPEN_INFERENCE[:2])]),
    "langfuse": json.dumps(
        {
            "trace": {"id": TRACE, "input": "null", "output": json.dumps("It rains.")},
            "observations": [
                generation(2, [ASKED, CALLING, RESULT], REPLY),
                generation(1, [ASKED], CALLING),
            ],
        }
    ),
    "messages": json.dumps({"id": TRACE, "messages": [ASKED, CALLING, RESULT, REPLY]}),
    "request and response": json.dumps(
        {
            "id": TRACE,
            "request": {"messages": [ASKED, CALLING, RESULT]},
            "response": {"choices": [{"message": REPLY}]},
        }
    ),
}


def drafts(project, text, *args, code=0):
    project.write("t.json", text.encode())
    return project.ok("import", "traces", "t.json", *args, code=code)


@pytest.mark.parametrize("export", EXPORTS)
def test_every_convention_gives_the_same_draft(project, export):
    found = drafts(project, EXPORTS[export])
    [case] = found["cases"]
    assert (case["row_key"], case["source"]) == (TRACE, f"trace {TRACE}")
    assert (case["input"], case["expected"]) == ("Weather in Oslo?", None)
    assert case["columns"]["output"] == "It rains."
    [call] = case["columns"]["tool_calls"]
    assert (call["tool"], call["arguments"], call["result"]) == (
        "weather",
        {"city": "Oslo"},
        "Rain",
    )
    assert (found["missing"], project.workspace.root.exists()) == ({}, False)


def observe(*spans):
    [trace] = observed_traces([("t", list(spans))])
    return trace


def test_payloads_that_were_not_captured_are_reported():
    silent = {"gen_ai.operation.name": "chat"}
    trace = observe(span(1, {"input.value": "__REDACTED__"}), span(2, silent))
    assert trace.missing == ["input", "output", "tool_calls"]
    assert observe(span(2, silent), span(3, TOOL)).missing[2:] == ["tool arguments", "root span"]
    assert observe(span(1, chat([ASKED], REPLY))).tool_calls == ()


def test_an_unfinished_trace_has_no_output():
    assert observe(*GEN_AI[:3]).output is None
    failed = observe(span(1, {}, status={"code": 2, "message": "boom"}), *GEN_AI[1:])
    assert (failed.output, failed.error) == (None, "boom")


def test_a_model_inside_a_tool_is_not_the_answer():
    inner = span(
        9, chat([{"role": "user", "content": "inner"}], REPLY | {"content": "x"}), parent=3
    )
    assert observe(*GEN_AI, inner).output == "It rains."


def test_drafts_can_be_checked_and_keep_their_labels(project):
    drafts(project, EXPORTS["gen_ai"], "--name", "d")
    target = {"seen": {"type": "recorded", "tool_calls": "tool_calls"}}
    assert project.run({"dataset": "d"}, target, [{"type": "equals"}]).code == 2  # no reference
    checks = [{"type": "not_calls_tool", "tool": "weather"}]
    assert project.run({"dataset": "d"}, target, checks).counts == (0, 1, 0)

    drafts(project, EXPORTS["gen_ai"], "--output", "drafts.jsonl")
    path = project.folder / "drafts.jsonl"
    path.write_text(path.read_text().replace('"expected":null', '"expected":"Rain"'))
    project.cli("datasets", "push", path, "--name", "d")
    assert drafts(project, EXPORTS["gen_ai"], "--name", "d")["saved"]["written"] is False
    assert project.sql("select expected from cases where revision = 2") == [{"expected": "Rain"}]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[]", "no traces"),
        ('{"input": "a"}', "line 1: this is not an OpenTelemetry"),
        ('\n{"span_id": "a"}', "line 2: the span"),
        ('{"resourceSpans": [3]}', "malformed"),
        ('{"messages": ["hi"]}', "role and content"),
        (EXPORTS["gen_ai"][:-20], "not JSON"),
    ],
    ids=range(6),
)
def test_what_is_no_trace_is_refused(project, text, cause):
    assert cause in drafts(project, text, code=2)["error"]


def test_traces_are_not_taken_for_a_file_of_cases(project):
    for export in ("gen_ai", "langfuse", "otlp in two batches"):
        project.write("t.json", EXPORTS[export].encode())
        assert "seatrial import traces" in project.cli("datasets", "push", "t.json").err
