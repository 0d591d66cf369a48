"""What a retriever found."""

import json
import math
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import Struct

from seatrial.core.errors import MissingEvidence
from seatrial.core.fingerprint import fingerprint
from seatrial.core.json_data import first_given
from seatrial.core.text import as_text, quoted, to_json

# The first of each that is present wins. The rest are LangChain's and LlamaIndex's spellings.
NAME_KEYS = ("document", "doc", "doc_id", "name", "source", "file_name", "id", "_id")
TEXT_KEYS = ("text", "content", "page_content")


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
    return "\n".join(
        f"<{tag} name={to_json(p.document).decode()}>\n{titled(p.title, p.text)}\n</{tag}>"
        for p in passages
    )


def distinct_documents(passages: Iterable[Passage]) -> list[str]:
    """Each document at the place of its first passage."""
    return list(dict.fromkeys(passage.document for passage in passages))


def parse_passages(given: Any) -> tuple[Passage, ...]:
    """A user's ranked list of document names, or of objects that name a document."""
    try:
        items = json.loads(given) if isinstance(given, str) else given
    except (ValueError, RecursionError):
        items = None
    if not isinstance(items, list | tuple):
        raise MissingEvidence(f"{quoted(given)} is not a list of documents or passages")
    return tuple(map(_passage, items))


def _passage(item: Any) -> Passage:
    if isinstance(item, Passage):
        return item
    fields = item if isinstance(item, dict) else {"document": item}
    if isinstance(metadata := fields.get("metadata"), dict):
        fields = metadata | {key: value for key, value in fields.items() if value is not None}
    name, score = first_given(fields, *NAME_KEYS), fields.get("score")
    if type(name) not in {str, int}:
        raise MissingEvidence(f'the passage {quoted(item)} has no "document" name')
    return Passage(
        as_text(name),
        as_text(first_given(fields, *TEXT_KEYS)),
        float(score) if isinstance(score, int | float) and math.isfinite(score) else None,
        as_text(fields.get("collection")) or None,
        as_text(fields.get("title")),
    )
