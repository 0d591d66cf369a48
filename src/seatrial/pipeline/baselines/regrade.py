"""A baseline is answers, not grades: when a trial or a comparison grades stored answers again."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from msgspec.structs import replace

from seatrial.clients.calls import Caller
from seatrial.core.errors import PrerequisiteFailed, SeatrialError, Stopped
from seatrial.core.progress import Progress
from seatrial.core.run import Run, RunStatus
from seatrial.core.util.redaction import remember_environment
from seatrial.core.workspace import Workspace
from seatrial.pipeline.baselines.regrader import Regrader, WouldPay, grading_of
from seatrial.pipeline.compare.compatibility import changed_cases, graders_differ, question_changes
from seatrial.pipeline.trial import Trial, load_trial, stored_suite
from seatrial.store.results import RESULTS, load_results, result_frames
from seatrial.store.runs import find_run, save_runs


def origin(workspace: Workspace, run: Run) -> Run:
    """The run as it was pinned, named or imported."""
    return find_run(workspace, run.made_from) if run.regraded and run.made_from else run


def stored_baseline_ids(runs: Sequence[Run]) -> set[str]:
    return {run.baseline_id for run in runs if run.baseline_id} - {run.id for run in runs}


def with_present_baselines(caller: Caller, trial: Trial, runs: Sequence[Run]) -> list[Run]:
    """Each run of the trial, pointing to its stored baseline as graded by the trial's suite."""
    workspace, stored_ids = trial.workspace, stored_baseline_ids(runs)

    def updated(run: Run) -> Run:
        if run.baseline_id not in stored_ids:
            return run
        stored = origin(workspace, find_run(workspace, run.baseline_id or ""))
        # Against another branch's suite, the cases that are left out here are asked later.
        if (run.baseline_gate is None and not run.partial) and any(
            question_changes(stored, run, changed_cases(workspace, stored, run))
        ):
            return replace(run, baseline_id=stored.id)
        return replace(run, baseline_id=Regrader(caller, run, trial.assignment).baseline(stored).id)

    return list(map(updated, runs))


def with_present_checks(caller: Caller, trial: Trial, runs: Sequence[Run]) -> list[Run]:
    """An unfinished trial whose built-in checks were revised grades what it has stored again."""
    workspace, cases = trial.workspace, trial.dataset.cases
    present = {e.metric: e.fingerprint for e in trial.assignment.shared}
    versions = trial.assignment.assertion_versions
    if runs[0].graders == present and runs[0].assertion_graders == versions:
        return list(runs)
    results, steps = [], [f"{run.id}:revised" for run in runs]
    for run, step in zip(runs, steps, strict=True):
        regrader = Regrader(caller, replace(run, judge_models=()), trial.assignment)
        paid = {
            (r.row_key, r.repeat, j.criterion): j.cost
            for r in load_results(workspace, [run.id])
            for j in r.judgments
        }
        for result in regrader.results(step, run, cases, [run]):
            judgments = tuple(
                replace(j, cost=j.cost + cost)
                if (cost := paid.get((result.row_key, result.repeat, j.criterion)))
                else j
                for j in result.judgments
            )
            results.append(replace(result, run_id=run.id, judgments=judgments))
    if results:
        RESULTS.replace_rows(workspace, result_frames(results), "run_id", [run.id for run in runs])
    runs = [replace(run, **grading_of(trial.assignment, cases, run.target)) for run in runs]
    save_runs(workspace, runs)
    caller.ledger.forget_replies(steps)
    return runs


@contextmanager
def regrader_for(trial: Trial, like: Run, *, is_free: bool = False) -> Iterator[Regrader]:
    """Outside a trial's own process."""
    remember_environment()
    with Caller(trial.workspace, trial.suite.settings, Progress()) as caller:
        try:
            yield Regrader(caller, like, trial.assignment, is_free)
        except Stopped:
            why = caller.stopped.reason if caller.stopped else ""
            raise PrerequisiteFailed(f"The baseline could not be graded again. {why}") from None


def graded_alike(workspace: Workspace, baseline: Run, candidate: Run) -> tuple[Run, Run]:
    """The pair by the candidate's evaluators, if that takes no call and none of the user's code."""
    if candidate.baseline_id and candidate.baseline_id != baseline.id:
        with suppress(SeatrialError):
            met = find_run(workspace, candidate.baseline_id)
            if met.regraded and met.made_from == baseline.id:
                return met, candidate
    changes = changed_cases(workspace, baseline, candidate)
    if (
        not (changes.graded or graders_differ(baseline, candidate))
        or any(question_changes(baseline, candidate, changes))
        or {baseline.status, candidate.status} != {RunStatus.COMPLETE}
        or any(e.code for e in stored_suite(workspace, candidate)[0].evaluators)
        or any(key.startswith("python ") for key in candidate.assertion_graders)
    ):
        return baseline, candidate
    with suppress(WouldPay, SeatrialError, OSError):
        trial = load_trial(workspace, candidate.trial_id)
        with regrader_for(trial, candidate, is_free=True) as regrader:
            return regrader.pair(baseline)
    return baseline, candidate
