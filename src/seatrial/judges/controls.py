"""Trying an unqualified judge on answers whose grade is known, made from a suite's references."""

import re
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from functools import partial
from itertools import islice

from msgspec import Struct

from seatrial.clients import loop
from seatrial.clients.calls import Attempt, Caller
from seatrial.clients.llm.model import Model
from seatrial.core.case import Case
from seatrial.core.errors import Stopped
from seatrial.core.qualification import Controls, ControlStatus, ControlTally, QualificationState
from seatrial.core.result import JUDGED_BY, Judgment, Status
from seatrial.core.trace import Trace
from seatrial.core.util.fingerprint import fingerprint
from seatrial.core.util.text import as_text, folded
from seatrial.core.workspace import Workspace
from seatrial.evaluators.base import Evaluator
from seatrial.evaluators.judge.judge import Grades
from seatrial.grading.case import grade_answer
from seatrial.grading.stored import grade_each, models_of, total_cost
from seatrial.judges.qualification import Qualifications, judges_with_cases, version_of
from seatrial.judges.tables import CONTROLS
from seatrial.stats.agreement import Share
from seatrial.store.ledger.ledger import Ledger
from seatrial.suites.assignment import Assignment
from seatrial.suites.suite import Suite

RIGHT, ANOTHERS, CHANGED, EMPTY = "right answer", "another case's answer", "changed", "empty"
WANTED = {RIGHT: 12, ANOTHERS: 12, CHANGED: 12, EMPTY: 4}
CASES_CONSIDERED = 200
SHORT_ANSWER_WORDS = 4
STAND_INS = ("Marlowe", "Tasmania")

_WHOLE_NUMBER = re.compile(r"(?<![\w.,])[0-9]{1,15}")
_NAME = re.compile(r"\b[A-Z][a-z]{2,}(?: [A-Z][a-z]+)*\b")
_NOT_NAMES = {"Yes", "True", "False", "None", "Unknown"}
# A rubric for each of a few cases would otherwise cost several times the run itself.
LEAST_CASES_FOR_AN_ASSERTION = 12


class Control(Struct, frozen=True):
    kind: str
    case: Case
    answer: str

    @property
    def should_pass(self) -> bool:
        return self.kind == RIGHT


def controls_for(cases: Sequence[Case]) -> list[Control]:
    """The choice depends on the cases' keys alone, so a suite that grows keeps most of it."""
    with_reference = filter(_has_references, cases)
    chosen = sorted(with_reference, key=lambda case: fingerprint(case.row_key))[:CASES_CONSIDERED]

    def anothers(place: int) -> Iterator[str]:
        return map(_reference, chosen[place + 1 :] + chosen[:place])

    def of_kind(kind: str, answers: Callable[[int], Iterator[str]]) -> Iterator[Control]:
        for place, case in enumerate(chosen):
            fitting = (a for a in answers(place) if kind in {RIGHT, EMPTY} or _is_wrong(a, case))
            yield from (Control(kind, case, answer) for answer in islice(fitting, 1))

    makers: dict[str, Callable[[int], Iterator[str]]] = {
        RIGHT: lambda place: iter([_reference(chosen[place])]),
        ANOTHERS: anothers,
        CHANGED: lambda place: _changed(_reference(chosen[place])),
        EMPTY: lambda place: iter([""]),
    }
    return [c for kind, make in makers.items() for c in islice(of_kind(kind, make), WANTED[kind])]


def _has_references(case: Case) -> bool:
    return bool(case.references) and all(as_text(each).strip() for each in case.references)


def _reference(case: Case) -> str:
    return as_text(case.references[0])


def _is_wrong(answer: str, case: Case) -> bool:
    """An answer that holds a reference's words, or lies within them, might be right."""
    words = _words(answer)
    references = (_words(as_text(reference)) for reference in case.references)
    return not any(words in reference or reference in words for reference in references)


def _words(text: str) -> str:
    return " " + "".join(word + " " for word in re.findall(r"\w+", folded(text)))


def _changed(reference: str) -> Iterator[str]:
    """The last number or name, since a worked answer ends in its result."""

    def swapped(found: re.Match[str], text: str) -> str:
        return reference[: found.start()] + text + reference[found.end() :]

    if numbers := list(_WHOLE_NUMBER.finditer(reference)):
        yield swapped(numbers[-1], str(int(numbers[-1][0]) * 2 + 7))
    is_short = len(reference.split()) <= SHORT_ANSWER_WORDS
    for name in reversed(list(_NAME.finditer(reference))):
        before = reference[: name.start()].rstrip(" ")
        is_whole = is_short and name[0] == reference.strip(" .") and name[0] not in _NOT_NAMES
        if is_whole or before[-1:].isalnum():  # any word has a capital at a sentence's start
            yield from (swapped(name, stand_in) for stand_in in STAND_INS)


def controls_due(
    workspace: Workspace,
    suite: Suite,
    cases: Sequence[Case],
    assignment: Assignment,
    ledger: Ledger | None = None,
) -> list[tuple[Evaluator, list[Control]]]:
    """Each control takes one call."""
    if not suite.gate.judge_controls:
        return []
    qualifications, due = Qualifications(workspace), []
    for evaluator, graded in judges_with_cases(assignment, cases):
        is_common = len(graded) >= LEAST_CASES_FOR_AN_ASSERTION or evaluator in assignment.shared
        if not (is_common and (grader := version_of(evaluator)).controls):
            continue
        qualification = qualifications.of(grader, suite=suite.name)
        controls = controls_for(graded)
        could_fail = Share(0, sum(not control.should_pass for control in controls)).is_plainly_poor
        is_settled = qualification.calibration and qualification.state in {
            QualificationState.QUALIFIED,
            QualificationState.FAILED,
        }
        earlier = qualification.controls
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


class ControlsJob:
    """One judge's controls, ready to run. Not a dataclass, whose cases Prefect would search."""

    def __init__(
        self, caller: Caller, suite: str, judge: Evaluator, controls: Sequence[Control]
    ) -> None:
        self.name = f"controls of {judge.metric}"
        self._work = partial(_try, caller, suite, judge, controls)

    def run(self) -> bool:
        """False if a cap or a cancellation cut it short, so that a resume must try again."""
        try:
            loop.submit(self._work()).result()
        except Stopped:
            return False
        return True


async def _try(
    caller: Caller, suite: str, evaluator: Evaluator, controls: Sequence[Control]
) -> None:
    # Not a run's ID, nor one that a resume shares: an error is then asked about again.
    ledger_name = f"controls:{fingerprint([caller.budget_id, datetime.now(UTC)])}"

    async def grade(control: Control) -> Judgment:
        place = list(WANTED).index(control.kind)
        attempt = Attempt(caller, ledger_name, "controls", control.case.row_key, place)
        return await grade_answer(evaluator, control.case, Trace(control.answer), attempt)

    judgments = await grade_each(caller, controls, grade)
    caller.ledger.forget_replies([ledger_name])  # each grade is kept for reuse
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
        judge=evaluator.metric,
        version=version_of(evaluator).version,
        suite=suite,
        fingerprint=_fingerprint(controls),
        status=controls_status(tallies),
        tallies=tallies,
        missed=tuple(f"{c.case.row_key} ({c.kind})" for c, right in marked if right is False),
        models=models_of(judgments),
        cost_usd=total_cost(judgments),
        created_at=datetime.now(UTC),
    )
    CONTROLS.save(caller.workspace, record)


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
