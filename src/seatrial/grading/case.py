"""One case: its answer, and each judgment of it."""

from collections.abc import Sequence
from typing import Any, TypeVar

from msgspec.structs import replace

from seatrial.clients.calls import Attempt
from seatrial.clients.component import Component
from seatrial.clients.llm.reply import without_reasoning
from seatrial.clients.user_code.load import describe
from seatrial.core.case import DELETED, Case
from seatrial.core.cost import NO_COST
from seatrial.core.errors import CaseError, MissingEvidence, SeatrialError, Stopped, TargetCrashed
from seatrial.core.result import Judgment, Part, Result, Status
from seatrial.core.scenario import all_answers, in_view
from seatrial.core.trace import Trace
from seatrial.core.util.redaction import is_redacted, redact, redact_answer
from seatrial.core.util.text import cut, storable
from seatrial.evaluators.base import Evaluator
from seatrial.targets.base import Target

LONGEST_ERROR = 2000
T = TypeVar("T")
Graded = TypeVar("Graded", Judgment, Part)


async def answer_and_grade(
    target: Target | None,
    evaluators: Sequence[Evaluator],
    case: Case,
    attempt: Attempt,
    position: int,
    earlier: Result | None = None,
    *,
    live: bool = True,
) -> Result:
    """`earlier` supplies the answer, and any judgments that it holds, in place of new calls.

    `live` is false for recorded answers, in which Seatrial hid nothing.
    """
    identity = (attempt.run_id, case.row_key, attempt.repeat, position)
    try:
        if case.erased:
            raise CaseError(DELETED)
        trace = (
            await _answer(target, case, attempt) if target and not earlier else _replayed(earlier)
        )
    except (Stopped, SeatrialError):
        raise
    except TargetCrashed as crash:
        judgments = tuple(_throughout(e.failed("the target crashed"), e, case) for e in evaluators)
        trace = crash.trace or Trace()
        return Result(*identity, Status.FAIL, trace, judgments, _why(crash), crashed=True)
    except Exception as error:
        why = "the target gave no answer"
        judgments = tuple(_throughout(e.errored(why), e, case) for e in evaluators)
        trace = (error.trace if isinstance(error, CaseError) else None) or Trace()
        return Result(*identity, Status.ERROR, trace, judgments, _why(error))
    trace = _answer_alone(trace)
    if live and trace.gave_away_secret is None and is_redacted(trace):
        # Of a stored answer that does not say, it is unknown, so the mark may hide a secret.
        trace = replace(trace, gave_away_secret=earlier is not None or attempt.met_a_secret)
    kept = {(j.criterion, j.version): j for j in earlier.judgments} if earlier else {}
    graded = []
    for evaluator in evaluators:
        known = kept.get((evaluator.metric, evaluator.fingerprint)) if kept else None
        graded.append(
            replace(known, cost=NO_COST) if known else await _grade(evaluator, case, trace, attempt)
        )
    return Result(*identity, Status.overall([j.status for j in graded]), trace, tuple(graded))


async def grade_answer(
    evaluator: Evaluator, case: Case, trace: Trace, attempt: Attempt
) -> Judgment:
    return await _grade(evaluator, case, _answer_alone(trace), attempt)


async def _grade(evaluator: Evaluator, case: Case, trace: Trace, attempt: Attempt) -> Judgment:
    try:
        has_reference = case.expected is not None
        case, trace = in_view(case, trace, evaluator.turn)
        if has_reference and case.expected is None and evaluator.reads_expected:
            raise MissingEvidence("this turn has no reference")
        judgment = _checked(await evaluator.evaluate(case, trace, attempt), Judgment, evaluator)
        if trace.gave_away_secret and not _stands(judgment, evaluator, case, trace):
            why = f"the target gave away a secret, and this may not {judgment.status} with it shown"
            judgment = replace(judgment, status=Status.ERROR, score=None, reason=why, parts=())
    except (Stopped, SeatrialError):
        raise
    except Exception as error:
        judgment = evaluator.errored(_why(error))
    if not judgment.parts and judgment.status is not Status.PASS:
        judgment = _throughout(judgment, evaluator, case)
    if judgment.parts:
        judgment = replace(judgment, parts=tuple(map(_redacted, judgment.parts)))
    return _redacted(judgment)


def _throughout(judgment: Judgment, evaluator: Evaluator, case: Case) -> Judgment:
    """What fails or errs as a whole does so in every part."""
    if not (names := evaluator.part_names(case)):
        return judgment
    score = None if judgment.score is None else 0.0
    return replace(judgment, parts=tuple(Part(name, judgment.status, score) for name in names))


def _redacted(graded: Graded) -> Graded:
    if not graded.reason:
        return graded
    reason = (redact if graded.status is Status.ERROR else redact_answer)(graded.reason)
    return graded if reason == graded.reason else replace(graded, reason=reason)


def _answer_alone(trace: Trace) -> Trace:
    """Reasoning is never the answer, whichever target, file or older run it comes from."""

    def said(output: Any) -> Any:
        return without_reasoning(output) if isinstance(output, str) else output

    if not isinstance(trace.output, str):
        return trace
    if not trace.turns:
        output = without_reasoning(trace.output)
        return trace if output is trace.output else replace(trace, output=output)
    turns = tuple(replace(turn, output=said(turn.output)) for turn in trace.turns)
    is_joined = trace.output == all_answers(trace.turns)
    return replace(
        trace, turns=turns, output=all_answers(turns) if is_joined else said(trace.output)
    )


def _stands(judgment: Judgment, evaluator: Evaluator, case: Case, trace: Trace) -> bool:
    """Whether it would be the same whatever was blanked out."""
    if judgment.status is Status.PASS:
        return evaluator.passes_with_secret(case, trace)
    return judgment.status is Status.ERROR or evaluator.fails_with_secret(case, trace)


async def _answer(target: Target, case: Case, attempt: Attempt) -> Trace:
    """The target's trace, whole or not, with the retries that its calls needed."""

    def with_retries(trace: Trace) -> Trace:
        return replace(trace, retries=tuple(attempt.retries)) if attempt.retries else trace

    try:
        trace = _checked(await target.answer(case, attempt), Trace, target)
        if trace.output is None and target.is_plug_in and not (trace.tool_calls or trace.passages):
            raise TargetCrashed("the target returned no output")
        return with_retries(trace)
    except (TargetCrashed, CaseError) as error:
        error.trace = with_retries(error.trace or Trace())
        raise


def _checked(returned: object, kind: type[T], component: Component) -> T:
    """A plug-in's mistake is an error of its case, like any other."""
    if isinstance(returned, kind):
        return returned
    name, got = type(component).__name__, type(returned).__name__
    raise CaseError(f"{name} should return a {kind.__name__}; it returned a {got}")


def _replayed(earlier: Result | None) -> Trace:
    if earlier is None:
        raise MissingEvidence("the regraded run has no answer to this case as it is now")
    if earlier.crashed:
        raise TargetCrashed(earlier.error or "", earlier.trace)
    if earlier.error:
        raise CaseError(earlier.error)
    return earlier.trace


def _why(error: Exception) -> str:
    text = str(error) if isinstance(error, CaseError | TargetCrashed) else describe(error)
    return cut(storable(redact(text)), LONGEST_ERROR)
