"""Reading stored runs."""

from typing import Annotated

import polars as pl
from pydantic import Field
from rich.console import Console

from seatrial.core.definition import Definition
from seatrial.core.errors import BadInput
from seatrial.core.operation import Operation, Positional
from seatrial.core.result import Status
from seatrial.core.run import Run
from seatrial.core.text import quoted
from seatrial.core.workspace import Workspace
from seatrial.datasets.results import RESULTS, load_results
from seatrial.datasets.revisions import cases_by_key
from seatrial.datasets.runs import find_run, list_runs
from seatrial.pipeline.liveness import record_deaths
from seatrial.reports.figures import dollars, moment
from seatrial.reports.run_detail import RunDetail, show_detail
from seatrial.reports.terminal import line, table


class ListRuns(Definition):
    """List runs, newest first."""

    suite: str | None = Field(None, description="Only this suite's, by name.")
    limit: int = Field(20, ge=1, description="The most to list.")


class ShowRun(Definition):
    """Show a run's totals and results, failures first, or all of one case."""

    run: Annotated[str, Positional] = Field(description="A run ID.")
    row_key: Annotated[str | None, Positional] = Field(None, description="One case's key.")
    case: str | None = Field(None, description="The same as ROW_KEY.")
    status: Status | None = Field(None, description="Only results that pass, fail or error.")
    limit: int = Field(20, ge=1, description="The most cases to show.")
    offset: int = Field(0, ge=0, description="How many cases to skip.")


def recent_runs(workspace: Workspace, request: ListRuns) -> list[Run]:
    record_deaths(workspace)
    wanted = {"suite": request.suite} if request.suite else {}
    return list_runs(workspace, request.limit, **wanted)


def run_detail(workspace: Workspace, request: ShowRun) -> RunDetail:
    record_deaths(workspace)
    run = find_run(workspace, request.run)
    if (row_key := request.row_key or request.case) is not None:
        case = cases_by_key(workspace, run, [row_key]).get(row_key)
        if case is None:
            raise BadInput(f"The run {run.id} has no case {quoted(row_key)}.")
        return RunDetail(run, list(load_results(workspace, [run.id], [row_key])), 1, case)
    rows = RESULTS.scan(workspace, run_id=run.id).select("row_key", "status")
    rows = rows.filter(status=request.status) if request.status else rows
    ordered = rows.sort(pl.col("status") == Status.PASS, "row_key").collect()
    keys = ordered["row_key"].unique(maintain_order=True)
    page = {key: place for place, key in enumerate(keys.slice(request.offset, request.limit))}
    results = sorted(load_results(workspace, [run.id], list(page)), key=lambda r: page[r.row_key])
    return RunDetail(run, results, len(keys))


def show_runs(console: Console, runs: list[Run]) -> None:
    if not runs:
        line(console, "No runs yet. Try: seatrial init")
        return
    rows = (
        (
            run.id,
            moment(run.started_at),
            run.suite,
            run.target,
            run.status,
            f"{run.passed:,} / {run.cases:,}",
            run.errors,
            dollars(run.cost_usd),
        )
        for run in runs
    )
    table(
        console, ("run", "started", "suite", "target", "status", "passed", "errors", "cost"), rows
    )


OPERATIONS = [
    Operation("runs list", ListRuns, recent_runs, show_runs),
    Operation("runs show", ShowRun, run_detail, show_detail),
]
