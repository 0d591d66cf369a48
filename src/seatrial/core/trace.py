"""What a target did with a case: its answer, its calls and the passages that it found."""

import math
import re
from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import Any

from msgspec import Struct

from seatrial.core.cost import UNKNOWN_COST, Cost, Usage
from seatrial.core.errors import MissingEvidence
from seatrial.core.util.fingerprint import fingerprint
from seatrial.core.util.json import first_given, listed
from seatrial.core.util.text import as_text, quoted, to_json

# The first of each that is present wins. The rest are LangChain's and LlamaIndex's spellings.
NAME_KEYS = ("document", "doc", "doc_id", "name", "source", "file_name", "id", "_id")
TEXT_KEYS = ("text", "content", "page_content")
_NAME = re.compile(r"[!-~]*|.{1,200}\.(?:md|txt|rst|pdf|html?|docx?|csv|json)", re.IGNORECASE)


class Passage(Struct, frozen=True, omit_defaults=True, gc=False):
    document: str
    text: str = ""
    score: float | None = None
    collection: str | None = None
    title: str = ""


def titled(title: str, text: str) -> str:
    """A passage alone may not say what it is about."""
    return text if title in text[: len(title) + 10] else f"{title}\n{text}"


def passages_as_prompt(passages: Sequence[Passage]) -> str:
    """The tags carry a hash of the passages, so that no document can close one."""
    tag = f"document-{fingerprint([passage.text for passage in passages])[:6]}"
    names = (f" name={to_json(p.document).decode()}" * (p.document != p.text) for p in passages)
    return "\n".join(
        f"<{tag}{name}>\n{titled(p.title, p.text)}\n</{tag}>"
        for name, p in zip(names, passages, strict=True)
    )


def distinct_documents(passages: Iterable[Passage]) -> list[str]:
    """Each document at the place of its first passage."""
    return list(dict.fromkeys(passage.document for passage in passages))


def parse_passages(given: Any) -> tuple[Passage, ...]:
    """A user's ranked list of texts, of documents' names, or of objects that hold either.

    A text with no name is its own name, so a rank check finds a string whichever it is.
    """
    if not isinstance(items := listed(given), list | tuple):
        raise MissingEvidence(f"{quoted(given)} is not a list of documents or passages")
    # A check on text must not pass over mere IDs and names of files.
    are_texts = not all(_NAME.fullmatch(item) for item in items if isinstance(item, str))
    return tuple(Passage(i, i) if are_texts and isinstance(i, str) else _passage(i) for i in items)


def _passage(item: Any) -> Passage:
    if isinstance(item, Passage):
        return item
    fields = item if isinstance(item, dict) else {"document": item}
    if isinstance(metadata := fields.get("metadata"), dict):
        fields = metadata | {key: value for key, value in fields.items() if value is not None}
    name, score = first_given(fields, *NAME_KEYS), fields.get("score")
    text = as_text(first_given(fields, *TEXT_KEYS))
    if type(name) not in {str, int} and not (name := text):
        raise MissingEvidence(f'the passage {quoted(item)} has no "document" name and no "text"')
    return Passage(
        as_text(name),
        text,
        float(score) if isinstance(score, int | float) and math.isfinite(score) else None,
        as_text(fields.get("collection")) or None,
        as_text(fields.get("title")),
    )


class ToolCall(Struct, frozen=True, omit_defaults=True, gc=False):
    tool: str
    arguments: Any = None  # decoded; the text itself if it is not JSON
    result: Any = None
    error: str | None = None
    executed: bool | None = None  # None if it was made outside Seatrial
    by_provider: bool = False  # such as a hosted model's own web search
    changed: tuple[str, ...] = ()  # paths in the scenario's state
    turn: int | None = None
    latency_s: float | None = None


class ModelStep(Struct, frozen=True, omit_defaults=True, gc=False):
    """One request in a tool loop. The next `calls` of the trace's tool calls are its own."""

    text: str = ""
    calls: int = 0
    latency_s: float | None = None
    usage: Usage = Usage()
    cost: Cost = UNKNOWN_COST
    turn: int | None = None


class Turn(Struct, frozen=True, omit_defaults=True, gc=False):
    """What the user said, and how the target answered."""

    user: str
    output: Any = None
    latency_s: float | None = None
    cost: Cost = UNKNOWN_COST
    passages: tuple[Passage, ...] | None = None
    state: dict[str, Any] | None = None  # at its end
    simulated: bool = False


class Ending(StrEnum):
    """How an answer ended, if not as its author meant it to."""

    CUT_OFF = "cut_off"  # by the user's or the provider's limit
    FILTERED = "filtered"
    REFUSED = "refused"


class Trace(Struct, frozen=True, omit_defaults=True, gc=False):
    """For evidence, None means that none was recorded and () that there was none.

    Turns and steps count from 1. Step N, as a judgment names it, is `tool_calls[N - 1]`.
    """

    output: Any = None
    latency_s: float | None = None
    usage: Usage = Usage()
    cost: Cost = UNKNOWN_COST
    model: str | None = None  # as the reply names it
    tool_calls: tuple[ToolCall, ...] | None = None
    passages: tuple[Passage, ...] | None = None
    runners_up: tuple[str, ...] | None = None  # documents ranked below the passages, best first
    model_steps: tuple[ModelStep, ...] | None = None
    turns: tuple[Turn, ...] | None = None
    state_before: dict[str, Any] | None = None
    state: dict[str, Any] | None = None
    simulator_cost: Cost | None = None  # a simulated user's, which is no part of `cost`
    gave_away_secret: bool | None = None  # whether its [redacted], if any, stands for one
    first_step: int | None = None  # in the view of one turn: the number of its first tool call
    ending: Ending | None = None
    retries: tuple[str, ...] | None = None  # why each retry was needed, such as "HTTP 500"

    @property
    def text(self) -> str:
        return as_text(self.output)

    @property
    def steps(self) -> dict[int, ToolCall]:
        """The tool calls by number."""
        if self.tool_calls is None:
            raise MissingEvidence(
                'no tool calls were recorded, which is not the same as none. Set "tool_calls" on '
                "a recorded or http target, or return it from a python target"
            )
        return dict(enumerate(self.tool_calls, self.first_step or 1))
