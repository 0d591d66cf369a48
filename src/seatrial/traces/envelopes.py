"""The messages, the question and the answer inside what SDKs and frameworks wrap them in."""

import re
from contextlib import suppress
from typing import Any

from seatrial.core.errors import CaseError
from seatrial.core.spec.json import json_or_text
from seatrial.core.trace import ToolCall
from seatrial.core.util.json import leaves
from seatrial.core.util.text import as_text
from seatrial.traces.messages import CHAT_ROLES, read_tool_calls
from seatrial.traces.spans import first

Message = dict[str, Any]

QUESTION = ("input", "question", "query", "prompt", "task", "message", "contents", "inputs")
ANSWER = ("answer", "output", "result", "response", "raw")
FINAL_ANSWER = "final_answer"  # the tool by which smolagents ends a run
# What frameworks record beside a question, and beside an answer, that is no part of it.
_SETTINGS = {
    "stream", "reset", "model", "config", "system", "instructions", "tools", "temperature",
    "session_id", "run_response", "run_messages", "sanitize_inputs_outputs",
}  # fmt: skip
_WORKINGS = {
    "input", "question", "context", "messages", "chat_history", "intermediate_steps",
    "source_nodes", "tasks_output", "token_usage", "pydantic", "json_dict",
}  # fmt: skip
_ROLES = {"user", "assistant", "system", "tool", "function"}
_CALL_NAMES = ("tool.name", "toolName")
_CONVERSE_BLOCKS = {"text", "toolUse", "toolResult", "reasoningContent", "image", "document"}
_PRINTED_OBJECT = re.compile(
    r"[A-Z]\w+\(\w+=|<[\w.]+(?: object\b|\()|\w+=(?:'|UUID\().* \w+=", re.DOTALL
)
# The user's words in smolagents' prompts for a plan and for a step, and in CrewAI's.
_TASK = re.compile(
    r"\nNow begin! Here is your task:\n```\n(.*)\n```\nFirst in part 1|\ANew task:\n(.*)"
    r"|\A\s*Current Task: (.*?)\n\nThis is the expected criteria for your final answer",
    re.DOTALL,
)
CALLING = re.compile(r"(?:tool|function)[_-]?(?:call|use)", re.IGNORECASE)


def messages_in(payload: Any) -> list[Message] | None:
    """The chat messages in a request, a response or a framework's state, if it holds any."""
    if isinstance(payload, dict):
        return _opened(payload)
    if not (isinstance(payload, list) and payload):
        return None
    if len(payload) == 1 and isinstance(payload[0], list) and not _plain(payload[0]):  # a batch
        payload = payload[0]
    items = [_plain(item) for item in payload]
    if all(first(item, *_CALL_NAMES) for item in items):
        calls = [
            {"name": first(c, *_CALL_NAMES), "arguments": first(c, "tool.args", "input", "args")}
            for c in items
        ]
        return [{"role": "assistant", "tool_calls": calls}] if calls else None
    if not all(items) or not any(role_of(i) in _ROLES or _is_call(i) for i in items):
        return None
    # Strands records each message's blocks as JSON text. A model's own JSON is left alone.
    if any(role_of(item) == "user" and _blocks(item.get("content")) for item in items):
        return [i | {"content": _blocks(i.get("content")) or i.get("content")} for i in items]
    return items


def _opened(payload: dict[str, Any]) -> list[Message] | None:
    if isinstance(replies := first(payload, "choices", "candidates", "generations"), list):
        reply: Any = next(iter(replies), None)
        reply = reply[0] if isinstance(reply, list) and reply else reply
        return messages_in({"finish_reason": None} | reply if first(reply, "message") else reply)
    message = _plain(payload)
    if role_of(message) and {"content", "parts", "tool_calls"} & message.keys():
        return messages_in([message])
    if "finish_reason" in payload and (inner := first(payload, "message", "text")) is not None:
        inner = inner if isinstance(inner, dict) else {"content": _blocks(inner) or inner}
        return [{"role": "assistant", "finish_reason": payload["finish_reason"]} | _plain(inner)]
    side = "output" if "output" in payload else "input"
    keys = ("messages", "contents", "new_message", "content", "message", side)
    return next(filter(None, (messages_in(payload.get(key)) for key in keys)), None)


def _plain(message: Any) -> Message:
    """Empty for what is no message. LangChain alone has three ways to write one."""
    if isinstance(message, list) and len(message) == 2 and message[0] in ("user", "human", "ai"):
        message = {"role": message[0], "content": message[1]}
    if not isinstance(message, dict):
        return {}
    if message.get("type") == "constructor" and isinstance(message.get("kwargs"), dict):
        kind = "".join(re.findall(r"(\w+?)Message", as_text(message.get("id")))).lower()
        message = message["kwargs"] | {"type": kind}
    elif message.keys() == {"type", "data"} and isinstance(message["data"], dict):
        message = message["data"] | {"type": message["type"]}
    if not (role := role_of(message)):
        return dict(message)
    plain: Message = message | {"role": role}
    if not message.get("content") and (content := first(message, "contents", "text", "blocks")):
        plain["content"] = content
    calls = message.get("tool_calls") or first(message.get("additional_kwargs"), "tool_calls")
    if not calls and CALLING.match(as_text(message.get("finish_reason"))):
        listed = json_or_text(message.get("content"))  # Koog puts the calls there, as JSON
        calls = isinstance(listed, list) and [c for c in listed if first(c, "function")]
    return plain | ({"tool_calls": json_or_text(calls)} if calls else {})


def _blocks(content: Any) -> list[Any] | None:
    blocks = json_or_text(content) if isinstance(content, str) else None
    are_blocks = isinstance(blocks, list) and all(
        isinstance(block, dict) and block.keys() <= _CONVERSE_BLOCKS for block in blocks
    )
    return blocks if are_blocks else None


def _is_call(item: Message) -> bool:
    return as_text(item.get("type")).endswith("_call")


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
        if as_text(first(part, "type") or "text").endswith("text") and not first(part, "thought")
    )


def calls_in(messages: list[Message]) -> tuple[ToolCall, ...] | None:
    """None if some part of them cannot be read."""
    with suppress(CaseError):
        return read_tool_calls(messages)
    return None


def question_in(messages: list[Message]) -> Any:
    """What the user said: one text, or the conversation up to their last words."""
    said = [{"role": role_of(m), "content": text_of(m)} for m in messages]
    said = [m for m in said if m["role"] in {"user", "assistant"} and m["content"].strip()]
    while said and said[-1]["role"] != "user":
        said.pop()
    if len(said) != 1:
        return said or None
    task = _TASK.search(said[0]["content"])
    return task[1] or task[2] or task[3] if task else said[0]["content"]


def answer_in(messages: list[Message]) -> Any:
    """The closing reply. Words that come with a tool call are not yet the answer."""
    last = messages[-1] if messages else {}
    if role_of(last) != "assistant" or (calls := calls_in([last])) is None:
        return None
    if calls and calls[-1].tool == FINAL_ANSWER:
        return unwrapped(calls[-1].arguments, ANSWER)
    # A provider's own search is called, and answered, inside the reply.
    if CALLING.match(as_text(last.get("finish_reason"))) or any(c.result is None for c in calls):
        return None
    return text_of(last) or None


def unwrapped(payload: Any, keys: tuple[str, ...] = ()) -> Any:
    """A framework's {"args": [x], "kwargs": {}} or {"output": x} as x."""
    if not isinstance(payload, dict):
        return payload
    own = {k: v for k, v in payload.items() if k not in _SETTINGS and v is not None}
    if own and own.keys() <= {"args", "kwargs"} and (keys or "kwargs" in own):
        args, kwargs = own.get("args") or [], own.get("kwargs") or {}
        if isinstance(args, list) and len(args) == 1 and not kwargs:
            return args[0]
        return payload if args else unwrapped(kwargs, keys)
    names = [*(payload.keys() - _WORKINGS if keys == ANSWER else own)]
    if len(names) == 1 and names[0] in keys:
        return unwrapped(own["inputs"], keys) if names == ["inputs"] else payload[names[0]]
    return None if keys and all(value is None for value in payload.values()) else payload


def is_legible(payload: Any) -> bool:
    """Not blank, and not a framework's inner objects as Python prints them."""
    printed = (isinstance(leaf, str) and _PRINTED_OBJECT.match(leaf) for leaf in leaves(payload))
    return bool(as_text(payload).strip()) and not any(printed)


def places_of(messages: list[Message], role: str) -> list[int]:
    return [index for index, message in enumerate(messages) if role_of(message) == role]


def system_in(payload: Any) -> str | None:
    """From a request's messages, or from where its provider keeps it apart."""
    messages = messages_in(payload) or []
    names = ("system", "instructions", "system_instruction", "systemInstruction")
    apart = first(payload, *names) or first(first(payload, "config"), *names)
    said = [messages[i] for i in places_of(messages, "system")]
    said = said or [apart if isinstance(apart, dict) else {"content": apart}]
    return "\n\n".join(map(text_of, said)) or None
