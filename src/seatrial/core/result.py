"""How one answer was graded."""

from collections.abc import Iterable
from enum import StrEnum

from msgspec import Struct

from seatrial.core.cost import NO_COST, Cost
from seatrial.core.trace import Trace

JUDGED_BY = "judge:"


class Status(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    ERROR = "error"

    @classmethod
    def overall(cls, statuses: Iterable["Status"]) -> "Status":
        """Fails if any fails, else errs if any errs. Nothing at all is an error."""
        present = set(statuses)
        if cls.FAIL in present:
            return cls.FAIL
        return cls.PASS if present == {cls.PASS} else cls.ERROR


class Judgment(Struct, frozen=True, gc=False):
    criterion: str
    status: Status
    score: float | None  # from 0 to 1; None for an error
    reason: str
    grader: str  # the evaluator's type, and for a judge JUDGED_BY and the model that replied
    version: str
    confidence: float | None = None
    failing_steps: tuple[int, ...] = ()
    cost: Cost = NO_COST


class Result(Struct, frozen=True, gc=False):
    run_id: str
    row_key: str
    repeat: int
    position: int  # in the run's seeded order
    status: Status
    trace: Trace
    judgments: tuple[Judgment, ...]
    error: str | None = None  # why the target gave no answer
    crashed: bool = False

    @property
    def reason(self) -> str:
        """Why it did not pass."""
        deciding = (j for j in self.judgments if j.status is self.status is not Status.PASS)
        return self.error or "; ".join(f"{j.criterion}: {j.reason}" for j in deciding)


def judge_models(graders: Iterable[str]) -> tuple[str, ...]:
    """The models that replied, from judgments' `grader`."""
    return tuple(sorted({grader.partition(JUDGED_BY)[2] for grader in graders} - {""}))
