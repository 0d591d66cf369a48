"""Pinned baselines in Delta, and what each channel last heard of a suite. The newest row holds."""

from collections.abc import Sequence
from datetime import UTC, datetime

import polars as pl
from msgspec import Struct

from seatrial.core.run import Run
from seatrial.core.workspace import Workspace
from seatrial.store.runs import list_runs
from seatrial.store.table import LOG_VERSION, TIMESTAMP, Table, in_order

PINS = Table(
    "baselines",
    {
        "suite": pl.String,
        "target": pl.String,
        "run_id": pl.String,
        "how": pl.String,
        "pinned_at": TIMESTAMP,
        LOG_VERSION: pl.Int64,
    },
    keys=("suite",),
)


class PinnedRun(Struct, frozen=True):
    suite: str
    target: str
    run_id: str
    how: str
    pinned_at: datetime
    run: Run


def save_pins(workspace: Workspace, runs: Sequence[Run], how: str) -> list[PinnedRun]:
    pins = [PinnedRun(run.suite, run.target, run.id, how, datetime.now(UTC), run) for run in runs]
    if pins:
        PINS.append(workspace, ({n: getattr(pin, n, None) for n in PINS.schema} for pin in pins))
    return pins


def list_pins(workspace: Workspace, suite: str | None = None) -> list[PinnedRun]:
    rows = PINS.scan(workspace) if suite is None else PINS.scan(workspace, suite=suite)
    latest = in_order(rows, "pinned_at").unique(["suite", "target"], keep="last").drop(LOG_VERSION)
    pins = latest.sort("suite", "target").collect()
    runs = {run.id: run for run in list_runs(workspace, id=pins["run_id"].to_list())}
    return [PinnedRun(**row, run=runs[row["run_id"]]) for row in pins.iter_rows(named=True)]


def pinned_runs(workspace: Workspace, suite: str) -> dict[str, Run]:
    """By target."""
    return {pin.target: pin.run for pin in list_pins(workspace, suite)}


NOTICES = Table(
    "notices",
    {
        "suite": pl.String,
        "channel": pl.String,
        "verdict": pl.String,
        "sent_at": TIMESTAMP,
        "risen": pl.String,  # the runs that baselines had moved up to
        LOG_VERSION: pl.Int64,
    },
    keys=("suite",),
)


def last_heard(workspace: Workspace, suite: str) -> dict[str, tuple[str, str | None]]:
    """The verdict and the baselines that had risen, by channel."""
    sent = in_order(NOTICES.scan(workspace, suite=suite), "sent_at").collect()
    return {row["channel"]: (row["verdict"], row["risen"]) for row in sent.iter_rows(named=True)}
