"""Blind sheets of answers for people to label."""

import getpass
from pathlib import Path
from typing import Annotated

from pydantic import Field
from rich.console import Console

from seatrial.core.spec.base import Names, Spec
from seatrial.core.spec.marks import Operation, Positional
from seatrial.core.util.text import counted
from seatrial.core.workspace import Workspace
from seatrial.judges.labels.draw import Drawn, draw_sheet
from seatrial.judges.labels.record import TakenBack, import_sheet
from seatrial.judges.labels.sheet import LabelSource
from seatrial.judges.text import corrected_rate_sentence
from seatrial.reports.terminal.console import line
from seatrial.store.runs import find_runs


class SampleLabels(Spec):
    """Draw cases at random, and write their answers to a sheet that hides target and grade."""

    runs: Annotated[Names, Positional] = Field(
        min_length=1, description="Run IDs, the baseline first, or a trial's ID."
    )
    size: int = Field(100, ge=2, le=100_000, description="Cases to draw. A correction needs 50.")
    out: str = Field("labels.csv", description="The sheet to write: .csv or .jsonl.")
    evaluator: str | None = Field(None, description="The judge to check, if there are several.")
    enrich: bool = Field(False, description="Draw up to half from what the judge failed.")
    seed: int | None = Field(None, description="Makes the draw repeatable.")


class ImportLabels(Spec):
    """Take back a labelled sheet. Rates and verdicts on its runs are corrected from then on."""

    sheet: Annotated[str, Positional] = Field(description="The sheet, as CSV, Excel or JSONL.")
    source: LabelSource = Field("human", description="Who gave the labels: human or model.")
    by: str | None = Field(None, min_length=1, description="Their name; by default, your login.")
    dataset: str | None = Field(None, description="Also add them to this reference set.")


def sample(workspace: Workspace, request: SampleLabels) -> Drawn:
    runs = {run.id: run for name in request.runs for run in find_runs(workspace, name)}
    return draw_sheet(
        workspace,
        list(runs.values()),
        Path(request.out).expanduser(),
        request.size,
        evaluator=request.evaluator,
        enriched=request.enrich,
        seed=request.seed,
    )


def take_back(workspace: Workspace, request: ImportLabels) -> TakenBack:
    path, by = Path(request.sheet).expanduser(), request.by or getpass.getuser()
    return import_sheet(workspace, path, request.source, by, request.dataset)


def show_drawn(console: Console, drawn: Drawn) -> None:
    answers, cases = counted(drawn.rows, "answer"), counted(drawn.cases, "case")
    line(console, f'Wrote {answers} to {cases} to {drawn.file}, to check "{drawn.judge}".', "bold")
    line(console, drawn.next_step)


def show_taken_back(console: Console, taken: TakenBack) -> None:
    empty = f", and {counted(taken.unlabelled, 'empty row')}" if taken.unlabelled else ""
    added = f" They are in the dataset {taken.dataset}." if taken.dataset else ""
    line(console, f"The sheet has {counted(taken.labels, 'label')}{empty}.{added}", "bold")
    rates = map(corrected_rate_sentence, taken.corrected_rates)
    for text in filter(None, [*rates, taken.next_step]):
        line(console, text)


OPERATIONS = [
    Operation("labels sample", SampleLabels, sample, show_drawn),
    Operation("labels import", ImportLabels, take_back, show_taken_back),
]
