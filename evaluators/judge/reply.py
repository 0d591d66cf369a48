"""Reading a judge's reply. Whatever is in doubt is an error, never a verdict."""

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from seatrial.core.util.text import as_text, folded

MAX_OPENING_BRACES = 500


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
    own = [
        found
        for found, raw in _objects(reply, nested=False)
        if "verdict" in found
        and found not in quoted
        and "".join(folded(raw).split()).replace("\\", "") not in planted
    ]
    if not own:
        raise Unreadable("it holds no verdict of the judge's own")
    grades = [_grade(found, verdicts) for found in own]
    if len({grade.verdict for grade in grades}) > 1:
        raise Unreadable("it holds verdicts that disagree")
    return grades[-1]


def _grade(found: dict[str, Any], verdicts: tuple[str, ...]) -> Grade:
    verdict, confidence = as_text(found["verdict"]).strip().lower(), found.get("confidence")
    if verdict not in verdicts:
        raise Unreadable(f"its verdict is not {' or '.join(verdicts)}")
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
