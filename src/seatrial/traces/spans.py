"""Spans, from the shapes in which OpenTelemetry and Langfuse export them."""

import base64
import binascii
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from msgspec import Struct

from seatrial.core.errors import BadInput
from seatrial.core.spec.json import NotJson, json_or_text, parse_json
from seatrial.core.util.text import as_text, quoted

_HEX = re.compile(r"(?:0x)?([0-9a-fA-F]{16}|[0-9a-fA-F]{32})")
_LANGFUSE_KINDS = {"GENERATION": "LLM", "TOOL": "TOOL", "RETRIEVER": "RETRIEVER"}
_EXPORTED = (
    {"id", "trace_id", "parent_observation_id"},
    {"id", "trace_id", "project_id", "start_time"},
    {"id", "project_id", "timestamp", "bookmarked"},
    {"id", "project_id", "observation_id", "data_type"},
)
_LANGFUSE_FACTS = ("environment", "release", "version", "userId", "sessionId", "tags")
_FAILED = re.compile(r"[45]\d\d|error|failed|failure|timeout", re.IGNORECASE)
_TOOL_PREFIX = re.compile(r"^(running tool: |execute_tool )|\.tool$")


class Span(Struct, kw_only=True):
    trace_id: str
    id: str
    parent: str
    name: str
    start: float | None  # seconds since 1970
    end: float | None
    attributes: dict[str, Any]
    resource: dict[str, Any] = {}
    events: list[tuple[str, dict[str, Any]]] = []
    error: str | None = None
    source: str

    def first(self, *names: str) -> Any:
        return first(self.attributes, *names)

    @property
    def tool(self) -> str:
        named = self.first("gen_ai.tool.name", "tool.name", "ai.toolCall.name")
        return as_text(named) or _TOOL_PREFIX.sub("", self.name)


def first(values: Any, *names: str) -> Any:
    if isinstance(values, dict):
        for name in names:
            if (value := values.get(name)) is not None and value != "":
                return value
    return None


def error_in(row: Any) -> str | None:
    """Why the request in a line of a log failed, if it did."""
    if error := first(row, "error") or first(row, "error_message") or first(row, "exception"):
        return as_text(error)
    status = as_text(first(row, "status_code", "status"))
    return f"its status is {status}" if _FAILED.fullmatch(status) else None


def is_conversation(document: Any) -> bool:
    return isinstance(document, dict) and (
        isinstance(document.get("messages"), list)
        or isinstance(first(document.get("request"), "messages"), list)
    )


def is_langfuse_export(document: Any) -> bool:
    """A row of Langfuse's export to blob storage: an observation, a trace or a score."""
    return isinstance(document, dict) and any(marks <= document.keys() for marks in _EXPORTED)


def documents_in(document: Any) -> Iterator[Any]:
    """Unwraps lists and pages of results. A bare list of messages is one conversation."""
    if isinstance(document, dict) and isinstance(first(document, "data", "traces"), list):
        document = first(document, "data", "traces")
    if not isinstance(document, list):
        yield document
    elif document and isinstance(document[0], dict) and "role" in document[0]:
        yield {"messages": document}
    else:
        for item in document:
            yield from documents_in(item)


def spans_in(document: Any, source: str) -> Iterator[Span]:
    if is_langfuse_export(document):
        if "data_type" in document:
            return  # a score, which is exported beside the traces
        document = {_camel_case(name): value for name, value in document.items()}
    if (batches := first(document, "resourceSpans", "resource_spans", "batches")) is not None:
        for batch in batches:
            resource = _attributes(first(batch.get("resource"), "attributes"))
            scopes = first(batch, "scopeSpans", "scope_spans", "instrumentationLibrarySpans")
            for scope in scopes or ():
                yield from (_span(span, source, resource) for span in scope.get("spans") or ())
    elif isinstance(first(document, "spans"), list):
        yield from (_span(span, source, {}) for span in document["spans"])
    elif first(document, "spanId", "span_id", "context.span_id") or first(
        first(document, "context"), "span_id"
    ):
        yield _span(document, source, {})
    elif first(document, "traceId") and first(document, "id"):
        yield _observation(document, source)
    elif isinstance(first(document, "trace"), dict) or (
        first(document, "id") and first(document, "observations", "timestamp") is not None
    ):
        yield from _langfuse(document, source)
    else:
        raise BadInput(
            f"{source}: this is not an OpenTelemetry, OpenInference or Langfuse trace, nor a list "
            "of chat messages."
        )


def _camel_case(name: str) -> str:
    """As Langfuse's API names the field."""
    return re.sub(r"_(.)", lambda found: found[1].upper(), name)


def _span(span: dict[str, Any], source: str, resource: dict[str, Any]) -> Span:
    ids = span | (span.get("context") or {})
    parent = first(span, "parentSpanId", "parent_span_id", "parent_id", "parent")
    trace_id = _identifier(first(ids, "traceId", "trace_id", "context.trace_id"), 16)
    if not trace_id:
        raise BadInput(f"{source}: the span {quoted(span.get('name'))} has no trace ID.")
    status = span.get("status") if isinstance(span.get("status"), dict) else span
    code = as_text(first(status, "code", "status_code")).lower()
    message = as_text(first(status, "message", "description", "status_message"))
    # Phoenix's tables put each attribute in a column of its own.
    flat = {key[11:]: value for key, value in span.items() if key.startswith("attributes.")}
    if kind := span.get("span_kind"):
        flat.setdefault("openinference.span.kind", kind)
    return Span(
        trace_id=trace_id,
        id=_identifier(first(ids, "spanId", "span_id", "context.span_id"), 8),
        parent=_identifier(parent.get("span_id") if isinstance(parent, dict) else parent, 8),
        name=as_text(span.get("name")),
        start=_seconds(first(span, "startTimeUnixNano", "start_time_unix_nano", "start_time")),
        end=_seconds(first(span, "endTimeUnixNano", "end_time_unix_nano", "end_time")),
        attributes=_attributes(flat) | _attributes(span.get("attributes")),
        resource=resource or _attributes(first(span.get("resource"), "attributes")),
        events=[
            (as_text(event.get("name")), _attributes(event.get("attributes")))
            for event in first(span, "events", "span_events") or ()
        ],
        error=message or "the span failed" if code == "2" or "error" in code else None,
        source=source,
    )


def _langfuse(document: dict[str, Any], source: str) -> Iterator[Span]:
    trace = document["trace"] if isinstance(document.get("trace"), dict) else document
    trace_id, start = as_text(trace["id"]), _seconds(trace.get("timestamp"))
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
    kind = _LANGFUSE_KINDS.get(as_text(found.get("type")).upper(), "CHAIN")
    cost = first(found.get("costDetails"), "total") or first(
        found, "calculatedTotalCost", "totalCost"
    )
    model = first(found, "model", "providedModelName")
    facts = {"openinference.span.kind": kind, "llm.model_name": model}
    if not found.get("parentObservationId"):  # with no trace's own row, this one stands for it
        facts = _described(found, first(found, "traceName", "name")) | facts
    failed = found.get("level") == "ERROR"
    return Span(
        trace_id=trace_id,
        id=as_text(found["id"]),
        parent=as_text(found.get("parentObservationId")) or f"trace:{trace_id}",
        name=as_text(found.get("name")),
        start=_seconds(found.get("startTime")),
        end=_seconds(found.get("endTime")),
        attributes=facts | {"llm.cost.total": cost or None} | _payloads(found),
        error=as_text(found.get("statusMessage")) or "the span failed" if failed else None,
        source=source,
    )


def _described(found: dict[str, Any], name: Any) -> dict[str, Any]:
    """What a monitor's `where` can ask of a Langfuse trace."""
    metadata = json_or_text(found.get("metadata"))
    facts = {"name": name} | {key: found.get(key) for key in _LANGFUSE_FACTS}
    known = {key: value for key, value in facts.items() if value is not None}
    return (_attributes(metadata) if isinstance(metadata, dict) else {}) | known


def _payloads(found: dict[str, Any]) -> dict[str, Any]:
    """Langfuse's exports may have encoded a payload as JSON twice."""
    payloads = {}
    for side in ("input", "output"):
        value = found.get(side)
        if isinstance(value, str) and value.startswith('"'):
            try:
                value = parse_json(value)
            except NotJson:
                value = found[side]
        payloads[f"{side}.value"] = None if value == "null" else value
    return payloads


def _attributes(given: Any) -> dict[str, Any]:
    """Dotted names, from OTLP's typed pairs or from an object, flat or nested."""
    given = json_or_text(given)
    if isinstance(given, list):
        given = {pair["key"]: _typed_value(pair.get("value")) for pair in given}
    flat = dict(given or {})
    for name, value in (given or {}).items():
        if isinstance(value, dict) and not name.endswith("value"):
            flat |= {f"{name}.{key}": item for key, item in _attributes(value).items()}
    return flat


def _typed_value(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    for key, held in value.items():
        kind = key.lower().replace("_", "")
        if kind == "arrayvalue":
            return [_typed_value(item) for item in held.get("values") or ()]
        if kind == "kvlistvalue":
            return {p["key"]: _typed_value(p.get("value")) for p in held.get("values") or ()}
        return int(held) if kind == "intvalue" else held
    return None


def _identifier(given: Any, size: int) -> str:
    """In hex, as trace viewers show it. Exporters also write numbers and base64."""
    if isinstance(given, int):
        return f"{given:0{size * 2}x}" if given else ""
    text = as_text(given)
    if found := _HEX.fullmatch(text):
        return found[1].lower() if found[1].strip("0") else ""
    try:
        raw = base64.b64decode(text, validate=True)
    except (binascii.Error, ValueError):
        return text
    return raw.hex() if len(raw) == size else text


def _seconds(given: Any) -> float | None:
    try:
        number = float(given)
    except (TypeError, ValueError):
        try:
            moment = datetime.fromisoformat(as_text(given))
        except ValueError:
            return None
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    # No trace is from after the year 5000, so the size gives the unit.
    return next((number / unit for unit in (1, 1e3, 1e6, 1e9) if 0 < number / unit < 1e11), None)
