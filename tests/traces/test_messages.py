import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial.core.errors import CaseError
from seatrial.traces.messages import read_conversation, read_tool_calls

ARGUMENTS = {"title": "Café"}
ESCAPED = json.dumps(ARGUMENTS)
SHAPES = {
    "plain": [{"tool": "add", "arguments": ARGUMENTS, "result": "ok"}],
    "openai": [
        {
            "role": "assistant",
            "tool_calls": [{"id": "1", "function": {"name": "add", "arguments": ESCAPED}}],
        },
        {"role": "tool", "tool_call_id": "1", "name": "add", "content": "ok"},
    ],
    "responses": [
        {"type": "reasoning", "summary": []},
        {"type": "function_call", "id": "fc", "call_id": "1", "name": "add", "arguments": ESCAPED},
        {"type": "function_call_output", "call_id": "1", "output": "ok"},
    ],
    "anthropic": [
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": "1", "name": "add", "input": ARGUMENTS}],
        },
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": "ok"}]},
    ],
    "langchain": [
        {
            "type": "ai",
            "content": [{"type": "tool_use", "id": "1", "name": "add", "input": ARGUMENTS}],
            "tool_calls": [{"name": "add", "args": ARGUMENTS, "id": "1"}],
        },
        {"type": "tool", "name": "add", "tool_call_id": "1", "content": "ok"},
    ],
    "pydantic-ai": [
        {
            "parts": [
                {"part_kind": "tool-call", "tool_name": "add", "args": ESCAPED, "tool_call_id": "1"}
            ]
        },
        {
            "parts": [
                {
                    "part_kind": "tool-return",
                    "tool_name": "add",
                    "content": "ok",
                    "tool_call_id": "1",
                }
            ]
        },
    ],
    "gemini": [
        {"role": "model", "parts": [{"functionCall": {"name": "add", "args": ARGUMENTS}}]},
        {"role": "user", "parts": [{"functionResponse": {"name": "add", "response": "ok"}}]},
    ],
}


@pytest.mark.parametrize("shape", SHAPES)
def test_each_frameworks_shape_gives_the_same_call(shape):
    for cell in (SHAPES[shape], json.dumps(SHAPES[shape])):
        (call,) = read_tool_calls(cell)
        assert (call.tool, call.arguments, call.result) == ("add", ARGUMENTS, "ok")


_KEYS = "role type content tool_calls function name arguments id parts function_call".split()  # noqa: SIM905
_WORDS = st.sampled_from(["user", "assistant", "tool", "tool_use", "{", "", None, 1])


@given(
    st.recursive(
        _WORDS,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(_KEYS), inner),
    )
)
def test_any_json_gives_calls_or_a_reason(data):
    try:
        assert all(isinstance(call.tool, str) for call in read_conversation([data])[1])
    except CaseError as error:
        assert "tool call" in str(error)
