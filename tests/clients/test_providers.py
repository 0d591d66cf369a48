"""One table of what providers do, through both transports.

Whole replies are checked against the OpenAI SDK's types. The rest follow each provider's manual.
"""

import asyncio
import json
from contextlib import suppress
from dataclasses import dataclass, field

import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st
from openai.types import ErrorObject
from openai.types.chat import ChatCompletion

from seatrial.clients.llm import direct, pricing
from seatrial.clients.llm.reply import parse_reply
from seatrial.clients.retry import ErrorReply, asked_wait
from seatrial.core.errors import CallFailed
from support.project import questions
from support.server import anthropic_message, completion, failure, grade, point_providers_at

LIMA = [{"type": "contains", "text": "Lima"}]
TOKENS = {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100}
LOOK = [{"type": "canned", "name": "look"}]
CALL = [{"id": "1", "type": "function", "function": {"name": "look", "arguments": "{}"}}]


def said(text, finish_reason="stop", usage=(), choice=(), **message):
    body = completion(text, model="gpt-4o", usage=TOKENS | dict(usage), **message)
    ChatCompletion.model_validate(body)
    body["choices"][0] |= {"finish_reason": finish_reason, **dict(choice)}
    return body


def openai_error(status, kind, code, message, **headers):
    error = ErrorObject(type=kind, code=code, message=message).model_dump()
    return status, {"error": error}, headers


def sent(reply):
    if isinstance(reply, tuple):
        return web.json_response(reply[1], status=reply[0], headers=reply[2])
    return reply


@dataclass
class Behaviour:
    reply: object
    result: dict = field(default_factory=dict)


def answer(reply, status, output, ending=None):
    return Behaviour(reply, {"status": status, "output": output, "ending": ending})


def error(reply):
    return Behaviour(reply, {"status": "error", "output": None})


def bill(usage, usd, basis, **more):
    return Behaviour(said("Lima", usage=usage), {"cost_usd": usd, "cost_basis": basis, **more})


FLAGGED = {"reasons": ["violence"], "flagged_input": "q", "provider_name": "p", "model_slug": "m"}
THOUGHT = {"type": "thinking", "thinking": [{"type": "text", "text": "Lima?"}]}
BYOK = {"cost": 0.001, "is_byok": True}
UPSTREAM = {"cost_details": {"upstream_inference_cost": 0.02}}
BEHAVIOURS = {
    "a lone surrogate": Behaviour(completion("Lima\ud83d\x00"), {"status": "pass"}),
    "cut off": answer(said("Lima is", "length"), "pass", "Lima is", "cut_off"),
    "all spent on hidden reasoning": answer(said(None, "length"), "fail", "", "cut_off"),
    "Mistral's context is full": answer(said("Cu", "model_length"), "fail", "Cu", "cut_off"),
    "refused": answer(said(None, refusal="No."), "fail", "No.", "refused"),
    "filtered": answer(said("Cu", "content_filter"), "fail", "Cu", "filtered"),
    "Azure filters the prompt": answer(
        openai_error(400, "", "content_filter", "The response was filtered"), "fail", "", "filtered"
    ),
    "OpenRouter flags the prompt": answer(
        (403, {"error": {"code": 403, "message": "Flagged", "metadata": FLAGGED}}, {}),
        *("fail", "", "filtered"),
    ),
    "reasoning in tags": answer(said("<think>Lima?</think>\nCusco"), "fail", "Cusco"),
    "no opening tag": answer(said("Lima?\n</think>\n\nCusco"), "fail", "Cusco"),
    "no closing tag": answer(said("<think>Lima, or", "length"), "fail", "", "cut_off"),
    **{
        text: answer(said(text), "fail", "Cusco")
        for text in [  # the marks of vLLM's reasoning parsers, Gemini's and Bedrock's
            "<seed:think>Lima?</seed:think>Cusco",
            "Lima?</seed:think>Cusco",
            "[THINK]Lima?[/THINK]Cusco",
            "◁think▷Lima?◁/think▷Cusco",
            "<|channel>thought\nLima?<channel|>Cusco",
            "<|channel|>analysis<|message|>Lima?<|end|><|start|>assistant"
            "<|channel|>final<|message|>Cusco",
            "<thought>Lima?</thought>Cusco",
            "<reasoning>Lima?</reasoning>\nCusco",
        ]
    },
    "thinking again": answer(said("Hm.\n<think>Lima?</think>\nCusco"), "fail", "Hm.\nCusco"),
    "a tag in code": answer(said("```\n<think>Lima\n```"), "pass", "```\n<think>Lima\n```"),
    "OpenRouter passes on a refusal": answer(
        said("Cu", choice={"native_finish_reason": "refusal"}), "fail", "Cu", "refused"
    ),
    "vLLM aborts": error(said("Lima", "abort")),
    "reasoning apart": answer(said("Cusco", reasoning_content="Lima?"), "fail", "Cusco"),
    "a tag that is talked about": answer(said("Lima: `</think>`"), "pass", "Lima: `</think>`"),
    "DeepSeek is overloaded": error(said("Lima", "insufficient_system_resource")),
    "an error as the reason": error(said("Lima", "error")),
    "an error in the choice": error(
        said("Lima", None, choice={"error": {"code": 502, "message": "Provider disconnected"}})
    ),
    "an error as the body": error({"error": {"code": 502, "message": "Provider is down"}}),
    "no choices": error(said("Lima") | {"choices": []}),
    "the table's price": bill({}, 0.0035, "price_table"),
    "OpenRouter's price": bill({"cost": 0.02, **UPSTREAM}, 0.02, "provider"),
    "OpenRouter with one's own key": bill(BYOK | UPSTREAM, 0.021, "provider"),
    "the same, with no upstream cost": bill(BYOK, 0.0035, "price_table"),
    "xAI's price": bill({"cost_in_usd_ticks": 2 * 10**8}, 0.02, "provider"),
    "xAI's reasoning, in the total alone": bill(
        {"total_tokens": 2000, "completion_tokens_details": {"reasoning_tokens": 900}},
        *(0.0125, "price_table"),
        output_tokens=1000,
    ),
}


@pytest.fixture(params=["direct", "litellm"])
def hosted(request, serve, monkeypatch):
    """Serves openai/gpt-4o by one transport, and checks that it was the one used."""
    if request.param == "litellm":
        monkeypatch.setattr(direct, "PROVIDERS", {})
    server = point_providers_at(serve(None), monkeypatch)
    server.target = lambda **more: {"m": {"type": "chat", "model": "openai/gpt-4o", **more}}
    yield server
    assert ("aiohttp" in server.seen[0].headers["User-Agent"]) == (request.param == "direct")


def results(project):
    rows = project.sql("select * from results order by row_key")
    return [{"ending": None} | row | json.loads(row["evidence"] or "{}") for row in rows]


def test_what_providers_do(project, hosted):
    hosted.reply = lambda seen: sent(BEHAVIOURS[seen.prompt].reply)
    project.run([{"row_key": name, "input": name} for name in BEHAVIOURS], hosted.target(), LIMA)
    found = {row["row_key"]: row for row in results(project)}
    assert {
        name: {key: found[name][key] for key in b.result} for name, b in BEHAVIOURS.items()
    } == {name: pytest.approx(b.result) for name, b in BEHAVIOURS.items()}


def test_reasoning_that_comes_as_a_part_is_not_the_answer(project, serve):
    server = serve(lambda seen: completion([THOUGHT, {"type": "text", "text": "Cusco"}]))
    assert project.run(questions(1), server.targets(), LIMA).counts == (0, 1, 0)


def test_perplexity_gives_its_cost_in_parts():
    cost = {"request_cost": 0.005, "total_cost": 0.02}
    assert parse_reply(said("Lima", usage={"cost": cost})).cost.usd == 0.02


WORDS = st.text("ab <>/\n")
KEYS = "error code message type details retryDelay content cost is_byok refusal reasoning text"
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(KEYS.split()), inner),
    max_leaves=6,
)


@given(WORDS, WORDS, st.sampled_from(["<think>", "\n<think>", ""]))
def test_no_reasoning_reaches_the_answer(thought, words, opening):
    text = f"{opening}{thought}Lima</think>{words}"
    assert parse_reply(completion(text)).text == words.lstrip()
    assert parse_reply(completion(f"<think>{thought}Lima")).text == ""


@given(ANY_JSON, ANY_JSON)
def test_any_body_is_a_reply_or_a_failed_call(part, usage):
    assert (asked_wait(ErrorReply("", 429, {}, json.dumps({"error": part}))) or 0) >= 0
    for body in (part, {"choices": [{"message": part}], "usage": usage}):
        with suppress(CallFailed):
            assert isinstance(parse_reply(body).text, str)


NO_CREDIT = {
    "type": "error",
    "error": {
        "type": "invalid_request_error",
        "message": "Your credit balance is too low to access the Anthropic API.",
    },
}


@pytest.mark.parametrize(
    ("reply", "most_calls"),
    [
        (openai_error(429, "insufficient_quota", "insufficient_quota", "Check " * 90), 8),
        ((400, NO_CREDIT, {}), 8),
        (openai_error(400, "invalid_request_error", None, "This account is closed."), 24),
    ],
)
def test_an_empty_account_stops_the_run(project, hosted, reply, most_calls):
    hosted.reply = lambda seen: sent(reply)
    settings = {"concurrency": 2, "retries": 3}
    ran = project.run(questions(60), hosted.target(), LIMA, settings=settings)
    assert (ran.code, "refuses every call" in ran.err) == (3, True)
    assert len(hosted.seen) <= most_calls


def test_cases_that_are_too_long_do_not_stop_it(project, serve):
    too_long = "This model's maximum context length is 8192 tokens."
    server = serve(lambda seen: failure(400, too_long))
    assert project.run(questions(30), server.targets(), LIMA).counts == (0, 0, 30)


RETRY_INFO = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "0.6s"}
EXHAUSTED = {"error": {"code": 429, "status": "RESOURCE_EXHAUSTED", "details": [RETRY_INFO]}}


@pytest.mark.parametrize(
    "busy",
    [
        openai_error(429, "tokens", "rate_limit_exceeded", "Slow", **{"retry-after-ms": "600"}),
        (429, EXHAUSTED, {}),
    ],
)
def test_delays_are_honoured(project, hosted, busy):
    hosted.reply = lambda seen: "Lima" if hosted.seen[1:] else sent(busy)
    project.run(questions(1), hosted.target(), LIMA, settings={"retries": 1})
    assert hosted.seen[1].at - hosted.seen[0].at >= 0.6


def test_anthropics_overload_keeps_its_status(project, serve, monkeypatch):
    busy = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    point_providers_at(serve(lambda seen: sent((529, busy, {}))), monkeypatch)
    target = {"m": {"type": "chat", "model": "anthropic/claude-haiku-4-5"}}
    project.suite(questions(1), target, LIMA, settings={"retries": 0})
    assert project.ok("run", "suite.yaml", code=6)["runs"][0]["error_causes"] == {"HTTP 529": 1}


def test_a_cost_after_a_timeout_is_a_lower_bound(project, hosted):
    async def reply(seen):
        await asyncio.sleep(0 if hosted.seen[1:] else 60)
        return said("Lima")

    hosted.reply = reply
    run = project.run(
        questions(1), hosted.target(), LIMA, settings={"retries": 2, "timeout": 1}
    ).run
    assert (run["cost_usd"], run["cost_basis"]) == (pytest.approx(0.0035), "lower_bound")
    assert "at least $0.0035" in project.cli("runs", "list").out.replace("\n", " ")


def test_a_lower_bound_passes_no_cost_gate_and_a_judges_says_so_too(project, serve):
    def fails_first(text):
        server = serve(lambda seen: said(text) if server.seen[1:] else failure(504))
        return server.chat(price={"input": 1, "output": 1})

    targets = {name: {"type": "chat", **fails_first(name)} for name in ("old", "new")}
    judge = {"type": "judge", **fails_first(grade("pass"))}
    gate = {"max_cost_increase": 0.5, "judge_controls": False}
    cases = questions(80, expected="a")
    suite = project.suite(cases, targets, [judge], gate=gate, settings={"retries": 1})
    ran = project.cli("run", suite)
    assert (ran.code, "may have been billed" in " ".join(ran.out.split())) == (6, True)
    assert "Cost of judging: at least" in ran.out


def test_a_cap_leaves_room_for_reasoning_that_no_limit_bounds(project, serve, monkeypatch):
    def reply(seen):
        return said("Lima", usage={"total_tokens": 400_000} if server.seen[1:] else {})

    server = serve(reply)
    monkeypatch.setenv("XAI_API_BASE", server.url)
    monkeypatch.setenv("XAI_API_KEY", "xai-0123456789abcdef")
    target = {"m": {"type": "chat", "model": "xai/grok-4.3", "params": {"max_tokens": 200}}}
    ran = project.run(questions(30), target, LIMA, settings={"max_cost": 5})
    assert len(server.seen) > 2
    assert ran.run["cost_usd"] <= 5
    server.seen.clear()
    ran = project.run(questions(30), target, LIMA, settings={"max_cost": 1})
    assert not server.seen
    assert "whole context window. Add that much to the cap" in str(ran.json)


@pytest.mark.parametrize(
    ("request_", "tokens"),
    [
        ({"model": "grok-4.3"}, 1_000_000),  # behind an endpoint
        ({"model": "gateway/x-ai/Grok-99"}, 2_000_000),
        ({"model": "xai/grok-4.3", "reasoning_effort": "none"}, 200),
        ({"model": "xai/grok-4.20-non-reasoning"}, 200),
        ({"model": "groq/llama-3.3-70b-versatile"}, 200),
    ],
)
def test_grok_books_its_context_window_by_any_route(request_, tokens):
    meter = pricing.meter_for("r", lambda: (0, 1), request_ | {"messages": [], "max_tokens": 200})
    assert meter.most_usd() == tokens


def test_a_cap_books_the_dearer_service_tier(project, serve, monkeypatch):
    def reply(seen):
        used = 1000 if server.seen[1:] else 1
        usage = {"prompt_tokens": 1, "completion_tokens": used, "total_tokens": used + 1}
        return said("Lima", usage=usage) | {"service_tier": "priority"}

    server = point_providers_at(serve(reply), monkeypatch)
    params = {"max_tokens": 1000, "service_tier": "priority"}
    target = {"m": {"type": "chat", "model": "openai/gpt-4o", "params": params}}
    ran = project.run(questions(30), target, LIMA, settings={"max_cost": 0.1})
    assert 0.05 < ran.run["cost_usd"] <= 0.1


def test_a_cap_counts_what_the_keys_own_provider_bills(project, hosted):
    hosted.reply = lambda seen: said("Lima", usage={"cost": 0, "is_byok": True, **UPSTREAM})
    target = hosted.target(params={"max_tokens": 100})
    project.run(questions(60), target, LIMA, settings={"max_cost": 0.1})
    assert len(hosted.seen) == 5


@pytest.mark.parametrize(
    "reasoning",
    [
        {"reasoning_content": ""},
        {"reasoning_details": [{"type": "reasoning.encrypted", "data": "x"}]},
    ],
)
def test_reasoning_goes_back_as_it_came(project, hosted, reasoning):
    def reply(seen):
        is_last = seen.body["messages"][-1]["role"] == "tool"
        return said("Lima", **reasoning) if is_last else said(None, tool_calls=CALL, **reasoning)

    hosted.reply = reply
    project.run([{"turns": ["a", "b"]}], hosted.target(tools=LOOK), LIMA)
    own = [m for m in hosted.seen[-1].body["messages"] if m["role"] == "assistant"]
    rest = [{k: m[k] for k in m.keys() - {"role", "content", "tool_calls"}} for m in own]
    assert rest == [reasoning] * 3


def limits(body):
    return {key: value for key, value in body.items() if key.startswith("max_")}


def test_only_a_cap_adds_a_limit_and_under_the_name_that_is_wanted(project, hosted):
    wants = "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
    refusal = openai_error(400, "invalid_request_error", "unsupported_parameter", wants)
    hosted.reply = lambda seen: sent(refusal) if "max_tokens" in seen.body else said("Lima")
    project.run(questions(1), hosted.target(), LIMA)
    settings = {"max_cost": 1, "concurrency": 1}
    assert project.run(questions(2), hosted.target(), LIMA, settings=settings).counts == (2, 0, 0)
    assert [limits(seen.body) for seen in hosted.seen] == [
        {},
        {"max_tokens": 4096},
        *[{"max_completion_tokens": 4096}] * 2,
    ]


@pytest.mark.parametrize("settings", [{}, {"max_cost": 1}])
@pytest.mark.parametrize(
    "params",
    [{"reasoning_effort": "high"}, {"thinking": {"type": "enabled", "budget_tokens": 40_000}}],
)
def test_claude_has_room_to_think_and_then_answer(project, serve, monkeypatch, params, settings):
    refusal = anthropic_message("Lima", stop_reason="refusal")
    server = point_providers_at(serve(lambda seen: refusal), monkeypatch)
    target = {"m": {"type": "chat", "model": "anthropic/claude-haiku-4-5", "params": params}}
    project.run(questions(1), target, LIMA, settings=settings)
    body = server.seen[0].body
    assert body["max_tokens"] - body["thinking"]["budget_tokens"] >= 4096
    assert results(project)[0]["ending"] == "refused"
