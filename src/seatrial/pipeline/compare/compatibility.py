"""Whether two runs measured the same thing."""

from collections.abc import Collection, Iterator

import polars as pl
from msgspec.structs import replace

from seatrial.core.result import evaluator_of
from seatrial.core.run import OWN, Run
from seatrial.core.util.text import counted, some
from seatrial.core.workspace import Workspace
from seatrial.datasets.revisions import cases_by_key, cases_of
from seatrial.datasets.since_run import CaseChanges, changes_between, changes_since
from seatrial.pipeline.trial import stored_suite
from seatrial.store.results import RESULTS
from seatrial.suites.assignment import REVISION
from seatrial.suites.reads import columns_read


def what_changed(
    workspace: Workspace, baseline: Run, candidate: Run, metrics: Collection[str]
) -> list[str]:
    """Empty if the runs can be compared."""
    changes = changed_cases(workspace, baseline, candidate)
    # Grading would have been brought up to date, were the questions the same.
    return list(question_changes(baseline, candidate, changes)) or [
        *_grader_changes(baseline, candidate, metrics),
        *_edits(changes.graded),
        *(
            f"{name} changed, which an evaluator reads"
            for name, version in baseline.graders_read.items()
            if len({version, candidate.graders_read.get(name, version)} - {OWN}) > 1
        ),
        *(
            f"the judge of {run.id} was not shown its passages and tool calls"
            for run, other in ((baseline, candidate), (candidate, baseline))
            if saw_less(workspace, run, other)
        ),
    ]


def saw_less(workspace: Workspace, run: Run, other: Run) -> bool:
    """Whether its judge missed evidence that the other's would see, though of the same version."""
    is_blind = any(judge.type == "judge" and not judge.sees_evidence for judge in run.judges)
    if not (is_blind and any(judge.sees_evidence for judge in other.judges)):
        return False
    has_any = pl.col("evidence").str.contains(r'"(passages|tool_calls)":\[\{').any()
    return bool(RESULTS.scan(workspace, run_id=[run.id]).select(has_any).collect().item())


def changed_cases(workspace: Workspace, baseline: Run, candidate: Run) -> CaseChanges:
    if baseline.dataset_fingerprint != candidate.dataset_fingerprint:
        baseline = with_reads(workspace, baseline, candidate)
        candidate = with_reads(workspace, candidate)
        if candidate.partial:  # the cases that it left out have not gone
            now = cases_of(workspace, candidate)
            then = [*cases_by_key(workspace, baseline, [case.row_key for case in now]).values()]
            reads = candidate.graded_columns, candidate.output_columns
            return changes_since(baseline, then, now, *reads)
    return changes_between(workspace, baseline, candidate)


def with_reads(workspace: Workspace, run: Run, other: Run | None = None) -> Run:
    """Where a run does not say which columns it read, its suite or its target's twin may."""
    if run.asked_columns is not None:
        return run
    suite, cases = stored_suite(workspace, run)[0], cases_of(workspace, run)
    asked = None
    if target := suite.targets.get(run.target):
        asked = columns_read([target], cases, load_code=False)
    if asked is None and other and other.target_fingerprint == run.target_fingerprint:
        asked = other.asked_columns
    graded = run.graded_columns
    if graded is None and not any(case.assertions for case in cases):
        graded = columns_read(suite.evaluators, cases, load_code=False)
    return replace(run, asked_columns=asked, graded_columns=graded)


def question_changes(baseline: Run, candidate: Run, changes: CaseChanges) -> Iterator[str]:
    """Those that no grading mends."""
    if gone := changes.gone:
        yield f"{counted(len(gone), 'case')} of the baseline went missing ({some(gone)})"
    yield from _edits(changes.asked)
    if baseline.sandbox != candidate.sandbox:
        yield "the sandbox setting changed"


def _edits(columns: dict[str, str]) -> Iterator[str]:
    if edited := [f"{column} of {key}" for key, column in columns.items()]:
        yield f"{counted(len(edited), 'case')} changed ({some(edited)})"


def graders_differ(one: Run, other: Run) -> bool:
    return any(_grader_changes(one, other, one.graders | other.graders))


def _grader_changes(baseline: Run, candidate: Run, metrics: Collection[str]) -> Iterator[str]:
    before, after = baseline.graders, candidate.graders
    same_graders = sorted(before.values()) == sorted(after.values())
    metrics = {evaluator_of(metric, before | after) for metric in metrics}
    for name in before | after:
        if before.get(name) != after.get(name) and (not same_graders or name in metrics):
            change = (
                "was added" if name not in before else "changed" if name in after else "is gone"
            )
            yield f'the evaluator "{name}" {change}'
    before, after = baseline.assertion_graders, candidate.assertion_graders
    # A run that names no revision of a type of check had the first.
    known = (k for k in before | after if k.endswith(REVISION) or (k in before and k in after))
    for kind in sorted({k.partition(" ")[0] for k in known if before.get(k) != after.get(k)}):
        yield f"the code, file or model behind a {kind} assertion changed"
    judges = baseline.judge_models, candidate.judge_models
    if all(judges) and judges[0] != judges[1]:
        yield f"the judge's replies came from {some(judges[0])}, and now from {some(judges[1])}"
