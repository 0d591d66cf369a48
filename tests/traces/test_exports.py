"""Exports that real frameworks wrote (see fixtures/traces), and the shapes of their stores."""

import gzip
import io
import json
import random
from pathlib import Path

import polars as pl
import pytest

from seatrial.core.errors import BadInput
from seatrial.monitors.source import SourceReading
from seatrial.traces.read import observed_traces, trace_documents

RECORDED = Path(__file__).parents[1] / "fixtures" / "traces"
QUESTION, ANSWER, CITY = "Weather in Oslo?", "It rains.", {"city": "Oslo"}
ASKED, REPLY = {"role": "user", "content": QUESTION}, {"role": "assistant", "content": ANSWER}
CALL = {"id": "c", "type": "function", "function": {"name": "weather", "arguments": CITY}}


def read(*paths):
    documents = [each for path in paths for each in trace_documents(path, path.name)]
    [trace] = [trace for trace in observed_traces(documents) if not trace.is_blank]
    return trace


def recorded(name):
    return list(map(json.loads, (RECORDED / f"{name}.json").read_text().splitlines()))


def observe(*documents):
    [trace] = observed_traces(("t", document) for document in documents)
    return trace


def said(trace):
    return trace.input, trace.output, [(c.tool, c.arguments) for c in trace.tool_calls]


WHOLE = QUESTION, ANSWER, [("weather", CITY)]


@pytest.mark.parametrize("path", sorted(RECORDED.glob("*.json")), ids=lambda path: path.stem)
def test_each_framework_gives_the_same_words_and_calls(path):
    trace = read(path)
    assert (trace.input, trace.output.strip(), trace.missing) == (QUESTION, ANSWER, [])
    calls = [call for call in trace.tool_calls if call.tool != "final_answer"]
    if path.stem.endswith("_rag"):
        assert (calls, [(p.document, p.text) for p in trace.passages]) == (
            [],
            [("oslo", "Rain in Oslo")],
        )
    else:
        assert [(call.tool, call.arguments) for call in calls] == [("weather", CITY)]
        assert calls[0].result in ("Rain", {"result": "Rain"})
        assert "Be brief." in trace.system


def test_the_apis_of_tempo_and_jaeger_wrap_otlp():
    [otlp] = recorded("pydantic_ai")
    for wrapped in ({"batches": otlp["resourceSpans"]}, {"trace": otlp}, {"result": otlp}):
        assert said(observe(wrapped)) == WHOLE
    with pytest.raises(BadInput, match="only part of a trace"):
        observe({"trace": otlp, "status": "PARTIAL"})


def test_jaeger_gives_the_service_the_time_and_the_error():
    [export] = recorded("jaeger")
    [root] = [span for span in export["data"][0]["spans"] if not span["references"]]
    trace = observe(export)
    assert trace.attributes["service.name"] == "bot"
    assert trace.latency_s == pytest.approx(root["duration"] / 1e6, abs=1e-5)
    root["tags"].append({"key": "error", "type": "bool", "value": True})
    assert observe(export).error == "the span failed"


def test_log_records_join_their_spans_in_any_order_and_once():
    spans, logs = recorded("openai_logs")
    records = logs["resourceLogs"][0]["scopeLogs"][0]["logRecords"]
    records.append(records[0] | {"eventName": "", "body": {"stringValue": "GET /"}})
    random.Random(1).shuffle(records)
    assert said(observe(logs, spans, logs)) == WHOLE
    assert (said(observe(logs)), observe(logs).has_root) == (WHOLE, False)
    assert observe(spans).missing == ["input", "output", "tool_calls"]


def row(name, second, kind="GENERATION", parent="root", **more):
    """With the fields and types of Langfuse's export to blob storage."""
    times = {f"{end}_time": f"2026-01-01 00:00:0{second}.000000" for end in ("start", "end")}
    plain = {"input": "", "output": "", "metadata": {}, "tool_calls": [], "tool_call_names": []}
    ids = {"id": name, "trace_id": "t", "project_id": "p", "parent_observation_id": parent}
    return ids | times | {"type": kind, "name": name, "total_cost": 0.5} | plain | more


def generation(asked, replied, **more):
    payloads = {"input": json.dumps(asked), "output": json.dumps(replied)}
    return row("chat", 1, parent="", **payloads | more)


CALLING = {"role": "assistant", "tool_calls": [CALL]}
TOOL = {"attributes.gen_ai.tool.name": "weather"}
BLOB = [
    row("a", 1, input=json.dumps([ASKED]), output=json.dumps(CALLING)),
    row("step", 2, "SPAN", input=json.dumps(CITY), metadata=TOOL),
    row("b", 3, output=json.dumps(REPLY)),
    row("root", 0, "SPAN", parent=""),
]


@pytest.mark.parametrize("suffix", ["jsonl", "json", "jsonl.gz", "csv", "csv.gz", "parquet"])
def test_langfuses_blob_export_in_each_of_its_formats(project, suffix):
    cells = [
        {k: v if type(v) in {str, float} else json.dumps(v) for k, v in r.items()} for r in BLOB
    ]
    pl.DataFrame(cells).write_parquet(parquet := io.BytesIO())
    data = {
        "jsonl": "\n".join(map(json.dumps, BLOB)).encode(),
        "json": json.dumps(BLOB).encode(),
        "csv": pl.DataFrame(cells).write_csv().encode(),
        "parquet": parquet.getvalue(),
    }[suffix.removesuffix(".gz")]
    path = project.write(f"o.{suffix}", gzip.compress(data) if "gz" in suffix else data)
    [case] = project.ok("import", "traces", path)["cases"]
    [call], columns = case["columns"]["tool_calls"], case["columns"]
    assert (case["input"], columns["output"], [(call["tool"], call["arguments"])]) == WHOLE
    assert columns["cost_usd"] == 1.0
    if "gz" not in suffix:
        assert "seatrial import traces" in project.cli("datasets", "push", path).err
    path.write_bytes(path.read_bytes()[:-60])
    assert project.cli("import", "traces", path).code == 2


@pytest.mark.parametrize("spell", [str.upper, str.title, lambda name: name.replace("_", "")])
def test_langfuses_columns_in_any_letter_case(spell):
    assert observe(*({spell(k): v for k, v in r.items()} for r in BLOB)) == observe(*BLOB)


def test_a_monitor_reads_langfuses_csv_and_names_any_other(tmp_path):
    cells = [{k: v if type(v) is str else json.dumps(v) for k, v in r.items()} for r in BLOB]
    table = pl.DataFrame(cells).rename(str.upper).write_csv().encode()
    (tmp_path / "whole.csv.gz").write_bytes(gzip.compress(table))
    (tmp_path / "half.csv").write_bytes(table[: table.index(b"Oslo")])
    (tmp_path / "log.csv").write_text("input,output\na,b\n")
    reading = SourceReading(str(tmp_path), {})
    assert said(observe(*(document for _, document in reading.documents))) == WHOLE
    assert sorted(reading.unreadable.values()) == ["half.csv", "log.csv"]


def test_an_agents_task_is_found_where_only_its_model_calls_are_traced():
    plan = f"Plan.\nNow begin! Here is your task:\n```\n{QUESTION}\n```\nFirst in part 1, survey."
    crew = f"\nCurrent Task: {QUESTION}\n\nThis is the expected criteria for your final answer: A"
    for prompt in (plan, f"New task:\n{QUESTION}", crew):
        assert observe(generation([ASKED | {"content": prompt}], REPLY)).input == QUESTION


def test_a_code_agents_answer_is_its_final_answer_whatever_was_traced():
    [otlp] = recorded("smolagents_code")
    [scope] = otlp["resourceSpans"][0]["scopeSpans"]
    models = [span for span in scope["spans"] if span["name"].endswith(".generate")]
    computed = json.loads(json.dumps(otlp).replace(f"final_answer({ANSWER!r})", "final_answer(x)"))
    assert (computed != otlp, observe(computed).output) == (True, ANSWER)
    # Its code called a function that its prompt does not list as a tool.
    assert (observe(*models).output, observe(*models).tool_calls) == (ANSWER, None)
    assert observe(models[0]).missing[:2] == ["output", "tool_calls"]


FINAL = {"id": "c", "function": {"name": "final_answer", "arguments": {"answer": ANSWER}}}
SNIPPET = "Write this:\n```python\nfinal_answer('Snow')\n```"
WRITTEN = [
    ({"tool_calls": [FINAL], "content": "Thought: done."}, ANSWER, ["final_answer"]),
    (
        f"Thought: done.\nCode:\n```py\nfinal_answer(answer={ANSWER!r})\n```",
        ANSWER,
        ["final_answer"],
    ),
    ("Thought: done.\n<code>final_answer(weather('Oslo'))</code>", None, None),
    ("Thought: done.\n<code>final_answer('It ra", None, None),
    (f"Thought: I know it.\nFinal Answer: {ANSWER}", ANSWER, []),
    (f"Thought: I know it. Final Answer: {ANSWER}", ANSWER, []),
    (f"Thought: now my Final Answer:\n**Final Answer:** {ANSWER}", ANSWER, []),
    (f"Thought: it says\nAnswer: no\nFinal Answer: {ANSWER}\n```", ANSWER, []),
    ("Thought: I know it.\nFinal Answer: ```sh\nls\n```", "```sh\nls\n```", []),
    (f"Thought: Do I need to use a tool? No\nAI: {ANSWER}", ANSWER, []),
    ("Thought: done.\nFinal Answer: Do this.\nAction: call", "Do this.\nAction: call", []),
    ("Thought: I will look.\n**Action:** weather", None, None),
    ("Thought: I will look.\nAction: weather\nAction Input: Oslo", None, None),
    (SNIPPET, SNIPPET, []),
]


@pytest.mark.parametrize(("reply", "answer", "tools"), WRITTEN)
def test_what_a_model_wrote_for_its_framework_is_not_the_answer(reply, answer, tools):
    message = REPLY | (reply if isinstance(reply, dict) else {"content": reply})
    for replied in [message] + [reply] * isinstance(reply, str):
        trace = observe(generation([ASKED], replied))
        assert trace.output == answer
        assert (None if trace.tool_calls is None else [c.tool for c in trace.tool_calls]) == tools


@pytest.mark.parametrize(
    ("code", "calls"),
    [
        ("print(weather(city='Oslo'))", [("weather", CITY)]),
        ("final_answer(weather(town))", [("weather", None), ("final_answer", None)]),
        ("if wet:\n    weather(city='Oslo')", None),
        ("list(map(weather, towns))", None),
    ],
)
def test_code_shows_its_tool_calls_only_if_it_runs_straight_through(code, calls):
    system = {
        "role": "system",
        "content": "Use the `final_answer` tool.\ndef weather(city: string):",
    }
    trace = observe(generation([system, ASKED], f"<code>{code}</code>"))
    assert trace.output is None
    assert (trace.tool_calls and [(c.tool, c.arguments) for c in trace.tool_calls]) == calls


@pytest.mark.parametrize(
    ("system", "answer"),
    [
        ("Reply so:\nThought: why\nFinal Answer: what", "4"),
        ("Show your work, and end with a line\nFinal Answer: N", "2 + 2\nFinal Answer: 4"),
        ("Give JSON with a final_answer.", "2 + 2\nFinal Answer: 4"),
    ],
)
def test_only_an_agents_prompt_makes_a_marked_answer_the_whole_of_it(system, answer):
    asked = [{"role": "system", "content": system}, ASKED]
    assert observe(generation(asked, "2 + 2\nFinal Answer: 4")).output == answer


def test_a_time_that_cannot_be_read_is_refused():
    with pytest.raises(BadInput, match="the time 01/02/2026 should be"):
        observe(row("a", 1, start_time="01/02/2026"))


def test_a_tools_own_data_is_kept_whole():
    for data in (ASKED, {"args": ["-l"]}, {"message": REPLY}):
        text = json.dumps(data)
        [call] = observe(row("post", 1, "TOOL", input=text, output=text)).tool_calls
        assert (call.arguments, call.result) == (data, data)


def test_a_damaged_export_is_read_or_refused():
    chance = random.Random(0)

    def damaged(value):
        if chance.random() < 0.004:
            return chance.choice([None, [], {}, "", "x", -1, 1e300, [[]], {"role": []}])
        if isinstance(value, dict):
            return {key: damaged(item) for key, item in value.items()}
        return list(map(damaged, value)) if isinstance(value, list) else value

    outcomes = set()
    for documents in [*map(recorded, ["jaeger", "openai_logs", "ai_sdk"]), BLOB] * 60:
        try:
            cases = [t.case() for t in observed_traces(("t", damaged(d)) for d in documents)]
            outcomes.add(bool(cases) or "refused")
        except BadInput:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}


def serialized(kind, content):
    path = ["langchain_core", "messages", kind]
    return {"lc": 1, "type": "constructor", "id": path, "kwargs": {"content": content}}


MODEL = {"role": "model", "parts": [{"text": "Hm.", "thought": True}, {"text": ANSWER}]}
ENVELOPES = {
    "Gemini": ({"model": "m", "contents": QUESTION}, {"candidates": [{"content": MODEL}]}),
    "Google ADK": ({"user_id": "u", "new_message": ASKED}, {"content": MODEL, "author": "bot"}),
    "Responses": ({"model": "m", "input": [ASKED]}, {"object": "response", "output": [REPLY]}),
    "Converse": ({"messages": [ASKED]}, {"output": {"message": REPLY}, "stopReason": "end_turn"}),
    "Claude Agent": ({"prompt": QUESTION, "system": "s"}, REPLY),
    "LangChain.js": (
        {"messages": [["user", QUESTION]]},
        {"messages": [serialized("HumanMessage", QUESTION), serialized("AIMessage", ANSWER)]},
    ),
    "LangChain": (
        {"messages": [[serialized("HumanMessage", QUESTION)]]},
        {"generations": [[{"text": ANSWER, "message": serialized("AIMessageChunk", ANSWER)}]]},
    ),
    "a chain": ({"input": QUESTION}, {"input": QUESTION, "chat_history": [], "output": ANSWER}),
    "Agno": ({"run_response": "Run(a=1)", "session_id": "s", "message": QUESTION}, ANSWER),
    "BeeAI": ({"args": [QUESTION]}, str({"role": "assistant", "text": ANSWER})),
}


@pytest.mark.parametrize("name", ENVELOPES)
def test_an_envelope_is_not_the_text(name):
    assert said(observe(generation(*ENVELOPES[name]))) == (QUESTION, ANSWER, [])


@pytest.mark.parametrize(
    "data",
    [
        {"question": "Which?", "choices": ["a", "b"]},
        {"question": "Refund?", "tier": "gold"},
        {"result": "car", "model": "Golf", "index": 1, "text": "A car"},
        {"answer": "No", "citation": None},
        [{"role": "engineer", "name": "Kim"}],
    ],
)
def test_an_applications_own_data_is_kept_whole(data):
    assert observe(generation(data, data)).output == data
    if "question" in data:
        assert observe(generation(data, data)).input == data


AS_TEXT = {"role": "assistant", "content": json.dumps([CALL]), "finish_reason": "tool_calls"}
RESULT = {"role": "tool", "content": "Rain"}
STOPPED = {"attributes": {"gen_ai.response.finish_reasons": '["tool_calls"]'}}
CALLS = {
    "none": (generation([ASKED], REPLY), []),
    "none, in prose": (generation([ASKED], "I made no tool call, as none was needed."), []),
    "none since the user spoke": (generation([ASKED, CALLING, RESULT, ASKED], REPLY), []),
    "as the content": (generation([ASKED], AS_TEXT), ["weather"]),
    "the AI SDK's": (generation([ASKED], [{"toolName": "weather", "input": "{}"}]), ["weather"]),
    "a provider's own": (generation([ASKED], [{"type": "file_search_call"}]), ["file_search"]),
    "in Langfuse's column": (generation([ASKED], None, tool_call_names=["weather"]), ["weather"]),
    "in the request alone": (generation([ASKED, CALLING, RESULT], REPLY), ["weather"]),
    "a result with no call": (generation([ASKED, RESULT], REPLY), None),
    "only how it ended": (generation([ASKED], REPLY, metadata=STOPPED), None),
    "an unknown shape": (generation([ASKED], {"reply": {"tool_calls": [CALL]}}), None),
    "printed": (generation([ASKED], "AIMessage(tool_calls=[{'name': 'weather'}])"), None),
    "with no name": (generation([ASKED], CALLING | {"tool_calls": [{"id": "c"}]}), None),
    "cut off": (generation([ASKED], json.dumps([REPLY | CALLING])[:40]), None),
}


@pytest.mark.parametrize("name", CALLS)
def test_no_calls_only_when_the_trace_shows_that(name):
    document, wanted = CALLS[name]
    calls = observe(document).tool_calls
    assert (None if calls is None else [call.tool for call in calls]) == wanted


def test_a_call_that_two_spans_record_counts_once():
    outer = generation([ASKED], CALLING, end_time="2026-01-01 00:00:09")
    for parent in ("chat", ""):
        inner = row("client", 2, parent=parent, output=outer["output"])
        assert len(observe(outer, inner).tool_calls) == 1
    assert observe(outer, inner | {"parent_observation_id": "chat"}).cost_usd == 0.5


def test_passages_under_each_convention():
    found = [{"id": "oslo", "score": 0.5, "content": "Rain"}]
    attributes = {"gen_ai.operation.name": "retrieval", "gen_ai.retrieval.documents": found}
    langchain = json.dumps([{"page_content": "Rain", "metadata": {"source": "oslo"}}])
    inner = row("base", 2, "RETRIEVER", "top", output='["Snow"]')
    for documents in (
        [{"trace_id": "a", "span_id": "b", "attributes": attributes}],
        [row("top", 1, "RETRIEVER", "", output=langchain), inner],
    ):
        assert [(p.document, p.text) for p in observe(*documents).passages] == [("oslo", "Rain")]


def test_a_trace_that_shows_nothing_is_no_draft(project):
    assert project.ok("import", "traces", RECORDED / "autogen.json")["traces"] == 1
    project.write("t.json", json.dumps({"trace_id": "a", "span_id": "b", "name": "GET /health"}))
    assert project.cli("import", "traces", "t.json", "--name", "d").code == 2
