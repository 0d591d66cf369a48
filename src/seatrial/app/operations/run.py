"""Starting work: run a suite, resume a run, or grade one again."""

from typing import Annotated

from pydantic import Field
from rich.console import Console

from seatrial.app.launch import MayUsePrefect, configured_server, start_in_background, use_prefect
from seatrial.app.operations.runs import Waiting, show_state, wait_and_conclude
from seatrial.core.cost import dollars
from seatrial.core.errors import BadInput, SeatrialError
from seatrial.core.outcome import Outcome
from seatrial.core.run import RunStatus
from seatrial.core.settings import Limits
from seatrial.core.spec.operation import Hidden, Operation, Positional
from seatrial.core.util.text import some
from seatrial.core.workspace import Workspace
from seatrial.pipeline import evaluate as local
from seatrial.pipeline.freeze.forecast import Forecast, dry_run
from seatrial.pipeline.freeze.freeze import freeze
from seatrial.pipeline.freeze.hosts import host_of
from seatrial.pipeline.freeze.load import preload_models
from seatrial.pipeline.liveness import give_up
from seatrial.pipeline.request import RunRequest
from seatrial.pipeline.status import Underway, result_of, underway
from seatrial.reports.terminal.console import line, table
from seatrial.store.runs import find_trial
from seatrial.suites.gate import Accepted

RunId = Annotated[str, Positional]


class Launch(MayUsePrefect, Waiting):
    no_wait: bool = Field(False, description="Run in the background, and return the IDs at once.")


class RunSuite(Launch, RunRequest):
    """Run a suite's cases across its targets, grade them, and give a verdict."""

    dry_run: bool = Field(False, description="Count the calls and estimate the cost; run nothing.")


class Resume(Launch, Limits):
    """Finish a run that was interrupted, cancelled, capped or stopped early, as it was frozen."""

    run: RunId = Field(description="A run or trial ID.")
    retry_errors: bool = Field(False, description="Make a new run that redoes only its errors.")
    accept: Accepted = Field((), description="Set aside this condition of Ship.")
    detached: Annotated[bool, Hidden] = False


class Regrade(Launch, Limits):
    """Grade stored answers with the suite's present evaluators, as a new run."""

    run: RunId = Field(description="A run ID, or a trial ID for all its runs.")
    suite: str = Field("", description="By default, the suite that the run came from.")
    baseline: str | None = Field(None, description="A run to compare the new one with.")
    accept: Accepted = Field((), description="Set aside this condition of Ship.")


def run(workspace: Workspace, request: RunSuite) -> Outcome | Underway | Forecast:
    asked = RunRequest.model_validate(request.model_dump(include=set(RunRequest.model_fields)))
    if not request.dry_run:
        return launch(workspace, asked, request)
    expected = dry_run(workspace, asked)
    if server := configured_server(workspace):
        expected.hosts.setdefault(host_of(server), []).append("Prefect's artifacts")
    return expected


def resume(workspace: Workspace, request: Resume) -> Outcome | Underway:
    if request.detached and find_trial(workspace, request.run)[0].status is not RunStatus.RUNNING:
        return result_of(workspace, request.run)  # another process has ended it
    retry = request.run if request.retry_errors else None
    asked = RunRequest(
        suite="", resume=request.run, retry_errors=retry, accept=request.accept, **request.limits()
    )
    try:
        return launch(workspace, asked, request)
    except SeatrialError as error:
        if request.detached:  # nobody reads this process's errors, so the run must carry them
            give_up(workspace, request.run, str(error))
        raise


def regrade(workspace: Workspace, request: Regrade) -> Outcome | Underway:
    given = request.model_dump(include={"suite", "baseline", "accept"})
    asked = RunRequest(regrade=request.run, **given, **request.limits())
    return launch(workspace, asked, request)


def launch(workspace: Workspace, request: RunRequest, how: Launch) -> Outcome | Underway:
    if how.no_wait and how.wait_timeout is not None:
        raise BadInput("Give --no-wait or --wait-timeout, not both.")
    if how.no_wait and how.files:
        raise BadInput(
            "With --no-wait there is no verdict to write yet. Ask `seatrial wait` for it."
        )
    how.check_paths()
    as_flow = use_prefect(workspace, temporary_server=how.prefect)
    if how.no_wait or how.wait_timeout is not None:
        trial = freeze(workspace, request)
        start_in_background(trial, temporary_server=how.prefect)
        if how.no_wait:
            return underway(workspace, trial.id, None)
        return wait_and_conclude(workspace, trial.id, how)
    if as_flow:
        from seatrial.flows.evaluate import evaluate

        preload_models(workspace, request)  # while Prefect starts, or waits for, its server
        return how.export(workspace, evaluate(request))
    return how.export(workspace, local.evaluate(workspace, request))


def show_run(console: Console, result: Outcome | Underway | Forecast) -> None:
    if not isinstance(result, Forecast):
        show_state(console, result)
        return
    cost = "an unknown cost" if result.cost_usd is None else f"about {dollars(result.cost_usd)}"
    line(console, f"{result.calls:,} calls for {result.cases:,} cases, at {cost}.", "bold")
    lines = (*result.targets, *result.judges)
    rows = ((each.name, f"{each.calls:,}", dollars(each.cost_usd), each.basis) for each in lines)
    table(console, ("", "calls", "cost", "from"), rows)
    for host, senders in result.hosts.items():
        line(console, f"Cases go to {host} ({some(senders)}).")
    line(console, "Nothing was run. Retries and an agent's further steps would add calls.")


OPERATIONS = [
    Operation("run", RunSuite, run, show_run),
    Operation("resume", Resume, resume, show_state),
    Operation("regrade", Regrade, regrade, show_state),
]
