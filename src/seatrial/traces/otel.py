"""OpenTelemetry's spans and log records, as its SDKs, Tempo, Phoenix and Jaeger write them."""

import base64
import re
from collections.abc import Iterator
from typing import Any

from seatrial.core.errors import BadInput
from seatrial.core.spec.json import json_or_text
from seatrial.core.util.text import as_text, quoted
from seatrial.traces.spans import Span, attributes_in, first, seconds, typed_value

_HEX = re.compile(r"(?:0x)?([0-9a-fA-F]{16}|[0-9a-fA-F]{32})")
_BATCHES = ("resourceSpans", "resource_spans", "batches", "resourceLogs", "resource_logs")
_SCOPES = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans", "scopeLogs", "scope_logs")


def spans_in(document: Any, source: str) -> list[Span] | None:
    """None if it is in none of these shapes."""
    if first(document, "status") == "PARTIAL":  # Tempo's word for a trace that it cut short
        raise BadInput(f"{source}: this is only part of a trace, so it may hide tool calls.")
    # The APIs of Tempo and of Jaeger put OTLP under a key of their own.
    if (batches := first(first(document, "trace", "result") or document, *_BATCHES)) is not None:
        return [span for batch in batches for span in _batch(batch, source)]
    if isinstance(listed := first(document, "spans"), list):
        whole = (_from_jaeger(s, document) if "spanID" in s else s for s in listed)
        return [_span(span, source, {}) for span in whole]
    if first(document, "spanId", "span_id", "context.span_id") or first(
        first(document, "context"), "span_id"
    ):
        return _logged(document, source) if "body" in document else [_span(document, source, {})]
    return None


def _batch(batch: dict[str, Any], source: str) -> Iterator[Span]:
    resource = attributes_in(first(batch.get("resource"), "attributes"))
    for scope in first(batch, *_SCOPES) or ():
        yield from (_span(span, source, resource) for span in scope.get("spans") or ())
        for record in first(scope, "logRecords", "log_records") or ():
            yield from _logged(record | {"body": typed_value(record.get("body"))}, source)


def _logged(record: dict[str, Any], source: str) -> list[Span]:
    """Of an application's log, only the records that hold a model call's messages count."""
    attributes = attributes_in(record.get("attributes"))
    name = as_text(first(record, "eventName", "event_name") or attributes.get("event.name"))
    is_message = name.endswith((".message", ".choice", ".inference.operation.details"))
    traced = _identifier(first(record, "traceId", "trace_id"), 16)
    if not (name.startswith("gen_ai.") and is_message and traced):
        return []
    span, body = _span(record, source, {}), json_or_text(record["body"])
    span.events = [(name, attributes | (body if isinstance(body, dict) else {}))]
    times = ("timeUnixNano", "observedTimeUnixNano", "timestamp", "observed_timestamp")
    span.start = span.end = seconds(first(record, *times))
    # If its span never comes, it stands for that: a model call with an unknown parent.
    span.is_log, span.parent, span.attributes = True, "?", {"gen_ai.operation.name": "chat"}
    return [span]


def _from_jaeger(span: dict[str, Any], trace: dict[str, Any]) -> dict[str, Any]:
    tags = attributes_in(span.get("tags"))
    links = sorted(span.get("references") or (), key=lambda link: link["refType"] != "CHILD_OF")
    parents = (link["spanID"] for link in links if link["traceID"] == span["traceID"])
    process = span.get("process") or first(trace.get("processes"), span.get("processID", "")) or {}
    service = {"service.name": process.get("serviceName")}
    code = "error" if tags.get("error") in (True, "true") else tags.get("otel.status_code")
    return {
        "trace_id": span["traceID"],
        "span_id": span["spanID"],
        "parent": next(parents, span.get("parentSpanID")),
        "name": span.get("operationName"),
        "start_time": span["startTime"],
        "end_time": float(span["startTime"]) + float(span["duration"]),
        "attributes": tags,
        "resource": {"attributes": attributes_in(process.get("tags")) | service},
        "events": [_jaeger_event(log["fields"]) for log in span.get("logs") or ()],
        "status": {"code": code, "message": tags.get("otel.status_description")},
    }


def _jaeger_event(fields: list[dict[str, Any]]) -> dict[str, Any]:
    """Its name is one of its fields, whose key may be that of another."""
    naming = (field for field in fields if field["key"] in ("event", "message"))
    name = next((field for field in naming if as_text(field["value"]).startswith("gen_ai.")), {})
    return {"name": name.get("value"), "attributes": [f for f in fields if f is not name]}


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
        start=seconds(first(span, "startTimeUnixNano", "start_time_unix_nano", "start_time")),
        end=seconds(first(span, "endTimeUnixNano", "end_time_unix_nano", "end_time")),
        attributes=attributes_in(flat) | attributes_in(span.get("attributes")),
        resource=resource or attributes_in(first(span.get("resource"), "attributes")),
        events=[
            (as_text(event.get("name")), attributes_in(event.get("attributes")))
            for event in first(span, "events", "span_events") or ()
        ],
        error=message or "the span failed" if code == "2" or "error" in code else None,
        source=source,
    )


def _identifier(given: Any, size: int) -> str:
    """In hex, as trace viewers show it. Exporters also write numbers and base64."""
    if isinstance(given, int):
        return f"{given:0{size * 2}x}" if given else ""
    text = as_text(given)
    if found := _HEX.fullmatch(text):
        return found[1].lower() if found[1].strip("0") else ""
    try:
        raw = base64.b64decode(text, validate=True)
    except ValueError:
        return text
    return raw.hex() if len(raw) == size else text
