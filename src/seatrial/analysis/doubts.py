"""Which verdicts short of Ship still stand. Only a trial that asks the same question lifts one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto

import polars as pl

from seatrial.core.outcome import Verdict
from seatrial.core.run import Run, RunStatus
from seatrial.core.workspace import Workspace
from seatrial.pipeline.nightly import FIRST_GOOD_NIGHT, RENEWAL
from seatrial.stats.verdict import DEFAULT_MARGIN
from seatrial.store.baselines import PINS
from seatrial.store.table import in_order

FINISHED = {RunStatus.COMPLETE, RunStatus.STOPPED_EARLY}


class Against(Enum):
    """What a trial compares its targets with."""

    NOTHING = auto()  # every trial asks what this one does: whether they pass the gate
    FIRST_TARGET = auto()
    COMMIT = auto()
    PINS = auto()
    EARLIER_RUNS = auto()


@dataclass(frozen=True, eq=False)
class Doubt:
    runs: Sequence[Run]
    against: Against
    since: set[str]  # the trials from its first Don't ship on, if it has had one
    began: Run


class Doubts:
    def __init__(
        self, workspace: Workspace, runs: Sequence[Run], verdicts: Mapping[str, str]
    ) -> None:
        self._runs, self._verdicts = {run.id: run for run in runs}, verdicts
        pins = in_order(PINS.scan(workspace), "pinned_at").collect()
        by_a_night = pl.col("how").is_in([FIRST_GOOD_NIGHT, RENEWAL])
        is_unasked = pl.col("how").eq_missing(FIRST_GOOD_NIGHT)
        self._pinned = set(pins["run_id"])
        self._pinned_by_a_night = set(pins.filter(by_a_night)["run_id"])
        self._approved_at = dict(pins.filter(~is_unasked).select("run_id", "pinned_at").rows())

    def among(self, trials: Sequence[Sequence[Run]]) -> dict[str, Doubt]:
        """Of a suite's trials, newest first: those that stand."""
        doubts: list[Doubt] = []
        shipped: Sequence[Run] = ()
        for runs in reversed(trials):
            trial, against = runs[0].trial_id, self._against(runs)
            verdict = self._verdicts.get(trial)
            for doubt in doubts:
                if doubt.since:
                    doubt.since.add(trial)
            is_whole = verdict and runs[0].status in FINISHED
            lifted = [d for d in doubts if is_whole and self._lifts(runs, against, d, shipped)]
            doubts = [doubt for doubt in doubts if doubt not in lifted]
            is_wanting = verdict == Verdict.DONT_SHIP
            if is_wanting or (is_whole and verdict != Verdict.SHIP and not self._only_pins(runs)):
                own = {trial} if is_wanting else set(), runs[0]
                since, began = next(((d.since, d.began) for d in lifted if d.since), own)
                doubts.append(Doubt(runs, against, since, began))
            elif verdict == Verdict.SHIP and not doubts:
                shipped = runs
        return {doubt.runs[0].trial_id: doubt for doubt in doubts}

    def _only_pins(self, runs: Sequence[Run]) -> bool:
        return all(run.id in self._pinned_by_a_night and not run.baseline_id for run in runs)

    def _baseline(self, run: Run) -> Run | None:
        """As it was before any grading again."""
        found = self._runs.get(run.baseline_id or "")
        return self._runs.get(found.made_from or "", found) if found and found.regraded else found

    def _against(self, runs: Sequence[Run]) -> Against:
        if not any(run.baseline_id for run in runs):
            return Against.NOTHING
        if any(run.git for run in runs):
            return Against.COMMIT
        if any(run.baseline_id == runs[0].id for run in runs):
            return Against.FIRST_TARGET
        is_pinned = any(run and run.id in self._pinned for run in map(self._baseline, runs))
        return Against.PINS if is_pinned else Against.EARLIER_RUNS

    def _lifts(
        self, runs: Sequence[Run], against: Against, doubt: Doubt, shipped: Sequence[Run]
    ) -> bool:
        pairs = _successors(doubt.runs, runs)
        if pairs is None:
            return True
        if doubt.against is Against.NOTHING:  # a drop that no comparison saw is still a drop
            is_still_down = any(
                old.cases == new.cases and _is_far_below(new, old)
                for old, new in _successors(shipped, runs) or ()
            )
            return not (against is Against.EARLIER_RUNS and is_still_down)
        if {Against.FIRST_TARGET, Against.COMMIT} & {against, doubt.against}:
            return against is doubt.against
        if against is not Against.NOTHING and not doubt.since:
            return True
        return all(self._is_held_to_as_much(*pair, doubt) for pair in pairs if pair[0].baseline_id)

    def _is_held_to_as_much(self, old: Run, new: Run, doubt: Doubt) -> bool:
        lost_to, baseline = self._baseline(old), self._baseline(new)
        approved_at = self._approved_at.get((baseline or new).id)  # a renewal is its own baseline
        if approved_at and approved_at > doubt.began.started_at:
            return True
        if baseline is None or lost_to is None or baseline is lost_to:
            return baseline is not None
        # To be no worse than the answers that were found wanting, or than weak ones, shows nothing.
        return not (baseline.trial_id in doubt.since or _is_far_below(baseline, lost_to))


def _is_far_below(run: Run, standard: Run) -> bool:
    found, wanted = (each.metrics.get("pass") or 0.0 for each in (run, standard))
    return round(wanted - found, 9) > DEFAULT_MARGIN


def _successors(before: Sequence[Run], after: Sequence[Run]) -> list[tuple[Run, Run]] | None:
    """Each run with the later one of its target, which may be renamed. None if a target is gone."""
    names = {run.target for run in before}
    by_name = {run.target: run for run in after}
    renamed = {run.target_fingerprint: run for run in after if run.target not in names}
    own = [run for run in before if not run.git]
    found = ((old, by_name.get(old.target) or renamed.get(old.target_fingerprint)) for old in own)
    pairs = [(old, new) for old, new in found if new]
    left = [old for old in own if all(old is not each for each, _ in pairs)]
    come = [run for run in renamed.values() if not run.git and all(run is not n for _, n in pairs)]
    pairs += zip(left, come, strict=False)  # renamed and edited at once
    return pairs if len(pairs) == len(own) else None
