"""The spans of one trace, read as a question, an answer and the calls between them."""

from collections import defaultdict
from datetime import UTC, datetime
from typing import Any

from msgspec.structs import replace

from seatrial.core.spec.json import json_or_text
from seatrial.core.trace import Passage, ToolCall
from seatrial.core.util.text import as_text
from seatrial.traces import conventions as payloads
from seatrial.traces.conventions import kind_of, messages_in, system_in
from seatrial.traces.messages import decoded_arguments, read_tool_calls
from seatrial.traces.observed import Observed
from seatrial.traces.spans import Span, first

COSTS = ("llm.cost.total", "operation.cost", "gen_ai.usage.cost")
MODELS = ("gen_ai.response.model", "llm.model_name", "gen_ai.request.model")
_ARGUMENTS = (
    "gen_ai.tool.call.arguments",
    "gen_ai.tool.args",
    "tool_arguments",
    "ai.toolCall.args",
)
_RESULTS = ("gen_ai.tool.call.result", "tool_response", "ai.toolCall.result")


class SpanTree:
    def __init__(self, spans: dict[str, Span]) -> None:
        self._by_id = spans
        self._spans = sorted(spans.values(), key=lambda span: span.start or 0)
        self._models = self._of_kind("LLM")
        tops = [span for span in self._spans if span.parent not in spans] or self._spans
        self._root = min(tops, key=lambda span: not self._is_root(span))

    def _is_root(self, span: Span) -> bool:
        return not span.parent or span.parent.startswith("trace:")

    def _of_kind(self, kind: str) -> list[Span]:
        return [span for span in self._spans if kind_of(span) == kind]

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
        start, end = self._root.start, self._root.end
        return Observed(
            trace_id=self._root.trace_id,
            input=self._input(opening),
            output=output,
            system=system_in(messages_in(payloads.input_of(opening[-1])) or []),
            tool_calls=self._tool_calls(),
            passages=self._passages(),
            started_at=datetime.fromtimestamp(start, UTC) if start else None,
            latency_s=round(end - start, 6)
            if start and end and self._is_root(self._root)
            else None,
            cost_usd=round(sum(map(float, costs)), 12) if costs and None not in costs else None,
            model=as_text(closing[-1].first(*MODELS)) or None,
            error=error,
            attributes=self._root.resource | self._root.attributes,
            has_root=self._is_root(self._root),
            sources=tuple(dict.fromkeys(span.source for span in self._spans)),
        )

    def _input(self, line: list[Span]) -> Any:
        for span in line:
            given = payloads.unwrapped(payloads.input_of(span), ("input", "question", "query"))
            if (messages := messages_in(given)) is not None:
                given = payloads.question_in(messages)
            if as_text(given).strip():
                return given
        return None

    def _output(self, line: list[Span]) -> Any:
        for span in line:
            given = payloads.output_of(span)
            if (messages := messages_in(given)) is not None:
                return payloads.answer_in(messages)
            if as_text(given := payloads.unwrapped(given, ("answer", "output", "result"))).strip():
                return given
        return None

    def _tool_calls(self) -> tuple[ToolCall, ...] | None:
        """Those that ran as spans, and those that a model asked for and no span shows."""
        replies = [payloads.output_of(span) for span in self._models]
        ran = [(span.start or 0, _call_of(span)) for span in self._of_kind("TOOL")]
        if not ran and (not replies or None in replies):
            return None
        unmatched = defaultdict(list)
        for index, (_, call) in enumerate(ran):
            unmatched[call.tool].append(index)
        answered: list[ToolCall] | None = None
        for span, reply in zip(self._models, replies, strict=True):
            for asked in read_tool_calls(messages_in(reply) or []) or ():
                if waiting := unmatched[asked.tool]:
                    index = min(waiting, key=lambda i: ran[i][1].arguments != asked.arguments)
                    waiting.remove(index)
                    if not isinstance(ran[index][1].arguments, dict):
                        ran[index] = (
                            ran[index][0],
                            replace(ran[index][1], arguments=asked.arguments),
                        )
                    continue
                answered = self._answered_calls() if answered is None else answered
                same = (
                    c for c in answered if (c.tool, c.arguments) == (asked.tool, asked.arguments)
                )
                ran.append((span.end or span.start or 0, replace(next(same, asked), turn=None)))
        return tuple(call for _, call in sorted(ran, key=lambda pair: pair[0]))

    def _answered_calls(self) -> list[ToolCall]:
        """A call's result is in the messages of the model's next request."""
        requests = (messages_in(payloads.input_of(span)) or [] for span in self._models)
        calls = (call for messages in requests for call in read_tool_calls(messages) or ())
        return [call for call in calls if call.result is not None or call.error]

    def _passages(self) -> tuple[Passage, ...] | None:
        retrievers = self._of_kind("RETRIEVER")
        found = [d for span in retrievers for d in payloads.numbered(span, "retrieval.documents")]
        return tuple(map(_passage, found)) or None


def _call_of(span: Span) -> ToolCall:
    arguments = span.first(*_ARGUMENTS) or payloads.input_of(span)
    result = span.first(*_RESULTS)
    return ToolCall(
        span.tool,
        None if arguments is None else decoded_arguments(arguments),
        payloads.output_of(span) if result is None else json_or_text(result),
        span.error,
    )


def _passage(document: dict[str, Any]) -> Passage:
    metadata = json_or_text(document.get("metadata"))
    name = first(metadata, "source", "file_name") or document.get("id")
    score = document.get("score")
    return Passage(
        as_text(name),
        as_text(document.get("content")),
        float(score) if isinstance(score, int | float) else None,
    )
