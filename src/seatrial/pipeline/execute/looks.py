"""Interim looks: which runs go on, how far to ask ahead, and when a verdict is worth assessing.

Scores are kept in memory, so that a look reads no table. They only point to a verdict: a run
stops when the whole gate, with its conditions, gives the same one.
"""

import math
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace as copy_with
from functools import cached_property

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from seatrial.core.outcome import Verdict
from seatrial.core.result import Result, Status, flattened
from seatrial.core.run import Halt, InterimLook, Run
from seatrial.pipeline.compare.compare import count_candidates, mean_costs, sides_of
from seatrial.pipeline.compare.judged import margin_factor
from seatrial.pipeline.compare.objections.cases import before_an_early_ship, some_of_each_class
from seatrial.pipeline.compare.scores import case_scores, label_check_of
from seatrial.pipeline.trial import Trial, joined_in
from seatrial.stats.paired import Differences, Floats
from seatrial.stats.sequential import Betting, is_behind
from seatrial.stats.verdict import Rule
from seatrial.store.results import RESULTS
from seatrial.suites.gate import PASS, gated_slices, selected

PATIENCE = 1.5  # after the gate refuses a stop, it is asked again at this many times the cases


class Scores:
    """The least and the most that each case of each run could score. NaN where none applies."""

    def __init__(self, trial: Trial, runs: Sequence[Run]) -> None:
        workspace, self._units = trial.workspace, np.array(trial.unit_numbers)
        metrics = (PASS, *trial.suite.gate.gated_metrics)
        self._metrics = {metric: label_check_of(runs[0], metric) or metric for metric in metrics}
        self._baselines = {run.baseline_id for run in runs}
        everyone = {run.id: run for side in sides_of(workspace, runs) for run in side if run}
        unknown = np.repeat([[0.0], [1.0]], len(trial.order), axis=1)
        self.limits = {(i, metric): unknown.copy() for i in everyone for metric in self._metrics}
        begun = RESULTS.scan(workspace, run_id=list(everyone)).select("run_id").unique().collect()
        for run_id in begun.to_series():
            for metric in self._metrics:
                is_baseline = run_id in self._baselines
                rows = case_scores(workspace, everyone[run_id], metric, is_baseline=is_baseline)
                at = rows["row_key"].replace_strict(trial.positions, default=-1).to_numpy()
                limits = self.limits[run_id, metric]
                limits[:] = np.nan
                limits[:, at[at >= 0]] = rows.select("low", "high").to_numpy()[at >= 0].T

    def add(self, results: Iterable[Result]) -> None:
        """All the repeats of a case come together."""
        found: dict[tuple[str, str, int], list[float | None]] = defaultdict(list)
        for result in results:
            scores = {PASS: None if result.status is Status.ERROR else result.status is Status.PASS}
            graded = flattened(result.judgments) if len(self._metrics) > 1 else ()
            by_metric = {each.criterion: each.score for each in graded} | scores
            is_void = result.crashed and result.run_id in self._baselines
            for metric, criterion in self._metrics.items():
                repeats = found[result.run_id, metric, result.position]
                if criterion in by_metric or result.error:
                    repeats.append(None if is_void else by_metric.get(criterion))
        for (run_id, metric, position), repeats in found.items():
            low, n = sum(filter(None, repeats)), len(repeats) or math.nan
            self.limits[run_id, metric][:, position] = low / n, (low + repeats.count(None)) / n

    def differences(
        self, before: str, after: str, metric: str, positions: NDArray[np.intp]
    ) -> tuple[Differences, Differences]:
        """Of units, at their worst and at their best."""
        positions = positions[~np.isnan(self.limits[before, metric][0, positions])]
        (low, high), old = (self.limits[run, metric][:, positions] for run in (after, before))
        units = self._units[positions]
        sizes = np.bincount(units)

        def by_unit(changes: Floats) -> Differences:
            totals = np.bincount(units, changes)
            return Differences.of((totals[sizes > 0] / sizes[sizes > 0]).round(12))

        return by_unit(np.fmax(low, 0) - old[1]), by_unit(np.fmin(high, 1) - old[0])


class Race(ABC):
    """Takes a trial's candidates from look to look. A look reads a complete prefix of the order."""

    def __init__(self, trial: Trial, runs: Sequence[Run]) -> None:
        self.trial, self.runs, self.gate = trial, runs, trial.suite.gate
        self.scores = Scores(trial, runs)
        self.stopped: dict[str, InterimLook] = {}
        # With no_new_failures, no Ship is known until the breaks are confirmed, at the end.
        self._select = None if self.gate.no_new_failures else self.gate.select
        self._candidates = [run for run in runs if run.baseline_id]
        cases, gate = trial.dataset.cases, self.gate
        slices = gated_slices(cases, gate).values()
        self._slices = [np.array(trial.positions_of(keys), dtype=np.intp) for keys in slices]
        self._critical = trial.positions_of(selected(cases, gate.critical))
        rule = gate.rule(count_candidates(runs), len(slices))
        factors = {m: margin_factor(trial.workspace, runs[-1], m) for m in gate.gated_metrics}
        self._rules = {m: copy_with(rule, margin=rule.margin * f) for m, f in factors.items()}

    @abstractmethod
    def ask(self, run_ids: Sequence[str], positions: Sequence[int]) -> None: ...

    @abstractmethod
    def wait(self, before: float = math.inf) -> None:
        """Until `scores` has all that was asked before this position."""

    @abstractmethod
    def costs(self, runs: Sequence[Run], cases: int) -> dict[str, float | None]: ...

    @abstractmethod
    def confirmed(self, expected: Sequence[tuple[Run, Verdict]]) -> list[Run]:
        """The candidates to which the whole gate gives the verdict that is expected."""

    def stop(self, run_id: str, look: InterimLook) -> None:
        self.stopped[run_id] = look

    def run(self) -> None:
        if self._select == "cheapest":
            self._cheapest_first()
        else:
            self._best_first(self._candidates)
        for run in self.runs:
            looks = [self.stopped.get(c.id) for c in self._candidates if c.baseline_id == run.id]
            if looks and all(looks):
                self.stop(run.id, max(filter(None, looks), key=lambda look: look.cases))

    def _cheapest_first(self) -> None:
        first = self.trial.looks[0]
        self.ask(self._with_baselines(self._candidates), range(first.cases))
        costs = self.costs(self._candidates, first.cases)
        queue = sorted(self._candidates, key=lambda run: (costs[run.id] is None, costs[run.id]))
        while queue:
            run = queue.pop(0)
            self._together([run])
            if queue and self._ships(run) and self.costs([run], run.cases)[run.id] is not None:
                break
        for run in queue:
            self.stop(run.id, replace(first, why=Halt.NOT_NEEDED))

    def _best_first(self, going: list[Run]) -> None:
        """Those that fell behind go on if a leader is held back by anything but its score."""
        self._together(going)
        behind = [r for r in going if (at := self.stopped.get(r.id)) and at.why is Halt.BEHIND]
        leaders = [run for run in going if run not in behind]
        if behind and not any(map(self._ships, leaders)) and any(map(self._scores_well, leaders)):
            for run in behind:
                del self.stopped[run.id]
            self._best_first(behind)

    def _scores_well(self, run: Run) -> bool:
        look = self.stopped.get(run.id)
        verdict = next(self._verdicts(run, look))
        return verdict is not Verdict.DONT_SHIP if look else verdict is Verdict.SHIP

    def _ships(self, run: Run) -> bool:
        if look := self.stopped.get(run.id):
            return look.why is Halt.SHIP
        self.wait()
        expected = self._expected(run, None)
        return expected is Verdict.SHIP and bool(self.confirmed([(run, expected)]))

    def _together(self, going: list[Run]) -> None:
        trial, asked, looked = self.trial, 0, 0
        not_before = dict.fromkeys((run.id for run in going), 0.0)
        self.ask(self._with_baselines(going), trial.must_run)
        self.wait()
        for number, look in enumerate(trial.looks):
            # A little past the look, so that no slot idles, but not past where a Ship may come.
            run_ids = self._with_baselines(going)
            ahead = look.cases + math.ceil(trial.suite.settings.concurrency / len(run_ids))
            for run in going if self._may_ship(going) else ():
                if not_before[run.id] <= look.cases:
                    ahead = min(ahead, self._soonest_ship(run, looked))
            for end in (look.cases, min(ahead, len(trial.order))):
                self.ask(run_ids, range(asked, end))
                asked = max(asked, end)
            self.wait(looked := look.cases)
            if self._select == "best" and number % 2 == 0:
                going = self._without_laggards(going, look)
            due = [run for run in going if not_before[run.id] <= look.cases]
            for run in self._look(due, look, may_ship=self._may_ship(going)):
                not_before[run.id] = look.cases * PATIENCE
            if not (going := [run for run in going if run.id not in self.stopped]):
                return
        self.ask(self._with_baselines(going), range(asked, len(trial.order)))

    def _look(self, runs: Sequence[Run], look: InterimLook, *, may_ship: bool) -> list[Run]:
        """Stops those that it can, and returns those whose evidence crossed."""
        crossed = []
        for run in runs:
            verdict = self._expected(run, look)
            if verdict is Verdict.DONT_SHIP or (verdict is Verdict.SHIP and may_ship):
                crossed.append((replace(run, stopped_at=replace(look, why=Halt(verdict))), verdict))
        if (shipping := [run for run, v in crossed if v is Verdict.SHIP]) and self._sample:
            self.ask(self._with_baselines(shipping), self._sample)
            self.wait()
        for run in self.confirmed(crossed) if crossed else ():
            self.stop(run.id, run.stopped_at or look)
        return [run for run, _ in crossed]

    def _expected(self, run: Run, look: InterimLook | None) -> Verdict:
        """What the scores alone say, at a look or at the end."""
        could_pass = np.fmin(self.scores.limits[run.id, PASS][1], 1)
        least = self.gate.min_pass_rate or 0.0
        if (could_pass[self._critical] < 1).any() or round(could_pass.mean(), 12) < least:
            return Verdict.DONT_SHIP
        return Verdict.overall(self._verdicts(run, look))

    def _verdicts(self, run: Run, look: InterimLook | None) -> Iterator[Verdict]:
        """The first is on the first metric, and on every case."""
        cases = look.cases if look else run.cases
        parts = [np.arange(cases), *(part[part < cases] for part in self._slices)]
        return (
            (Betting.at(rule, look.share) if look else rule).decide(
                *self.scores.differences(run.baseline_id or "", run.id, metric, part)
            )
            for metric, rule in self._rules.items()
            for part in parts
        )

    def _may_ship(self, going: Sequence[Run]) -> bool:
        return not (self.gate.needs_every_case or (self._select == "best" and len(going) > 1))

    def _soonest_ship(self, run: Run, looked: int) -> int:
        """The first look that a run of ties from here would ship at, or the end."""

        def units(metric: str, rule: Rule) -> float:
            done = np.arange(looked)
            worst, _ = self.scores.differences(run.baseline_id or "", run.id, metric, done)
            return Betting.at(rule, 0.0).ties_to_ship(worst)

        numbers, looks = self.trial.unit_numbers, self.trial.looks
        more = max(units(metric, rule) for metric, rule in self._rules.items())
        at = bisect_left(looks, numbers[looked] + more, key=lambda look: numbers[look.cases])
        # Where it has crossed already, something else is holding it back.
        return looks[at].cases if more > 0 and at < len(looks) else len(numbers)

    def _without_laggards(self, going: list[Run], look: InterimLook) -> list[Run]:
        metric, done = self.gate.gated_metrics[0], np.arange(look.cases)
        leader = max(going, key=lambda run: np.nansum(self.scores.limits[run.id, metric][0, done]))
        for run in going:
            if is_behind(self.scores.differences(leader.id, run.id, metric, done)[1]):
                self.stop(run.id, replace(look, why=Halt.BEHIND))
        return [run for run in going if run.id not in self.stopped]

    @cached_property
    def _sample(self) -> list[int]:
        """What the conditions need to have seen. It stays out of the evidence."""
        joined = joined_in(self.trial.workspace, self.runs, self.gate)
        keys = before_an_early_ship(self.trial.order, self.gate, joined)
        keys += some_of_each_class(self.trial.order, self.trial.assignment.shared)
        return self.trial.positions_of(keys)

    def _with_baselines(self, candidates: Sequence[Run]) -> list[str]:
        wanted = {each for run in candidates for each in (run.id, run.baseline_id)}
        return [run.id for run in self.runs if run.id in wanted]


class Replay(Race):
    """What stopping early would have asked of runs that are complete."""

    def __init__(self, trial: Trial, runs: Sequence[Run]) -> None:
        super().__init__(trial, runs)
        self._asked = {run.id: np.zeros(run.cases, dtype=bool) for run in runs}

    def ask(self, run_ids: Sequence[str], positions: Sequence[int]) -> None:
        for run_id in run_ids:
            self._asked[run_id][list(positions)] = True

    def wait(self, before: float = math.inf) -> None:
        """All is there already."""

    def costs(self, runs: Sequence[Run], cases: int) -> dict[str, float | None]:
        return mean_costs(self.trial.workspace, runs, cases)

    def confirmed(self, expected: Sequence[tuple[Run, Verdict]]) -> list[Run]:
        return [run for run, _ in expected]

    def skipped(self) -> dict[str, int]:
        """How many cases, by run."""
        self.run()
        return {run_id: int((~self._asked[run_id]).sum()) for run_id in self.stopped}
