"""A span, whoever exported it, and the parts that every format's reader needs."""

import re
from datetime import UTC, datetime
from typing import Any

from msgspec import Struct

from seatrial.core.spec.json import json_or_text
from seatrial.core.util.text import as_text

ASKED = "ai.response.toolCalls"  # the calls in a reply, where they are kept apart from it
_FAILED = re.compile(r"[45]\d\d|error|failed|failure|timeout", re.IGNORECASE)
_TOOL_PREFIX = re.compile(r"^(running tool: |execute_tool |tool\.)|\.tool$")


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
    is_log: bool = False  # a log record: its one event belongs to the span of the same ID
    log_sources: list[str] = []

    def first(self, *names: str) -> Any:
        return first(self.attributes, *names)

    @property
    def is_root(self) -> bool:
        return not self.parent or self.parent.startswith("trace:")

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


def attributes_in(given: Any) -> dict[str, Any]:
    """Dotted names, from OTLP's typed pairs or from an object, flat or nested."""
    given = json_or_text(given)
    if isinstance(given, list):
        given = {pair["key"]: typed_value(pair.get("value")) for pair in given}
    flat = dict(given or {})
    for name, value in (given or {}).items():
        if isinstance(value, dict) and not name.endswith("value"):
            flat |= {f"{name}.{key}": item for key, item in attributes_in(value).items()}
    return flat


def typed_value(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    for key, held in value.items():
        kind = key.lower().replace("_", "")
        if kind == "arrayvalue":
            return [typed_value(item) for item in held.get("values") or ()]
        if kind == "kvlistvalue":
            return {p["key"]: typed_value(p.get("value")) for p in held.get("values") or ()}
        return int(held) if kind == "intvalue" else held
    return None


def seconds(given: Any) -> float | None:
    try:
        number = float(given)
    except (TypeError, ValueError):
        try:
            moment = datetime.fromisoformat(as_text(given).removesuffix(" UTC"))
        except ValueError:
            if isinstance(given, str) and re.search(r"\d", given):  # the spans' order rests on it
                raise ValueError(f"the time {given} should be as in 2026-01-31 09:30:00.") from None
            return None
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    # No trace is from after the year 5000, so the size gives the unit.
    return next((number / unit for unit in (1, 1e3, 1e6, 1e9) if 0 < number / unit < 1e11), None)
