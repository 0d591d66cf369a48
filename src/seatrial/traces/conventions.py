"""What went into a span and what came out, under each convention's own attribute names."""

import re
from typing import Any

from seatrial.core.cost import Usage
from seatrial.core.spec.json import json_or_text
from seatrial.core.util.text import as_text
from seatrial.traces.messages import CHAT_ROLES
from seatrial.traces.spans import Span, first

Message = dict[str, Any]

_MODEL_OPERATIONS = {"chat", "text_completion", "generate_content", "call_llm", "completion"}
_WRAPPERS = {"message", "tool_call", "message_content", "document"}
_NUMBERED = re.compile(r"[0-9]{1,6}")
_INPUTS = (
    "gen_ai.input.messages", "input.value", "gen_ai.prompt", "traceloop.entity.input",
    "ai.prompt.messages",
)  # fmt: skip
_OUTPUTS = (
    "gen_ai.output.messages", "output.value", "gen_ai.completion", "traceloop.entity.output",
    "gen_ai.output", "final_result", "ai.response.text",
)  # fmt: skip


def kind_of(span: Span) -> str:
    """LLM, TOOL, RETRIEVER, EMBEDDING, or anything else for the application's own steps."""
    if kind := span.first("openinference.span.kind"):
        return as_text(kind).upper()
    operation = as_text(span.first("gen_ai.operation.name", "llm.request.type"))
    if operation == "execute_tool" or span.first("gen_ai.tool.name", "ai.toolCall.name"):
        return "TOOL"
    if operation in _MODEL_OPERATIONS or (not operation and span.first("gen_ai.request.model")):
        return "LLM"
    return "EMBEDDING" if operation.startswith("embedding") else "CHAIN"


def usage_of(span: Span) -> Usage:
    def count(*names: str) -> int | None:
        found = span.first(*names)
        return found if type(found) is int and 0 <= found < 2**40 else None

    used, counted = "gen_ai.usage.", "llm.token_count."
    return Usage(
        count(f"{used}input_tokens", f"{used}prompt_tokens", f"{counted}prompt"),
        count(f"{used}output_tokens", f"{used}completion_tokens", f"{counted}completion")
        if kind_of(span) != "EMBEDDING"
        else 0,
        count(f"{used}cache_read.input_tokens", f"{counted}prompt_details.cache_read"),
        count(f"{used}reasoning.output_tokens", f"{counted}completion_details.reasoning"),
    )


def input_of(span: Span) -> Any:
    events = [
        {"role": name.split(".")[1]} | _event_body(attributes)
        for name, attributes in span.events
        if name.startswith("gen_ai.") and name.endswith(".message")
    ]
    listed = numbered(span, "llm.input_messages") or numbered(span, "gen_ai.prompt") or events
    return listed or json_or_text(_attribute(span, _INPUTS))


def output_of(span: Span) -> Any:
    bodies = (_event_body(body) for name, body in span.events if name == "gen_ai.choice")
    choices = [json_or_text(body.get("message")) or body for body in bodies]
    listed = numbered(span, "llm.output_messages") or numbered(span, "gen_ai.completion") or choices
    if listed:
        return [{"role": "assistant"} | item for item in listed if isinstance(item, dict)] or listed
    return json_or_text(_attribute(span, _OUTPUTS))


def _attribute(span: Span, names: tuple[str, ...]) -> Any:
    found = (first(held, *names) for held in (span.attributes, *(a for _, a in span.events)))
    value = next((value for value in found if value is not None), None)
    return None if value == "__REDACTED__" else value  # OpenInference's mark for a hidden payload


def _event_body(attributes: dict[str, Any]) -> dict[str, Any]:
    body = json_or_text(attributes.get("gen_ai.event.content"))
    return body if isinstance(body, dict) else attributes


def numbered(span: Span, prefix: str) -> list[Any]:
    """The list that attributes such as PREFIX.0.message.role spell out."""
    whole = json_or_text(span.attributes.get(prefix))
    if isinstance(whole, list) and not prefix.startswith("gen_ai"):
        return [_nested(item) for item in whole]
    start = prefix + "."
    flat = {k.removeprefix(start): v for k, v in span.attributes.items() if k.startswith(start)}
    listed = _nested(flat)
    return listed if isinstance(listed, list) else []


def _nested(value: Any) -> Any:
    if isinstance(value, list):
        return [_nested(item) for item in value]
    if not isinstance(value, dict) or not value:
        return value
    groups: dict[str, Any] = {}
    for name, item in value.items():
        head, _, rest = name.partition(".")
        if not rest:
            groups[head] = dict(item) if isinstance(item, dict) else item
        elif isinstance(groups.setdefault(head, {}), dict):
            groups[head][rest] = item
    if all(map(_NUMBERED.fullmatch, groups)):
        return [_nested(groups[key]) for key in sorted(groups, key=int)]
    if len(groups) == 1 and groups.keys() <= _WRAPPERS:
        return _nested(*groups.values())
    kept = {"arguments", "metadata"}  # the user's own data
    return {key: item if key in kept else _nested(item) for key, item in groups.items()}


def messages_in(payload: Any) -> list[Message] | None:
    """The chat messages in a request, a response or a framework's state, if it holds any."""
    if isinstance(payload, dict):
        if isinstance(choices := payload.get("choices"), list) and choices:
            return messages_in([{"role": "assistant"} | (first(choices[0], "message") or {})])
        if role_of(payload) and {"content", "parts", "tool_calls"} & payload.keys():
            return messages_in([payload])
        is_response = payload.get("object") == "response" or "created_at" in payload
        payload = payload.get("output" if is_response else "messages")
    if not (isinstance(payload, list) and payload and all(isinstance(m, dict) for m in payload)):
        return None
    if all("tool.name" in item for item in payload):
        calls = [{"name": c["tool.name"], "arguments": c.get("tool.args")} for c in payload]
        return [{"role": "assistant", "tool_calls": calls}]
    if not any(role_of(item) or item.get("type") == "function_call" for item in payload):
        return None
    return [_plain(item) for item in payload]


def _plain(message: Message) -> Message:
    message = message | ({"role": role} if (role := role_of(message)) else {})
    if "contents" in message:
        message["content"] = message.get("content") or message["contents"]
    if calls := first(message.get("additional_kwargs"), "tool_calls"):
        message["tool_calls"] = message.get("tool_calls") or calls
    return message


def role_of(message: Message) -> str:
    role, kind = as_text(message.get("role")), as_text(message.get("type"))
    role = role or (kind if kind in {"human", "ai", "system", "tool"} else "")
    return CHAT_ROLES.get(role, role)


def text_of(message: Message) -> str:
    content = first(message, "content", "parts")
    if not isinstance(content, list):
        return as_text(content)
    return "".join(
        part if isinstance(part, str) else as_text(first(part, "text", "content"))
        for part in content
        if isinstance(part, str) or as_text(first(part, "type") or "text").endswith("text")
    )


def question_in(messages: list[Message]) -> Any:
    """What the user said: one text, or the conversation up to their last words."""
    said = [{"role": role_of(m), "content": text_of(m)} for m in messages]
    said = [m for m in said if m["role"] in {"user", "assistant"} and m["content"].strip()]
    while said and said[-1]["role"] != "user":
        said.pop()
    return said[0]["content"] if len(said) == 1 else said or None


def answer_in(messages: list[Message]) -> str | None:
    """The closing reply. Words that come with a tool call are not yet the answer."""
    last = messages[-1] if messages else {}
    parts = first(last, "content", "parts")
    kinds = [as_text(first(part, "type")) for part in parts] if isinstance(parts, list) else []
    calling = first(last, "tool_calls", "function_call") or {"tool_call", "tool_use"} & set(kinds)
    return text_of(last) or None if role_of(last) == "assistant" and not calling else None


def unwrapped(payload: Any, keys: tuple[str, ...]) -> Any:
    """A framework's {"args": [x], "kwargs": {}} or {"output": x} as x."""
    if not isinstance(payload, dict):
        return payload
    if payload.keys() == {"args", "kwargs"} and isinstance(payload["args"], list):
        if len(payload["args"]) == 1 and not payload["kwargs"]:
            return payload["args"][0]
        return payload if payload["args"] else unwrapped(payload["kwargs"], keys)
    # A chain's result repeats its input and context beside the answer.
    own = [key for key in payload if key in keys or key not in {"input", "question", "context"}]
    if len(own) == 1 and own[0] in keys and (len(payload) == 1 or "answer" in keys):
        return payload[own[0]]
    return payload or None


def places_of(messages: list[Message], role: str) -> list[int]:
    return [index for index, message in enumerate(messages) if role_of(message) == role]


def system_in(messages: list[Message]) -> str | None:
    return "\n\n".join(text_of(messages[i]) for i in places_of(messages, "system")) or None
