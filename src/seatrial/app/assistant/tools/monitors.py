"""The tools that read, pause and resume the monitors that a person has saved."""

from typing import Any

from pydantic import Field

from seatrial.app.assistant.context import AssistantContext, AssistantOperation
from seatrial.core.spec.base import Spec
from seatrial.core.spec.operation import Operation
from seatrial.monitors.spec import MonitorStatus


class GetMonitors(Spec):
    """List the monitors on live traffic with their states, or read one with its alerts."""

    name: str | None = Field(None, description="One monitor, in full.")


class PauseMonitor(Spec):
    """Stop a monitor's grading and alerts. Its evidence so far is kept."""

    name: str


class ResumeMonitor(Spec):
    """Let a paused monitor carry on, within its own budget."""

    name: str


def get_monitors(context: AssistantContext, request: GetMonitors) -> Any:
    if request.name is not None:
        return context.perform("monitors status", name=request.name)
    return {"monitors": [_brief(status) for status in context.perform("monitors list")]}


def pause_monitor(context: AssistantContext, request: PauseMonitor) -> dict[str, Any]:
    return _brief(context.perform("monitors pause", name=request.name))


def resume_monitor(context: AssistantContext, request: ResumeMonitor) -> dict[str, Any]:
    return _brief(context.perform("monitors resume", name=request.name))


def _brief(status: MonitorStatus) -> dict[str, Any]:
    return {"name": status.name, "state": status.state, "summary": status.summary}


OPERATIONS: list[AssistantOperation] = [
    Operation("get_monitors", GetMonitors, get_monitors, read_only=True),
    Operation("pause_monitor", PauseMonitor, pause_monitor),
    Operation("resume_monitor", ResumeMonitor, resume_monitor),
]
