"""Calibration: an evaluator's grades on recorded answers, set against reference labels."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated

from msgspec.structs import replace
from pydantic import Field

from seatrial.clients.calls import Caller
from seatrial.core.case import Case, column_key
from seatrial.core.errors import BadInput, MissingEvidence, PrerequisiteFailed, Problem
from seatrial.core.qualification import CalibrationStatus
from seatrial.core.result import Judgment, Status
from seatrial.core.run import new_id
from seatrial.core.settings import Limits
from seatrial.core.spec.base import Names
from seatrial.core.spec.operation import Positional
from seatrial.core.trace import Trace
from seatrial.core.util.fingerprint import fingerprint
from seatrial.core.util.json import without
from seatrial.core.util.text import as_text, counted, cut, excerpt, quoted
from seatrial.core.workspace import Workspace
from seatrial.datasets.revisions import load_dataset
from seatrial.evaluators.judge.judge import Afresh, Judge
from seatrial.grading.case import grade_answer
from seatrial.grading.stored import check_ready, grade_stored, models_of, total_cost
from seatrial.judges import reference_set
from seatrial.judges.html import write_calibration, write_ranking
from seatrial.judges.in_suites import save_suite_judge
from seatrial.judges.labels.sheet import EVIDENCE, LabelSource
from seatrial.judges.qualification import SavedEvaluator, saved_evaluator
from seatrial.judges.reference_set import ReferenceSet
from seatrial.judges.tables import CALIBRATIONS, SHEETS, Calibration, Disagreement, Ranking
from seatrial.judges.text import explained
from seatrial.stats import agreement
from seatrial.store.ledger.ledger import Ledger
from seatrial.store.library import split_ref
from seatrial.suites.validate import missing_columns
from seatrial.targets.recorded import Recorded

LONGEST_TEXT = 2000
MOST_LOST = 0.1  # the share of calls that may fail and count as disagreements


class CalibrationRequest(Limits):
    """Measure saved evaluators against labelled answers, and rank them if there are several."""

    evaluators: Annotated[Names, Positional] = Field(
        min_length=1,
        description="Saved ones, as NAME or NAME@VERSION, or a suite's, as SUITE/NAME.",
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
    reference: ReferenceSet
    cases: Sequence[Case]
    missing: dict[str, int]
    budget_id: str  # all the evaluators of one request share its budget


def prepare_jobs(workspace: Workspace, request: CalibrationRequest) -> list[Job]:
    """Finds all that is wrong before any call is made."""
    for name in request.evaluators:
        save_suite_judge(workspace, name)
    everyone = [saved_evaluator(workspace, name) for name in request.evaluators]
    dataset = load_dataset(workspace, *split_ref(request.reference))
    reference = reference_set.reference_set(dataset, request.label, request.output)
    budget_id, copies = new_id(), reference_set.copies(workspace, reference)
    jobs = [_job(saved, reference, copies, budget_id) for saved in everyone]
    for saved in everyone:
        check_ready(workspace, saved.evaluator, request.settings)
    return jobs


def _job(saved: SavedEvaluator, reference: ReferenceSet, copies: set[str], budget_id: str) -> Job:
    evaluator, dataset = saved.evaluator, reference.dataset
    where = f"{saved.saved.ref} on {dataset.name}@{dataset.revision}"
    stored_grades = evaluator.output_columns()
    read = stored_grades or (reference.output,)
    problems = list(missing_columns(read, dataset.cases, where))
    if problems and not stored_grades:
        problems.append(Problem("", "Name the column of answers with --output."))
    if column_key(reference.label) in map(column_key, read):
        problems.append(Problem(where, "it would read the labels themselves."))
    if len(stored_grades) > 1 or evaluator.problem_with_targets([reference.output]):
        problems.append(Problem(where, "to be calibrated, it must read one column."))

    def lacks(case: Case) -> str | None:
        if case.row_key not in reference.labels:
            return "no label"
        if case.row_key in copies:
            return "labelled twice"
        if not stored_grades and case.get(reference.output) is None:
            return "no answer"
        if case.expected is None and evaluator.reads_expected:
            return "no reference"
        return None if evaluator.is_meant_for(case) else "outside its `when`"

    cases = [case for case in dataset.cases if not lacks(case)]
    missing = dict(Counter(filter(None, map(lacks, dataset.cases))))
    problems += [Problem(c.source, why) for c in cases if (why := evaluator.problem_with(c))]
    if not (problems or cases):
        left_out = ", ".join(f"{count:,} {why}" for why, count in missing.items())
        problems.append(Problem(where, f"no case can be graded ({left_out})."))
    if problems:
        raise BadInput.listing(problems, "Nothing was run.")
    # If the budget runs out, the cases that were graded are then a random sample.
    cases.sort(key=lambda case: fingerprint(case.row_key))
    return Job(saved, reference, cases, missing, budget_id)


def calibrate(workspace: Workspace, request: CalibrationRequest, job: Job) -> Calibration:
    """After a kill or a cap, the same request carries on from the replies already paid for."""
    reference, version = job.reference, job.saved.identity.version
    earlier = CALIBRATIONS.load(workspace)
    finished = sum(c.version == version and not c.stopped for c in earlier)
    question = [version, reference.dataset.fingerprint, reference.output, finished]
    ledger_name = f"calibration:{fingerprint(question)}"
    evaluator = job.saved.evaluator.replace(turn=None)  # each labelled answer is one turn's
    evidence = {name: name for name in EVIDENCE if any(case.has(name) for case in job.cases)}
    target = Recorded.model_validate({"type": "recorded", "output": reference.output, **evidence})

    async def grade(caller: Caller, case: Case) -> Judgment:
        attempt = Afresh(caller, ledger_name, reference.output, case.row_key)
        try:
            trace = await target.answer(case, attempt)
        except MissingEvidence as error:
            if as_text(case.get(reference.output)):
                return evaluator.errored(str(error))
            trace = Trace("")  # someone labelled it, so an empty answer is a real one
        label = column_key(reference.label)
        unlabelled = {name: v for name, v in case.columns.items() if column_key(name) != label}
        return await grade_answer(evaluator, replace(case, columns=unlabelled), trace, attempt)

    judgments, stopped = grade_stored(workspace, request.settings, job.cases, grade, job.budget_id)
    graded = [(case, j) for case, j in zip(job.cases, judgments, strict=True) if j]
    _refuse_outage(workspace, job, graded, ledger_name)
    source = request.label_source or reference_set.label_source(workspace, reference)
    calibration = explained(_measured(workspace, job, graded, earlier, source, stopped))
    calibration = replace(calibration, report=str(write_calibration(workspace, calibration)))
    without_text = tuple(
        Disagreement(row_key=d.row_key, label=d.label, grade=d.grade, confidence=d.confidence)
        for d in calibration.disagreements
    )
    CALIBRATIONS.save(workspace, replace(calibration, disagreements=without_text))
    if not stopped:
        with Ledger(workspace) as ledger:
            ledger.forget_replies([ledger_name])
    return calibration


def _refuse_outage(
    workspace: Workspace, job: Job, graded: Sequence[tuple[Case, Judgment]], ledger_name: str
) -> None:
    """Calls that got no reply say nothing of a judge, so they must not be what fails it."""
    lost = {c.row_key: j for c, j in graded if j.status is Status.ERROR and not models_of([j])}
    if not lost or not job.saved.evaluator.live:
        return
    grades = {case.row_key: _grade(judgment) for case, judgment in graded}

    def fails(*, lost_agree: bool) -> bool:
        labels = job.reference.labels
        table = agreement.confusion_of(
            (labels[key], labels[key] if lost_agree and key in lost else grade)
            for key, grade in grades.items()
        )
        return agreement.calibration_status(table) is CalibrationStatus.FAILED

    is_deciding = fails(lost_agree=False) and not fails(lost_agree=True)
    if len(lost) <= MOST_LOST * len(graded) and not is_deciding:
        return
    with Ledger(workspace) as ledger:
        ledger.erase((ledger_name, key) for key in lost)  # so that they are asked again
    name, first = job.saved.saved.ref, next(iter(lost.values()))
    raise PrerequisiteFailed(
        f"{name} could not run: {len(lost):,} of {counted(len(graded), 'answer')} got no grade "
        f"({excerpt(first.reason, 300)}). No standing was stored. Fix the cause and calibrate "
        f"{name} again; the grades that it gave are not paid for twice."
    )


def _grade(judgment: Judgment) -> bool | None:
    return None if judgment.status is Status.ERROR else judgment.status is Status.PASS


def _measured(
    workspace: Workspace,
    job: Job,
    graded: Sequence[tuple[Case, Judgment]],
    earlier: Sequence[Calibration],
    source: str,
    stopped: str | None,
) -> Calibration:
    reference, saved, evaluator = job.reference, job.saved.saved, job.saved.evaluator
    dataset, version = reference.dataset, job.saved.identity.version
    judgments = [judgment for _, judgment in graded]
    labels = [reference.labels[case.row_key] for case, _ in graded]
    grades = list(map(_grade, judgments))
    agrees = [label == grade for label, grade in zip(labels, grades, strict=True)]
    table = agreement.confusion_of(zip(labels, grades, strict=True))
    passes, fails = agreement.sensitivity(table), agreement.specificity(table)
    found, kappa = agreement.calibration_status(table), agreement.kappa(table)
    # Saving the same judge again, under any name, does not make it younger than the labels.
    saved_at = min(
        [saved.created_at, *(c.evaluator_saved_at for c in earlier if c.version == version)]
    )
    # A suite's judge is saved when it is calibrated, but is as old as any sheet drawn for it.
    drawn = (s for s in SHEETS.load(workspace) if saved.name.endswith(f"/{s.judge}"))
    saved_at = min([saved_at, *(sheet.created_at for sheet in drawn if sheet.version == version)])
    dependence = reference_set.dependence(workspace, reference, evaluator, version, saved_at)
    tried = {c.version for c in earlier if (c.evaluator, c.reference) == (saved.name, dataset.name)}
    marked = list(zip(graded, agrees, strict=True))
    wrong = [_disagreement(reference, *pair) for pair, is_right in marked if not is_right]
    ungraded = {"beyond the budget": len(job.cases) - len(graded)} if stopped else {}
    return Calibration(
        status=CalibrationStatus.NEED_MORE_LABELS
        if dependence and found is CalibrationStatus.QUALIFIED
        else found,
        id=new_id(),
        sensitivity=passes.value,
        sensitivity_interval=passes.interval,
        specificity=fails.value,
        specificity_interval=fails.interval,
        kappa=kappa[0] if kappa else None,
        kappa_interval=agreement.kappa_interval(table),
        confusion=table,
        graded=len(graded),
        errors=grades.count(None),
        missing=job.missing | ungraded,
        enough_labels=found is not CalibrationStatus.NEED_MORE_LABELS,
        more_labels={"pass": passes.more_needed, "fail": fails.more_needed},
        reliability=agreement.reliability(
            [(j.confidence, is_right) for (_, j), is_right in marked if j.confidence is not None]
        ),
        disagreements=tuple(sorted(wrong, key=lambda d: (-(d.confidence or 0), d.row_key))),
        cost_usd=total_cost(judgments),
        stopped=stopped,
        evaluator=saved.name,
        evaluator_version=saved.version,
        evaluator_saved_at=saved_at,
        type=evaluator.type,
        version=version,
        rubric=evaluator.rubric if isinstance(evaluator, Judge) else None,
        settings=without(evaluator.spec(), "name", "type", "rubric"),
        models=models_of(judgments),
        reference=dataset.name,
        revision=dataset.revision,
        reference_fingerprint=dataset.fingerprint,
        label=reference.label,
        output=reference.output,
        label_source=source,
        independent=not dependence,
        dependence=tuple(dependence),
        versions_tried=len(tried - {version}),
        created_at=datetime.now(UTC),
    )


def _disagreement(reference: ReferenceSet, case: Case, judgment: Judgment) -> Disagreement:
    found = Disagreement(
        row_key=case.row_key,
        label=reference.labels[case.row_key],
        grade=judgment.status,
        confidence=judgment.confidence,
        reason=cut(judgment.reason, LONGEST_TEXT),
    )
    return _with_text(found, case, reference.output)


def _with_text(found: Disagreement, case: Case, output: str) -> Disagreement:
    values = {"input": case.input, "expected": case.expected, "output": case.get(output)}
    return replace(found, **{name: cut(as_text(v), LONGEST_TEXT) for name, v in values.items()})


def conclude(workspace: Workspace, calibrations: Sequence[Calibration]) -> Calibration | Ranking:
    if len(calibrations) == 1:
        return calibrations[0]

    def cost(calibration: Calibration) -> float:
        known = calibration.cost_usd is not None and calibration.graded
        return (calibration.cost_usd or 0.0) / calibration.graded if known else math.inf

    ranked = sorted(
        calibrations, key=lambda c: (math.inf if c.kappa is None else -c.kappa, cost(c))
    )
    priced = [c for c in ranked if c.status is CalibrationStatus.QUALIFIED and cost(c) < math.inf]
    cheapest = min(priced, key=cost).judge if priced else None
    ranking = Ranking(calibrations=tuple(ranked), cheapest_qualified=cheapest)
    return replace(ranking, report=str(write_ranking(workspace, ranking)))


def find_calibration(workspace: Workspace, name: str) -> Calibration:
    """By its ID, or the latest of an evaluator. The judge's reasons are in its report."""
    found = [c for c in CALIBRATIONS.load(workspace) if name in {c.id, c.evaluator, c.judge}]
    if not found:
        raise BadInput(f"There is no calibration of {quoted(name)}. Try: seatrial judges list")
    latest = found[-1]
    cases = {c.row_key: c for c in load_dataset(workspace, latest.reference, latest.revision).cases}
    texts = (_with_text(d, cases[d.row_key], latest.output) for d in latest.disagreements)
    return replace(latest, disagreements=tuple(texts))
