"""Any table with a key and a score, in a format that cases can have."""

import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from seatrial.core.case import column_key
from seatrial.core.errors import BadInput, Problem
from seatrial.core.trace import Trace
from seatrial.core.util.text import as_text, quoted, yes_or_no
from seatrial.datasets.columns import landmarks, roles_of
from seatrial.datasets.formats.detect import case_file
from seatrial.datasets.formats.row import column_names, without_units_and_totals
from seatrial.result_logs.log import Entry, Log, by_path
from seatrial.result_logs.scores import ERRED, is_blank

SCORES = ("score", "pass", "passed", "correct", "is_correct", "success", "grade", "reward", "acc")
OUTPUTS = ("output", "response", "prediction", "completion", "actual_output", "answer")
REPEATS = ("epoch", "repeat", "trial", "seed")
_KEY = re.compile(r"\w+_(id|key|name)|name|case|test|task")
_GRADE = re.compile(r"(?i)\s*(pass|fail)(ed)?\s*")  # unlike true and false, these say which is good


def read(path: Path, columns: Mapping[str, str]) -> list[Log]:
    file = case_file(path)
    rows = list(file.rows(landmarks(*columns.values(), *SCORES)))
    if problems := [Problem(row.source, row.problem) for row in rows if row.problem]:
        raise BadInput.listing(problems)
    rows = list(without_units_and_totals(rows, file.notes))
    for row in rows:
        nested = (pair for column in row.values.items() for pair in by_path(*column))
        row.values = row.values | dict(nested)
    names = column_names(rows)
    own = {column_key(name): name for name in names}
    roles = {role: name for name, role in roles_of(names, columns, OUTPUTS, file.name).items()}
    ids = [name for key, name in own.items() if _KEY.fullmatch(key) and key != "run_id"]
    keyed_by = roles.get("row_key") or (ids[0] if len(ids) == 1 else roles.get("input"))
    if rows and keyed_by is None:
        raise BadInput(f"Which column of {path} is the key? Say --columns row_key={names[0]}")
    output, repeat = (next((own[n] for n in usual if n in own), "") for usual in (OUTPUTS, REPEATS))
    error, status = own.get("error", ""), own.get("status", "")
    taken = {*roles.values(), keyed_by, output, repeat, error}
    scored = {key: name for key, name in own.items() if name not in taken}
    entries, seen = [], dict[tuple[str, str], str]()
    copies = Counter[tuple[str, str]]()
    for row in rows:
        cell = row.values.get
        if not (key := as_text(cell(keyed_by or "")).strip()):
            raise BadInput(f"{row.source}: there is no {keyed_by}.")
        if (place := (key, as_text(cell(repeat)))) in seen and keyed_by == roles.get("input"):
            copies[place] += 1
            key += f" #{copies[place] + 1}"
        elif place in seen:
            raise BadInput(
                f"{row.source}: the same {keyed_by}, {quoted(key)}, as {seen[place]}. Number "
                "repeats in a column `repeat`, or name another key with --columns row_key=COLUMN."
            )
        seen[place], why = row.source, None
        if (said := cell(error)) and yes_or_no(said) is not False and not is_blank(said):
            why = as_text(said)
        elif ERRED.fullmatch(as_text(cell(status)).strip()):
            why = f"its status is {cell(status)}"
        asked, expected = (cell(roles.get(role, "")) for role in ("input", "expected"))
        scores = {score: (cell(name), "") for score, name in scored.items()}
        entries.append(Entry(key, asked, expected, row.values, Trace(cell(output)), scores, why))
    likely = [name for name in scored if name in SCORES]
    usual = likely[0] if len(likely) == 1 else None
    words = {(n, v) for e in entries for n, (v, _) in e.scores.items() if isinstance(v, str)}
    graded = {(name, True) for name, word in words if _GRADE.fullmatch(word)}
    return [Log(entries, usual_score=usual, directions=graded, notes=file.notes)]
