"""Spans from the OpenTelemetry SDK itself, as a Python target's trace."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry import context
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from seatrial.clients.llm.model import Price
from seatrial.clients.user_code.traced import traced
from seatrial.clients.user_code.worker.callee import Callee
from seatrial.core.cost import UNKNOWN_COST, Basis, Usage
from support.project import questions

APP = """
import threading

together, once = threading.Barrier(16, timeout=60), threading.Lock()

def answer(input):
    with once:
        from opentelemetry import trace  # not before the first call, and with no provider
    tracer, n = trace.get_tracer("app"), int(input[1:])
    with tracer.start_as_current_span("agent"):
        together.wait()
        tokens = {"gen_ai.usage.input_tokens": n + 1, "gen_ai.usage.output_tokens": 0}
        tracer.start_span("chat", attributes={"gen_ai.operation.name": "chat", **tokens}).end()
        together.wait()
        tool = {"gen_ai.tool.name": "look", "gen_ai.tool.call.arguments": f'{{"n": {n}}}'}
        tracer.start_span("look", attributes=tool).end()
    return "done"
"""
CHAT = {
    "gen_ai.operation.name": "chat",
    "gen_ai.provider.name": "openai",
    "gen_ai.request.model": "gpt-4o-mini",
    "gen_ai.usage.input_tokens": 1000,
    "gen_ai.usage.output_tokens": 100,
}
CHAT_USD = 1000 * 0.15e-6 + 100 * 0.6e-6


@pytest.fixture
def provider():
    return TracerProvider(shutdown_on_exit=False)


@pytest.fixture
def emit(provider):
    def span(attributes, scope="app"):
        provider.get_tracer(scope).start_span("span", attributes=attributes).end()

    return span


def traces_of(function, calls=1, price=None):
    async def all_at_once():
        each = ({"n": n} if calls > 1 else {} for n in range(calls))
        return await asyncio.gather(*(Callee(function).call(own, traced=True) for own in each))

    return [traced(reply, price) for reply in asyncio.run(all_at_once())]


def test_sixteen_cases_in_a_worker_keep_their_own_calls(project):
    project.write("app.py", APP)
    target = {"type": "python", "function": "app.py:answer", "price": {"input": 1e6, "output": 0}}
    checks = [{"type": "calls_tool", "tool": "look"}]
    ran = project.run(questions(16), {"app": target}, checks, settings={"concurrency": 16})
    assert ran.counts == (16, 0, 0)
    rows = project.sql("select cost_usd, evidence from results order by row_key")
    for n, row in enumerate(rows):
        assert row["cost_usd"] == n + 1
        assert json.loads(row["evidence"])["tool_calls"] == [
            {"tool": "look", "arguments": {"n": n}}
        ]


def test_the_apps_exporter_gets_every_span(provider, emit):
    provider.add_span_processor(SimpleSpanProcessor(exporter := InMemorySpanExporter()))
    found = {
        "retrieval.documents.0.document.id": "a",
        "retrieval.documents.0.document.content": "b",
    }

    def app():
        emit({"openinference.span.kind": "RETRIEVER", **found})
        emit(CHAT)
        emit(CHAT)

    [trace] = traces_of(app)
    assert len(exporter.get_finished_spans()) == 3
    assert [(p.document, p.text) for p in trace.passages] == [("a", "b")]
    assert (trace.usage, trace.model) == (Usage(2000, 200), "gpt-4o-mini")
    assert (trace.cost.usd, trace.cost.basis) == (pytest.approx(2 * CHAT_USD), Basis.PRICE_TABLE)
    assert trace.tool_calls is None  # these spans do not say what the model replied


@pytest.mark.parametrize("passes_context", [True, False])
def test_a_shared_pool_never_mixes_calls(provider, emit, passes_context):
    together = threading.Barrier(2, timeout=60)

    def work(n, parent):
        token = context.attach(parent if passes_context else context.Context())
        emit({"gen_ai.tool.name": f"tool{n}"})
        context.detach(token)

    def app(n):
        with provider.get_tracer("app").start_as_current_span("agent"):
            emit({"gen_ai.tool.name": "first"})
            together.wait()
            pool.submit(work, n, context.get_current()).result()

    with ThreadPoolExecutor(1) as pool:
        found = [t.tool_calls and [c.tool for c in t.tool_calls] for t in traces_of(app, 2)]
    assert found == ([["first", "tool0"], ["first", "tool1"]] if passes_context else [None, None])


def test_the_spans_of_evaluators_and_judges_are_not_the_targets(emit):
    async def beside_each_other():
        graded = asyncio.Event()

        async def app():
            emit(CHAT)
            await graded.wait()

        answering = asyncio.create_task(Callee(app).call({}, traced=True))
        await asyncio.sleep(0)
        emit(CHAT)
        await Callee(lambda: emit(CHAT)).call({})
        graded.set()
        return traced(await answering, None)

    assert asyncio.run(beside_each_other()).usage == Usage(1000, 100)


def test_a_call_that_two_libraries_record_counts_once(provider, emit):
    def app():
        outer = provider.get_tracer("framework").start_span("chat", attributes=CHAT)
        emit(CHAT, "client")
        outer.end()

    assert traces_of(app)[0].usage == Usage(1000, 100)


def test_what_has_no_price_is_never_free(emit):
    local = CHAT | {"gen_ai.request.model": "ours"}
    assert traces_of(lambda: (emit(CHAT), emit(local)))[0].cost == UNKNOWN_COST
    assert traces_of(lambda: emit({"http.method": "GET"}))[0].cost == UNKNOWN_COST
    assert traces_of(lambda: emit(local), price=Price(input=1, output=10))[0].cost.usd == 0.002
    embedding = {"openinference.span.kind": "EMBEDDING"}
    assert traces_of(lambda: (emit(CHAT), emit(embedding)))[0].cost.basis is Basis.LOWER_BOUND


def test_a_price_covers_the_usage_that_a_function_returns(project):
    usage = {"input_tokens": 1000, "output_tokens": 100}
    project.write("app.py", f"def answer(input): return {{'output': 'x', 'usage': {usage}}}")
    target = {"type": "python", "function": "app.py:answer", "price": {"input": 1, "output": 10}}
    project.run(questions(1), {"app": target}, [{"type": "equals", "text": "x"}])
    assert project.sql("select cost_usd from results") == [{"cost_usd": 0.002}]
