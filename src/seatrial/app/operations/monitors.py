"""Monitors on live traffic."""

from pathlib import Path
from typing import Annotated

from msgspec import Struct
from pydantic import Field
from rich.console import Console

from seatrial.app.launch import MayUsePrefect, deliver, use_prefect
from seatrial.core.spec.base import Spec
from seatrial.core.spec.operation import Operation, Positional
from seatrial.core.util.text import counted, some
from seatrial.core.workspace import Workspace
from seatrial.monitors import manage
from seatrial.monitors import views as words
from seatrial.monitors.spec import MonitorStatus, Ticks
from seatrial.monitors.status import monitor_status
from seatrial.monitors.tables import find_monitor, list_monitors
from seatrial.monitors.tick import tick_monitor
from seatrial.reports.terminal.console import line, table

ALERTS_SHOWN = 5
COLOURS = {"ok": "green", "alerting": "red"}
NONE_SAVED = "No monitor is saved. Save one with: seatrial monitors push FILE"


class Push(Spec):
    """Save a monitor, or change one. It keeps the traces that it has already seen."""

    file: Annotated[str, Positional] = Field(description="A YAML or JSON file.")


class ListMonitors(Spec):
    """List the monitors, each with its state."""


class Named(Spec):
    name: Annotated[str, Positional] = Field(description="The monitor.")


class Status(Named):
    """Show a monitor's population, sample, exclusions, errors, verdicts, cost and alerts."""


class Pause(Named):
    """Stop grading and alerting. The evidence so far is kept."""


class Resume(Named):
    """Carry on, with the traces that arrived in the meantime."""


class Drafts(Named):
    """Add a monitor's failing traces to a dataset, as draft cases with no reference."""

    dataset: str = Field(description="It is made if need be.")
    limit: int = Field(1000, ge=1, description="The most to add, the latest first.")


class RunTick(MayUsePrefect):
    """Grade the traces that are new, and deliver any alert. `serve` does so every 5 minutes."""

    name: Annotated[str | None, Positional] = Field(None, description="By default, every monitor.")


class Drafted(Struct, frozen=True):
    dataset: str
    added: list[str]


def push(workspace: Workspace, request: Push) -> MonitorStatus:
    monitor = manage.push_monitor(workspace, Path(request.file).expanduser())
    return monitor_status(workspace, monitor)


def every_status(workspace: Workspace, request: ListMonitors) -> list[MonitorStatus]:
    return [monitor_status(workspace, monitor) for monitor in list_monitors(workspace)]


def status(workspace: Workspace, request: Status) -> MonitorStatus:
    return monitor_status(workspace, find_monitor(workspace, request.name))


def pause(workspace: Workspace, request: Pause) -> MonitorStatus:
    return monitor_status(workspace, manage.set_paused(workspace, request.name, paused=True))


def resume(workspace: Workspace, request: Resume) -> MonitorStatus:
    return monitor_status(workspace, manage.set_paused(workspace, request.name, paused=False))


def drafts(workspace: Workspace, request: Drafts) -> Drafted:
    added = manage.add_drafts(workspace, request.name, request.dataset, request.limit)
    return Drafted(request.dataset, added)


def tick(workspace: Workspace, request: RunTick) -> Ticks:
    chosen = [find_monitor(workspace, request.name)] if request.name else list_monitors(workspace)
    if use_prefect(workspace, temporary_server=request.prefect):
        from seatrial.flows.monitors import monitors, tick_monitors
        from seatrial.tasks.support.states import as_run_of

        return as_run_of(monitors, lambda: tick_monitors([each.name for each in chosen]))
    return Ticks(tuple(tick_monitor(workspace, monitor, deliver) for monitor in chosen))


def show_status(console: Console, found: MonitorStatus) -> None:
    line(console, found.summary + "\n", f"bold {COLOURS.get(found.state, 'yellow')}")
    table(console, *words.overview_grid(found))
    line(console)
    if found.alerts:
        table(console, *words.alerts_grid(found, ALERTS_SHOWN))
        line(console)
    for fact in (*words.status_facts(found), f"Report: {found.report}"):
        line(console, f"  {fact}")


def show_all(console: Console, found: list[MonitorStatus]) -> None:
    for each in found:
        line(console, each.summary, COLOURS.get(each.state, "yellow"))
    if not found:
        line(console, NONE_SAVED)


def show_ticks(console: Console, found: Ticks) -> None:
    texts = [text for each in found.ticks for text in words.tick_sentences(each)]
    for text in texts or [NONE_SAVED]:
        line(console, text)


def show_drafted(console: Console, found: Drafted) -> None:
    line(
        console,
        f"Added {counted(len(found.added), 'draft')} to {found.dataset}. {some(found.added)}",
    )
    if found.added:
        line(console, f"Fill in what each should have said: seatrial datasets pull {found.dataset}")


OPERATIONS = [
    Operation("monitors push", Push, push, show_status),
    Operation("monitors list", ListMonitors, every_status, show_all),
    Operation("monitors status", Status, status, show_status),
    Operation("monitors tick", RunTick, tick, show_ticks),
    Operation("monitors pause", Pause, pause, show_status),
    Operation("monitors resume", Resume, resume, show_status),
    Operation("monitors drafts", Drafts, drafts, show_drafted),
]
