"""The monitors' tick, as a flow."""

from typing import Any

from prefect import State, flow
from prefect.states import Completed

from seatrial.core.errors import PrerequisiteFailed
from seatrial.core.util.text import printable
from seatrial.core.workspace import Workspace
from seatrial.monitors.spec import Ticks
from seatrial.monitors.tables import list_monitors
from seatrial.monitors.views import tick_sentences
from seatrial.tasks.monitors import tick
from seatrial.tasks.support.states import plain_refusals


def tick_monitors(names: list[str]) -> Ticks:
    return Ticks(tuple(tick(name) for name in names))


@flow(flow_run_name="tick", persist_result=False)
@plain_refusals
def monitors(monitor: str = "") -> State[Any]:
    """Grade the traces that have arrived since the last tick, and deliver any alert.

    Args:
        monitor: Optional. One monitor's name. With none, every monitor ticks.
    """
    everyone = [saved.name for saved in list_monitors(Workspace.current())]
    result = tick_monitors([monitor.strip()] if monitor.strip() else everyone)
    message = printable(" ".join(text for each in result.ticks for text in tick_sentences(each)))
    if result.exit_code:
        raise PrerequisiteFailed(message)
    alerted = any(each.alerts for each in result.ticks)
    return Completed(
        name="Alert" if alerted else "Ticked", message=message or "No monitor is saved."
    )
