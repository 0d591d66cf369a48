"""Bringing a pinned baseline up to date with cases that were added, reworded or removed."""

from collections.abc import Collection, Sequence

import polars as pl
from msgspec.structs import replace

from seatrial.core.errors import BadInput, Conflict
from seatrial.core.run import Run, RunStatus, new_id
from seatrial.core.util.text import counted, quoted, some
from seatrial.core.workspace import Workspace
from seatrial.datasets.revisions import cases_of
from seatrial.pipeline.baselines.pin import FORCE, lowers_the_standard, unknown_cases
from seatrial.pipeline.baselines.regrade import regrader_for
from seatrial.pipeline.compare.compatibility import changed_cases, graders_differ
from seatrial.pipeline.compare.scores import among, case_scores
from seatrial.pipeline.compare.totals import with_totals
from seatrial.pipeline.trial import load_trial, stored_gate
from seatrial.store.baselines import PinnedRun, save_pins
from seatrial.store.results import RESULTS
from seatrial.store.runs import list_runs, save_runs
from seatrial.suites.validate import check_prerequisites


def extend(workspace: Workspace, pins: Sequence[PinnedRun], *, force: bool) -> list[PinnedRun]:
    """Takes new and reworded cases from each target's latest run. Returns the pins that changed."""
    runs, plans = list_runs(workspace, suite=pins[0].suite), []
    for pin in pins:
        asked = (run for run in runs if run.target == pin.target and not run.made_from)
        # Only a run that came after the pinned answers says what the suite is now.
        ends = _sources(workspace, pin.run)
        latest = next((r for r in asked if r.status is RunStatus.COMPLETE or r.id in ends), None)
        if latest and latest.id not in ends:
            keys = {case.row_key for case in cases_of(workspace, pin.run)}
            kept = keys - changed_cases(workspace, pin.run, latest).unanswered
            if not len(kept) == latest.cases == pin.run.cases:
                _refuse_unfit(workspace, pin.run, latest, kept, force=force)
                plans.append((pin.run, latest, kept))
    changed: list[PinnedRun] = []
    for pinned, latest, kept in plans:
        taken = latest.cases - len(kept)
        how = f"{counted(len(kept), 'case')} from {pinned.id}, {taken:,} from {latest.id}"
        changed += save_pins(workspace, [_spliced(workspace, pinned, latest, kept)], how)
    return changed


def _sources(workspace: Workspace, run: Run) -> set[str]:
    earlier = list_runs(workspace, id=run.made_from) if run.made_from else []
    return {run.id}.union(*(_sources(workspace, each) for each in earlier))


def _refuse_unfit(
    workspace: Workspace, pinned: Run, latest: Run, kept: set[str], *, force: bool
) -> None:
    if pinned.sandbox != latest.sandbox:
        raise Conflict(
            f"The baseline of {quoted(pinned.target)} ran with another sandbox setting. "
            f"To pin a whole run in its place: seatrial baseline pin {latest.id}"
        )
    if unknown := [key for key in unknown_cases(workspace, latest) if key not in kept]:
        raise BadInput(
            f"In {latest.id}, new or edited cases have an error or a crash ({some(unknown)}). "
            "Nothing was pinned. Fix the cause and run the suite again."
        )
    if force:
        return
    why = lowers_the_standard(workspace, latest, pinned) or _drop(workspace, pinned, latest, kept)
    if why:
        raise BadInput(f"{latest.id} cannot extend the baseline: {why}. {FORCE}")


def _drop(workspace: Workspace, pinned: Run, latest: Run, kept: Collection[str]) -> str | None:
    """No comparison has seen the cases that were replaced, so a drop could hide there."""
    gate, replaced = stored_gate(workspace, latest), pinned.cases - len(kept)
    for metric in gate.gated_metrics:
        scores = (case_scores(workspace, run, metric) for run in (pinned, latest))
        before, after = (
            rows.join(among(rows, list(kept)), on="row_key", how="anti")
            .select(pl.mean("low"))
            .item()
            for rows in scores
        )
        if None not in (before, after) and (
            (before - after) * replaced / pinned.cases > gate.rule().margin
        ):
            return (
                f"on the {counted(replaced, 'case')} that it replaces, {metric} would fall "
                f"from {before:.0%} to {after:.0%}"
            )
    return None


def _spliced(workspace: Workspace, pinned: Run, latest: Run, kept: set[str]) -> Run:
    pinned, latest = _graded_alike(workspace, pinned, latest) if kept else (pinned, latest)
    trial_id, columns = new_id(), latest.asked_columns
    run = replace(
        latest.as_frozen(),
        status=RunStatus.COMPLETE,
        id=f"{trial_id}-1",
        trial_id=trial_id,
        target_fingerprint=pinned.target_fingerprint,
        asked_columns=columns if columns == pinned.asked_columns else None,
        repeats=max(pinned.repeats, latest.repeats),
        baseline_id=None,
        baseline_gate=None,
        source_id=None,
        answers_from=None,
        regraded=False,
        made_from=latest.id,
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


def _graded_alike(workspace: Workspace, pinned: Run, latest: Run) -> tuple[Run, Run]:
    if not (graders_differ(pinned, latest) or changed_cases(workspace, pinned, latest).graded):
        return pinned, latest
    trial = load_trial(workspace, latest.trial_id, {})
    if trial.assignment.problems or trial.assignment.edited_since(latest):
        raise Conflict(f"The evaluators' code has changed since {latest.id}. Run the suite again.")
    check_prerequisites(workspace, {}, trial.assignment)
    with regrader_for(trial, latest) as regrader:
        return regrader.pair(pinned)
