"""What a labeller is shown of a run."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from seatrial.core.case import Case
from seatrial.core.errors import MissingEvidence
from seatrial.core.result import Result
from seatrial.core.run import Run
from seatrial.core.scenario import in_view
from seatrial.core.workspace import Workspace
from seatrial.datasets.results import load_results
from seatrial.datasets.revisions import cases_of
from seatrial.datasets.runs import load_suite_definition
from seatrial.pipeline.calibrating import EVIDENCE


def judge_spec(workspace: Workspace, run: Run, name: str) -> dict[str, Any]:
    evaluators = load_suite_definition(workspace, run.suite_fingerprint).get("evaluators", [])
    return next((spec for spec in evaluators if spec.get("name") == name), {})


def first_answers(
    workspace: Workspace, runs: Sequence[Run], row_keys: Sequence[str]
) -> Iterator[tuple[Case, list[Result]]]:
    """Each case with the first answer of each run that gave one."""
    results: dict[str, list[Result]] = {key: [] for key in row_keys}
    for result in load_results(workspace, [run.id for run in runs], row_keys):
        if result.repeat == 0 and result.error is None:
            results[result.row_key].append(result)
    cases = cases_of(workspace, runs[-1])
    by_key = {case.row_key: case for case in cases}
    for key, own in results.items():
        yield by_key[key], sorted(own, key=lambda result: result.run_id)


def sheet_row(case: Case, result: Result, turn: int | str | None) -> dict[str, Any]:
    """People see what the judge saw."""
    trace = result.trace
    with suppress(MissingEvidence):
        case, trace = in_view(case, trace, turn)
    evidence = {name: getattr(trace, name) for name in EVIDENCE}
    return {
        "input": case.input,
        "expected": case.expected,
        "output": trace.output,
        **{name: msgspec.to_builtins(v) for name, v in evidence.items() if v is not None},
    }
