"""What went into a span and what came out, under each convention's own attribute names."""

import ast
import re
from contextlib import suppress
from typing import Any

from seatrial.core.cost import Usage
from seatrial.core.spec.json import json_or_text
from seatrial.core.trace import Passage, ToolCall
from seatrial.core.util.text import as_text
from seatrial.traces.envelopes import messages_in, system_in, text_of, unwrapped
from seatrial.traces.messages import decoded_arguments
from seatrial.traces.spans import ASKED, Span, first

_MODEL_OPERATIONS = {"chat", "text_completion", "generate_content", "call_llm", "completion"}
_WRAPPERS = {"message", "tool_call", "message_content", "document"}
_NUMBERED = re.compile(r"[0-9]{1,6}")
# OpenInference's mark for a hidden payload, or messages that a limit on length has cut off.
_HIDDEN = re.compile(r'__REDACTED__$|(?:\{"messages": ?)?\[\{"(?:role|parts)":')
_INPUTS = (
    "gen_ai.input.messages", "input.value", "gen_ai.prompt", "traceloop.entity.input",
    "ai.prompt.messages", "ai.prompt", "gcp.vertex.agent.llm_request",
)  # fmt: skip
_OUTPUTS = (
    "gen_ai.output.messages", "output.value", "gen_ai.completion", "traceloop.entity.output",
    "gen_ai.output", "final_result", "ai.response.text", "ai.response.object",
    "gcp.vertex.agent.llm_response",
)  # fmt: skip
_ARGUMENTS = (
    "gen_ai.tool.call.arguments", "gen_ai.tool.args", "tool_arguments", "ai.toolCall.args",
    "ai.toolCall.input", "gcp.vertex.agent.tool_call_args",
)  # fmt: skip
_RESULTS = (
    "gen_ai.tool.call.result", "tool_response", "ai.toolCall.result", "ai.toolCall.output",
    "gcp.vertex.agent.tool_response",
)  # fmt: skip
_DOCUMENTS = ("gen_ai.retrieval.documents",)


def kind_of(span: Span) -> str:
    """LLM, TOOL, RETRIEVER, EMBEDDING, or anything else for the application's own steps."""
    if kind := span.first("openinference.span.kind"):
        return as_text(kind).upper()
    operation = as_text(span.first("gen_ai.operation.name", "llm.request.type"))
    if operation == "execute_tool" or span.first("gen_ai.tool.name", "ai.toolCall.name"):
        return "TOOL"
    if operation in _MODEL_OPERATIONS or (not operation and span.first("gen_ai.request.model")):
        return "LLM"
    if operation == "retrieval" or span.first(*_DOCUMENTS):
        return "RETRIEVER"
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
    return listed or _attribute(span, _INPUTS)


def output_of(span: Span) -> Any:
    bodies = (_event_body(body) for name, body in span.events if name == "gen_ai.choice")
    choices = [m for body in bodies for m in messages_in({"finish_reason": None} | body) or [body]]
    listed = numbered(span, "llm.output_messages") or numbered(span, "gen_ai.completion")
    if listed := listed or choices[-1:]:
        return [{"role": "assistant"} | item for item in listed if isinstance(item, dict)] or listed
    reply = _attribute(span, _OUTPUTS)
    return json_or_text(span.first(ASKED)) or None if reply is None else reply


def system_of(span: Span) -> str | None:
    apart = {"system": _attribute(span, ("gen_ai.system_instructions",))}
    return system_in(apart) or system_in(input_of(span))


def call_of(span: Span) -> ToolCall:
    arguments, result = span.first(*_ARGUMENTS) or input_of(span), span.first(*_RESULTS)
    result = _said(output_of(span) if result is None else result, span)
    if span.first("ai.toolCall.name") and isinstance(result, str):
        result = decoded_arguments(result)  # the AI SDK encodes even a text as JSON
    given = None if arguments is None else unwrapped(decoded_arguments(_said(arguments, span)))
    if first(result, "tool_name", "name") == span.tool:  # LlamaIndex and Google wrap it
        result = result.get("raw_output", result.get("response", result))
    return ToolCall(span.tool, given, result, span.error)


def _said(value: Any, span: Span) -> Any:
    """Some frameworks record a tool's arguments and its result as a message each."""
    messages = messages_in(value := json_or_text(value)) or []
    is_said = len(messages) == 1 and (messages[0].get("role") == "tool" or span.events)
    return json_or_text(text_of(messages[0])) if is_said else value


def passages_of(span: Span) -> list[Passage]:
    found = numbered(span, "retrieval.documents") or _attribute(span, _DOCUMENTS)
    found = found or unwrapped(output_of(span), ("documents", "results", "output"))
    return [_passage(document) for document in found] if isinstance(found, list) else []


def _passage(given: Any) -> Passage:
    document = first(given, "kwargs", "node") or given  # as LangChain and LlamaIndex wrap one
    text = first(document, "content", "page_content", "pageContent", "text")
    text = as_text(document if isinstance(document, str) else text)
    metadata = json_or_text(first(document, "metadata"))
    name = first(metadata, "source", "file_name") or first(document, "id", "id_", "source")
    score = first(given, "score")
    return Passage(as_text(name), text, float(score) if isinstance(score, int | float) else None)


def _attribute(span: Span, names: tuple[str, ...]) -> Any:
    found = (first(held, *names) for held in (span.attributes, *(a for _, a in span.events)))
    value = next((value for value in found if value is not None), None)
    if isinstance(value := json_or_text(value), str) and value.startswith("{'role': "):
        with suppress(ValueError, SyntaxError):  # a message as Python prints it
            value = ast.literal_eval(value)
    is_hidden = isinstance(value, str) and _HIDDEN.match(value)
    return None if is_hidden else value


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
