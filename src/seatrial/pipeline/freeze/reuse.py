"""Answers that a new run takes from a stored one: to reuse, retry errors or grade again."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from seatrial.core.case import Case, column_key
from seatrial.core.errors import BadInput, Conflict
from seatrial.core.result import Result, Status, judge_models
from seatrial.core.run import LATEST, Run, RunStatus
from seatrial.core.util.process import log
from seatrial.core.util.text import as_text, quoted, some
from seatrial.core.workspace import Workspace
from seatrial.datasets.revisions import cases_of
from seatrial.datasets.since_run import GIVEN, LABELS, changes_between
from seatrial.pipeline.liveness import record_deaths
from seatrial.pipeline.request import RunRequest
from seatrial.pipeline.target_files import edited_files, has_stale_grades, judges_only
from seatrial.store.results import load_results
from seatrial.store.runs import find_run, find_trial, list_runs
from seatrial.suites.suite import Suite


def earlier_trial(workspace: Workspace, request: RunRequest, suite: Suite) -> list[Run]:
    """The runs that --reuse or --retry-errors names."""
    if (reference := request.retry_errors or request.reuse) is None:
        return []
    record_deaths(workspace)
    if reference == LATEST:
        if not (latest := list_runs(workspace, 1, suite=suite.name)):
            raise BadInput(f"The suite {quoted(suite.name)} has no earlier run.")
        reference = latest[0].id
    return find_trial(workspace, reference)


def refuse_unfinished(runs: Sequence[Run]) -> None:
    """Its paid replies may still be in the ledger alone, where only a resume finds them."""
    for run in runs:
        if run.status not in {RunStatus.COMPLETE, RunStatus.STOPPED_EARLY}:
            raise Conflict(f"{run.id} is {run.status}. Finish it first: seatrial resume {run.id}")


def _refuse_another_request(stored: Sequence[Run], suite: Suite) -> None:
    """A retry that dropped a target or a repeat would drop its failures too."""
    then = [(run.target, run.repeats) for run in stored]
    if then != [(n, t.answers_per_case(suite.settings.repeats)) for n, t in suite.targets.items()]:
        raise Conflict(
            f"{stored[0].trial_id} had other targets or repeats. Give the same options again, or "
            f"run: seatrial resume {stored[0].trial_id} --retry-errors"
        )


def sources_for(workspace: Workspace, request: RunRequest, suite: Suite) -> dict[str, Run]:
    """By target: the run that --reuse or --retry-errors takes its answers from."""
    if not (stored := earlier_trial(workspace, request, suite)):
        return {}
    reference = stored[0].trial_id
    refuse_unfinished(stored)
    if request.retry_errors:
        _refuse_another_request(stored, suite)
    sources: dict[str, Run] = {}
    # Namesakes first, and each run once: two targets with one definition are independent samples.
    for namesakes_only in (True, False):
        for name, target in suite.targets.items():
            for run in stored:
                is_free = name not in sources and run not in sources.values()
                fits = run.target == name or not namesakes_only
                is_same = target.live and run.target_fingerprint == target.fingerprint
                if (
                    is_free
                    and fits
                    and is_same
                    and (target.is_opaque or not edited_files(workspace, run))
                ):
                    sources[name] = run
    for name, target in suite.targets.items():
        if target.live and name not in sources:
            edited = [
                f for run in stored if run.target == name for f in edited_files(workspace, run)
            ]
            files = f" ({some(edited)} changed)" * bool(edited)
            if request.retry_errors:
                raise Conflict(
                    f"The target {quoted(name)} has changed since {reference}, or was not in it"
                    f"{files}, so its old answers are stale. Run the suite afresh."
                )
            log.warning(
                f"The target {quoted(name)} is not as in {reference}{files}: it is asked afresh."
            )
        elif target.is_opaque:
            unchanged = f" If it has not: seatrial resume {reference} --retry-errors"
            raise BadInput(
                f"Nothing shows whether the {target.type} target {quoted(name)} has changed. To "
                "reuse its answers, give it a `version` or `depends_on`, and run it once more."
                + (unchanged if request.retry_errors else "")
            )
    return sources


def reused_results(workspace: Workspace, run: Run) -> dict[tuple[str, int], Result]:
    """By row key and repeat. Their judgments are those that may stand."""
    reused = {} if run.regraded else _kept_results(workspace, run)
    if run.source_id is None:
        return reused
    [source] = list_runs(workspace, id=run.source_id)
    now = cases_of(workspace, run)
    usable = {case.row_key for case in asked_alike(workspace, source, now, regrading=run.regraded)}
    for result in _stored(workspace, source, run):
        is_answered = result.error is None or result.crashed
        if result.row_key in usable and (is_answered or run.regraded):
            sound = (j for j in result.judgments if run.retried and j.status is not Status.ERROR)
            reused[result.row_key, result.repeat] = replace(result, judgments=tuple(sound))
    return reused


def _stored(
    workspace: Workspace, source: Run, run: Run, keys: list[str] | None = None
) -> Iterable[Result]:
    results = load_results(workspace, [source.id], keys)
    return map(judges_only, results) if has_stale_grades(workspace, source, run) else results


def _kept_results(workspace: Workspace, run: Run) -> dict[tuple[str, int], Result]:
    """What a commit answered in earlier trials, with each judgment that would be asked alike."""
    kept: dict[tuple[str, int], Result] = {}
    if not (run.git and run.git.kept):
        return kept
    now, judges = cases_of(workspace, run), set(run.git.judge_models)
    for source in (find_run(workspace, run_id) for run_id in run.git.kept):
        changes = changes_between(workspace, source, run)
        alike = {case.row_key for case in asked_alike(workspace, source, now, regrading=True)}
        lacking = (key for key in alike - changes.unanswered if (key, run.repeats - 1) not in kept)
        for result in _stored(workspace, source, run, list(lacking)):
            if result.error is None:
                sound = tuple(
                    j
                    for j in (() if result.row_key in changes.graded else result.judgments)
                    if j.status is not Status.ERROR
                    and (not judges or judges.issuperset(judge_models([j.grader])))
                )
                kept.setdefault((result.row_key, result.repeat), replace(result, judgments=sound))
    return kept


def asked_alike(
    workspace: Workspace, source: Run, cases: Sequence[Case], *, regrading: bool
) -> list[Case]:
    """The cases that the source run was asked just as they are now.

    To grade again, a new reference, assertion, tag or column does not make it another case.
    """
    ignored = {*map(column_key, source.output_columns), *(LABELS if regrading else ())}
    reads = [source.asked_columns, () if regrading else source.graded_columns]
    read = None if None in reads else set(GIVEN).union(*filter(None, reads))
    then = {c.row_key: c for c in cases_of(workspace, source)}

    def is_alike(case: Case) -> bool:
        if (old := then.get(case.row_key)) is None or as_text(old.input) != as_text(case.input):
            return False
        names = old.columns if regrading else old.columns | case.columns
        asked = set(map(column_key, names)) - ignored if read is None else read - ignored
        if any(as_text(old.get(name)) != as_text(case.get(name)) for name in asked):
            return False
        graded_alike = as_text(old.expected) == as_text(case.expected)
        return regrading or (graded_alike and old.assertions == case.assertions)

    return list(filter(is_alike, cases))
