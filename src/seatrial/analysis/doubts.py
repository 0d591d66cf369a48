"""Which verdicts short of Ship still stand. Only a trial that asks the same question lifts one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from seatrial.core.outcome import Verdict
from seatrial.core.run import Run, RunStatus
from seatrial.core.workspace import Workspace
from seatrial.pipeline.nightly import FIRST_GOOD_NIGHT
from seatrial.store.baselines import PINS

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
    began: str


class Doubts:
    def __init__(
        self, workspace: Workspace, runs: Sequence[Run], verdicts: Mapping[str, str]
    ) -> None:
        self._runs, self._verdicts = {run.id: run for run in runs}, verdicts
        pins = PINS.scan(workspace).select("run_id", "how").collect().rows()
        self._pinned_unasked = {run for run, how in pins if how == FIRST_GOOD_NIGHT}
        self._approved = {run for run, how in pins if how != FIRST_GOOD_NIGHT}
        self._pinned = self._pinned_unasked | self._approved

    def among(self, trials: Sequence[Sequence[Run]]) -> dict[str, str]:
        """Of a suite's trials, newest first: those that stand, each with the one that began it."""
        doubts: list[Doubt] = []
        for runs in reversed(trials):
            trial, against = runs[0].trial_id, self._against(runs)
            verdict = self._verdicts.get(trial)
            for doubt in doubts:
                if doubt.since:
                    doubt.since.add(trial)
            is_whole = verdict and runs[0].status in FINISHED
            lifted = [d for d in doubts if is_whole and self._lifts(runs, against, d)]
            doubts = [doubt for doubt in doubts if doubt not in lifted]
            is_wanting = verdict == Verdict.DONT_SHIP
            if is_wanting or (is_whole and verdict != Verdict.SHIP and not self._only_pins(runs)):
                own = {trial} if is_wanting else set(), trial
                since, began = next(((d.since, d.began) for d in lifted if d.since), own)
                doubts.append(Doubt(runs, against, since, began))
        return {doubt.runs[0].trial_id: doubt.began for doubt in doubts}

    def _only_pins(self, runs: Sequence[Run]) -> bool:
        return all(run.id in self._pinned_unasked and not run.baseline_id for run in runs)

    def _baselines(self, runs: Sequence[Run]) -> list[Run]:
        """As they were before any grading again."""
        found = (self._runs[run.baseline_id] for run in runs if run.baseline_id in self._runs)
        return [self._runs.get(r.made_from or "", r) if r.regraded else r for r in found]

    def _against(self, runs: Sequence[Run]) -> Against:
        if not any(run.baseline_id for run in runs):
            return Against.NOTHING
        if any(run.git for run in runs):
            return Against.COMMIT
        if any(run.baseline_id == runs[0].id for run in runs):
            return Against.FIRST_TARGET
        is_pinned = any(run.id in self._pinned for run in self._baselines(runs))
        return Against.PINS if is_pinned else Against.EARLIER_RUNS

    def _lifts(self, runs: Sequence[Run], against: Against, doubt: Doubt) -> bool:
        has_lost_a_target = {r.target for r in doubt.runs if not r.git} - {r.target for r in runs}
        if doubt.against is Against.NOTHING or has_lost_a_target:
            return True
        if {Against.FIRST_TARGET, Against.COMMIT} & {against, doubt.against}:
            return against is doubt.against
        if against is Against.NOTHING:  # a renewal replaces the pins that were asked about
            return doubt.against is Against.PINS and self._only_pins(runs)
        if against is doubt.against is Against.PINS:
            return True
        # To be no worse than the answers that were found wanting shows nothing.
        unapproved = (run for run in self._baselines(runs) if run.id not in self._approved)
        return doubt.since.isdisjoint(run.trial_id for run in unapproved)
