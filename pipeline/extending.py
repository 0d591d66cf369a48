"""Bringing a pinned baseline up to date with a suite that has moved on."""

import shlex
from collections.abc import Sequence

import polars as pl
from msgspec.structs import replace

from seatrial.core.errors import BadInput, Conflict
from seatrial.core.outcome import Comparison, Outcome, Verdict
from seatrial.core.run import Run, RunStatus, new_id
from seatrial.core.text import counted, quoted, some
from seatrial.core.workspace import Workspace
from seatrial.datasets.outcomes import list_outcomes
from seatrial.datasets.pins import PinnedRun, pinned_runs, save_pins
from seatrial.datasets.results import RESULTS
from seatrial.datasets.revisions import cases_of
from seatrial.datasets.runs import list_runs, save_runs
from seatrial.pipeline.compatibility import case_changes, grader_changes
from seatrial.pipeline.pinning import unknown_cases
from seatrial.pipeline.summary import summarise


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
            + _renewal(pinned)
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
    [run] = summarise(workspace, [run])
    save_runs(workspace, [run])
    return run


def with_baseline_advice(workspace: Workspace, outcome: Outcome) -> Outcome:
    """Says how to bring a pinned baseline up to date, where the suite has moved on from it."""
    behind = [c for c in outcome.comparisons if c.added or not c.compatible]
    pinned = {run.id for run in pinned_runs(workspace, outcome.suite).values()} if behind else ()
    runs = {run.id: run for run in outcome.runs}
    command = f"seatrial baseline extend {shlex.quote(outcome.suite)}"

    def advised(comparison: Comparison) -> Comparison:
        if comparison.compatible or comparison.baseline_id not in pinned:
            return comparison
        baseline, candidate = runs[comparison.baseline_id], runs[comparison.candidate_id]
        if any(grader_changes(baseline, candidate, [comparison.metric])):
            return replace(comparison, next_step=_renewal(baseline))
        return replace(comparison, next_step=f"To pin the cases that changed: {command}")

    if not any(comparison.baseline_id in pinned for comparison in behind):
        return outcome
    comparisons = tuple(map(advised, outcome.comparisons))
    lead = next((c for c in comparisons if outcome.summary.endswith(c.reason)), outcome)
    note = f"New cases are not compared until they are pinned: {command}"
    notes = (*outcome.notes, note) if any(c.added for c in behind) else outcome.notes
    return replace(outcome, comparisons=comparisons, next_step=lead.next_step, notes=notes)


def _renewal(pinned: Run) -> str:
    return (
        f"To renew the baseline, grade its answers again with `seatrial regrade {pinned.id}`, "
        "then `seatrial baseline pin`. To ask the target afresh: seatrial nightly SUITE --renew"
    )
