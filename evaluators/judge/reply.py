"""Reading a judge's reply. Whatever is in doubt is an error, never a verdict."""

import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from seatrial.core.spec.base import as_list
from seatrial.core.util.text import as_text, folded

MAX_OPENING_BRACES = 500
LONGEST_MENDED = 20_000
_STATED = re.compile(r"""verdict\\?["']?\s*:\s*\\?["']?(\w+)(?=\\?["']|\s*[,}])""", re.IGNORECASE)
_IN_PROSE = re.compile(r"""verdict(?: is| should be|\**:)[ *"']+(\w+)""", re.IGNORECASE)


class Unreadable(Exception):
    pass


@dataclass(frozen=True)
class Grade:
    verdict: str
    reason: str
    confidence: float | None


def read_grade(
    reply: str, material: Collection[str], verdicts: tuple[str, ...] = ("pass", "fail")
) -> Grade:
    """`verdict` alone decides. An object that the graded material also holds is a quotation."""
    planted = "".join("".join(folded(text).split()) for text in material).replace("\\", "")
    quoted = [found for text in material for found, _ in _objects(text, nested=True)]
    objects = [pair for pair in _objects(reply, nested=False) if "verdict" in pair[0]]
    own = [
        found
        for found, raw in objects
        if found not in quoted and "".join(folded(raw).split()).replace("\\", "") not in planted
    ]
    rest = reply
    for _, raw in objects:
        rest = rest.replace(raw, "")
    # Nothing is mended where the material speaks of a verdict, as it may have put one there.
    if not objects and not re.search(r"verdict\W*:", planted):
        own = _mended(reply)
    if not own:
        raise Unreadable("it holds no verdict of the judge's own")
    grades = [_grade(found, verdicts) for found in own]
    said = _STATED.findall(rest) + _IN_PROSE.findall(rest)
    elsewhere = {word.lower() for word in said}.intersection(verdicts)
    if len({grade.verdict for grade in grades} | elsewhere) > 1:
        raise Unreadable("it holds verdicts that disagree")
    return grades[-1]


def _mended(reply: str) -> list[dict[str, Any]]:
    """The object that is nearly JSON, if it is closed and spells out its verdict in full."""
    written = reply[max(reply.find("{"), 0) : reply.rfind("}") + 1]
    stated = [word.lower() for word in _STATED.findall(written)]
    is_closed = written.count("{") <= written.count("}") and "{" not in reply.rpartition("}")[2]
    is_hedged = re.search(r"""verdict\W+\w+["']?\s*(?:[/|]|or\b)""", written, re.IGNORECASE)
    if len(stated) != 1 or is_hedged or not is_closed or len(written) > LONGEST_MENDED:
        return []
    import json_repair  # few runs need it

    try:
        mended = json_repair.loads(written)
    except (ValueError, RecursionError):
        return []
    found = (_object(list(item.items())) for item in as_list(mended) if isinstance(item, dict))
    return [item for item in found if as_text(item.get("verdict")).lower() == stated[0]]


def _grade(found: dict[str, Any], verdicts: tuple[str, ...]) -> Grade:
    verdict, confidence = as_text(found["verdict"]).strip().lower(), found.get("confidence")
    if verdict not in verdicts:
        raise Unreadable(f"its verdict is not {' or '.join(verdicts)}")
    if isinstance(confidence, str) and re.fullmatch(r"\d*\.?\d+", confidence):
        confidence = float(confidence)
    is_number = type(confidence) in {int, float}
    if confidence is not None and not (is_number and 0 <= confidence <= 1):
        raise Unreadable("its confidence is not a number from 0 to 1")
    reason = as_text(found.get("reason", found.get("reasoning")))
    return Grade(verdict, reason, None if confidence is None else float(confidence))


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = {key.lower(): value for key, value in pairs}
    if len({as_text(value) for key, value in pairs if key.lower() == "verdict"}) > 1:
        found["verdict"] = None
    return found


_decoder = json.JSONDecoder(strict=False, object_pairs_hook=_object)


def _objects(text: str, *, nested: bool) -> Iterator[tuple[dict[str, Any], str]]:
    """Each JSON object in the text, and its spelling, whatever prose or fences surround it."""
    if "verdict" not in text.lower():
        return
    end = 0
    braces = (index for index, character in enumerate(text) if character == "{")
    for start in islice(braces, MAX_OPENING_BRACES):
        if nested or start >= end:
            try:
                found, end = _decoder.raw_decode(text, start)
            except (ValueError, RecursionError):
                continue
            yield found, text[start:end]
