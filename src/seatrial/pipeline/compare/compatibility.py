"""Whether two runs measured the same thing."""

from collections.abc import Collection, Iterator

from seatrial.core.run import Run
from seatrial.core.util.text import counted, some
from seatrial.core.workspace import Workspace
from seatrial.datasets.diff import case_changes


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


def _case_changes(workspace: Workspace, baseline: Run, candidate: Run) -> Iterator[str]:
    changes = case_changes(workspace, baseline, candidate)
    if gone := [key for key, column in changes.items() if not column]:
        yield f"{counted(len(gone), 'case')} of the baseline went missing ({some(gone)})"
    if edited := [f"{column} of {key}" for key, column in changes.items() if column]:
        yield f"{counted(len(edited), 'case')} changed ({some(edited)})"
