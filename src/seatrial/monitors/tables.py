"""Monitors in Delta. One commit holds a tick's samples, its detector and its alerts."""

from datetime import datetime

import msgspec
import polars as pl
from msgspec import Struct

from seatrial.core.errors import BadInput
from seatrial.core.util.files import replacing
from seatrial.core.util.fingerprint import fingerprint
from seatrial.core.util.text import did_you_mean, quoted, to_json
from seatrial.core.workspace import Workspace
from seatrial.monitors.source import Cursor
from seatrial.monitors.spec import Alert, Delivery, Monitor
from seatrial.store.table import TIMESTAMP, StructTable, Table

MONITORS = StructTable("monitors", Monitor, ("name",))
DELIVERIES = StructTable("deliveries", Delivery, ("monitor",))

OUTSIDE, UNSAMPLED, EXCLUDED = "outside", "unsampled", "excluded"  # or pass, fail or error
NO_ANSWER = "no answer"  # the exclusion that may hide an outage

SAMPLES = Table(
    "samples",
    {
        "monitor": pl.String,
        "tick": pl.Int64,
        "place": pl.Int64,
        "row_key": pl.String,  # the trace's ID
        "started_at": TIMESTAMP,
        "seen_at": TIMESTAMP,
        "status": pl.String,
        "exclusion": pl.String,
        "score": pl.Float64,
        "reason": pl.String,
        "cost_usd": pl.Float64,
        "draft": pl.String,  # a failing trace as a case, in JSON
        "detector": pl.String,  # changes with the evaluator and the threshold
        "statistics": pl.List(pl.Float64),  # after this sample
        "alert": pl.String,
    },
    keys=("monitor",),
    compacted=True,
)


def list_monitors(workspace: Workspace) -> list[Monitor]:
    latest = {monitor.name: monitor for monitor in MONITORS.load(workspace)}
    return [latest[name] for name in sorted(latest)]


def find_monitor(workspace: Workspace, name: str) -> Monitor:
    monitors = {monitor.name: monitor for monitor in list_monitors(workspace)}
    if name not in monitors:
        hint = did_you_mean(name, monitors) or " Save one with: seatrial monitors push FILE"
        raise BadInput(f"There is no monitor {quoted(name)}.{hint}")
    return monitors[name]


def list_alerts(workspace: Workspace, name: str) -> list[Alert]:
    """Oldest first."""
    rows = SAMPLES.scan(workspace, monitor=name).drop_nulls("alert").sort("tick", "place")
    alerts = [
        msgspec.json.decode(text, type=Alert) for text in rows.select("alert").collect()["alert"]
    ]
    settled = {d.alert for d in DELIVERIES.load(workspace, monitor=name) if not d.channel}
    return [msgspec.structs.replace(alert, delivered=alert.id in settled) for alert in alerts]


class Bookmark(Struct, kw_only=True):
    """Where a monitor's reading stands. If it is lost, files are read again and nothing doubles."""

    source: str = ""
    cursors: dict[str, Cursor] = {}
    waiting: dict[str, datetime] = {}  # by trace ID: since when
    unreadable: list[str] = []
    files: dict[str, str] = {}  # the file that each of those is in
    tick_at: datetime | None = None
    problem: str | None = None


def load_bookmark(workspace: Workspace, name: str) -> Bookmark:
    try:
        text = (workspace.root / "monitors" / f"{fingerprint(name)}.json").read_bytes()
        return msgspec.json.decode(text, type=Bookmark)
    except (FileNotFoundError, msgspec.DecodeError):
        return Bookmark()


def save_bookmark(workspace: Workspace, name: str, bookmark: Bookmark) -> None:
    with replacing(workspace.folder("monitors") / f"{fingerprint(name)}.json") as file:
        file.write(to_json(bookmark))
