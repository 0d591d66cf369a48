"""Taking back a labelled sheet."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from msgspec import Struct

from seatrial.core.case import Case, column_key
from seatrial.core.errors import BadInput, Problem
from seatrial.core.qualification import Correction
from seatrial.core.run import Run
from seatrial.core.util.text import as_text, quoted
from seatrial.core.workspace import Workspace
from seatrial.datasets.edit import add_cases
from seatrial.datasets.formats.detect import read_rows
from seatrial.judges.labels.correction import corrected_rate
from seatrial.judges.labels.sheet import (
    EVIDENCE,
    Labels,
    Sheet,
    first_answers,
    judge_spec,
    sheet_row,
)
from seatrial.judges.reference_set import read_label, shown
from seatrial.judges.tables import LABELS, SHEETS
from seatrial.stats.correction import LEAST_LABELLED_CASES
from seatrial.store.runs import find_run


class TakenBack(Struct, frozen=True, kw_only=True):
    sheet: str
    labels: int
    unlabelled: int
    corrected_rates: tuple[Correction, ...]
    dataset: str | None
    next_step: str


def import_sheet(
    workspace: Workspace, path: Path, source: str, by: str, dataset: str | None = None
) -> TakenBack:
    """Only the columns id and label are read. An empty cell keeps any earlier label."""
    sheet, given = _read(workspace, path)
    if dataset and sheet.enriched:
        raise BadInput(
            "This sheet is richer in likely failures, so as a reference set it would misstate "
            "the judge's accuracy. Import it without --dataset."
        )
    earlier = LABELS.load(workspace, sheet=sheet.id)
    labels = (earlier[-1].labels if earlier else {}) | given
    runs = [find_run(workspace, run_id) for run_id in sheet.run_ids]
    cases = _labelled_cases(workspace, sheet, runs, labels)
    if dataset:
        add_cases(workspace, dataset, cases, "update")
    if not earlier or (earlier[-1].labels, earlier[-1].source) != (labels, source):
        contents = {case.row_key: shown(case, case["output"]) for case in cases}
        now = datetime.now(UTC)
        made = Labels(
            sheet=sheet.id, source=source, by=by, labels=labels, contents=contents, created_at=now
        )
        LABELS.save(workspace, made)
    rates = tuple(filter(None, (corrected_rate(workspace, run, sheet.judge) for run in runs)))
    next_step = ""
    if not rates:
        next_step = f"A correction needs labels on {LEAST_LABELLED_CASES} cases."
    elif len(runs) > 1:
        next_step = f"For the corrected verdict, run: seatrial compare {runs[0].id} {runs[1].id}"
    return TakenBack(
        sheet=sheet.id,
        labels=len(labels),
        unlabelled=len({item.id for item in sheet.items}) - len(labels),
        corrected_rates=rates,
        dataset=dataset,
        next_step=next_step,
    )


def _read(workspace: Workspace, path: Path) -> tuple[Sheet, dict[str, bool]]:
    sheets = {item.id: sheet for sheet in SHEETS.load(workspace) for item in sheet.items}
    problems, labels, found = [], dict[str, bool](), {}
    for row in read_rows(path, {"id", "label"}):
        values = {column_key(name): value for name, value in row.values.items()}
        item = as_text(values.get("id")).strip().lower()
        try:
            if row.problem or "id" not in values:
                raise ValueError(row.problem or 'a sheet has the columns "id" and "label".')
            if item not in sheets:
                raise ValueError(f"no sheet of this workspace has the id {quoted(item)}.")
            found[sheets[item].id] = sheets[item]
            label = read_label(values.get("label"))
            if label is not None and labels.setdefault(item, label) != label:
                raise ValueError(f"{item} has both labels, pass and fail.")
        except ValueError as error:
            problems.append(Problem(row.source, str(error)))
    if len(found) > 1:
        problems.append(
            Problem(str(path), f"it mixes the rows of {len(found)} sheets. Import each by itself.")
        )
    if not (problems or labels):
        problems.append(
            Problem(str(path), 'it has no labels. Write pass or fail in its column "label".')
        )
    if problems:
        raise BadInput.listing(problems, "Nothing was imported.")
    return found.popitem()[1], labels


def _labelled_cases(
    workspace: Workspace, sheet: Sheet, runs: Sequence[Run], labels: dict[str, bool]
) -> list[Case]:
    """As rows of a reference set, with the columns `output` and `label`."""
    items = {(item.run_id, item.row_key): item.id for item in sheet.items if item.id in labels}
    answers = {column_key(name) for run in runs for name in run.output_columns}
    answers |= {"output", "label", "turns", *EVIDENCE}
    turn, cases = judge_spec(workspace, runs[-1], sheet.judge).get("turn"), {}
    for case, results in first_answers(workspace, runs, sheet.row_keys):
        for result in results:
            if item := items.get((result.run_id, case.row_key)):
                row = sheet_row(case, result, turn) | {"label": "pass" if labels[item] else "fail"}
                columns = {k: v for k, v in case.columns.items() if column_key(k) not in answers}
                cases[item] = Case(
                    item,
                    row.pop("input"),
                    row.pop("expected"),
                    columns=columns | row,
                    synthetic=case.synthetic,
                    source=f"sheet {sheet.id}, case {case.row_key}",
                )
    return list(cases.values())
