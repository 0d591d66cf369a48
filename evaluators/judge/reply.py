"""Reading a judge's reply. Whatever is in doubt is an error, never a verdict."""

import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from seatrial.core.spec.base import as_list
from seatrial.core.util.text import as_text, folded
from seatrial.evaluators.judge.prompt import FLAG, TEXT, Form

MAX_OPENING_BRACES = 500
LONGEST_MENDED = 20_000
_STATED = re.compile(r"""verdict\\?["']?\s*:\s*\\?["']?(\w+)(?=\\?["']|\s*[,}])""", re.IGNORECASE)
_IN_PROSE = re.compile(r"""verdict(?: is| should be|\**:)[ *"']+(\w+)""", re.IGNORECASE)
_FINDING = re.compile(r"""\b(score|supported|useful|evasive)["']?\s*:\s*["']?(\w+["']?\s*[,}]|)""")
_FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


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
    """`verdict` alone decides."""
    own, rest, may_mend = _own(reply, material, "verdict")
    if may_mend:
        own = _mended_grade(reply)
    if not own:
        raise Unreadable("it holds no verdict of the judge's own")
    grades = [_grade(found, verdicts) for found in own]
    said = _STATED.findall(rest) + _IN_PROSE.findall(rest)
    elsewhere = {word.lower() for word in said}.intersection(verdicts)
    if len({grade.verdict for grade in grades} | elsewhere) > 1:
        raise Unreadable("it holds verdicts that disagree")
    return grades[-1]


def read_form(reply: str, material: Collection[str], form: Form) -> Any:
    """The value of the form's key, with every field of it filled in."""
    own, rest, may_mend = _own(reply, material, form.key)
    if may_mend:  # mending must neither lose a finding nor make one up
        own = [found for found in _mended(reply) if form.key in found]
        own, rest = own if _findings(as_text(own)) == _findings(reply) else [], ""
    if not own:
        raise Unreadable(f'it holds no "{form.key}" of the judge\'s own')
    filled = [_filled(found[form.key], form.schema, form.key) for found in own]
    if any(other != filled[0] for other in filled) or _findings(rest):
        raise Unreadable("it holds more than one grade")
    return filled[0]


def _findings(text: str) -> list[tuple[str, str]]:
    return [(key, value.strip("\"',} \t\r\n")) for key, value in _FINDING.findall(text.lower())]


def _filled(value: Any, schema: dict[str, Any], name: str) -> Any:
    if "properties" in schema and isinstance(value, dict):
        fields = schema["properties"].items()
        return {key: _filled(value.get(key.lower()), each, key) for key, each in fields}
    if "items" in schema and isinstance(value, list):
        return [_filled(item, schema["items"], name) for item in value]
    if schema == TEXT and (isinstance(value, str) or name == "reason"):
        return as_text(value)
    allowed = _FLAGS if schema == FLAG else {str(point): point for point in schema.get("enum", ())}
    if (word := as_text(value).strip().lower().removesuffix(".0")) in allowed:
        return allowed[word]
    raise Unreadable(f'its "{name}" is {"missing" if value is None else "not as it was asked for"}')


def _own(reply: str, material: Collection[str], key: str) -> tuple[list[dict[str, Any]], str, bool]:
    """The judge's objects with this key, the rest of the reply, and whether it may be mended.

    An object that the graded material also holds is a quotation.
    """
    planted = "".join("".join(folded(text).split()) for text in material).replace("\\", "")
    quoted = [found for text in material for found, _ in _objects(text, key, nested=True)]
    objects = [pair for pair in _objects(reply, key, nested=False) if key in pair[0]]
    own = [
        found
        for found, raw in objects
        if found not in quoted and "".join(folded(raw).split()).replace("\\", "") not in planted
    ]
    for _, raw in objects:
        reply = reply.replace(raw, "")
    # Nothing is mended where the material uses the key, as it may have put an object there.
    return own, reply, not objects and not re.search(rf"{key}\W*:", planted)


def _mended_grade(reply: str) -> list[dict[str, Any]]:
    """Only if it spells out its verdict in full."""
    written = _braced(reply)
    stated = [word.lower() for word in _STATED.findall(written)]
    is_hedged = re.search(r"""verdict\W+\w+["']?\s*(?:[/|]|or\b)""", written, re.IGNORECASE)
    if len(stated) != 1 or is_hedged:
        return []
    return [item for item in _mended(reply) if as_text(item.get("verdict")).lower() == stated[0]]


def _braced(reply: str) -> str:
    return reply[max(reply.find("{"), 0) : reply.rfind("}") + 1]


def _mended(reply: str) -> list[dict[str, Any]]:
    """The objects that are nearly JSON, if they are closed."""
    written = _braced(reply)
    is_closed = written.count("{") <= written.count("}") and "{" not in reply.rpartition("}")[2]
    if not is_closed or len(written) > LONGEST_MENDED:
        return []
    import json_repair  # few runs need it

    try:
        mended = _decoder.decode(as_text([json_repair.loads(written)]))[0]
    except (ValueError, RecursionError):
        return []
    return [item for item in as_list(mended) if isinstance(item, dict)]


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
    """A key that is given two values has none."""
    found: dict[str, Any] = {}
    for key, value in pairs:
        if found.setdefault(key.lower(), value) not in [value]:
            found[key.lower()] = None
    return found


_decoder = json.JSONDecoder(strict=False, object_pairs_hook=_object)


def _objects(text: str, key: str, *, nested: bool) -> Iterator[tuple[dict[str, Any], str]]:
    """Each JSON object in the text, and its spelling, whatever prose or fences surround it."""
    if key not in text.lower():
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
