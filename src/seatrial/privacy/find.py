"""Finding every copy of the cases and traces that are to be deleted."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import msgspec
import polars as pl

from seatrial.core.errors import Problem
from seatrial.core.outcome import Outcome
from seatrial.core.run import Run, RunStatus
from seatrial.core.util.text import as_text
from seatrial.core.workspace import Workspace
from seatrial.datasets.revisions import (
    CASES,
    FROZEN_SUFFIX,
)
from seatrial.judges.tables import SHEETS
from seatrial.monitors.tables import SAMPLES
from seatrial.privacy.rewrite import DELETED, Keys, among
from seatrial.store.library import Saved, saved_names, spec_history
from seatrial.store.outcomes import OUTCOMES
from seatrial.store.results import RESULTS
from seatrial.store.runs import RUNS
from seatrial.suites.edit import suite_cases


@dataclass(frozen=True)
class Erasure:
    """Cases with one of these keys, from one of these traces, or older than this."""

    keys: Sequence[str] = ()
    traces: Sequence[str] = ()
    before: datetime | None = None
    within: str | None = None  # a dataset, a suite or a monitor

    def covers(self, owner: str) -> bool:
        return self.within in {None, owner, owner.removesuffix(FROZEN_SUFFIX)} or (
            owner == f"{self.within}.baseline"
        )

    def of(self, rows: pl.LazyFrame) -> dict[str, set[str]]:
        """`rows` have an owner, row_key, trace and time. A case is as old as its oldest copy."""
        chosen = pl.col("row_key").is_in([*self.keys, *self.traces])
        chosen |= pl.col("trace").is_in(list(self.traces))
        chosen |= pl.col("time") < self.before if self.before else False
        found = defaultdict(set)
        for owner, key in rows.filter(chosen).select("owner", "row_key").unique().collect().rows():
            if self.covers(owner):
                found[owner].add(key)
        return dict(found)


def case_rows(workspace: Workspace) -> pl.LazyFrame:
    columns = pl.col("columns").str
    started = columns.json_path_match("$.started_at").str
    traced = started.to_datetime("%+", time_unit="us", time_zone="UTC", strict=False)
    trace = columns.json_path_match("$.trace_id")
    time = pl.min_horizontal("created_at", pl.when(trace.is_not_null()).then(traced))
    return CASES.scan(workspace).select(
        "row_key",
        owner="dataset",
        trace=trace,
        # A case that was deleted and then brought in again starts a new life.
        time=pl.when(pl.col("erased").ne_missing(True)).then(time),
    )


def with_labelled_copies(workspace: Workspace, cases: dict[str, set[str]]) -> Keys:
    """An answer that was labelled becomes a case whose key is its ID on the sheet."""
    keys = {key for found in cases.values() for key in found}
    items = (item for sheet in SHEETS.load(workspace) for item in sheet.items)
    if labelled := [item.id for item in items if item.row_key in keys]:
        copies = CASES.scan(workspace).filter(pl.col("row_key").is_in(labelled))
        for name, key in copies.select("dataset", "row_key").collect().rows():
            cases.setdefault(name, set()).add(key)
    return cases


def sample_rows(workspace: Workspace) -> pl.LazyFrame:
    time = pl.min_horizontal("started_at", "seen_at")
    return SAMPLES.scan(workspace).select("row_key", owner="monitor", trace="row_key", time=time)


Inline = tuple[Saved, list[Any], list[tuple[str, str]]]  # its rows, and their keys and traces


def saved_suites(workspace: Workspace) -> Iterator[Inline]:
    """Every version of a saved suite that holds its cases itself."""
    for name in saved_names(workspace, "suites"):
        for saved in spec_history(workspace, "suites", name):
            source = saved.spec["cases"]
            if isinstance(rows := source.get("rows") if isinstance(source, dict) else source, list):
                cases = suite_cases(workspace, saved.ref)
                yield saved, rows, [(c.row_key, as_text(c.get("trace_id"))) for c in cases]


def suite_rows(suites: list[Inline]) -> pl.LazyFrame:
    rows = [(s.name, key, trace, s.created_at) for s, _, keys in suites for key, trace in keys]
    schema = dict.fromkeys(("owner", "row_key", "trace"), pl.String)
    return pl.LazyFrame(rows, {**schema, "time": CASES.schema["created_at"]}, orient="row")


def results_of(workspace: Workspace, runs: list[Run], cases: Keys) -> dict[str, list[str]]:
    datasets = {run.id: run.dataset for run in runs}
    if not datasets:
        return {}
    rows = RESULTS.scan(workspace, run_id=list(datasets)).select("run_id", "row_key")
    rows = rows.with_columns(dataset=pl.col("run_id").replace(datasets))
    return dict(
        rows.filter(among("dataset", cases)).group_by("run_id").agg("row_key").collect().rows()
    )


def quotations(workspace: Workspace, by_run: Keys) -> set[str]:
    """From every state that a run or verdict was ever stored in."""
    states = RUNS.scan(workspace, id=list(by_run)).select("record").collect().to_series()
    verdicts = OUTCOMES.scan(workspace).select("record").collect().to_series()
    runs = [msgspec.json.decode(text, type=Run) for text in states]
    runs += [run for text in verdicts for run in msgspec.json.decode(text, type=Outcome).runs]
    found = set()
    for run in runs:
        if keys := by_run.get(run.id):
            error = run.first_error or ""
            if error.startswith(tuple(str(Problem(key, "")) for key in keys)):
                found.add(error)
            # An error may have stopped it. A refusal of every call is not stored as a result.
            if run.errors or run.status is RunStatus.INTERRUPTED:
                found.add(run.stop_reason.rstrip("."))
    return found - {DELETED, ""}
