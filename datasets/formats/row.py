"""A row of any case file."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from msgspec import Struct

from seatrial.core.errors import BadInput
from seatrial.core.util.text import as_text

INSPECT, LM_EVAL, PROMPTFOO = "Inspect", "lm-evaluation-harness", "promptfoo"
_TOTALS = re.compile(r"(?i)((grand )?totals?|sum|mean|average|avg|overall):? *\t\W*\d[\W\d]*")
_UNIT = re.compile(
    r"(?i)[mµn]?s|sec(ond)?s?|min(ute)?s?|h(ours)?|days|[%$€£#-]|usd|eur|gbp|[kmg]b|[kcm]?[gm]"
    r"|tokens|chars|words|count|points|text|str(ing)?|int|float|number|bool"
)
# The keys of a whole log, or of one of its results.
_LOG_MARKS = (
    (INSPECT, {"version", "status", "eval"}),
    (LM_EVAL, {"doc_id", "doc", "filtered_resps"}),
    (LM_EVAL, {"results", "configs"}),
    (PROMPTFOO, {"results", "config"}),
    (PROMPTFOO, {"results", "evalId"}),
    (PROMPTFOO, {"results", "stats"}),  # from its Node library
    (PROMPTFOO, {"promptIdx", "success"}),
)


class Row(Struct, gc=False):
    source: str
    values: dict[str, Any]
    problem: str | None = None
    cells: bool = False  # from a format in which every value is text
    semicolons: bool = False  # which a spreadsheet writes where the decimal mark is a comma


def column_names(rows: Iterable[Row]) -> list[str]:
    return list({name: None for row in rows for name in row.values})


def without_units_and_totals(rows: Sequence[Row], notes: list[str]) -> Sequence[Row]:
    """A sheet's first row may give each column's unit, and its last may sum up the others."""
    if len(rows) > 1 and rows[0].cells and len(first := rows[0].values) > 1:
        filled = {name: cell for name, value in first.items() if (cell := as_text(value).strip())}
        if filled and all(_is_unit(cell, name, rows[1:20]) for name, cell in filled.items()):
            notes.append(f"{rows[0].source} gives the columns' units, and was left out.")
            rows = rows[1:]
    cells = map(as_text, rows[-1].values.values()) if rows and rows[-1].cells else ()
    if _TOTALS.fullmatch("\t".join(cells).strip()):
        notes.append(f"{rows[-1].source} sums up the others, and was left out.")
        rows = rows[:-1]
    return rows


def _is_unit(cell: str, column: str, below: Sequence[Row]) -> bool:
    """A bare `s` or `-` may be a case's own text, unless it stands above numbers."""
    if cell[0] + cell[-1] in {"()", "[]"}:
        return bool(_UNIT.fullmatch(cell[1:-1]))
    are_numbers = all(re.fullmatch(r"[\W\d]*", as_text(row.values.get(column))) for row in below)
    return are_numbers and bool(_UNIT.fullmatch(cell))


def tool_that_logged(keys: Collection[str]) -> str | None:
    return next((tool for tool, marks in _LOG_MARKS if marks.issubset(keys)), None)


def results_are_not_cases(where: str, tool: str, paths: str = "") -> BadInput:
    return BadInput(
        f"{where}: these are results of {tool}. For a verdict on them: seatrial compare OLD NEW"
        + (f"\nTo read them as cases, name their parts by path, such as {paths}" * bool(paths))
    )


def traces_are_not_cases(where: str) -> BadInput:
    return BadInput(
        f"{where}: these are traces. To make cases of them: seatrial import traces FILE"
    )
