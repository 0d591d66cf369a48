"""One tick of a monitor: grade what is new, feed the detector, and deliver any alert."""

from collections import deque
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec.structs import replace

from seatrial.core.errors import PrerequisiteFailed, SeatrialError
from seatrial.core.result import Status
from seatrial.core.spec.schedule import Deliver
from seatrial.core.util.fingerprint import fingerprint
from seatrial.core.util.json import without
from seatrial.core.util.redaction import redact
from seatrial.core.util.text import as_text
from seatrial.core.workspace import Workspace
from seatrial.monitors import tables as stored
from seatrial.monitors.manage import LoadedMonitor, load_monitor
from seatrial.monitors.new_traces import (
    Row,
    grade_traces,
    graded_row,
    ledger_name_of,
    new_traces,
    why_passed_over,
)
from seatrial.monitors.spec import Alert, Delivery, Monitor, MonitorSpec, Tick
from seatrial.monitors.status import detector_of, scored_samples, tally
from seatrial.monitors.tables import DELIVERIES, SAMPLES
from seatrial.monitors.views import alert_body, alert_subject
from seatrial.store.ledger.ledger import Ledger
from seatrial.traces.observed import Observed

SAMPLES_DESCRIBED = 100
FAILURES_NAMED = 10


def news_of(alert: Alert) -> dict[str, Any]:
    """What a webhook and an event carry. It holds no input and no answer."""
    return without(msgspec.to_builtins(alert), "delivered")


def deliver_alerts(workspace: Workspace, monitor: Monitor, deliver: Deliver) -> list[str]:
    """Each channel gets each alert once. One that fails is tried again at the next tick."""
    channels, name = MonitorSpec.model_validate(monitor.spec).notify, monitor.name
    problems: dict[str, str] = {}
    waiting = [alert for alert in stored.list_alerts(workspace, name) if not alert.delivered]
    delivered = DELIVERIES.load(workspace, monitor=name) if waiting else []
    done = {(each.alert, each.channel) for each in delivered}

    def record(alert: Alert, channel: str) -> None:
        delivery = Delivery(
            monitor=name, alert=alert.id, channel=channel, created_at=datetime.now(UTC)
        )
        DELIVERIES.save(workspace, delivery)
        done.add((alert.id, channel))

    for alert in waiting:
        for channel in channels:
            if (alert.id, channel.label) not in done and channel.label not in problems:
                try:
                    deliver(channel, alert_subject(alert), alert_body(alert), news_of(alert))
                    record(alert, channel.label)
                except PrerequisiteFailed as error:
                    problems[channel.label] = (
                        f"{str(error).rstrip('.')}. The next tick tries again."
                    )
        if all((alert.id, channel.label) in done for channel in channels):
            record(alert, "")
    return list(problems.values())


def tick_monitor(workspace: Workspace, monitor: Monitor, deliver: Deliver) -> Tick:
    """A problem is part of the result, so that one monitor's does not stop the others."""
    if monitor.paused:
        return Tick(monitor=monitor.name, skipped="it is paused")
    with Ledger(workspace) as ledger, ledger.lock(f"monitor-{fingerprint(monitor.name)}") as locked:
        if not locked:
            return Tick(monitor=monitor.name, skipped="another tick is under way")
        bookmark, now = stored.load_bookmark(workspace, monitor.name), datetime.now(UTC)
        result, problems = Tick(monitor=monitor.name), []
        try:
            loaded = load_monitor(workspace, monitor)
            if loaded.obstacle:
                raise PrerequisiteFailed(loaded.obstacle)
            traces, advanced = new_traces(workspace, loaded.spec, bookmark, now)
            result = _take_in(workspace, loaded, traces, now) if traces else result
            ledger.forget_replies([ledger_name_of(loaded)])
            bookmark = advanced
        except SeatrialError as error:
            problems.append(redact(str(error)))
        problems += deliver_alerts(workspace, monitor, deliver)
        problem = " ".join(problems) or None
        stored.save_bookmark(
            workspace, monitor.name, replace(bookmark, tick_at=now, problem=problem)
        )
    raised = {alert.id for alert in result.alerts}
    alerts = stored.list_alerts(workspace, monitor.name) if raised else []
    return replace(
        result,
        waiting=len(bookmark.waiting),
        unreadable=tuple(bookmark.unreadable),
        alerts=tuple(alert for alert in alerts if alert.id in raised),
        problem=problem,
    )


def _take_in(
    workspace: Workspace, loaded: LoadedMonitor, traces: Sequence[Observed], now: datetime
) -> Tick:
    name = loaded.monitor.name
    number = SAMPLES.steps_taken(workspace, f"monitor:{name}") + 1
    same = {"monitor": name, "tick": number, "seen_at": now, "cost_usd": 0.0}
    rows: list[Row] = [
        same | {"place": place, "row_key": trace.trace_id, "started_at": trace.started_at}
        for place, trace in enumerate(traces)
    ]
    wanted = []
    for row, trace in zip(rows, traces, strict=True):
        if passed_over := why_passed_over(loaded, trace):
            row |= passed_over
        else:
            wanted.append((row, trace))
    judgments = grade_traces(workspace, loaded, [t for _, t in wanted], now) if wanted else []
    for (row, trace), judgment in zip(wanted, judgments, strict=True):
        row |= graded_row(trace, judgment)
    alerts = _detect(workspace, loaded, rows, now)
    SAMPLES.append_step(workspace, rows, f"monitor:{name}", number)
    return Tick(monitor=name, new=tally(SAMPLES.frame(rows)), alerts=tuple(alerts))


def _detect(
    workspace: Workspace, loaded: LoadedMonitor, rows: Sequence[Row], now: datetime
) -> list[Alert]:
    """Adds the detector's state to each row that has a score, and an alert to at most one.

    In an outage the detector fires every dozen samples, which is one piece of news.
    """
    earlier = scored_samples(workspace, loaded, SAMPLES_DESCRIBED)
    detector, key = detector_of(loaded, earlier), loaded.detector
    alerts: list[Alert] = []
    latest = deque(earlier.to_dicts(), SAMPLES_DESCRIBED)
    for row in rows:
        if row.get("score") is None:
            continue
        latest.append(row)
        if detector.observe(1 - row["score"]) and not alerts:
            failing = [sample["row_key"] for sample in latest if sample["status"] == Status.FAIL]
            alert = Alert(
                id="a" + fingerprint([row["monitor"], row["row_key"]])[:10],
                monitor=loaded.monitor.name,
                threshold=loaded.monitor.threshold,
                samples=len(latest),
                failure_rate=1 - sum(sample["score"] for sample in latest) / len(latest),
                failing=tuple(failing[-FAILURES_NAMED:]),
                created_at=now,
            )
            alerts.append(alert)
            row["alert"] = as_text(alert)
        row |= {"detector": key, "statistics": detector.statistics}
    return alerts
