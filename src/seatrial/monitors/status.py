"""What a monitor has seen, and whether that is cause for alarm."""

from datetime import UTC, datetime, timedelta

import polars as pl
from msgspec.structs import replace

from seatrial.core.result import Status
from seatrial.core.workspace import Workspace
from seatrial.monitors.manage import LoadedMonitor, load_monitor
from seatrial.monitors.spec import Health, Monitor, MonitorStatus, Tally
from seatrial.monitors.tables import (
    NO_ANSWER,
    OUTSIDE,
    SAMPLES,
    UNSAMPLED,
    list_alerts,
    load_bookmark,
)
from seatrial.monitors.views import status_summary, write_monitor
from seatrial.stats.detection import AT_REST, Detector
from seatrial.stats.rates import wilson

DAYS_SHOWN = 30
FAILURES_SHOWN = 50


def tally(rows: pl.DataFrame) -> Tally:
    statuses = dict(rows["status"].value_counts().rows())
    scores, costs = rows["score"].drop_nulls(), rows["cost_usd"]
    population, loss = len(rows) - statuses.get(OUTSIDE, 0), len(scores) - float(scores.sum())
    return Tally(
        seen=len(rows),
        population=population,
        sampled=population - statuses.get(UNSAMPLED, 0),
        passed=statuses.get(Status.PASS, 0),
        failed=statuses.get(Status.FAIL, 0),
        errors=statuses.get(Status.ERROR, 0),
        exclusions=dict(sorted(rows["exclusion"].drop_nulls().value_counts().rows())),
        failure_rate=loss / len(scores) if len(scores) else None,
        interval=wilson(loss, len(scores)) if len(scores) else None,
        cost_usd=None if costs.null_count() else float(costs.sum()),
    )


def scored_samples(workspace: Workspace, loaded: LoadedMonitor, most: int) -> pl.DataFrame:
    """The latest that its present detector was fed."""
    rows = SAMPLES.scan(workspace, monitor=loaded.monitor.name).filter(detector=loaded.detector)
    latest = rows.top_k(most, by=["tick", "place"]).sort("tick", "place")
    return latest.select("row_key", "status", "score", "statistics").collect()


def detector_of(loaded: LoadedMonitor, latest: pl.DataFrame) -> Detector:
    statistics = latest["statistics"][-1].to_list() if len(latest) else AT_REST
    return Detector(loaded.monitor.threshold, statistics)


def monitor_status(workspace: Workspace, monitor: Monitor) -> MonitorStatus:
    loaded, now = load_monitor(workspace, monitor), datetime.now(UTC)
    spec, bookmark = loaded.spec, load_bookmark(workspace, monitor.name)
    samples = SAMPLES.scan(workspace, monitor=monitor.name)
    # A backlog that was graded today says nothing about today.
    at = pl.min_horizontal("started_at", "seen_at")
    rows = samples.select("status", "exclusion", "score", "cost_usd", at=at).collect()
    since = now - timedelta(hours=spec.recent_hours)
    recent, alerts = tally(rows.filter(pl.col("at") >= since)), list_alerts(workspace, monitor.name)
    if monitor.paused or loaded.obstacle:
        state = Health.PAUSED if monitor.paused else Health.BLOCKED
    elif alerts and alerts[-1].created_at >= since:
        state = Health.ALERTING
    else:
        unseen = recent.errors + recent.exclusions.get(NO_ANSWER, 0)
        state = Health.UNKNOWN if recent.passed + recent.failed <= unseen else Health.OK
    days = rows.with_columns(day=pl.col("at").dt.date()).partition_by("day", as_dict=True)
    status = MonitorStatus(
        name=monitor.name,
        state=state,
        summary="",
        source=spec.source,
        where=spec.where,
        evaluator=spec.evaluator if isinstance(spec.evaluator, str) else loaded.identity.name,
        judge=loaded.qualification,
        sample=spec.sample,
        threshold=monitor.threshold,
        budget=spec.budget.spec(),
        notify=tuple(channel.label for channel in spec.notify),
        recent_hours=spec.recent_hours,
        recent=recent,
        total=tally(rows),
        days={str(day[0]): tally(days[day]) for day in sorted(days, reverse=True)[:DAYS_SHOWN]},
        evidence=detector_of(loaded, scored_samples(workspace, loaded, 1)).evidence,
        alerts=tuple(reversed(alerts)),
        waiting=len(bookmark.waiting),
        unreadable=tuple(bookmark.unreadable),
        last_tick_at=bookmark.tick_at,
        last_problem=bookmark.problem,
    )
    status = replace(status, summary=status_summary(status, loaded.obstacle))
    setbacks = samples.filter(pl.col("status").is_in([Status.FAIL, Status.ERROR])).top_k(
        FAILURES_SHOWN, by=["tick", "place"]
    )
    latest = setbacks.sort("tick", "place", descending=True).select("row_key", "status", "reason")
    return replace(status, report=str(write_monitor(workspace, status, latest.collect().rows())))
