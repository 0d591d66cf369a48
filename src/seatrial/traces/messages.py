"""Tool calls, passages and state, read from the shapes in which other software reports them."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from seatrial.core.errors import CaseError
from seatrial.core.trace import Passage, ToolCall, Turn, parse_passages
from seatrial.core.util.json import decoded, first_given
from seatrial.core.util.text import as_text, quoted, to_json

MAX_ARGUMENT_DEPTH = 64

CHAT_ROLES = {"human": "user", "ai": "assistant", "model": "assistant", "developer": "system"}
_CALL_BLOCKS = {
    "tool_use", "server_tool_use", "mcp_tool_use", "function_call", "tool_call", "tool-call",
}  # fmt: skip
_RESULT_BLOCKS = {
    "tool_result", "web_search_tool_result", "mcp_tool_result", "function_call_output",
    "tool_call_response", "tool-result", "tool-return",
}  # fmt: skip


def decoded_arguments(given: Any) -> Any:
    """Arguments as data, or the text itself if it is not JSON. None at all is an empty object."""
    if not isinstance(given, str):
        return {} if given is None else given
    try:
        value = json.loads(given.strip() or "{}", parse_constant=int)  # int refuses NaN
        if _depth(value) > MAX_ARGUMENT_DEPTH:
            return given
    except (ValueError, RecursionError):
        return given
    # Through our encoder, which replaces lone surrogates.
    return {} if value is None else json.loads(to_json(value)) if "\\u" in given else value


def read_tool_calls(given: Any, earlier: Sequence[str] = ()) -> tuple[ToolCall, ...] | None:
    """From a list of calls, or of whole messages. None is no trace, and [] is no calls.

    Messages that start again from the `earlier` words of the user give only the calls since.
    """
    if (items := _items(given, "tool calls")) is None:
        return None
    reader = _Reader(items)
    if earlier and [turn.user for turn in reader.turns[:-1]][: len(earlier)] == list(earlier):
        return tuple(call for call in reader.calls if (call.turn or 0) > len(earlier))
    return reader.calls


def read_conversation(given: Any) -> tuple[tuple[Turn, ...], tuple[ToolCall, ...]]:
    reader = _Reader(_items(given, "messages") or [])
    return reader.turns, reader.calls


def read_passages(given: Any) -> tuple[Passage, ...] | None:
    return None if decoded(given) is None else parse_passages(given)


def read_state(given: Any) -> dict[str, Any] | None:
    state = decoded(given)
    if state is not None and not isinstance(state, dict):
        raise CaseError(f"the state should be a JSON object; got {quoted(given)}.")
    return state


class _Reader:
    """Whatever it cannot place is an error: a call that it skipped would pass not_calls_tool."""

    def __init__(self, items: list[Any]) -> None:
        self._calls: list[ToolCall] = []
        self._waiting: dict[str, list[int]] = {}  # by ID, which some models use again
        self._turns: list[tuple[list[str], list[str]]] = []
        self._answering = True
        for item in items:
            self._read({"name": item} if isinstance(item, str) and _is_name(item) else item)

    @property
    def calls(self) -> tuple[ToolCall, ...]:
        return tuple(self._calls)

    @property
    def turns(self) -> tuple[Turn, ...]:
        return tuple(Turn("\n\n".join(said), "\n\n".join(reply)) for said, reply in self._turns)

    def _read(self, item: Any) -> None:
        if not isinstance(item, dict):
            raise CaseError(f"{quoted(item)} is not a tool call or a message")
        kind = _kind(item)
        role = as_text(item.get("role")) or (kind if "content" in item else "")
        role = CHAT_ROLES.get(role, role)
        if role in {"tool", "function"} or kind in _RESULT_BLOCKS:
            for block in _blocks(item, "parts") or [item]:
                self._result(block)
        elif role in {"user", "assistant"} or "tool_calls" in item or "parts" in item:
            self._message(item, role)
        elif kind.endswith("_call") and not (kind in _CALL_BLOCKS or item.get("name")):
            self._call({"name": kind.removesuffix("_call"), "arguments": item.get("action")})
        elif role != "system" and kind != "reasoning":
            self._call(item)

    def _message(self, message: dict[str, Any], role: str) -> None:
        blocks = _blocks(message, "content", "parts")
        content = message.get("content")
        text = content if isinstance(content, str) else "".join(_texts(blocks))
        if role == "user":
            if text and self._answering:
                self._turns.append(([], []))
                self._answering = False
            if text:
                self._turns[-1][0].append(text)
        else:
            self._turns = self._turns or [([], [])]
            self._answering = True
            self._turns[-1][1].extend(filter(None, [text]))
        listed = [*(_items(message.get("tool_calls"), "tool calls") or ())]
        listed += _blocks(message, "invalid_tool_calls")
        listed += filter(None, [message.get("function_call")])
        for call in listed:
            self._call(call)
        ids = {as_text(call.get("id")) for call in listed}
        for block in blocks:
            call = first_given(block, "function_call", "functionCall", "toolUse")
            result = first_given(block, "function_response", "functionResponse", "toolResult")
            if call or (_kind(block) in _CALL_BLOCKS and as_text(block.get("id")) not in ids):
                self._call(call or block)
            elif result or _kind(block) in _RESULT_BLOCKS:
                self._result(result or block)

    def _call(self, item: Any) -> None:
        body = item if isinstance(item, dict) else {}
        named = body["function"] if isinstance(body.get("function"), dict) else body
        name = first_given(named, "tool", "name", "tool_name", "toolName", "function")
        if not isinstance(name, str):
            raise CaseError(f"{quoted(item)} is not a tool call: it has no tool's name")
        arguments = first_given(named, "arguments", "args", "input", "parameters", "tool_input")
        self._waiting.setdefault(_call_id(body), []).append(len(self._calls))
        self._calls.append(
            ToolCall(
                name,
                None if arguments is None else decoded_arguments(arguments),
                first_given(body, "result", "output"),
                as_text(body.get("error") or None) or None,
                turn=len(self._turns) or None,
            )
        )

    def _result(self, item: dict[str, Any]) -> None:
        if waiting := self._waiting.get(_call_id(item)) or self._waiting.get(""):
            index = waiting.pop(0)
            value = first_given(item, "content", "output", "result", "response")
            failed = item.get("is_error") or item.get("status") == "error"
            outcome = {"error": as_text(value) or "failed"} if failed else {"result": value}
            self._calls[index] = replace(self._calls[index], **outcome)


def _items(given: Any, noun: str) -> list[Any] | None:
    items = decoded(given)
    if isinstance(items, dict):
        return items["messages"] if isinstance(items.get("messages"), list) else [items]
    if items is not None and not isinstance(items, list):
        raise CaseError(f"the {noun} should be a JSON list; got {quoted(given)}")
    return items


def _kind(item: dict[str, Any]) -> str:
    return as_text(first_given(item, "type", "part_kind"))


def _call_id(item: dict[str, Any]) -> str:
    return as_text(
        first_given(item, "tool_call_id", "tool_use_id", "call_id", "toolCallId", "toolUseId", "id")
    )


def _is_name(text: str) -> bool:
    return len(text.split()) == 1 and not set(text) & set("{}()")


def _blocks(message: dict[str, Any], *keys: str) -> list[dict[str, Any]]:
    blocks = first_given(message, *keys)
    return [b for b in blocks if isinstance(b, dict)] if isinstance(blocks, list) else []


def _texts(blocks: list[dict[str, Any]]) -> Iterator[str]:
    for block in blocks:
        if _kind(block) in {"", "text", "input_text", "output_text"}:
            yield as_text(first_given(block, "text", "content"))


def _depth(value: Any) -> int:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + max(map(_depth, items), default=0)
