"""The types of a dataset's columns: declared ones are enforced, the others are observed."""

import math
import re
from collections.abc import Iterable
from typing import Any, Literal

from seatrial.core.case import Case
from seatrial.core.text import as_text, quoted, yes_or_no
from seatrial.datasets.json_files import json_or_text, parse_json

ColumnType = Literal["text", "integer", "number", "boolean", "list", "json"]

_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_WHOLE = re.compile(r"([-+]?[0-9]{1,100})(\.0*)?")
_NAMES: dict[type, ColumnType] = {
    str: "text", int: "integer", float: "number", bool: "boolean", list: "list",
}  # fmt: skip
_EXAMPLES = {
    "integer": "a whole number such as 1200",
    "number": "a number such as 1200.5",
    "boolean": "true or false",
    "list": 'a JSON list such as ["a", "b"]',
    "text": "text",
}


def converted(value: Any, kind: ColumnType, column: str, *, cell: bool) -> Any:
    """Raises ValueError. A value that is already of the type is left as it is."""
    if value is None or (kind == "text" and isinstance(value, str)):
        return value
    text = as_text(value).strip()
    if kind == "json":
        try:
            return (parse_json(text) if text else None) if cell else value
        except ValueError:
            return value
    if not text:
        return None
    if kind == "text" and not isinstance(value, dict | list):
        return text
    if kind == "integer" and (whole := _WHOLE.fullmatch(text)):
        return int(whole[1])
    if kind == "number" and _NUMBER.fullmatch(text) and math.isfinite(float(text)):
        return int(text) if text.lstrip("+-").isdigit() else float(text)
    if kind == "boolean" and (flag := yes_or_no(text)) is not None:
        return flag
    if kind == "list" and isinstance(items := json_or_text(value), list):
        return items
    raise ValueError(f"{column} should be {_EXAMPLES[kind]}; got {quoted(value)}.")


def observed_types(cases: Iterable[Case]) -> dict[str, ColumnType]:
    """A column that holds several kinds of value is `json`."""
    shapes = dict.fromkeys(
        (type(c.input), type(c.expected), *c.columns, *map(type, c.columns.values())) for c in cases
    )
    seen: dict[str, set[ColumnType]] = {}
    for shape in shapes:
        count = len(shape) // 2 - 1
        names, kinds = ("input", "expected", *shape[2 : 2 + count]), shape[:2] + shape[2 + count :]
        for name, kind in zip(names, kinds, strict=True):
            found = seen.setdefault(str(name), set())
            if isinstance(kind, type) and kind is not type(None):
                found.add(_NAMES.get(kind, "json"))
    return {name: _widest(kinds) for name, kinds in seen.items()}


def _widest(kinds: set[ColumnType]) -> ColumnType:
    if len(kinds) <= 1:
        return next(iter(kinds), "text")
    return "number" if kinds == {"integer", "number"} else "json"
