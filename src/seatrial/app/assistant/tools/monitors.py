"""The tools that read, pause and resume the monitors that a person has saved."""

from typing import Any

from pydantic import Field

from seatrial.app.assistant.context import Desk, Tool
from seatrial.core.spec.base import Definition
from seatrial.monitors.spec import MonitorStatus


class GetMonitors(Definition):
    """List the monitors on live traffic with their states, or read one with its alerts."""

    name: str | None = Field(None, description="One monitor, in full.")


class PauseMonitor(Definition):
    """Stop a monitor's grading and alerts. Its evidence so far is kept."""

    name: str


class ResumeMonitor(Definition):
    """Let a paused monitor carry on, within its own budget."""

    name: str


def get_monitors(desk: Desk, request: GetMonitors) -> Any:
    if request.name is not None:
        return desk.perform("monitors status", name=request.name)
    return {"monitors": [_brief(status) for status in desk.perform("monitors list")]}


def pause_monitor(desk: Desk, request: PauseMonitor) -> dict[str, Any]:
    return _brief(desk.perform("monitors pause", name=request.name))


def resume_monitor(desk: Desk, request: ResumeMonitor) -> dict[str, Any]:
    return _brief(desk.perform("monitors resume", name=request.name))


def _brief(status: MonitorStatus) -> dict[str, Any]:
    return {"name": status.name, "state": status.state, "summary": status.summary}


TOOLS: list[Tool[Any]] = [
    Tool("get_monitors", GetMonitors, get_monitors, read_only=True),
    Tool("pause_monitor", PauseMonitor, pause_monitor),
    Tool("resume_monitor", ResumeMonitor, resume_monitor),
]
