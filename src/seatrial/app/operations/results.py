"""Reading the record: comparisons, reports and SQL."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

import polars as pl
from msgspec import Struct
from msgspec.structs import replace
from pydantic import Field
from rich.console import Console

from seatrial.analysis.sql import query
from seatrial.app.perform import perform
from seatrial.core.errors import BadInput
from seatrial.core.outcome import Outcome
from seatrial.core.qualification import Qualification
from seatrial.core.run import BY_ASSISTANT, LATEST
from seatrial.core.settings import Margin
from seatrial.core.spec.base import Spec
from seatrial.core.spec.operation import Hidden, Operation, Positional
from seatrial.core.util.text import as_text, excerpt, quoted
from seatrial.core.workspace import Workspace
from seatrial.monitors.spec import MonitorStatus
from seatrial.pipeline.baselines.regrade import graded_alike
from seatrial.pipeline.compare.compare import conclude_pair
from seatrial.pipeline.liveness import record_deaths
from seatrial.pipeline.publish import publish
from seatrial.reports.export import Exports
from seatrial.reports.format import moment
from seatrial.reports.html.outcome import stored_report, write_report
from seatrial.reports.html.page import page, section, tag, write_page
from seatrial.reports.terminal.console import line, show_outcome, table
from seatrial.result_logs.request import LogOptions, names_a_file
from seatrial.store.outcomes import list_outcomes
from seatrial.store.runs import find_run, list_runs
from seatrial.suites.catalogue import Catalogue
from seatrial.suites.gate import Accepted

ROWS_SHOWN = 200


class CompareRuns(Exports, LogOptions):
    """Give the verdict on two stored runs, or on two files of results. No model is called."""

    baseline: Annotated[str, Positional] = Field(
        description="A run ID, or results of promptfoo, Inspect or lm-evaluation-harness, "
        "or a table of scores."
    )
    candidate: Annotated[str | None, Positional] = Field(
        None, description="Likewise. Leave it out to compare within one promptfoo file."
    )
    margin: Margin | None = Field(None, description="Overrides gate.margin.")
    accept: Accepted = Field((), description="Set aside this condition of Ship.")
    by_assistant: Annotated[bool, Hidden] = False


def compare(workspace: Workspace, request: CompareRuns) -> Outcome:
    request.check_paths()
    record_deaths(workspace)
    sides = [side for side in (request.baseline, request.candidate) if side is not None]
    if all(map(names_a_file, sides)):
        from seatrial.result_logs.compare import compare_logs  # loads the whole pipeline

        asked = request.model_dump(include={"margin", "accept"})
        outcome = compare_logs(workspace, sides, request, **asked)
        return request.export(workspace, publish(workspace, outcome))
    if request.candidate is None or any(map(names_a_file, sides)):
        raise BadInput(
            "Give two run IDs, or two files of results. To list runs: seatrial runs list"
        )
    if given := [name for name in LogOptions.model_fields if getattr(request, name)]:
        raise BadInput(f"--{given[0]} is for files of results. Runs are compared by their gate.")
    runs = find_run(workspace, request.baseline), find_run(workspace, request.candidate)
    runs = graded_alike(workspace, *runs)
    outcome = conclude_pair(workspace, *runs, request.margin, request.accept)
    if request.by_assistant:
        outcome = replace(outcome, suite=outcome.suite.removesuffix(BY_ASSISTANT) + BY_ASSISTANT)
    return request.export(workspace, publish(workspace, outcome))


class Report(Exports):
    """Write a stored verdict's report again, and in other formats. No model is called."""

    verdict: Annotated[str | None, Positional] = Field(
        None, description="The ID of a verdict or a run, or a suite's name. By default, the latest."
    )


class Dashboard(Spec):
    """Write a page with the state of every suite, monitor and judge."""


class Written(Struct, frozen=True):
    report: str
    files: dict[str, str] = {}


def find_outcome(workspace: Workspace, reference: str | None) -> Outcome:
    if reference is None or reference == LATEST:
        found = list_outcomes(workspace, 1)
    else:
        ids = [reference, *(run.trial_id for run in list_runs(workspace, id=reference))]
        found = list_outcomes(workspace, 1, id=ids) or list_outcomes(workspace, 1, suite=reference)
    if not found:
        which = "yet" if reference is None else f"for {quoted(reference)}"
        raise BadInput(f"There is no verdict {which} in {workspace.root}. Try: seatrial runs list")
    return found[0]


def report(workspace: Workspace, request: Report) -> Written:
    request.check_paths()
    outcome = find_outcome(workspace, request.verdict)
    path = write_report(workspace, outcome)
    request.export(workspace, outcome)
    return Written(str(path), {name: str(file) for name, file in request.files.items()})


def monitors_and_judges(workspace: Workspace) -> tuple[list[MonitorStatus], list[Qualification]]:
    return perform(workspace, "monitors list", {}), perform(workspace, "judges list", {})


def write_dashboard(workspace: Workspace, request: Dashboard) -> Written:
    from seatrial.analysis.dashboard import dashboard  # the other commands here need none of these
    from seatrial.analysis.standing import standings

    suites = standings(workspace, Catalogue(workspace).known())
    monitors, judges = monitors_and_judges(workspace)
    files = {("monitor", each.name): Path(each.report).name for each in monitors if each.report}
    for suite in suites:
        files |= {("run", e.id): f"{e.id}.html?from=dashboard" for e in suite.history if e.outcome}
        if suite.decided and suite.decided.outcome:
            stored_report(workspace, suite.decided.outcome)
            files["suite", suite.name] = files["run", suite.decided.id]
    board = dashboard(suites, monitors, judges, lambda kind, name: files.get((kind, name)))
    markup = page(
        "Dashboard",
        tag("h1.unseen", "Dashboard"),
        board or section("No verdicts yet", "To get one: ", tag("code", "seatrial init")),
        about=moment(datetime.now(UTC)),
        styles=["report.css", "dashboard.css"],
    )
    return Written(str(write_page(workspace.folder("reports") / "index.html", markup)))


def show_written(console: Console, written: Written) -> None:
    for path in (written.report, *written.files.values()):
        line(console, f"Wrote {path}")


class Query(Spec):
    """Run one read-only query on the stored tables, such as runs, results and judgments."""

    query: Annotated[str, Positional] = Field(description="A SELECT statement.")


def sql(workspace: Workspace, request: Query) -> list[dict[str, Any]]:
    record_deaths(workspace)
    rows = query(workspace, request.query)
    return rows.cast({pl.Decimal: pl.Float64}).to_dicts()


def show_rows(console: Console, rows: list[dict[str, Any]]) -> None:
    def cell(value: Any) -> str:
        plain = as_text(value) if isinstance(value, list | dict | bool) else str(value)
        return "null" if value is None else excerpt(plain)

    if rows:
        table(console, list(rows[0]), (list(map(cell, r.values())) for r in rows[:ROWS_SHOWN]))
    if not 0 < len(rows) <= ROWS_SHOWN:
        line(console, f"{len(rows):,} rows; --json gives them all." if rows else "No rows.")


OPERATIONS = [
    Operation("compare", CompareRuns, compare, show_outcome),
    Operation("report", Report, report, show_written),
    Operation("dashboard", Dashboard, write_dashboard, show_written),
    Operation("sql", Query, sql, show_rows),
]
