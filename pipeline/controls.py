"""Trying an unqualified judge, once, on answers whose grade is known."""

from collections.abc import Sequence
from datetime import UTC, datetime

from seatrial.clients.calls import Attempt, Caller
from seatrial.clients.ledger import Ledger
from seatrial.clients.models import Model
from seatrial.core.errors import Stopped
from seatrial.core.fingerprint import fingerprint
from seatrial.core.result import JUDGED_BY, Judgment, Status
from seatrial.core.trace import Trace
from seatrial.core.trust import Controls, ControlStatus, ControlTally, State
from seatrial.datasets.judges import CONTROLS
from seatrial.evaluators.base import Evaluator
from seatrial.evaluators.judge_controls import RIGHT, WANTED, Control, controls_for
from seatrial.evaluators.judge_grades import Grades
from seatrial.pipeline.answering import judge
from seatrial.pipeline.batches import grade_each, models_of, total_cost
from seatrial.pipeline.graders import grader_of, judges_with_cases
from seatrial.pipeline.standing import Register
from seatrial.pipeline.trial import Trial
from seatrial.stats.agreement import Share

# A rubric for each of a few cases would otherwise cost several times the run itself.
LEAST_CASES_FOR_AN_ASSERTION = 12


async def try_controls(trial: Trial, caller: Caller) -> None:
    """Raises Stopped if a cap or a cancellation cuts them short, so that a resume tries again."""
    for evaluator, controls in controls_due(trial, caller.ledger):
        await _try(trial, caller, evaluator, controls)


def controls_due(
    trial: Trial, ledger: Ledger | None = None
) -> list[tuple[Evaluator, list[Control]]]:
    """Each control takes one call."""
    if not trial.suite.gate.judge_controls:
        return []
    register, due = Register(trial.workspace), []
    for evaluator, cases in judges_with_cases(trial.grading, trial.dataset.cases):
        is_common = len(cases) >= LEAST_CASES_FOR_AN_ASSERTION or evaluator in trial.grading.shared
        if not (is_common and (grader := grader_of(evaluator)).controls):
            continue
        standing = register.standing(grader, suite=trial.suite.name)
        controls = controls_for(cases)
        could_fail = Share(0, sum(not control.should_pass for control in controls)).is_plainly_poor
        is_settled = standing.calibration and standing.state in {State.QUALIFIED, State.FAILED}
        earlier = standing.controls
        if ledger and earlier and _has_new_model(ledger, evaluator, earlier):
            earlier = None
        if could_fail and not is_settled and not _answers(earlier, controls):
            due.append((evaluator, controls))
    return due


def _has_new_model(ledger: Ledger, evaluator: Evaluator, earlier: Controls) -> bool:
    assert isinstance(evaluator, Model)
    latest = Grades(ledger, evaluator.model, evaluator.endpoint).latest_grader()
    return latest is not None and latest.removeprefix(JUDGED_BY) not in earlier.models


def _answers(earlier: Controls | None, controls: Sequence[Control]) -> bool:
    """A pass stands unless it was on far fewer controls, and a failure until they change."""
    if earlier is None or earlier.status is ControlStatus.UNFINISHED:
        return False
    if earlier.status is ControlStatus.FAILED:
        return earlier.fingerprint == _fingerprint(controls)
    return 2 * sum(tally.tried for tally in earlier.tallies) > len(controls)


def _fingerprint(controls: Sequence[Control]) -> str:
    return fingerprint([(c.kind, c.case.input, c.case.expected, c.answer) for c in controls])


async def _try(
    trial: Trial, caller: Caller, evaluator: Evaluator, controls: Sequence[Control]
) -> None:
    # Not a run's ID, nor one that a resume shares: an error is then asked about again.
    journal = f"controls:{fingerprint([trial.id, datetime.now(UTC)])}"

    async def grade(control: Control) -> Judgment:
        place = list(WANTED).index(control.kind)
        attempt = Attempt(caller, journal, "controls", control.case.row_key, place)
        return await judge(evaluator, control.case, Trace(control.answer), attempt)

    judgments = await grade_each(caller, controls, grade)
    caller.ledger.forget_replies([journal])  # each grade is kept for reuse
    if None in judgments:
        raise Stopped
    right = [_is_right(*pair) for pair in zip(controls, judgments, strict=True)]
    marked = list(zip(controls, right, strict=True))
    tallies = tuple(
        ControlTally(kind=kind, tried=len(own), right=own.count(True), errors=own.count(None))
        for kind in WANTED
        if (own := [is_right for control, is_right in marked if control.kind == kind])
    )
    record = Controls(
        judge=evaluator.criterion,
        version=grader_of(evaluator).version,
        suite=trial.suite.name,
        fingerprint=_fingerprint(controls),
        status=controls_status(tallies),
        tallies=tallies,
        missed=tuple(f"{c.case.row_key} ({c.kind})" for c, right in marked if right is False),
        models=models_of(judgments),
        cost_usd=total_cost(judgments),
        created_at=datetime.now(UTC),
    )
    CONTROLS.save(trial.workspace, record)


def _is_right(control: Control, judgment: Judgment | None) -> bool | None:
    if judgment is None or judgment.status is Status.ERROR:
        return None
    return (judgment.status is Status.PASS) == control.should_pass


def controls_status(tallies: Sequence[ControlTally]) -> ControlStatus:
    """Failed even if every error had been right; unfinished if the errors could hide a failure."""
    groups = [*([tally] for tally in tallies), [t for t in tallies if t.kind != RIGHT]]

    def is_poor(*, with_errors: bool) -> bool:
        return any(
            Share(
                sum(t.right + t.errors * with_errors for t in group), sum(t.tried for t in group)
            ).is_plainly_poor
            for group in groups
        )

    if is_poor(with_errors=True):
        return ControlStatus.FAILED
    return ControlStatus.UNFINISHED if is_poor(with_errors=False) else ControlStatus.PASSED
