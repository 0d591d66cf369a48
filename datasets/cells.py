"""Reads the cells of one flat row as a case: its roles, its declared types and its key."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from seatrial.core.case import FILES, Case, column_key
from seatrial.core.errors import BadInput
from seatrial.core.spec.base import as_list
from seatrial.core.spec.json import json_or_text, parse_json
from seatrial.core.util.fingerprint import fingerprint
from seatrial.core.util.json import listed as as_printed
from seatrial.core.util.json import without
from seatrial.core.util.text import as_text, did_you_mean, quoted, yes_or_no
from seatrial.datasets.columns import (
    TWO_WAYS,
    USUAL_NAMES,
    ColumnType,
    converted,
)
from seatrial.datasets.formats.row import (
    Row,
)

MAX_KEY_CHARACTERS = 1000
_DECIMAL_COMMA = re.compile(r"\s*[-+]?[0-9]+(\.[0-9]{3})*,[0-9]+\s*")
_SCENARIO = ("turns", "simulated_user")
_NO_COLUMNS: dict[str, Any] = {}


class RowReader:
    def __init__(
        self,
        names: list[str],
        roles: dict[str, str],
        outputs: Collection[str],
        types: Mapping[str, ColumnType],
        origin: str,
    ) -> None:
        self._roles = list(roles.items())
        self._aliases = {column_key(n): role for n, role in roles.items() if column_key(n) != role}
        self._outputs = set(map(column_key, outputs))
        self._has_inputs = "input" in roles.values()
        self._types: list[tuple[str, ColumnType]] = []
        for column, kind in types.items():
            found = [n for n in names if roles.get(n) == column]
            found = found or [n for n in names if column_key(n) == column_key(column)]
            if names and not found and column not in USUAL_NAMES:
                hint = did_you_mean(column, names)
                raise BadInput(f"{origin} has no column {quoted(column)} to give a type.{hint}")
            self._types += [(name, kind) for name in found]
        self._typed_roles = {roles.get(name) for name, _ in self._types}
        self.lists = 0
        taken = {*roles, *(name for name, kind in self._types if kind != "list")}
        free = (n for n in names if n not in taken and column_key(n) not in self._outputs)
        self.files = next((name for name in free if column_key(name) == FILES), "")

    def case(self, row: Row, files: list[Any]) -> Case:
        if row.problem:
            raise ValueError(row.problem)
        columns = row.values
        for name, kind in self._types:
            if name in columns:
                if row.semicolons and kind in {"number", "integer"}:
                    columns[name] = _with_decimal_point(columns[name])
                columns[name] = converted(columns[name], kind, name, cell=row.cells)
        given: dict[str, Any] = {}
        for name, role in self._roles:
            value = columns.pop(name, None)
            if value is None or (type(value) is str and (not value or value.isspace())):
                continue
            if role in given:
                raise ValueError(f"{role} is given twice, in different spellings.")
            given[role] = value
        asked, expected = given.get("input"), given.get("expected")
        if row.cells:
            if type(asked) is str and asked[0] == "[" and "input" not in self._typed_roles:
                asked = _messages(asked)
            if type(expected) is str and expected[0] == "[" and "expected" not in self._typed_roles:
                expected = _answers(expected)
                self.lists += type(expected) is list
            if row.semicolons and "expected" not in self._typed_roles:
                mend = "Declare its type: expected=number for decimal commas, or expected=text"
                _refuse_two_ways(expected, mend)
        key = given.get("row_key")
        return Case(
            self._derived_key(asked, columns, files) if key is None else _key(key),
            asked,
            expected,
            _assertions(given["assertions"]) if "assertions" in given else (),
            columns or _NO_COLUMNS,
            self._aliases,
            "synthetic" in given and _flag(given["synthetic"]),
            row.source,
        )

    def _derived_key(self, asked: Any, columns: dict[str, Any], files: list[Any]) -> str:
        if files:
            return fingerprint([files, asked or self._facts(without(columns, FILES))])
        if asked is not None:
            return fingerprint(asked)
        if facts := self._facts(columns):
            return fingerprint(facts)
        raise ValueError(
            "the case has no input and no row_key."
            + ("" if self._has_inputs else " Name their columns: {input: ..., row_key: ...}")
        )

    def _facts(self, columns: dict[str, Any]) -> dict[str, str]:
        """With no input column, a case is its variables. A scenario is its turns."""
        facts = {column_key(name): as_text(value) for name, value in columns.items()}
        facts = {name: text for name, text in facts.items() if text and name not in self._outputs}
        scenario = {name: facts[name] for name in _SCENARIO if name in facts}
        return scenario or ({} if self._has_inputs else facts)


def _key(given: Any) -> str:
    if type(given) is not str:
        if isinstance(given, dict | list):
            raise ValueError(f"row_key should be a text or a number; got {quoted(given)}.")
        given = as_text(given)
    if len(given) > MAX_KEY_CHARACTERS:
        raise ValueError(f"row_key is longer than the limit of {MAX_KEY_CHARACTERS:,} characters.")
    return str.strip(given)


def _flag(given: Any) -> bool:
    if (flag := yes_or_no(given)) is None:
        raise ValueError(f"synthetic should be true or false; got {quoted(given)}.")
    return flag


def _messages(cell: str) -> Any:
    value = as_printed(json_or_text(cell))
    return value if Case("", value).is_conversation else cell


def _answers(cell: str) -> Any:
    value = as_printed(in_json := json_or_text(cell))
    is_texts = isinstance(value, list) and value and all(isinstance(item, str) for item in value)
    if is_texts and in_json is cell:  # as pandas writes a list, and as a program prints one
        raise ValueError(
            f"expected is {quoted(cell)}, which may be one answer or a list of acceptable ones. "
            "Declare its type: expected=text or expected=list"
        )
    return value if is_texts else cell


def _with_decimal_point(cell: Any) -> Any:
    if _DECIMAL_COMMA.fullmatch(as_text(cell)):
        return cell.replace(".", "").replace(",", ".")
    _refuse_two_ways(cell, "Write it with no point, and with a comma before any decimals.")
    return cell


def _refuse_two_ways(cell: Any, mend: str) -> None:
    if TWO_WAYS.fullmatch(text := as_text(cell).strip()):
        whole, rest = re.split("[.,]", text)
        raise ValueError(
            f"in a file with semicolons, {text} may be {float(f'{whole}.{rest}'):g} or "
            f"{whole}{rest}. {mend}"
        )


def _assertions(given: Any) -> tuple[dict[str, Any], ...]:
    try:
        specs = parse_json(given) if isinstance(given, str) else given
    except ValueError:
        specs = given
    specs = () if specs is None else tuple(as_list(specs))
    if not all(isinstance(spec, dict) for spec in specs):
        example = 'a JSON list such as [{"type": "contains", "text": "refund"}]'
        raise ValueError(f"assertions should be {example}; got {quoted(given)}.")
    return specs
