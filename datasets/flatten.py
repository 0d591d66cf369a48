"""Makes flat rows of promptfoo tests, fixtures, nested objects and other tools' shapes."""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NoReturn

from seatrial.core.spec.json_paths import ABSENT, at
from seatrial.core.util.json import decoded
from seatrial.core.util.text import did_you_mean, quoted
from seatrial.datasets.formats.promptfoo_asserts import NotCarried, SpecData
from seatrial.datasets.formats.promptfoo_tests import TestReader, as_test, is_promptfoo
from seatrial.datasets.formats.row import (
    INSPECT,
    LM_EVAL,
    PROMPTFOO,
    Row,
    column_names,
    results_are_not_cases,
    tool_that_logged,
    traces_are_not_cases,
)
from seatrial.datasets.formats.shapes import reshape, shape_of

FIXTURE_KEYS = ("candidate", "reference", "input")
_TRACE_MARKS = (
    {"resourceSpans"}, {"trace_id", "span_id", "attributes"}, {"traceId", "spanId"},
    {"context", "attributes", "start_time"}, {"observations", "timestamp", "projectId"},
    {"trace_id", "project_id", "parent_observation_id"}, {"traceID", "spans"}, {"resourceLogs"},
)  # fmt: skip
_PATHS_IN = {
    INSPECT: "output: output.choices[0].message.content",
    LM_EVAL: "--columns input=doc.question",
    PROMPTFOO: "--columns input=vars.question",
}


def flattened(
    rows: Sequence[Row],
    origin: str,
    columns: Mapping[str, str],
    outputs: Collection[str],
    folder: Path,
    notes: list[str],
) -> tuple[Sequence[Row], list[str], Mapping[str, str]]:
    """The flat rows, their columns' names, and `columns` with any roles that their shape gives."""
    names = column_names(rows)
    if any(marks <= set(names) for marks in _TRACE_MARKS):
        raise traces_are_not_cases(rows[0].source)
    if is_promptfoo(names, rows) and not tool_that_logged(names):
        reader = TestReader(folder, _refuse)
        rows = [flat for row in rows for flat in _flatten_test(row, reader)]
        notes += dict.fromkeys(reader.notes)
    elif "fixture" in names and any(_has_fixture(row) for row in rows):
        for row in (rows := list(rows)):
            row.problem = row.problem or _flatten_fixture(row)
    else:
        rows, names = _unnested(rows, names, columns, outputs, origin)
        if not (shape := shape_of(names, columns, outputs)):
            return rows, names, columns
        notes += reshape(rows := list(rows), names, shape)
        columns = {**shape.roles, **columns}
    return rows, column_names(rows), columns


def _refuse(written: SpecData, why: NotCarried, source: str) -> NoReturn:
    raise ValueError(
        f"this promptfoo check cannot be part of a case file: {why}. To convert the whole "
        "config: seatrial import promptfoo CONFIG"
    )


def _flatten_test(row: Row, reader: TestReader) -> list[Row]:
    if row.problem:
        return [row]
    try:
        return [Row(row.source, flat) for flat in reader.rows(as_test(row), row.source)]
    except ValueError as error:
        return [Row(row.source, {}, str(error))]
    except (AttributeError, TypeError):
        return [Row(row.source, {}, "this is not shaped like a promptfoo test.")]


def _has_fixture(row: Row) -> bool:
    fixture = row.values.get("fixture")
    return isinstance(fixture, dict) and ("candidate" in fixture or "reference" in fixture)


def _flatten_fixture(row: Row) -> str | None:
    values = row.values
    fixture = values.pop("fixture", None)
    if not isinstance(fixture, dict):
        return "every case of a strict suite needs a fixture: {candidate: ..., reference: ...}"
    for key in fixture:
        if key not in FIXTURE_KEYS:
            return f"unknown fixture key {quoted(key)}.{did_you_mean(key, FIXTURE_KEYS)}"
    name = values.pop("name", None) if "row_key" not in values else values["row_key"]
    if name is None or name == "":
        return "a case with a fixture needs a name."
    if fixture.get("candidate") is None:
        return "the fixture has no candidate."
    if "reference" in fixture and "expected" in values:
        return "give the fixture's reference or the case's expected, not both."
    values |= {"row_key": name, "candidate": fixture["candidate"]}
    values.setdefault("expected", fixture.get("reference"))
    values.setdefault("input", fixture.get("input"))
    return None


def _unnested(
    rows: Sequence[Row],
    names: list[str],
    columns: Mapping[str, str],
    outputs: Collection[str],
    origin: str,
) -> tuple[Sequence[Row], list[str]]:
    """Makes a column of each path that is named. Gives the rows and the columns' names."""
    if names in (["item"], ["item", "sample"]):  # as OpenAI's Evals API wraps a row
        rows = list(rows)
        for row in (row for row in rows if isinstance(row.values.get("item"), dict)):
            row.values = row.values.pop("item") | row.values
        names = column_names(rows)
    heads = {path: re.split(r"[.\[]", path)[0] for path in (*columns.values(), *outputs)}
    paths = [(path, head) for path, head in heads.items() if path not in names and head in names]
    for path, head in paths:
        for row in (rows := list(rows)):
            if (value := at({head: decoded(row.values.get(head))}, path, ABSENT)) is not ABSENT:
                row.values[path] = value
    is_inspects = "epoch" in names and at(rows[0].values, "output.choices") is not None
    tool = INSPECT if is_inspects else tool_that_logged(names)
    if tool and ("output" in outputs or not (columns or paths)):
        raise results_are_not_cases(origin, tool, _PATHS_IN[tool])
    return rows, column_names(rows) if paths else names
