"""Whether two runs measured the same thing."""

from collections.abc import Collection, Iterator, Sequence

from seatrial.core.case import Case, column_key
from seatrial.core.fingerprint import fingerprint
from seatrial.core.run import Run
from seatrial.core.text import as_text, counted, some
from seatrial.core.workspace import Workspace
from seatrial.datasets.revisions import cases_of, load_dataset


def what_changed(
    workspace: Workspace, baseline: Run, candidate: Run, metrics: Collection[str]
) -> list[str]:
    """Empty if the runs can be compared."""
    return [
        *grader_changes(baseline, candidate, metrics),
        *_case_changes(workspace, baseline, candidate),
    ]


def grader_changes(baseline: Run, candidate: Run, metrics: Collection[str] = ()) -> Iterator[str]:
    before, after = baseline.graders, candidate.graders
    same_graders = sorted(before.values()) == sorted(after.values())
    for name in before | after:
        if before.get(name) != after.get(name) and (not same_graders or name in metrics):
            change = (
                "was added" if name not in before else "changed" if name in after else "is gone"
            )
            yield f'the evaluator "{name}" {change}'
    for kind in sorted(
        {
            key.partition(" ")[0]
            for key, version in baseline.assertion_graders.items()
            if candidate.assertion_graders.get(key, version) != version
        }
    ):
        yield f"the code, file or model behind a {kind} assertion changed"
    judges = baseline.judge_models, candidate.judge_models
    if all(judges) and judges[0] != judges[1]:
        yield f"the judge's replies came from {some(judges[0])}, and now from {some(judges[1])}"
    if baseline.sandbox != candidate.sandbox:
        yield "the sandbox setting changed"


def case_changes(workspace: Workspace, baseline: Run, candidate: Run) -> dict[str, str]:
    """For each baseline case that the candidate lacks or holds changed: "" or the column."""
    if baseline.dataset_fingerprint == candidate.dataset_fingerprint:
        return {}
    outputs = set(map(column_key, (*baseline.output_columns, *candidate.output_columns)))
    now = load_dataset(workspace, candidate.dataset, candidate.revision)
    by_key = {case.row_key: case for case in now.cases}
    then, changes = cases_of(workspace, baseline), {}
    # A column that only one side has at all is one that no grader they share can have read.
    shared = sorted((_column_names(then) & _column_names(now.cases)) - outputs)
    for case in then:
        if case.row_key not in by_key:
            changes[case.row_key] = ""
        elif column := _changed_column(case, by_key[case.row_key], shared):
            changes[case.row_key] = column
    return changes


def _case_changes(workspace: Workspace, baseline: Run, candidate: Run) -> Iterator[str]:
    changes = case_changes(workspace, baseline, candidate)
    if gone := [key for key, column in changes.items() if not column]:
        yield f"{counted(len(gone), 'case')} of the baseline went missing ({some(gone)})"
    if edited := [f"{column} of {key}" for key, column in changes.items() if column]:
        yield f"{counted(len(edited), 'case')} changed ({some(edited)})"


def _column_names(cases: Sequence[Case]) -> set[str]:
    return set(map(column_key, set().union(*(case.columns for case in cases))))


def _changed_column(before: Case, after: Case, columns: Sequence[str]) -> str | None:
    """Values compare as text, so the same cases in another file format are the same cases."""
    if before.assertions != after.assertions:
        return "assertions"
    for name in ("input", "expected", *columns):
        old, new = before.get(name), after.get(name)
        if as_text(old) != as_text(new) and fingerprint(old) != fingerprint(new):
            return name
    return None
