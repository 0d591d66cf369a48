"""The spans of one trace, read as a question, an answer and the calls between them."""

import re
from collections import defaultdict
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from msgspec.structs import replace

from seatrial.core.spec.json import json_or_text
from seatrial.core.trace import Passage, ToolCall
from seatrial.core.util.text import as_text
from seatrial.traces import envelopes
from seatrial.traces.actions import as_meant
from seatrial.traces.conventions import (
    call_of,
    input_of,
    kind_of,
    output_of,
    passages_of,
    system_of,
)
from seatrial.traces.envelopes import CALLING, FINAL_ANSWER, calls_in, messages_in
from seatrial.traces.observed import Observed
from seatrial.traces.spans import ASKED, Span, first

COSTS = ("llm.cost.total", "operation.cost", "gen_ai.usage.cost")
MODELS = ("gen_ai.response.model", "llm.model_name", "gen_ai.request.model")
_ENDINGS = ("gen_ai.response.finish_reasons", "llm.finish_reason", "ai.response.finishReason")
_CALL_INSIDE = re.compile(
    rf"""{CALLING.pattern}s?(?:_?id)?["']?(?:,|\s*[:=]\s*(?!\[\]|null|None)\S)|["']arguments["']:""",
    re.IGNORECASE,
)
_MERGED = "(merged tools)"  # Google ADK's summary of calls that have their own spans


class SpanTree:
    def __init__(self, spans: dict[str, Span]) -> None:
        self._by_id = spans
        self._spans = sorted(spans.values(), key=lambda span: span.start or 0)
        self._models = self._distinct("LLM", output_of)
        self._sent: dict[str, tuple[ToolCall, ...]] = {}  # the calls in each model's request
        tops = [span for span in self._spans if span.parent not in spans] or self._spans
        self._root = min(tops, key=lambda span: not span.is_root)

    def _of_kind(self, kind: str) -> list[Span]:
        return [span for span in self._spans if kind_of(span) == kind]

    def _distinct(self, kind: str, content: Callable[[Span], Any]) -> list[Span]:
        """Two libraries may record one call, one inside the other. The inner record stays,
        unless only the outer one has content."""
        spans = {span.id: span for span in self._of_kind(kind)}
        copies = set()
        for inner in spans.values():
            outer = spans.get(inner.parent)
            if outer and outer is not inner and (kind == "LLM" or outer.tool == inner.tool):
                is_empty = content(inner) is None and content(outer) is not None
                copies.add(inner.id if is_empty else outer.id)
        return [span for span in spans.values() if span.id not in copies] or [*spans.values()]

    def _lineage(self, span: Span) -> list[Span]:
        """From the root down to the span."""
        line = {span.id: span}
        while span.parent in self._by_id and span.parent not in line:
            span = self._by_id[span.parent]
            line[span.id] = span
        return list(line.values())[::-1]

    def observed(self) -> Observed:
        # A model that a tool calls is not the one that answers the user.
        lines = [self._lineage(span) for span in self._models]
        outer = [line for line in lines if "TOOL" not in map(kind_of, line)] or lines
        opening = outer[0] if outer else [self._root]
        closing = max(outer[::-1], key=lambda line: line[-1].end or 0) if outer else opening
        output = self._output([self._root] if self._root.error else closing)
        error = self._root.error or closing[-1].error
        if output is None:  # a step's failure is the request's only if no answer came after all
            error = error or next((span.error for span in self._spans if span.error), None)
        costs = [span.first(*COSTS) for span in self._models]
        models = [line[-1] for line in outer[1:2]]  # the first may only prepare a request
        start, end = self._root.start, self._root.end
        return Observed(
            trace_id=self._root.trace_id,
            input=self._input([*opening, *models]),
            output=output,
            system=next(filter(None, map(system_of, [*opening[::-1], *models])), None),
            tool_calls=self._tool_calls(),
            passages=self._passages(),
            started_at=datetime.fromtimestamp(start, UTC) if start else None,
            latency_s=round(end - start, 6) if start and end and self._root.is_root else None,
            cost_usd=round(sum(map(float, costs)), 12) if costs and None not in costs else None,
            model=as_text(closing[-1].first(*MODELS)) or None,
            error=error,
            attributes=self._root.resource | self._root.attributes,
            has_root=self._root.is_root,
            sources=tuple(
                {at: 0 for span in self._spans for at in (span.source, *span.log_sources)}
            ),
        )

    def _input(self, line: list[Span]) -> Any:
        for span in line:
            given = envelopes.unwrapped(input_of(span), envelopes.QUESTION)
            if (messages := messages_in(given)) is not None:
                given = envelopes.question_in(messages)
            if (messages and given) or envelopes.is_legible(given):
                return given
        return None

    def _output(self, line: list[Span]) -> Any:
        for span in line:
            if first(input_of(span), "memory_step"):
                continue  # a step of smolagents, whose output is what its code printed
            given = envelopes.unwrapped(_reply(span), envelopes.ANSWER)
            if (messages := messages_in(given)) is not None:
                answer = envelopes.answer_in(messages)
                return self._computed_answer(span) if answer is None else answer
            is_reply = span is line[-1] and isinstance(given, str) and given.strip()
            if is_reply or envelopes.is_legible(given):
                return given
        return None

    def _computed_answer(self, reply: Span) -> Any:
        """What the code of that reply went on to give to the tool that ends a run."""
        later = (s for s in self._of_kind("TOOL") if (s.start or 0) >= (reply.start or 0))
        return next((call_of(span).result for span in later if span.tool == FINAL_ANSWER), None)

    def _tool_calls(self) -> tuple[ToolCall, ...] | None:
        """Those that ran as spans, and those that a model asked for and no span shows."""
        tools = self._distinct("TOOL", lambda span: call_of(span).arguments)
        ran = [(span.start or 0, call_of(span)) for span in tools if span.tool != _MERGED]
        replies = [_asked_for(span) for span in self._models]
        if not ran and (not replies or None in replies):
            return None
        if not ran and not any(replies):
            return self._calls_before_the_answer()
        unmatched = defaultdict(list)
        for index, (_, call) in enumerate(ran):
            unmatched[call.tool].append(index)
        for number, (span, reply) in enumerate(zip(self._models, replies, strict=True)):
            is_inside = number and 0 < (span.end or 0) < (self._models[number - 1].end or 0)
            if is_inside and reply == replies[number - 1]:
                continue  # a framework and its client each recorded the call, side by side
            for asked in reply or ():
                if waiting := unmatched[asked.tool]:
                    index = min(waiting, key=lambda i: ran[i][1].arguments != asked.arguments)
                    waiting.remove(index)
                else:
                    index = len(ran)
                    ran.append((span.end or span.start or 0, replace(asked, turn=None)))
                start, call = ran[index]
                if not isinstance(call.arguments, dict):
                    call = replace(call, arguments=asked.arguments)
                if call.result is None and not call.error:
                    answered = self._answered(asked, self._models[number + 1 :])
                    call = replace(call, result=answered.result, error=answered.error)
                ran[index] = start, call
        return tuple(call for _, call in sorted(ran, key=lambda pair: pair[0]))

    def _answered(self, asked: ToolCall, later: list[Span]) -> ToolCall:
        """A call's result is in the messages of that model's next request."""
        for span in later:
            if span.id not in self._sent:
                self._sent[span.id] = calls_in(messages_in(input_of(span)) or []) or ()
            for call in reversed(self._sent[span.id]):
                if (call.tool, call.arguments) == (asked.tool, asked.arguments):
                    return call
        return asked

    def _calls_before_the_answer(self) -> tuple[ToolCall, ...] | None:
        """No reply holds a call, but the last request may show some since the user spoke."""
        messages = messages_in(input_of(self._models[-1])) or []
        spoken = (
            i for i in envelopes.places_of(messages, "user") if envelopes.text_of(messages[i])
        )
        calls = calls_in(since := messages[max(spoken, default=0) :])
        if calls is None or (not calls and envelopes.places_of(since, "tool")):
            return None
        return tuple(replace(call, turn=None) for call in calls)

    def _passages(self) -> tuple[Passage, ...] | None:
        """A retriever that wraps others has the last word on what they found."""
        found = {span.id: passages_of(span) for span in self._of_kind("RETRIEVER")}
        lines = (self._lineage(self._by_id[key]) for key in found)
        outer = (line[-1] for line in lines if not any(found.get(s.id) for s in line[:-1]))
        return tuple(passage for span in outer for passage in found[span.id]) or None


def _reply(span: Span) -> Any:
    """Its output. What a model wrote for its framework to act on is not what the user got."""
    given = output_of(span)
    if kind_of(span) != "LLM":
        return given
    *earlier, said = messages_in(given) or [{"role": "assistant", "content": given}]
    meant = as_meant(said, system_of(span) or "")
    return given if meant is said else [*earlier, meant]


def _asked_for(span: Span) -> tuple[ToolCall, ...] | None:
    """The calls in a model's reply. None unless it shows them, or shows that there is none."""
    reply = _reply(span)
    messages = messages_in(reply)
    calls = calls_in(messages or [])
    calls = calls or calls_in(messages_in(json_or_text(span.first(ASKED))) or []) or calls
    ended = [span.first(*_ENDINGS), *(message.get("finish_reason") for message in messages or ())]
    is_unread = reply is None or (messages is None and _CALL_INSIDE.search(as_text(reply)))
    return calls if calls or not (is_unread or CALLING.search(as_text(ended))) else None
