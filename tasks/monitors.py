"""The Prefect task of a monitor's tick. Its artifact quotes no case and no answer."""

from contextlib import suppress

from seatrial.core.errors import SeatrialError
from seatrial.core.workspace import Workspace
from seatrial.monitors import views
from seatrial.monitors.spec import Tick
from seatrial.monitors.status import monitor_status
from seatrial.monitors.tables import find_monitor
from seatrial.monitors.tick import news_of, tick_monitor
from seatrial.tasks.steps import step
from seatrial.tasks.support.artifacts import emit, show_facts, slug
from seatrial.tasks.support.notify import deliver


@step
def tick(name: str) -> Tick:
    workspace = Workspace.current()
    monitor = find_monitor(workspace, name)
    result = tick_monitor(workspace, monitor, deliver)
    for alert in result.alerts:
        emit("monitor.alert", "monitor", name, news_of(alert))
    with suppress(SeatrialError):  # the tick has already said why its evaluator cannot be loaded
        status = monitor_status(workspace, monitor)
        grid = views.overview_grid(status)
        facts = views.status_facts(status)
        show_facts(f"{slug(name)}-monitor", status.summary, status.report, [grid], facts)
    return result
