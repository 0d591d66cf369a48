"""Stored answers under other evaluators or references, paying only for judgments that changed.

The result is a run of its own, `made_from` the stored one, which later trials find again.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from typing import Any

from msgspec.structs import replace

from seatrial.clients.calls import Attempt, Caller
from seatrial.core.case import Case, column_key, column_names
from seatrial.core.errors import Stopped
from seatrial.core.result import Judgment, Result, Status, judge_models
from seatrial.core.run import BY_ASSISTANT, Run, RunStatus
from seatrial.core.util.fingerprint import fingerprint
from seatrial.core.workspace import Workspace
from seatrial.datasets.revisions import cases_of, content_fingerprint, freeze_cases
from seatrial.datasets.since_run import GIVEN, changed_column
from seatrial.evaluators.base import Evaluator
from seatrial.evaluators.label import Label
from seatrial.grading.case import answer_and_grade
from seatrial.grading.stored import grade_and_wait
from seatrial.judges.qualification import versions_of
from seatrial.pipeline.compare.compatibility import (
    changed_cases,
    graders_differ,
    saw_less,
    with_reads,
)
from seatrial.pipeline.compare.totals import with_totals
from seatrial.pipeline.target_files import FileLog, has_stale_grades, judges_only
from seatrial.pipeline.trial import stored_suite
from seatrial.store.results import RESULTS, load_results, result_frames
from seatrial.store.runs import load_suite_definition, runs_made_from, save_runs, save_suite
from seatrial.store.table import Overtaken
from seatrial.suites.assignment import Assignment
from seatrial.suites.reads import columns_read
from seatrial.targets.base import Target

GRADINGS_SEARCHED = 4  # earlier gradings of the same answers, for judgments that still stand


class WouldPay(Exception):
    """Grading that was to be free needs a call."""


def grading_of(assignment: Assignment, cases: Sequence[Case], target: str) -> dict[str, Any]:
    """The fields of a run that say what grades it."""
    scored = (e for e in assignment.evaluators if "threshold" in vars(e))
    return {
        "graders": {e.metric: e.fingerprint for e in assignment.shared},
        "assertion_graders": assignment.assertion_versions,
        "judges": versions_of(assignment, target),
        "text_checks": assignment.text_checks,
        "reference_checks": assignment.reference_checks,
        "own_thresholds": tuple(sorted({e.metric for e in scored if "threshold" in e.spec()})),
        "label_checks": {e.metric: e.classes for e in assignment.shared if isinstance(e, Label)},
        "graded_columns": columns_read(assignment.evaluators, cases),
    }


@dataclass(frozen=True)
class Regrader:
    """Grades any run's answers with the evaluators of the run `like`."""

    caller: Caller
    like: Run
    assignment: Assignment
    is_free: bool = False  # it raises WouldPay in place of making a call

    @property
    def workspace(self) -> Workspace:
        return self.caller.workspace

    def pair(self, stored: Run) -> tuple[Run, Run]:
        """For a `like` that has finished, since when its own checks may have been revised."""
        like = self.run(self.like, cases_of(self.workspace, self.like))
        return Regrader(self.caller, like, self.assignment, self.is_free).baseline(stored), like

    def baseline(self, stored: Run) -> Run:
        """Graded as `like` is, on the cases that were asked alike, if there are any."""
        stored = with_reads(self.workspace, stored, self.like)
        changes = changed_cases(self.workspace, stored, self.like)
        if not any(changes) and self._is_graded_as(stored, self.like):
            return stored
        keys = {case.row_key for case in cases_of(self.workspace, stored)} - changes.unanswered
        cases = [case for case in cases_of(self.workspace, self.like) if case.row_key in keys]
        return self.run(stored, cases) if cases else stored

    def run(
        self,
        source: Run,
        cases: Sequence[Case],
        target: Target | None = None,
        ask: Collection[str] = (),
    ) -> Run:
        """The source's answers to these cases. `target` is asked those whose keys are in `ask`."""
        workspace = self.workspace
        cases = self._with_outputs(source, cases)
        content = content_fingerprint(cases)
        grading = grading_of(self.assignment, cases, self.like.target)
        wanted = replace(source, **grading, judge_models=self.like.judge_models)
        # Settled by the request, so that a resume finds the replies that it has paid for.
        key = [self.caller.budget_id, source.id, content, grading, wanted.judge_models]
        trial_id = self.like.trial_id[:7] + fingerprint(key)[:6]
        made = [run for run in runs_made_from(workspace, source) if run.regraded]
        made = sorted((r for r in made if r.partial <= self.like.partial), key=lambda r: r.partial)
        for run in (source, *made):
            is_sound = run is source or all(c.errors <= source.errors for c in run.criteria)
            if run.trial_id == trial_id or (
                run.dataset_fingerprint == content and is_sound and self._is_graded_as(run, wanted)
            ):
                return run
        run_id = f"{trial_id}-1"
        earlier = [*made[:GRADINGS_SEARCHED], source]
        sound = (run for run in earlier if not has_stale_grades(workspace, run, self.like))
        read = {name: version for run in sound for name, version in run.graders_read.items()}
        blank = replace(self.like, id=run_id, graders_read=read)
        files = FileLog(workspace, self.caller.ledger, blank, "graders_read")
        results = self.results(run_id, source, cases, earlier, target, ask)
        files.add(self.caller.opened_to_grade.pop(run_id, set()))
        run = replace(
            source.as_frozen(),
            **grading,
            **self._frozen(source, cases, content),
            graders_read=files.known,
            id=run_id,
            trial_id=trial_id,
            status=RunStatus.COMPLETE,
            cases=len(cases),
            baseline_id=None,
            baseline_gate=None,
            source_id=source.id,
            made_from=source.id,
            partial=source.partial or self.like.partial,
            answers_from=source.answers_from or source.id,
            regraded=True,
            reused=sum(r.repeat < source.repeats and r.row_key not in ask for r in results),
            finished_at=datetime.now(UTC),
        )
        with suppress(Overtaken):  # they were stored just before a crash
            RESULTS.append_step(workspace, result_frames(results), f"regrade:{run_id}", 1)
        [run] = with_totals(workspace, [run])
        save_runs(workspace, [run])
        self.caller.ledger.forget_replies([run_id])
        return run

    def results(
        self,
        run_id: str,
        source: Run,
        cases: Sequence[Case],
        earlier: Sequence[Run],
        target: Target | None = None,
        ask: Collection[str] = (),
    ) -> list[Result]:
        """Raises Stopped if a cap or a cancellation cuts it short."""
        by_key = {case.row_key: case for case in cases}
        standing = _standing(self.workspace, self.assignment, self.like, by_key, earlier, ask)
        work: list[tuple[Case, int, int, Result | None]] = [
            (by_key[r.row_key], r.repeat, r.position, replace(r, judgments=standing(r)))
            for r in load_results(self.workspace, [source.id], list(by_key.keys() - set(ask)))
        ]
        for position, key in enumerate(sorted(ask), source.cases):
            work += [(by_key[key], repeat, position, None) for repeat in range(source.repeats)]
        if self.is_free and any(self._pays(case, stored) for case, *_, stored in work):
            raise WouldPay
        progress = self.caller.progress
        progress.total += len(work)

        async def grade(item: tuple[Case, int, int, Result | None]) -> Result:
            case, repeat, position, stored = item
            attempt = Attempt(self.caller, run_id, self.like.target, case.row_key, repeat)
            evaluators = self.assignment.of(case)
            result = await answer_and_grade(target, evaluators, case, attempt, position, stored)
            progress.add(result.status, [judgment.cost for judgment in result.judgments])
            return replace(result, trace=stored.trace) if stored and stored.error else result

        results = list(filter(None, grade_and_wait(self.caller, work, grade)))
        if len(results) < len(work) or (self.caller.stopped and self.caller.stopped.is_fatal):
            raise Stopped
        return results

    def _is_graded_as(self, run: Run, wanted: Run) -> bool:
        return not (
            graders_differ(run, wanted)
            or saw_less(self.workspace, run, wanted)
            or has_stale_grades(self.workspace, run, self.like)
        )

    def _pays(self, case: Case, stored: Result | None) -> bool:
        versions = {judgment.version for judgment in stored.judgments} if stored else ()
        is_graded = stored is None or stored.error is None
        return is_graded and any(
            e.live and e.fingerprint not in versions for e in self.assignment.of(case)
        )

    def _with_outputs(self, source: Run, cases: Sequence[Case]) -> Sequence[Case]:
        """Columns that hold answers or grades must hold the source's, never the other side's."""
        own = set(map(column_key, source.output_columns))
        outputs = own.union(map(column_key, self.like.output_columns))
        if not outputs or source.id == self.like.id:
            return cases
        then = {case.row_key: case for case in cases_of(self.workspace, source)}
        held_in = {
            e.metric: e.grades_in(source.target)
            for e in stored_suite(self.workspace, source)[0].evaluators
        }
        grades = {
            column: held_in.get(e.metric)
            for e in self.assignment.shared
            if (column := e.grades_in(self.like.target))
        }
        own -= set(map(column_key, grades))

        def swapped(case: Case) -> Case:
            old = then.get(case.row_key, Case(case.row_key))
            columns = {n: v for n, v in case.columns.items() if column_key(n) not in outputs}
            columns |= {n: v for n, v in old.columns.items() if column_key(n) in own}
            columns |= {name: old.get(column) for name, column in grades.items() if column}
            return replace(case, columns=columns)

        return list(map(swapped, cases))

    def _frozen(self, source: Run, cases: Sequence[Case], content: str) -> dict[str, Any]:
        """Its cases and its suite, which has the source's targets and the other's evaluators."""
        workspace = self.workspace
        if holders := [run for run in (source, self.like) if run.dataset_fingerprint == content]:
            name, revision = holders[0].dataset, holders[0].revision
        else:
            suite = source.suite.removesuffix(BY_ASSISTANT)
            dataset = freeze_cases(workspace, f"{suite}.baseline", cases)
            name, revision = dataset.name, dataset.revision
        theirs = load_suite_definition(workspace, self.like.suite_fingerprint)
        definition = load_suite_definition(workspace, source.suite_fingerprint) | {
            "evaluators": theirs.get("evaluators", []),
            "judge": theirs.get("judge"),
        }
        return {
            "dataset": name,
            "revision": revision,
            "dataset_fingerprint": content,
            "suite_fingerprint": save_suite(workspace, definition),
            "output_columns": tuple({*source.output_columns, *self.like.output_columns}),
        }


def grades_owed(
    workspace: Workspace, assignment: Assignment, stored: Run, cases: Sequence[Case]
) -> Iterator[tuple[Evaluator, Case]]:
    """The judgments that bringing a baseline up to date on these of its cases would make."""
    by_key = {case.row_key: case for case in cases}
    made = [run for run in runs_made_from(workspace, stored) if run.regraded][:GRADINGS_SEARCHED]
    standing = _standing(workspace, assignment, (made or [stored])[0], by_key, [*made, stored], ())
    for answer in load_results(workspace, [stored.id], list(by_key)):
        if answer.error is None:
            case, kept = by_key[answer.row_key], {j.version for j in standing(answer)}
            yield from ((e, case) for e in assignment.of(case) if e.fingerprint not in kept)


def _standing(
    workspace: Workspace,
    assignment: Assignment,
    like: Run,
    cases: dict[str, Case],
    earlier: Sequence[Run],
    ask: Collection[str],
) -> Callable[[Result], tuple[Judgment, ...]]:
    """For an answer: the judgments whose evaluator, and all that it reads, are the same."""
    known: dict[tuple[str, int], list[tuple[Case, Result]]] = {}
    for run in earlier:
        then = {case.row_key: case for case in cases_of(workspace, run)}
        is_blind, is_stale = saw_less(workspace, run, like), has_stale_grades(workspace, run, like)
        for result in load_results(workspace, [run.id], list(cases.keys() - set(ask))):
            if is_blind and (result.trace.passages or result.trace.tool_calls):
                checks = (j for j in result.judgments if not judge_models([j.grader]))
                result = replace(result, judgments=tuple(checks))
            each = known.setdefault((result.row_key, result.repeat), [])
            each.append((then[result.row_key], judges_only(result) if is_stale else result))
    everything, models = list(cases.values()), set(like.judge_models)
    every_column = sorted(column_names(everything))
    evaluators = {id(e): e for e in assignment.evaluators}

    @cache
    def reads(key: int) -> list[str]:
        evaluator = evaluators[key]
        # An assertion's spec names few columns, and there may be one for each case.
        named = columns_read([evaluator], everything) if key in shared else own
        expected = ["expected"] * (evaluator.may_read_expected or not evaluator.live)
        return ["input", *expected, *GIVEN, *(every_column if named is None else named)]

    shared = set(map(id, assignment.shared))
    own = columns_read(assignment.evaluators[len(shared) :], everything)

    def stands(judgment: Judgment, evaluator: Evaluator) -> bool:
        is_same_judge = not models or models.issuperset(judge_models([judgment.grader]))
        is_same = judgment.version == evaluator.fingerprint and is_same_judge
        return is_same and judgment.status is not Status.ERROR

    def standing(answer: Result) -> tuple[Judgment, ...]:
        case, kept = cases[answer.row_key], []
        for evaluator in assignment.of(case):
            for old, result in known[answer.row_key, answer.repeat]:
                found = [j for j in result.judgments if stands(j, evaluator)]
                is_same_answer = result.trace.output == answer.trace.output
                if found and is_same_answer and not changed_column(old, case, reads(id(evaluator))):
                    is_renamed = evaluator.live and len(found) == 1
                    kept += [replace(found[0], criterion=evaluator.metric)] * is_renamed or found
                    break
        return tuple(kept)

    return standing
