"""Exported traces and conversations, read into what was observed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from seatrial.core.errors import BadInput, CaseError
from seatrial.core.spec.json import JsonArray, JsonFile
from seatrial.core.util.files import MAX_FILE_BYTES, reading
from seatrial.core.util.fingerprint import fingerprint
from seatrial.core.util.json import without
from seatrial.core.util.text import as_text
from seatrial.traces import conventions as payloads
from seatrial.traces.conventions import Message, messages_in, places_of, system_in
from seatrial.traces.messages import read_tool_calls
from seatrial.traces.observed import Observed
from seatrial.traces.span_tree import SpanTree
from seatrial.traces.spans import Span, documents_in, error_in, first, is_conversation, spans_in


def trace_documents(path: Path, name: str) -> Iterator[tuple[str, Any]]:
    """From JSON, JSON Lines, or objects one after another as the console exporter prints them."""
    with reading(path, MAX_FILE_BYTES, name):
        values = JsonFile(path.read_text(encoding="utf-8-sig"), name, MAX_FILE_BYTES).values()
    if len(values) == 1 and type(values[0]) is JsonArray and not first([*values[0], 0][0], "role"):
        values = values[0]
    return ((f"{name}, line {n}", value) for n, value in zip(values.lines, values, strict=True))


def observed_traces(documents: Iterable[tuple[str, Any]]) -> list[Observed]:
    """Documents are (source, parsed JSON). The spans of one trace may be spread over several."""
    traces: dict[str, dict[str, Span]] = defaultdict(dict)
    conversations: list[Observed] = []
    found, problems, source = [], [], ""
    # Exports are other programs' data, so any part may have an unforeseen shape.
    malformed = (AttributeError, TypeError, KeyError, ValueError, CaseError, RecursionError)
    for source, whole in documents:
        try:
            for document in documents_in(whole):
                if is_conversation(document):
                    conversations.append(_conversation(document, source))
                    continue
                for span in spans_in(document, source):
                    traces[span.trace_id][span.id] = span
        except BadInput as error:
            problems.append(str(error))
        except malformed as error:
            problems.append(f"{source}: this trace is malformed: {error}")
    for trace_id, spans in traces.items():
        try:
            found.append(SpanTree(spans).observed())
        except malformed as error:
            source = next(iter(spans.values())).source
            problems.append(f"{source}: the trace {trace_id} is malformed: {error}")
    if problems:
        raise BadInput.listing(problems)
    return [*found, *conversations]


def _conversation(document: dict[str, Any], source: str) -> Observed:
    request = document if "messages" in document else document["request"]
    if not (logged := messages_in(request["messages"])):
        raise BadInput(f"{source}: messages should be a list of objects with a role and content.")
    reply = first(document, "response", "completion") or {"choices": document.get("choices")}
    messages = [*logged, *_replies(reply)]
    answered = messages[: max(places_of(messages, "assistant"), default=len(messages) - 1) + 1]
    error = error_in(document) or error_in(reply)
    if error and messages[-1].get("role") != "assistant":
        answered = messages  # an earlier turn's answer is not this request's
    named = first(document, "trace_id", "id", "conversation_id")
    read = {"messages", "request", "response", "completion", "choices", "trace_id", "id", "model"}
    is_answered = not error or answered[-1].get("role") == "assistant"
    return Observed(
        trace_id=as_text(named).strip() or fingerprint(messages),
        input=payloads.question_in(answered),
        output=payloads.answer_in(answered) if is_answered else None,
        system=system_in(messages),
        tool_calls=read_tool_calls(messages) if places_of(messages, "assistant") else None,
        model=as_text(first(reply, "model") or request.get("model")) or None,
        error=error,
        attributes={k: v for k, v in document.items() if not isinstance(v, list | dict)},
        extras=without(document, *read, "error") | {"messages": messages},
        sources=(source,),
    )


def _replies(payload: Any) -> list[Message]:
    if isinstance(payload, str):
        return [{"role": "assistant", "content": payload}]
    return messages_in(payload) or []
