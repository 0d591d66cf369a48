"""Replies in which an agent acts by writing: smolagents' code, and ReAct's "Action:" lines."""

import ast
import re
from contextlib import suppress

from seatrial.core.spec.json import json_or_text
from seatrial.core.util.text import as_text
from seatrial.traces.envelopes import FINAL_ANSWER, Message, text_of
from seatrial.traces.spans import first

# In a system prompt. One that merely asks for a "Final Answer:" is the application's own.
_REACT = re.compile(r"^Thought:.*^(Final )?Answer:", re.MULTILINE | re.DOTALL)
_CODE_AGENT = f"`{FINAL_ANSWER}` tool"
_TOOLS = re.compile(r"^(?:def |- )(\w+)[(:]", re.MULTILINE)

_HARMLESS = {"print", "len", "str", "int", "float", "round"}
_CODE = re.compile(r"<code>(.*?)(?:</code>|\Z)|```py(?:thon)?\n(.*?)(?:\n```|\Z)", re.DOTALL)
_ACTION = re.compile(r"^(\*\*)?(Action|Function Name):", re.MULTILINE)
# The last one, wherever it stands in its line.
_FINAL = re.compile(r".*Final Answer(?::\*\*(?!\w)|\*\*:|:)(.*)", re.DOTALL)
_ANSWER = re.compile(r"^(?:Answer|AI):(.*)", re.MULTILINE | re.DOTALL)
_ACTING: Message = {
    "role": "assistant",
    "finish_reason": "tool_calls",
}  # with no calls, they are unknown


def as_meant(reply: Message, system: str) -> Message:
    """The reply as a model that calls tools would have sent it."""
    text = text_of(reply).strip()
    is_agents = text.startswith("Thought:") or _CODE_AGENT in system or _REACT.search(system)
    if reply.get("tool_calls") or not is_agents:
        return reply
    if _ACTION.search(text.partition("Final Answer:")[0]):
        return _ACTING
    blocks = [tagged or fenced for tagged, fenced in _CODE.findall(text)]
    code = as_text(first(json_or_text(text), "code")) or "\n".join(blocks)
    if code and FINAL_ANSWER in system + code:
        return _ACTING | {"tool_calls": _calls(code, system)}
    if not (found := _FINAL.match(text) or _ANSWER.search(text)):
        return reply
    is_fenced = found[1].count("```") % 2  # the whole reply, as the prompt's example is
    return reply | {"content": found[1].removesuffix("```" * is_fenced).strip()}


def _calls(code: str, system: str) -> list[Message]:
    """Those of code that runs straight through. What any other did cannot be told from its text."""
    try:
        tree = ast.parse(code.strip())
    except (SyntaxError, ValueError, MemoryError):
        return []
    calls = []
    for node in ast.walk(tree):
        match node:
            case ast.Call(ast.Name(name)) if name in {FINAL_ANSWER, *_TOOLS.findall(system)}:
                calls.append(((node.end_lineno, node.end_col_offset), _call(name, node)))
            case ast.Call(ast.Name(name)) if name not in _HARMLESS:
                return []
            case ast.Assign() | ast.Expr():
                pass
            case ast.stmt() | ast.comprehension() | ast.Lambda() | ast.IfExp() | ast.BoolOp():
                return []
    return [call for _, call in sorted(calls, key=lambda pair: pair[0])]


def _call(name: str, node: ast.Call) -> Message:
    """With its arguments if they are written out, and their names are known."""
    names = ["answer"] if name == FINAL_ANSWER and node.args else []
    with suppress(ValueError, TypeError):
        given = dict(zip(names, node.args, strict=True))
        given |= {each.arg or "": each.value for each in node.keywords}
        values = {key: ast.literal_eval(value) for key, value in given.items()}
        return {"name": name, "arguments": as_text(values)}
    return {"name": name}
