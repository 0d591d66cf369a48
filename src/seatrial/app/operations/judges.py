"""Judges: calibration, qualification, pairwise judging, and sheets for people to label."""

import getpass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field
from rich.console import Console

from seatrial.app.launch import MayUsePrefect, use_prefect
from seatrial.core.errors import BadInput
from seatrial.core.qualification import Qualification, QualificationState
from seatrial.core.spec.base import Names, Spec
from seatrial.core.spec.operation import Operation, Positional
from seatrial.core.util.text import as_text, counted, excerpt
from seatrial.core.workspace import Workspace
from seatrial.judges import qualification
from seatrial.judges import text as words
from seatrial.judges.calibrate import (
    CalibrationRequest,
    calibrate,
    conclude,
    find_calibration,
    prepare_jobs,
)
from seatrial.judges.in_suites import save_suite_judge, suite_judges
from seatrial.judges.labels import queue
from seatrial.judges.labels.draw import Drawn, draw_sheet
from seatrial.judges.labels.record import TakenBack, import_sheet
from seatrial.judges.labels.sheet import LabelSource
from seatrial.judges.pairwise import PairwiseRequest, judge_pairs
from seatrial.judges.qualification import saved_evaluator
from seatrial.judges.qualification_file import export_qualifications
from seatrial.judges.tables import Calibration, Ranking, labels_on
from seatrial.judges.text import corrected_rate_sentence
from seatrial.pipeline.status import heed_labels
from seatrial.reports.terminal.console import line, table
from seatrial.stats.preference import Pairwise
from seatrial.store.library import saved_names
from seatrial.store.runs import find_runs

DISAGREEMENTS_SHOWN = 5
COLOURS = {"qualified": "green", "failed": "red"}
NONE_SAVED = "No judge is saved. Save one with: seatrial evaluators push FILE"

Name = Annotated[str, Positional]


class Calibrate(MayUsePrefect, CalibrationRequest):
    """Measure saved evaluators against labelled answers, and rank them if there are several."""


class Deactivate(Spec):
    """Stop relying on a judge's qualification."""

    evaluator: Name = Field(description="As NAME, NAME@VERSION or SUITE/NAME.")
    by: str | None = Field(None, min_length=1, description="Who decides; by default, your login.")


class Activate(Deactivate):
    """Rely on a judge that has passed its calibration. Who decided, and when, is recorded."""

    days: int = Field(
        qualification.VALID_DAYS,
        ge=1,
        le=3650,
        description="It goes stale this long after calibration.",
    )


class ListJudges(Spec):
    """List each judge, saved or written in a suite that has run, with its standing."""


class ExportJudges(Spec):
    """Write the saved judges' qualifications to a file, for a suite's `qualifications`."""

    file: Name = Field(description="The JSON file to write.")


class ShowCalibration(Spec):
    """Show a stored calibration."""

    calibration: Name = Field(description="Its ID, or an evaluator's name for its latest.")


def run_calibration(workspace: Workspace, request: Calibrate) -> Calibration | Ranking:
    if use_prefect(workspace, temporary_server=request.prefect):
        from seatrial.flows import judges as flows
        from seatrial.tasks.support.states import as_run_of

        return as_run_of(flows.calibrate, lambda: flows.calibration_steps(request))
    jobs = prepare_jobs(workspace, request)
    found = [calibrate(workspace, request, job) for job in jobs]
    return conclude(workspace, found)


def activate(workspace: Workspace, request: Activate) -> Qualification:
    save_suite_judge(workspace, request.evaluator)
    identity = saved_evaluator(workspace, request.evaluator).identity
    return qualification.activate(
        workspace, identity, request.by or getpass.getuser(), request.days
    )


def deactivate(workspace: Workspace, request: Deactivate) -> Qualification:
    save_suite_judge(workspace, request.evaluator)
    identity = saved_evaluator(workspace, request.evaluator).identity
    return qualification.deactivate(workspace, identity, request.by or getpass.getuser())


def list_judges(workspace: Workspace, request: ListJudges) -> list[Qualification]:
    qualifications, found = qualification.Qualifications(workspace), []
    in_suites = {name: judge for name, (judge, _) in suite_judges(workspace).items()}
    for name in (name for name in saved_names(workspace, "evaluators") if name not in in_suites):
        try:
            identity = saved_evaluator(workspace, name).identity
        except BadInput as error:  # such as a file that has moved
            found.append(
                Qualification(
                    judge=name, version="", state=QualificationState.ABSENT, reason=str(error)
                )
            )
            continue
        if qualifications.is_judge(identity):
            found.append(qualifications.of(identity))
    known = {each.version for each in found}
    return found + [qualifications.of(j) for j in in_suites.values() if j.version not in known]


def export_judges(workspace: Workspace, request: ExportJudges) -> list[Qualification]:
    if not (found := [q for q in list_judges(workspace, ListJudges()) if q.version]):
        raise BadInput(NONE_SAVED)
    export_qualifications(workspace, {q.version for q in found}, Path(request.file).expanduser())
    return found


def stored_calibration(workspace: Workspace, request: ShowCalibration) -> Calibration:
    return find_calibration(workspace, request.calibration)


def pairwise(workspace: Workspace, request: PairwiseRequest) -> Pairwise:
    if use_prefect(workspace, temporary_server=False):
        from seatrial.flows import judges as flows
        from seatrial.tasks import judges as tasks
        from seatrial.tasks.support.states import as_run_of

        return as_run_of(flows.pairwise, lambda: tasks.judge_pairs(request))
    return judge_pairs(workspace, request)


def show_calibration(console: Console, found: Calibration | Ranking) -> None:
    if isinstance(found, Ranking):
        line(console, words.ranking_summary(found) + "\n", "bold")
        table(console, *words.agreement_grid(found.calibrations))
        line(console)
        for calibration in found.calibrations:
            line(console, f"  {calibration.judge}: {calibration.next_step}")
    else:
        line(console, found.summary, f"bold {COLOURS.get(found.status, 'yellow')}")
        line(console, found.next_step + "\n")
        for grid in (words.agreement_grid([found]), words.confusion_grid(found)):
            table(console, *grid)
            line(console)
        for fact in words.calibration_facts(found):
            line(console, f"  {fact}")
        _show_disagreements(console, found)
    line(console, f"  Report: {found.report}")


def _show_disagreements(console: Console, found: Calibration) -> None:
    if shown := found.disagreements[:DISAGREEMENTS_SHOWN]:
        line(console, f"\n  {len(shown)} of {len(found.disagreements):,} disagreements:")
        rows = (
            (
                d.row_key,
                "pass" if d.label else "fail",
                d.grade,
                excerpt(d.output, 50),
                excerpt(d.reason),
            )
            for d in shown
        )
        table(console, ("case", "label", "judge", "answer", "reason"), rows)
        line(console)


def show_qualification(console: Console, found: Qualification) -> None:
    line(console, words.qualification_sentence(found), COLOURS.get(found.state, "yellow"))
    if found.state is QualificationState.QUALIFIED and found.expires_at:
        line(
            console,
            f"Margins that rest on it are multiplied by {found.margin_factor:.2f}. "
            f"It goes stale on {found.expires_at:%Y-%m-%d}, or when the judge changes.",
        )


def show_judges(console: Console, found: list[Qualification]) -> None:
    if found:
        table(console, ("judge", "standing", ""), ((s.judge, s.state, s.reason) for s in found))
    else:
        line(console, NONE_SAVED)


def show_pairwise(console: Console, found: Pairwise) -> None:
    line(console, found.summary + "\n", "bold")
    table(console, *words.preference_grid(found))
    line(console)
    for fact in (*words.pairwise_facts(found), f"Report: {found.report}"):
        line(console, f"  {fact}")


class SampleLabels(Spec):
    """Draw cases at random, and write their answers to a sheet that hides target and grade."""

    runs: Annotated[Names, Positional] = Field(
        min_length=1, description="Run IDs, the baseline first, or a trial's ID."
    )
    size: int = Field(100, ge=2, le=100_000, description="Cases to draw. A correction needs 50.")
    output: str = Field(
        "labels.csv", description='The sheet to write: .csv or .jsonl, or "" for none.'
    )
    evaluator: str | None = Field(None, description="The judge to check, if there are several.")
    enrich: bool = Field(False, description="Draw up to half from what the judge failed.")
    seed: int | None = Field(None, description="Makes the draw repeatable.")


class ImportLabels(Spec):
    """Take back a labelled sheet. Rates and verdicts on its runs are corrected from then on."""

    sheet: Annotated[str, Positional] = Field(description="The sheet, as CSV, Excel or JSONL.")
    label_source: LabelSource = Field("human", description="Who gave the labels: human or model.")
    by: str | None = Field(None, min_length=1, description="Their name; by default, your login.")
    dataset: str | None = Field(None, description="Also add them to this reference set.")


class NextAnswer(Spec):
    """Show the next answer of a sheet that has no label, without its target or grade."""

    sheet: Name = Field(description="The sheet's ID.")
    by: str | None = Field(None, min_length=1, description="Who labels; by default, your login.")


class GiveLabel(NextAnswer):
    """Label one answer of a sheet, and show the next."""

    answer: Name = Field(description="The answer's ID.")
    label: Annotated[Literal["pass", "fail"], Positional] = Field(description="pass or fail.")
    label_source: LabelSource = Field("human", description="Who gave the label: human or model.")


def next_answer(workspace: Workspace, request: NextAnswer) -> queue.Labelling:
    sheet = queue.find_sheet(workspace, request.sheet)
    item = queue.next_item(workspace, sheet, request.by or getpass.getuser())
    shown = queue.blind_answer(workspace, sheet, item) if item else {}
    done = len(labels_on(workspace, sheet.id))
    return queue.Labelling(
        sheet=sheet.id, labelled=done, answers=len(sheet.ids), id=item, shown=shown
    )


def give_label(workspace: Workspace, request: GiveLabel) -> queue.Labelling:
    sheet, by = queue.find_sheet(workspace, request.sheet), request.by or getpass.getuser()
    passes = request.label == "pass"
    queue.give_label(workspace, sheet, request.answer, request.label_source, by, label=passes)
    now = next_answer(workspace, request)
    if now.labelled == now.answers:
        heed_labels(workspace, sheet.run_ids[-1])
    return now


def show_labelling(console: Console, found: queue.Labelling) -> None:
    line(console, f"{found.labelled:,} of {counted(found.answers, 'answer')} labelled.", "bold")
    for name, value in found.shown.items():
        line(console, f"{name}: {as_text(value)}")
    if found.id:
        line(console, f"Label it: seatrial labels give {found.sheet} {found.id} pass (or fail)")


def sample(workspace: Workspace, request: SampleLabels) -> Drawn:
    runs = {run.id: run for name in request.runs for run in find_runs(workspace, name)}
    return draw_sheet(
        workspace,
        list(runs.values()),
        Path(request.output).expanduser() if request.output else None,
        request.size,
        evaluator=request.evaluator,
        enriched=request.enrich,
        seed=request.seed,
    )


def take_back(workspace: Workspace, request: ImportLabels) -> TakenBack:
    path, by = Path(request.sheet).expanduser(), request.by or getpass.getuser()
    taken = import_sheet(workspace, path, request.label_source, by, request.dataset)
    heed_labels(workspace, queue.find_sheet(workspace, taken.sheet).run_ids[-1])
    return taken


def show_drawn(console: Console, drawn: Drawn) -> None:
    answers, cases = counted(drawn.rows, "answer"), counted(drawn.cases, "case")
    where = drawn.file or f"the sheet {drawn.sheet}"
    line(console, f'Wrote {answers} to {cases} to {where}, to check "{drawn.judge}".', "bold")
    line(console, drawn.next_step)


def show_taken_back(console: Console, taken: TakenBack) -> None:
    empty = f", and {counted(taken.unlabelled, 'empty row')}" if taken.unlabelled else ""
    added = f" They are in the dataset {taken.dataset}." if taken.dataset else ""
    line(console, f"The sheet has {counted(taken.labels, 'label')}{empty}.{added}", "bold")
    rates = map(corrected_rate_sentence, taken.corrected_rates)
    for text in filter(None, [*rates, taken.next_step]):
        line(console, text)


OPERATIONS = [
    Operation("judges calibrate", Calibrate, run_calibration, show_calibration),
    Operation("judges activate", Activate, activate, show_qualification),
    Operation("judges deactivate", Deactivate, deactivate, show_qualification),
    Operation("judges list", ListJudges, list_judges, show_judges),
    Operation("judges export", ExportJudges, export_judges, show_judges),
    Operation("judges show", ShowCalibration, stored_calibration, show_calibration),
    Operation("judges pairwise", PairwiseRequest, pairwise, show_pairwise),
    Operation("labels sample", SampleLabels, sample, show_drawn),
    Operation("labels next", NextAnswer, next_answer, show_labelling),
    Operation("labels give", GiveLabel, give_label, show_labelling),
    Operation("labels import", ImportLabels, take_back, show_taken_back),
]
