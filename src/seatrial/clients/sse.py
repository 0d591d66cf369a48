"""Streamed replies: server-sent events and newline-delimited JSON."""

import json
import re
from dataclasses import dataclass
from typing import Any

from seatrial.core.errors import CallFailed
from seatrial.core.util.redaction import redact
from seatrial.core.util.text import as_text, excerpt

_LINE_END = re.compile(r"\r\n|\n|\r")


@dataclass(frozen=True)
class Event:
    name: str | None
    data: Any  # JSON, or the text itself if it is not JSON
    raw: str


def server_sent_events(body: str) -> list[Event]:
    events: list[Event] = []
    name: str | None = None
    data: list[str] = []
    *lines, unfinished = _LINE_END.split(body)
    for line in [*lines, unfinished] if unfinished else lines:
        field, _, value = line.partition(":")
        if field == "data":
            data.append(value.removeprefix(" "))
        elif field == "event":
            name = value.strip()
        elif not line:
            if data or name:
                events.append(_event(name, "\n".join(data)))
            name, data = None, []
    if data == ["[DONE]"]:
        events.append(_event(name, "[DONE]"))
    elif data or name:
        raise CallFailed("the stream was cut off inside an event")
    return events


def json_lines(body: str) -> list[Event]:
    events = [_event(None, line) for line in _LINE_END.split(body) if line.strip()]
    if any(event.data is event.raw for event in events):
        raise CallFailed("the stream was cut off, or holds a line that is not JSON")
    return events


def ends_stream(event: Event) -> bool:
    """Knows the last event of OpenAI's, Anthropic's and Ollama's streams, and the like."""
    names = {"done", "end", "message_stop", "response.completed", "message_end", "[DONE]"}
    if event.name in names or event.raw.strip() == "[DONE]":
        return True
    match event.data:
        case {"done": True} | {"choices": [{"finish_reason": str()}, *_]}:
            return True
        case {"type": str(kind)} | {"event": str(kind)}:
            return kind in names
    return False


def _event(name: str | None, raw: str) -> Event:
    try:
        data = json.loads(raw)
    except (ValueError, RecursionError):
        data = raw
    if name == "error" or (isinstance(data, dict) and data.get("error")):
        raise CallFailed(f"the stream reported an error: {excerpt(redact(as_text(data)), 300)}")
    return Event(name, data, raw)
