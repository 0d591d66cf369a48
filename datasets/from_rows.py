"""From rows to cases, each with a stable key."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from seatrial.core.case import Case
from seatrial.core.errors import Problem
from seatrial.core.util.fingerprint import fingerprint
from seatrial.core.util.spool import Spool, spooled
from seatrial.core.util.text import counted, quoted
from seatrial.datasets.cells import RowReader
from seatrial.datasets.columns import (
    ColumnType,
    landmarks,
    roles_of,
)
from seatrial.datasets.files import FileColumn, listed, names_files
from seatrial.datasets.flatten import flattened
from seatrial.datasets.formats.detect import CaseFile, case_file
from seatrial.datasets.formats.row import (
    Row,
    without_units_and_totals,
)

AssertionCheck = Callable[[Iterable[dict[str, Any]]], Iterable[str]]  # gives what is wrong


@dataclass
class Imported:
    """The cases that could be read, and a line for each row that could not."""

    cases: Sequence[Case] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    cells: bool = False  # whether the format could hold nothing but text
    files: FileColumn | None = None  # if a column names images or PDFs; it has its own problems


def import_file(
    file: Path | CaseFile,
    columns: Mapping[str, str],
    outputs: Collection[str] = (),
    types: Mapping[str, ColumnType] = {},
    start: Path | None = None,
) -> Imported:
    opened = case_file(file) if isinstance(file, Path) else file
    rows = spooled(Row, opened.rows(landmarks(*columns.values(), *outputs)))
    folder = opened.path.parent
    imported = import_rows(rows, opened.name, columns, outputs, types, folder, start=start)
    imported.notes[:0] = opened.notes
    return imported


def import_rows(
    given: Iterable[Row],
    origin: str,
    columns: Mapping[str, str],
    outputs: Collection[str],
    types: Mapping[str, ColumnType] = {},
    folder: Path = Path(),
    check: AssertionCheck | None = None,
    start: Path | None = None,
) -> Imported:
    """`outputs` are columns of recorded answers, which are never taken for the reference.

    Files are read only with a `start`: the suite's folder, or the one that a command runs in.
    The rows are used up: each one's values become its case's columns, to halve the memory.
    A Spool gives copies, so each step that changes its rows first makes a list of them.
    """
    rows = given if isinstance(given, Sequence) else list(given)
    imported = Imported(cells=any(row.cells for row in rows[:1000]))
    rows = without_units_and_totals(rows, imported.notes)
    rows, names, columns = flattened(rows, origin, columns, outputs, folder, imported.notes)
    roles = roles_of(names, columns, outputs, origin)
    reader = RowReader(names, roles, outputs, types, origin)
    # Keys go by the files' names, so that a case whose image is edited is still that case.
    here = folder if start else None
    named = [listed(row.values.get(reader.files), here) for row in rows] if reader.files else []
    if start and any(names_files(names, folder) for names in named):
        imported.files = FileColumn(rows := list(rows), reader.files, folder, start)
    are_files = imported.files and not imported.files.may_be_data
    copies = Counter[str]()

    def cases() -> Iterator[Case]:
        firsts: dict[str, int] = {}
        for number, row in enumerate(rows):
            files = named[number] if imported.files else []
            try:
                case = reader.case(row, files if are_files else [])
            except ValueError as error:
                imported.problems.append(Problem(row.source, str(error)))
                continue
            if (key := case.row_key) in firsts and case.input is not None:
                with_files = fingerprint([files, case.input])
                if key in {fingerprint(case.input), with_files}:  # it was given no key
                    key = with_files if files else key
                    if key in firsts:
                        copies[key] += 1
                        key += f"-{copies[key] + 1}"
                    case = replace(case, row_key=key)
            if check and case.assertions:
                imported.problems += [Problem(row.source, why) for why in check(case.assertions)]
            if (first := firsts.setdefault(key, number)) == number:
                yield case
            else:
                same = f"key {quoted(key)}" if "row_key" in roles.values() else "values"
                why = f"the same {same} as {rows[first].source}. Remove one, or give each its own"
                imported.problems.append(Problem(row.source, f"{why} row_key."))

    imported.cases = Spool(Case, cases()) if isinstance(rows, Spool) else list(cases())
    if copies:
        imported.notes.append(
            f"The input of an earlier case is repeated in {counted(copies.total(), 'case')}. "
            "All are kept, and a verdict counts those that ask the same thing as one."
        )
    if reader.lists:
        imported.notes.append(
            f"In {counted(reader.lists, 'case')}, expected is a list of acceptable answers. "
            "To keep it as one text, declare its type: expected=text"
        )
    return imported
