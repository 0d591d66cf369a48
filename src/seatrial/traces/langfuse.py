"""Langfuse's traces and observations, from its API, its pages or its export to blob storage."""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import chain, zip_longest
from typing import Any

from seatrial.core.case import column_key
from seatrial.core.spec.json import NotJson, json_or_text, parse_json
from seatrial.core.util.text import as_text
from seatrial.traces.spans import ASKED, Span, attributes_in, first, seconds

_KINDS = {"GENERATION": "LLM", "TOOL": "TOOL", "RETRIEVER": "RETRIEVER"}
_KEPT = (
    "gen_ai.tool.", "tool.name", "ai.toolCall.", "gen_ai.system_instructions", "retrieval.",
    "gen_ai.retrieval.", "gen_ai.response.finish_reasons", "openinference.span.kind",
)  # fmt: skip
_EXPORTED = (
    {"id", "traceId", "parentObservationId"},
    {"id", "traceId", "projectId", "startTime"},
    {"id", "projectId", "timestamp", "bookmarked"},
    {"id", "projectId", "observationId", "dataType"},
)
_FACTS = ("environment", "release", "version", "userId", "sessionId", "tags")
_FIELDS = {
    name.lower(): name
    for name in chain(*_EXPORTED, _FACTS, (
        "endTime", "statusMessage", "providedModelName", "costDetails", "calculatedTotalCost",
        "totalCost", "toolCalls", "toolCallNames", "traceName",
    ))
}  # fmt: skip


def is_langfuse_export(document: Any) -> bool:
    """A row of Langfuse's export to blob storage: an observation, a trace or a score."""
    names = set(map(_field, document)) if isinstance(document, dict) else set()
    return any(marks <= names for marks in _EXPORTED)


def spans_in(document: Any, source: str) -> list[Span] | None:
    """None if it is not Langfuse's."""
    if is_langfuse_export(document):
        document = {_field(name): value for name, value in document.items()}
        if "dataType" in document:
            return []  # a score, which is exported beside the traces
    if first(document, "traceId") and first(document, "id"):
        return [_observation(document, source)]
    if first(first(document, "trace"), "id") or (
        first(document, "id") and first(document, "observations", "timestamp") is not None
    ):
        return list(_trace(document, source))
    return None


@lru_cache(maxsize=1024)
def _field(column: str) -> str:
    """As Langfuse's API names it, whatever the column's letter case and spacing."""
    name = column_key(column).replace("_", "")
    return _FIELDS.get(name, name)


def _trace(document: dict[str, Any], source: str) -> Iterator[Span]:
    trace = document["trace"] if isinstance(document.get("trace"), dict) else document
    trace_id, start = as_text(trace["id"]), seconds(trace.get("timestamp"))
    latency = trace.get("latency")
    yield Span(
        trace_id=trace_id,
        id=f"trace:{trace_id}",
        parent="",
        name=as_text(trace.get("name")),
        start=start,
        end=start + latency if start and isinstance(latency, int | float) else None,
        attributes=_described(trace, trace.get("name")) | _payloads(trace),
        source=source,
    )
    for observation in document.get("observations") or trace.get("observations") or ():
        if isinstance(observation, dict):  # a list of traces holds only their IDs
            yield _observation({"traceId": trace_id} | observation, source)


def _observation(found: dict[str, Any], source: str) -> Span:
    trace_id = as_text(found["traceId"])
    cost = attributes_in(found.get("costDetails")).get("total")
    cost = cost or first(found, "calculatedTotalCost", "totalCost")
    model = first(found, "model", "providedModelName")
    facts = _sent_attributes(found) | {"llm.model_name": model, ASKED: _asked(found)}
    if kind := _KINDS.get(as_text(found.get("type")).upper()):
        facts["openinference.span.kind"] = kind
    if not found.get("parentObservationId"):  # with no trace's own row, this one stands for it
        facts = _described(found, first(found, "traceName", "name")) | facts
    failed = found.get("level") == "ERROR"
    return Span(
        trace_id=trace_id,
        id=as_text(found["id"]),
        parent=as_text(found.get("parentObservationId")) or f"trace:{trace_id}",
        name=as_text(found.get("name")),
        start=seconds(found.get("startTime")),
        end=seconds(found.get("endTime")),
        attributes=facts | {"llm.cost.total": float(cost or 0) or None} | _payloads(found),
        error=as_text(found.get("statusMessage")) or "the span failed" if failed else None,
        source=source,
    )


def _sent_attributes(found: dict[str, Any]) -> dict[str, Any]:
    """Langfuse keeps a span's own attributes in the metadata, and may not see that it is a tool."""
    named = ((name.removeprefix("attributes."), value) for name, value in _metadata(found).items())
    return {name: value for name, value in named if name.startswith(_KEPT)}


def _asked(found: dict[str, Any]) -> list[dict[str, Any]]:
    """The calls that Langfuse found in a reply. It misses some, so none is no evidence."""
    names, calls = (json_or_text(found.get(key)) or () for key in ("toolCallNames", "toolCalls"))
    return [
        {"toolName": name, "input": first(json_or_text(call), "arguments")}
        for name, call in zip_longest(names, calls)
    ]


def _metadata(found: dict[str, Any]) -> dict[str, Any]:
    metadata = json_or_text(found.get("metadata"))
    is_pairs = isinstance(metadata, list) and all(first(pair, "key") for pair in metadata)
    return attributes_in(metadata) if is_pairs or isinstance(metadata, dict) else {}


def _described(found: dict[str, Any], name: Any) -> dict[str, Any]:
    """What a monitor's `where` can ask of a Langfuse trace."""
    facts = {"name": name} | {key: found.get(key) for key in _FACTS}
    return _metadata(found) | {key: value for key, value in facts.items() if value is not None}


def _payloads(found: dict[str, Any]) -> dict[str, Any]:
    """Langfuse's exports may have encoded a payload as JSON twice."""
    payloads = {}
    for side in ("input", "output"):
        value = found.get(side)
        if isinstance(value, str) and value.startswith('"'):
            with suppress(NotJson):
                value = parse_json(value)
        payloads[f"{side}.value"] = None if value == "null" else value
    return payloads
