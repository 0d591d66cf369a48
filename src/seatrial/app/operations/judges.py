"""Judges: calibration, qualification and pairwise judging."""

import getpass
from typing import Annotated

from pydantic import Field
from rich.console import Console

from seatrial.app.launch import MayUsePrefect, use_prefect
from seatrial.core.errors import BadInput
from seatrial.core.qualification import Qualification, QualificationState
from seatrial.core.spec.base import Spec
from seatrial.core.spec.marks import Operation, Positional
from seatrial.core.util.text import excerpt
from seatrial.core.workspace import Workspace
from seatrial.judges import calibrate as calibrating
from seatrial.judges import qualification
from seatrial.judges import text as grids
from seatrial.judges import text as words
from seatrial.judges.calibrate import CalibrationRequest, prepare_jobs
from seatrial.judges.identity import saved_evaluator
from seatrial.judges.pairwise import PairwiseRequest, judge_pairs
from seatrial.judges.tables import Calibration, Ranking
from seatrial.reports.terminal.console import line, table
from seatrial.stats.preference import Pairwise
from seatrial.store.library import saved_names

DISAGREEMENTS_SHOWN = 5
COLOURS = {"qualified": "green", "failed": "red"}

Name = Annotated[str, Positional]


class Calibrate(MayUsePrefect, CalibrationRequest):
    """Measure saved evaluators against labelled answers, and rank them if there are several."""


class Deactivate(Spec):
    """Stop relying on a judge's qualification."""

    evaluator: Name = Field(description="A saved evaluator, as NAME or NAME@VERSION.")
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
    """List each saved judge with its standing."""


class ShowCalibration(Spec):
    """Show a stored calibration."""

    calibration: Name = Field(description="Its ID, or an evaluator's name for its latest.")


def calibrate(workspace: Workspace, request: Calibrate) -> Calibration | Ranking:
    if use_prefect(workspace, temporary_server=request.prefect):
        from seatrial.flows import judges as flows
        from seatrial.tasks.support.states import as_run_of

        return as_run_of(flows.calibrate, lambda: flows.calibration_steps(request))
    jobs = prepare_jobs(workspace, request)
    found = [calibrating.calibrate(workspace, request, job) for job in jobs]
    return calibrating.conclude(workspace, found)


def activate(workspace: Workspace, request: Activate) -> Qualification:
    identity = saved_evaluator(workspace, request.evaluator).identity
    return qualification.activate(
        workspace, identity, request.by or getpass.getuser(), request.days
    )


def deactivate(workspace: Workspace, request: Deactivate) -> Qualification:
    identity = saved_evaluator(workspace, request.evaluator).identity
    return qualification.deactivate(workspace, identity, request.by or getpass.getuser())


def list_judges(workspace: Workspace, request: ListJudges) -> list[Qualification]:
    qualifications, found = qualification.Qualifications(workspace), []
    for name in saved_names(workspace, "evaluators"):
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
    return found


def stored_calibration(workspace: Workspace, request: ShowCalibration) -> Calibration:
    return calibrating.find_calibration(workspace, request.calibration)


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
        table(console, *grids.agreement_grid(found.calibrations))
        line(console)
        for calibration in found.calibrations:
            line(console, f"  {calibration.judge}: {calibration.next_step}")
    else:
        line(console, found.summary, f"bold {COLOURS.get(found.status, 'yellow')}")
        line(console, found.next_step + "\n")
        for grid in (grids.agreement_grid([found]), grids.confusion_grid(found)):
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
        line(console, "No judge is saved. Save one with: seatrial evaluators push FILE")


def show_pairwise(console: Console, found: Pairwise) -> None:
    line(console, found.summary + "\n", "bold")
    table(console, *grids.preference_grid(found))
    line(console)
    for fact in (*words.pairwise_facts(found), f"Report: {found.report}"):
        line(console, f"  {fact}")


OPERATIONS = [
    Operation("judges calibrate", Calibrate, calibrate, show_calibration),
    Operation("judges activate", Activate, activate, show_qualification),
    Operation("judges deactivate", Deactivate, deactivate, show_qualification),
    Operation("judges list", ListJudges, list_judges, show_judges),
    Operation("judges show", ShowCalibration, stored_calibration, show_calibration),
    Operation("judges pairwise", PairwiseRequest, pairwise, show_pairwise),
]
