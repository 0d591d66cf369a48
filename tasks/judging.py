"""Prefect tasks for judges and monitors. Their artifacts quote no case and no answer."""

from collections.abc import Iterable
from contextlib import suppress

from prefect.artifacts import create_markdown_artifact

from seatrial.core.calibration import Calibration, Ranking
from seatrial.core.errors import SeatrialError
from seatrial.core.monitor import Tick
from seatrial.core.preference import Pairwise
from seatrial.core.workspace import Workspace
from seatrial.datasets.monitors import find_monitor
from seatrial.pipeline import calibrating, pairwise, ticking
from seatrial.pipeline.alerting import news_of
from seatrial.pipeline.calibration_jobs import CalibrationRequest, Job, prepare_jobs
from seatrial.pipeline.monitor_status import monitor_status
from seatrial.reports import judge_sentences, judge_tables, markdown, monitor_sentences
from seatrial.reports.judge_tables import Grid
from seatrial.tasks.artifacts import best_effort, emit, report_link, slug
from seatrial.tasks.notifying import deliver
from seatrial.tasks.steps import step


@step
def read_reference(request: CalibrationRequest) -> list[Job]:
    return prepare_jobs(Workspace.current(), request)


@step
def grade_reference(request: CalibrationRequest, job: Job) -> Calibration:
    found = calibrating.calibrate(Workspace.current(), request, job)
    grids = [judge_tables.agreement_grid([found]), judge_tables.confusion_grid(found)]
    facts = [found.next_step, *judge_sentences.calibration_facts(found)]
    _show(f"{slug(found.evaluator)}-calibration", found.summary, found.report, grids, facts)
    return found


@step
def rank(calibrations: list[Calibration]) -> Calibration | Ranking:
    found = calibrating.conclude(Workspace.current(), calibrations)
    if isinstance(found, Ranking):
        grid = judge_tables.agreement_grid(found.calibrations)
        _show("judges", judge_sentences.ranking_summary(found), found.report, [grid], [])
    return found


@step
def judge_pairs(request: pairwise.PairwiseRequest) -> Pairwise:
    found = pairwise.judge_pairs(Workspace.current(), request)
    grid, facts = judge_tables.preference_grid(found), judge_sentences.pairwise_facts(found)
    _show("pairwise", found.summary, found.report, [grid], facts)
    return found


@step
def tick(name: str) -> Tick:
    workspace = Workspace.current()
    monitor = find_monitor(workspace, name)
    result = ticking.tick(workspace, monitor, deliver)
    for alert in result.alerts:
        emit("monitor.alert", "monitor", name, news_of(alert))
    with suppress(SeatrialError):  # the tick has already said why its evaluator cannot be loaded
        status = monitor_status(workspace, monitor)
        grid = monitor_sentences.overview_grid(status)
        facts = monitor_sentences.status_facts(status)
        _show(f"{slug(name)}-monitor", status.summary, status.report, [grid], facts)
    return result


def _show(
    key: str, summary: str, report: str | None, grids: Iterable[Grid], facts: Iterable[str]
) -> None:
    link = report_link(Workspace.current(), report)
    content = markdown.blocks(
        f"## {markdown.escaped(summary)}",
        link,
        *(markdown.table(*grid) for grid in grids),
        "\n".join(f"- {markdown.escaped(fact)}" for fact in facts),
    )
    with best_effort("the artifact"):
        create_markdown_artifact(content, key, f"{markdown.escaped(summary)} {link}".strip())
