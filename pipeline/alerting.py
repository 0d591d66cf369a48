"""Delivering a monitor's alerts."""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Any

import msgspec

from seatrial.core.errors import PrerequisiteFailed
from seatrial.core.json_data import without
from seatrial.core.monitor import Alert, Delivery, Monitor, MonitorSpec
from seatrial.core.schedule import Channel
from seatrial.core.workspace import Workspace
from seatrial.datasets import monitors as stored
from seatrial.datasets.monitors import DELIVERIES
from seatrial.reports.monitor_sentences import alert_body, alert_subject

Deliver = Callable[[Channel, str, str, Mapping[str, Any]], None]


def news_of(alert: Alert) -> dict[str, Any]:
    """What a webhook and an event carry. It holds no input and no answer."""
    return without(msgspec.to_builtins(alert), "delivered")


def deliver_alerts(workspace: Workspace, monitor: Monitor, deliver: Deliver) -> list[str]:
    """Each channel gets each alert once. One that fails is tried again at the next tick."""
    channels, name = MonitorSpec.model_validate(monitor.spec).notify, monitor.name
    problems: dict[str, str] = {}
    waiting = [alert for alert in stored.list_alerts(workspace, name) if not alert.delivered]
    done = (
        {(d.alert, d.channel) for d in DELIVERIES.load(workspace, monitor=name)}
        if waiting
        else set()
    )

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
