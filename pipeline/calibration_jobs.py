"""From a request to calibrate, to the cases that each evaluator can be measured on."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from seatrial.core.case import Case, column_key
from seatrial.core.errors import BadInput
from seatrial.core.fingerprint import fingerprint
from seatrial.core.labels import LabelSource
from seatrial.core.operation import Positional
from seatrial.core.run import new_id
from seatrial.core.workspace import Workspace
from seatrial.datasets.library import split_reference
from seatrial.datasets.revisions import load_dataset
from seatrial.pipeline import references
from seatrial.pipeline.batches import check_ready
from seatrial.pipeline.checking import missing_columns
from seatrial.pipeline.graders import SavedEvaluator, saved_evaluator
from seatrial.pipeline.references import Reference
from seatrial.pipeline.request import Limits, Names


class CalibrationRequest(Limits):
    """Measure saved evaluators against labelled answers, and rank them if there are several."""

    evaluators: Annotated[Names, Positional] = Field(
        min_length=1, description="Saved evaluators, as NAME or NAME@VERSION."
    )
    reference: str = Field(description="A dataset of labelled answers: NAME or NAME@REVISION.")
    label: str = Field(description="Its column of labels: pass or fail, true or false, 1 or 0.")
    output: str = Field("output", description="Its column of answers.")
    label_source: LabelSource | None = Field(
        None, description="Who gave the labels: human or model."
    )


@dataclass(frozen=True)
class Job:
    """One evaluator and the cases that it can be measured on, in a seeded order."""

    saved: SavedEvaluator
    reference: Reference
    cases: Sequence[Case]
    missing: dict[str, int]
    account: str  # all the evaluators of one request share its budget


def prepare_jobs(workspace: Workspace, request: CalibrationRequest) -> list[Job]:
    """Finds all that is wrong before any call is made."""
    everyone = [saved_evaluator(workspace, name) for name in request.evaluators]
    dataset = load_dataset(workspace, *split_reference(request.reference))
    reference = references.reference_set(dataset, request.label, request.output)
    account = new_id()
    jobs = [_job(saved, reference, account) for saved in everyone]
    for saved in everyone:
        check_ready(workspace, saved.evaluator, request.settings)
    return jobs


def _job(saved: SavedEvaluator, reference: Reference, account: str) -> Job:
    evaluator, dataset = saved.evaluator, reference.dataset
    where = f"{saved.saved.reference} on {dataset.name}@{dataset.revision}"
    stored_grades = evaluator.output_columns()
    read = stored_grades or (reference.output,)
    problems = list(missing_columns(read, dataset.cases, where))
    if problems and not stored_grades:
        problems.append("Name the column of answers with --output.")
    if column_key(reference.label) in map(column_key, read):
        problems.append(f"{where}: it would read the labels themselves.")
    if len(stored_grades) > 1 or evaluator.problem_with_targets([reference.output]):
        problems.append(f"{where}: to be calibrated, it must read one column.")

    def lacks(case: Case) -> str | None:
        if case.row_key not in reference.labels:
            return "no label"
        if not stored_grades and case.get(reference.output) is None:
            return "no answer"
        if case.expected is None and evaluator.reads_expected:
            return "no reference"
        return None if evaluator.is_meant_for(case) else "outside its `when`"

    cases = [case for case in dataset.cases if not lacks(case)]
    missing = dict(Counter(filter(None, map(lacks, dataset.cases))))
    problems += [f"{c.source}: {why}" for c in cases if (why := evaluator.problem_with(c))]
    if not (problems or cases):
        left_out = ", ".join(f"{count:,} {why}" for why, count in missing.items())
        problems.append(f"{where}: no case can be graded ({left_out}).")
    if problems:
        raise BadInput.listing(problems, "Nothing was run.")
    # If the budget runs out, the cases that were graded are then a random sample.
    cases.sort(key=lambda case: fingerprint(case.row_key))
    return Job(saved, reference, cases, missing, account)
