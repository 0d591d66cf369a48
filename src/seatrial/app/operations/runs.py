"""Reading stored runs, and following one from any process."""

from typing import Annotated

from pydantic import Field
from rich.console import Console

from seatrial.analysis.browse import (
    CaseHistory,
    broken_cases,
    case_history,
    keys_with,
    one_case,
    page_of,
)
from seatrial.core.errors import BadInput
from seatrial.core.outcome import Outcome
from seatrial.core.result import Status
from seatrial.core.run import Run
from seatrial.core.spec.base import Spec
from seatrial.core.spec.operation import Operation, Positional
from seatrial.core.util.text import excerpt, quoted
from seatrial.core.workspace import Workspace
from seatrial.pipeline import liveness
from seatrial.pipeline.liveness import record_deaths
from seatrial.pipeline.status import Underway, result_of
from seatrial.reports.export import Exports
from seatrial.reports.format import moment
from seatrial.reports.terminal.console import line, show_outcome, table
from seatrial.reports.terminal.runs import RunDetail, show_detail, show_runs
from seatrial.store.runs import find_run, find_trial, list_runs

CANCEL_WAIT_S = 10.0


class ListRuns(Spec):
    """List runs, newest first."""

    suite: str | None = Field(None, description="Only this suite's, by name.")
    limit: int = Field(20, ge=1, description="The most to list.")


class ShowRun(Spec):
    """Show a run's totals and results, failures first, or all of one case."""

    run: Annotated[str, Positional] = Field(description="A run ID.")
    row_key: Annotated[str | None, Positional] = Field(None, description="One case's key.")
    case: str | None = Field(None, description="The same as ROW_KEY.")
    status: Status | None = Field(None, description="Only results that pass, fail or error.")
    broke: bool = Field(False, description="Only what broke against the baseline, by group.")
    limit: int = Field(20, ge=1, description="The most cases to show.")
    offset: int = Field(0, ge=0, description="How many cases to skip.")


class ShowHistory(Spec):
    """Show how one case fared in a suite's runs, newest first."""

    suite: Annotated[str, Positional] = Field(description="The suite's name.")
    row_key: Annotated[str, Positional] = Field(description="The case's key.")
    limit: int = Field(20, ge=1, description="The most runs to look in.")
    offset: int = Field(0, ge=0, description="How many runs to skip.")


def history(workspace: Workspace, request: ShowHistory) -> CaseHistory:
    end = request.offset + request.limit
    if not (runs := list_runs(workspace, end + 1, True, suite=request.suite)):
        raise BadInput(f"No suite {quoted(request.suite)} has run. Try: seatrial runs list")
    answers = case_history(workspace, runs[request.offset : end], request.row_key)
    asked = (run for run in runs if answers and run.id == answers[0].run_id)
    case = next((one_case(workspace, run, request.row_key).case for run in asked), None)
    return CaseHistory(case, answers, end if runs[end:] else None)


def show_history(console: Console, found: CaseHistory) -> None:
    rows = (
        (a.run_id, moment(a.started_at), a.target, a.status, excerpt(a.output))
        for a in found.answers
    )
    table(console, ("run", "started", "target", "result", "answer"), rows)


def recent_runs(workspace: Workspace, request: ListRuns) -> list[Run]:
    record_deaths(workspace)
    wanted = {"suite": request.suite} if request.suite else {}
    return list_runs(workspace, request.limit, True, **wanted)


def run_detail(workspace: Workspace, request: ShowRun) -> RunDetail:
    record_deaths(workspace)
    run = find_run(workspace, request.run)
    if (row_key := request.row_key or request.case) is not None:
        return one_case(workspace, run, row_key)
    if request.broke:
        return broken_cases(workspace, run, request.offset, request.limit)
    keys = keys_with(workspace, run, request.status)
    return page_of(workspace, run, keys, request.offset, request.limit)


class Waiting(Exports):
    wait_timeout: float | None = Field(
        None, ge=0, description="Seconds to wait before exiting 6. The run goes on."
    )


class OfRun(Spec):
    run: Annotated[str, Positional] = Field(description="A run or trial ID.")


class Result(Exports, OfRun):
    """Give a run's verdict, or its progress if it is still running."""


class Wait(Waiting, OfRun):
    """Wait for a run and give its verdict. Interrupting this cancels nothing."""


class Cancel(OfRun):
    """Start no more calls for a run. What was paid for is kept, and it can be resumed."""


def wait_and_conclude(workspace: Workspace, trial_id: str, how: Waiting) -> Outcome | Underway:
    try:
        liveness.wait_for(workspace, trial_id, how.wait_timeout)
    except KeyboardInterrupt as interrupt:
        interrupt.add_note(f"The run goes on. To follow it again: seatrial wait {trial_id}")
        raise
    return exported(workspace, result_of(workspace, trial_id), how)


def exported(workspace: Workspace, state: Outcome | Underway, files: Exports) -> Outcome | Underway:
    return files.export(workspace, state) if isinstance(state, Outcome) else state


def wait(workspace: Workspace, request: Wait) -> Outcome | Underway:
    request.check_paths()
    return wait_and_conclude(workspace, find_trial(workspace, request.run)[0].trial_id, request)


def result(workspace: Workspace, request: Result) -> Outcome | Underway:
    request.check_paths()
    trial_id = find_trial(workspace, request.run)[0].trial_id
    return exported(workspace, result_of(workspace, trial_id), request)


def cancel(workspace: Workspace, request: Cancel) -> dict[str, str]:
    trial_id = find_trial(workspace, request.run)[0].trial_id
    liveness.cancel(workspace, trial_id)
    liveness.wait_for(workspace, trial_id, CANCEL_WAIT_S)
    liveness.record_deaths(workspace)
    status = find_trial(workspace, trial_id)[0].status
    return {"id": trial_id, "status": "cancelling" if status == "running" else status}


def show_state(console: Console, state: Outcome | Underway) -> None:
    if isinstance(state, Outcome):
        show_outcome(console, state)
        return
    opening = f"{state.verdict.label}: " if state.verdict else ""
    line(
        console, f"{opening}{state.id} is running, with {state.done:,} of {state.total:,} answers."
    )
    for run in state.runs:
        line(console, f"  {run.id}  {run.target}")
    line(console, f"Follow it with: seatrial wait {state.id}")


def show_cancelled(console: Console, state: dict[str, str]) -> None:
    line(console, f"{state['id']} is {state['status'].replace('_', ' ')}.")
    if state["status"].startswith("cancel"):
        line(console, f"What was paid for is kept. To finish: seatrial resume {state['id']}")


OPERATIONS = [
    Operation("runs list", ListRuns, recent_runs, show_runs),
    Operation("runs show", ShowRun, run_detail, show_detail),
    Operation("runs history", ShowHistory, history, show_history),
    Operation("wait", Wait, wait, show_state),
    Operation("result", Result, result, show_state),
    Operation("cancel", Cancel, cancel, show_cancelled),
]
