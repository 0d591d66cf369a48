"""Bringing a pinned baseline up to date with a suite that has moved on."""

from collections.abc import Sequence

import polars as pl
from msgspec.structs import replace

from seatrial.core.errors import BadInput, Conflict
from seatrial.core.outcome import Verdict
from seatrial.core.run import Run, RunStatus, new_id
from seatrial.core.util.text import counted, quoted, some
from seatrial.core.workspace import Workspace
from seatrial.datasets.diff import case_changes
from seatrial.datasets.revisions import cases_of
from seatrial.pipeline.baselines.pin import unknown_cases
from seatrial.pipeline.compare.compatibility import grader_changes
from seatrial.pipeline.compare.totals import with_totals
from seatrial.store.baselines import PinnedRun, save_pins
from seatrial.store.outcomes import list_outcomes
from seatrial.store.results import RESULTS
from seatrial.store.runs import list_runs, save_runs


def extend(workspace: Workspace, pins: Sequence[PinnedRun]) -> list[PinnedRun]:
    """Takes new and edited cases from each target's latest run. Returns the pins that changed."""
    complete = [
        r for r in list_runs(workspace, suite=pins[0].suite) if r.status is RunStatus.COMPLETE
    ]
    plans = []
    for pin in pins:
        latest = next((run for run in complete if run.target == pin.target), pin.run)
        if latest.started_at > pin.run.started_at:
            kept = _unchanged_cases(workspace, pin.run, latest)
            if not len(kept) == latest.cases == pin.run.cases:
                _refuse_regressed(workspace, latest)
                plans.append((pin.run, latest, kept))
    return [
        pin
        for pinned, latest, kept in plans
        for pin in save_pins(
            workspace,
            [_spliced(workspace, pinned, latest, kept)],
            f"{counted(len(kept), 'case')} from {pinned.id}, "
            f"{latest.cases - len(kept):,} from {latest.id}",
        )
    ]


def _refuse_regressed(workspace: Workspace, latest: Run) -> None:
    """The regression's failures on the new cases would become the standard."""
    for outcome in list_outcomes(workspace, 1, id=latest.trial_id):
        own = (c for c in outcome.comparisons if c.candidate_id == latest.id)
        if any(comparison.verdict is Verdict.DONT_SHIP for comparison in own):
            raise BadInput(
                f"The latest run, {latest.id}, was Don't ship. Nothing was pinned. Fix the drop "
                f"and run the suite again, or accept it with: seatrial baseline pin {latest.id}"
            )


def _unchanged_cases(workspace: Workspace, pinned: Run, latest: Run) -> set[str]:
    if changes := list(grader_changes(pinned, latest)):
        raise Conflict(
            f"The baseline of {quoted(pinned.target)} cannot be extended: {'; '.join(changes)}. "
            + renewal(pinned)
        )
    keys = {case.row_key for case in cases_of(workspace, pinned)}
    kept = keys - case_changes(workspace, pinned, latest).keys()
    if unknown := [key for key in unknown_cases(workspace, latest) if key not in kept]:
        raise BadInput(
            f"In {latest.id}, new or edited cases have an error or a crash ({some(unknown)}). "
            "Nothing was pinned. Fix the cause and run the suite again."
        )
    return kept


def _spliced(workspace: Workspace, pinned: Run, latest: Run, kept: set[str]) -> Run:
    trial_id = new_id()
    run = replace(
        latest.as_frozen(),
        status=RunStatus.COMPLETE,
        id=f"{trial_id}-1",
        trial_id=trial_id,
        target_fingerprint=pinned.target_fingerprint,
        repeats=max(pinned.repeats, latest.repeats),
        baseline_id=None,
        source_id=None,
        answers_from=None,
        finished_at=latest.finished_at,
        started_at=pinned.started_at,
    )
    is_kept = pl.col("row_key").is_in(list(kept))
    for source, wanted in ((pinned, is_kept), (latest, ~is_kept)):
        rows = RESULTS.scan(workspace, run_id=source.id).filter(
            wanted, pl.col("repeat") < source.repeats
        )
        for batch in rows.with_columns(run_id=pl.lit(run.id)).collect_batches():
            RESULTS.append(workspace, batch.iter_rows(named=True))
    [run] = with_totals(workspace, [run])
    save_runs(workspace, [run])
    return run


def renewal(pinned: Run) -> str:
    return (
        f"To renew the baseline, grade its answers again with `seatrial regrade {pinned.id}`, "
        "then `seatrial baseline pin`. To ask the target afresh: seatrial nightly SUITE --renew"
    )
