"""Frozen suites and runs in Delta. A run gets a new row whenever its status changes."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import msgspec
import polars as pl

from seatrial.core.errors import BadInput
from seatrial.core.run import LATEST, Run, RunStatus
from seatrial.core.util.fingerprint import fingerprint
from seatrial.core.util.text import as_text, some
from seatrial.core.workspace import Workspace
from seatrial.store.places import note_place, relocated
from seatrial.store.table import LOG_VERSION, TIMESTAMP, Table, in_order

SUITES = Table(
    "suites",
    {"name": pl.String, "fingerprint": pl.String, "definition": pl.String, "created_at": TIMESTAMP},
    keys=("fingerprint",),
    compacted=True,
)

RUNS = Table(
    "runs",
    {
        "id": pl.String,
        "trial_id": pl.String,
        "suite": pl.String,
        "target": pl.String,
        "status": pl.String,
        "dataset": pl.String,
        "revision": pl.Int64,
        "cases": pl.Int64,
        "passed": pl.Int64,
        "failed": pl.Int64,
        "errors": pl.Int64,
        "cost_usd": pl.Float64,
        "judge_cost_usd": pl.Float64,
        "latency_p50_s": pl.Float64,
        "suite_fingerprint": pl.String,
        "target_fingerprint": pl.String,
        "started_at": TIMESTAMP,
        "finished_at": TIMESTAMP,
        "written_at": TIMESTAMP,
        "place": pl.Int64,  # among the runs of its trial
        "record": pl.String,  # the whole run as JSON
        "made_from": pl.String,
        LOG_VERSION: pl.Int64,
        "partial": pl.Boolean,
    },
    keys=("id", "trial_id", "suite"),
    compacted=True,
)

WHOLE = pl.col("partial").ne_missing(True)
_run_decoder = msgspec.json.Decoder(Run)


def save_suite(workspace: Workspace, definition: dict[str, Any]) -> str:
    note_place(workspace)
    # The order of targets names the baseline, so it is part of the fingerprint.
    text = as_text(definition)
    key = fingerprint(text)
    if SUITES.scan(workspace, fingerprint=key).select("name").collect().is_empty():
        row = {"name": definition["name"], "fingerprint": key, "definition": text}
        SUITES.append(workspace, [row | {"created_at": datetime.now(UTC)}])
    return key


def load_suite_definition(workspace: Workspace, key: str) -> dict[str, Any]:
    text = SUITES.lookup(workspace, "definition", fingerprint=key)
    return dict(relocated(workspace, msgspec.json.decode(text)))


def save_runs(workspace: Workspace, runs: Sequence[Run]) -> None:
    """Stores the present state of all the runs of one trial."""
    written_at = datetime.now(UTC)
    RUNS.append(
        workspace,
        (
            {name: getattr(run, name, None) for name in RUNS.schema}
            | {"written_at": written_at, "place": place, "record": as_text(run)}
            for place, run in enumerate(runs)
        ),
    )


def list_runs(
    workspace: Workspace,
    limit: int | None = None,
    with_partial: bool = False,
    **wanted: str | Sequence[str],
) -> list[Run]:
    """The newest trial first, each with its runs in order. Those made from others come last.

    A partial run is never a suite's state, so asking by `suite` leaves it out.
    """
    rows = _newest_first(workspace, **wanted)
    return _decoded(rows.filter(with_partial or "suite" not in wanted or WHOLE).slice(0, limit))


def recent_runs_of(workspace: Workspace, suites: Sequence[str], most: int) -> list[Run]:
    """As `list_runs`, with at most this many of each suite."""
    place = pl.int_range(pl.len()).over("suite")
    return _decoded(_newest_first(workspace, suite=suites).filter(WHOLE).filter(place < most))


def started_here(workspace: Workspace) -> list[str]:
    """The trials that were ever stored as running, which a baseline from a file never is."""
    rows = RUNS.scan(workspace).filter(status=RunStatus.RUNNING)
    return rows.select(pl.col("trial_id").unique()).collect().to_series().to_list()


def runs_made_from(workspace: Workspace, source: Run) -> list[Run]:
    """Newest first."""
    return _decoded(_newest_first(workspace).filter(made_from=source.id))


def _newest_first(workspace: Workspace, **wanted: str | Sequence[str]) -> pl.LazyFrame:
    rows = in_order(RUNS.scan(workspace, **wanted), "written_at")
    rows = rows.with_columns(began=pl.col(LOG_VERSION).fill_null(0).min().over("id"))
    return rows.unique("id", keep="last").sort(
        pl.col("made_from").is_null(), "began", "started_at", -pl.col("place"), descending=True
    )


def _decoded(rows: pl.LazyFrame) -> list[Run]:
    return [_run_decoder.decode(text) for text in rows.select("record").collect().to_series()]


def find_run(workspace: Workspace, run_id: str) -> Run:
    """By its ID, or by any start of the ID that only one run has. `latest` is a candidate."""
    if run_id == LATEST and (newest := list_runs(workspace, 1)):
        return list_runs(workspace, trial_id=newest[0].trial_id)[-1]
    if exact := list_runs(workspace, id=run_id):
        return exact[0]
    ids = RUNS.scan(workspace).select(pl.col("id").unique().sort()).collect().to_series()
    found = ids.filter(ids.str.starts_with(run_id)).to_list() if run_id else []
    if len(found) > 1:
        raise BadInput(f'"{run_id}" is the start of several runs: {some(found)}.')
    if not found:
        raise BadInput(f'There is no run "{run_id}" in {workspace.home}. Try: seatrial runs list')
    return list_runs(workspace, id=found[0])[0]


def find_trial(workspace: Workspace, reference: str) -> list[Run]:
    """All the runs of a trial, by its ID or that of any of them."""
    runs = list_runs(workspace, trial_id=reference)
    return runs or list_runs(workspace, trial_id=find_run(workspace, reference).trial_id)


def find_runs(workspace: Workspace, reference: str) -> list[Run]:
    """All the runs of a trial by its ID, or one by its own."""
    if reference == LATEST:
        return find_trial(workspace, reference)
    return list_runs(workspace, trial_id=reference) or [find_run(workspace, reference)]
