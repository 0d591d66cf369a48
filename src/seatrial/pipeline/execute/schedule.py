"""What a trial asks for, and when: cases that must run, then the seeded order, then extra tries."""

import math
from collections.abc import Iterable

from msgspec.structs import replace

from seatrial.core.outcome import Verdict
from seatrial.core.run import InterimLook, Run, RunStatus
from seatrial.pipeline.baselines.own_suite import with_baseline_suite
from seatrial.pipeline.baselines.regrade import (
    stored_baseline_ids,
    with_present_baselines,
    with_present_checks,
)
from seatrial.pipeline.compare.candidate import assess
from seatrial.pipeline.compare.compare import count_candidates, sides_of
from seatrial.pipeline.compare.compatibility import what_changed
from seatrial.pipeline.compare.new_failures import ROUNDS, Breaks, can_be_asked_again, repeats_in
from seatrial.pipeline.compare.objections.cases import before_an_early_ship
from seatrial.pipeline.compare.scores import Pair
from seatrial.pipeline.compare.totals import with_totals
from seatrial.pipeline.execute.controls import TryControls, try_judges
from seatrial.pipeline.execute.dispatch import Dispatcher
from seatrial.pipeline.execute.worker import Worker
from seatrial.pipeline.trial import joined_in
from seatrial.suites.gate import selected


class Schedule:
    def __init__(self, worker: Worker, dispatcher: Dispatcher, runs: list[Run]) -> None:
        self._worker, self._dispatcher, self._trial = worker, dispatcher, worker.trial
        self._gate = self._trial.suite.gate
        # Looks are replayed on a resume: they read complete prefixes, so they decide alike.
        self.runs = [replace(run, stopped_at=None) for run in runs]
        self.finished = False

    def carry_out(self, try_controls: TryControls) -> None:
        cases, dispatcher = len(self._trial.order), self._dispatcher
        caller = self._worker.caller
        self.runs = with_present_checks(caller, self._trial, self.runs)
        self.runs = with_present_baselines(caller, self._trial, self.runs)
        dispatcher.ask(self._going(), self._must_run())
        asked_up_to = 0
        for look in self._trial.looks if self._may_stop_early() else ():
            dispatcher.ask(self._going(), range(asked_up_to, look.cases))
            prefix, asked_up_to = set(dispatcher.in_flight), look.cases
            # A little past the look, so that no slot idles while it is decided.
            wave = math.ceil(self._trial.suite.settings.concurrency / len(self._going()))
            ahead = min(look.cases + wave, cases)
            dispatcher.ask(self._going(), range(look.cases, ahead))
            dispatcher.wait(prefix)
            self._look(look)
            if not self._going():
                break
        dispatcher.ask(self._going(), range(asked_up_to, cases))
        dispatcher.wait()
        self._follow_the_judge()
        self._confirm_breaks()
        self._try_baseline_suites()
        try_judges(self._worker, self.runs, dispatcher.writer.store, try_controls)
        self.finished = True

    def _follow_the_judge(self) -> None:
        """Only now is it known which model replies for the judge."""
        trial = self._trial
        has_judge = any(evaluator.models() for evaluator in trial.assignment.evaluators)
        if has_judge and stored_baseline_ids(self.runs):
            self.runs = with_present_baselines(self._worker.caller, trial, self._totalled())

    def _try_baseline_suites(self) -> None:
        if any(run.baseline_gate is not None for run in self.runs):
            caller, runs = self._worker.caller, self._totalled()
            self.runs = [with_baseline_suite(caller, self._trial, run, runs) for run in runs]

    def _totalled(self) -> list[Run]:
        self._dispatcher.writer.store()
        return with_totals(self._trial.workspace, self.runs)

    def _going(self) -> list[str]:
        return [run.id for run in self.runs if run.stopped_at is None]

    def _may_stop_early(self) -> bool:
        return (
            self.runs[0].early_stop
            and self._gate.is_statistical
            and count_candidates(self.runs) > 0
        )

    def _must_run(self) -> list[int]:
        """They keep their places in the order, so a prefix of it stays a random sample."""
        cases, tagged = self._trial.dataset.cases, self._gate.no_new_failures
        keys = selected(cases, self._gate.critical)
        if tagged is not True:
            keys += selected(cases, tagged)
        if self._may_stop_early():
            joined = joined_in(self._trial.workspace, self.runs, self._gate)
            keys += before_an_early_ship(self._trial.order, self._gate, joined)
        return self._positions(keys)

    def _positions(self, keys: Iterable[str]) -> list[int]:
        wanted = set(keys)
        order = self._trial.order if wanted else []
        return [position for position, case in enumerate(order) if case.row_key in wanted]

    def _look(self, look: InterimLook) -> None:
        """Asks the very question that the final verdict will, of the results up to the look."""
        self._dispatcher.writer.store()
        workspace = self._trial.workspace
        so_far = [
            replace(run, status=RunStatus.STOPPED_EARLY)
            for run in with_totals(workspace, self.runs)
        ]
        decided, needed = set(), set()
        for baseline, candidate in sides_of(workspace, so_far):
            if baseline is None or candidate.stopped_at:
                continue
            stopping = replace(candidate, stopped_at=look)
            rivals = count_candidates(self.runs)
            judged = assess(workspace, baseline, stopping, self._gate, rivals, interim=True)
            if judged.verdict is not Verdict.NEED_MORE_DATA:
                decided.add(candidate.id)
            else:
                needed.add(baseline.id)
        idle_baselines = {run.baseline_id for run in self.runs} - needed
        stopping_now = set(self._going()) & (decided | idle_baselines)
        self._worker.dropped |= stopping_now
        self.runs = [replace(r, stopped_at=look) if r.id in stopping_now else r for r in self.runs]

    def _confirm_breaks(self) -> None:
        """Asks each case that broke again, on this trial's live sides that have no side effects."""
        askable = {run.id: run for run in self.runs if can_be_asked_again(run)}
        if not (self._gate.no_new_failures and askable):
            return
        self._worker.dropped.clear()
        workspace = self._trial.workspace
        pairs = [
            Pair(workspace, baseline, candidate, self._gate)
            for baseline, candidate in sides_of(workspace, self.runs)
            if baseline and not what_changed(workspace, baseline, candidate, ())
        ]
        for round_ in range(1, ROUNDS + 1):
            self._dispatcher.writer.store()
            wanted: dict[str, set[str]] = {run_id: set() for run_id in askable}
            for pair in pairs:
                keys = Breaks(pair, round_ - 1).to_confirm()
                sides = (pair.baseline, pair.candidate) if round_ == 1 else (pair.candidate,)
                for run_id in askable.keys() & {run.id for run in sides}:
                    wanted[run_id].update(keys)
            if not any(wanted.values()):
                return
            for run_id, run in askable.items():
                positions = self._worker.can_confirm(
                    run_id, self._positions(wanted[run_id]), round_
                )
                self._worker.progress.total += len(repeats_in(round_, run)) * len(positions)
                self._dispatcher.ask([run_id], positions, round_)
            self._dispatcher.wait()
