"""A grader that the user writes."""

from functools import cached_property
from typing import Any, ClassVar, Literal

from msgspec import Struct
from pydantic import Field

from seatrial.clients.calls import Attempt
from seatrial.clients.user_code.call import Function, FunctionComponent
from seatrial.core.case import Case
from seatrial.core.errors import CaseError
from seatrial.core.result import Judgment, Status
from seatrial.core.trace import Trace
from seatrial.core.util.text import as_text, quoted
from seatrial.evaluators.base import Evaluator
from seatrial.evaluators.score import as_score


class Returned(Struct, frozen=True):
    value: Any
    latency_s: float | None = None


class PythonEvaluator(FunctionComponent, Evaluator):
    """The function returns a boolean, a score, or a dict with `pass` or `score` and `reason`."""

    type: Literal["python"]
    threshold: float = Field(0.5, ge=0, le=1, description="The least score that passes.")

    live: ClassVar[bool] = True

    @cached_property
    def _function(self) -> Function:
        return Function(self.loaded, "output", ("trace", "input", "expected"))

    @property
    def reads_expected(self) -> bool:
        return self._function.takes("expected")

    @property
    def may_read_expected(self) -> bool:
        return self.reads_expected or self._function.takes("case")

    def text_read(self, case: Case, trace: Trace) -> Any:
        return trace if self._function.takes("trace") else trace.output

    def problem_with(self, case: Case) -> str | None:
        return self._function.problem_with(case)

    async def evaluate(self, case: Case, trace: Trace, attempt: Attempt) -> Judgment:
        async def send() -> Returned:
            return Returned(await self._function(case, {"output": trace.output, "trace": trace}))

        # It may call a model of its own, so it counts as paid.
        value = (await attempt.pay(f"grade:{self.metric}", send, Returned)).value
        match value:
            case bool():
                return self.passed() if value else self.failed("the function returned False")
            case int() | float():
                return self.scored(as_score(value), self.threshold)
            case {"pass": bool(passes)}:
                score = as_score(value.get("score", passes))
                status = Status.PASS if passes else Status.FAIL
                return self.judgment(status, score, as_text(value.get("reason")))
            case {"score": score} if "pass" not in value:
                return self.scored(as_score(score), self.threshold, as_text(value.get("reason")))
            case [bool() | int() | float() as score, str(reason)]:
                return self.scored(as_score(score), self.threshold, reason)
        raise CaseError(f"the function returned {quoted(repr(value))}, not a boolean or a score")
