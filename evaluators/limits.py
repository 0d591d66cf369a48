"""Ceilings on how long one answer takes and what it costs."""

from typing import ClassVar, Literal

from pydantic import Field

from seatrial.core.case import Case
from seatrial.core.cost import Basis
from seatrial.core.errors import MissingEvidence
from seatrial.core.result import Judgment
from seatrial.core.trace import Trace
from seatrial.evaluators.base import Check


class Latency(Check):
    """Passes when the answer took at most `max` seconds. Your own service's failed tries count."""

    type: Literal["latency"]
    max: float = Field(gt=0, description="In seconds.")

    reads_answer: ClassVar[bool] = False

    def grade(self, case: Case, trace: Trace) -> Judgment:
        if trace.latency_s is None:
            raise MissingEvidence("the latency is unknown")
        if trace.latency_s <= self.max:
            return self.passed()
        return self.failed(f"took {trace.latency_s:.3g} s, more than {self.max:g} s")


class Spend(Check):
    """Passes when the answer cost at most `max` US dollars."""

    type: Literal["cost"]
    max: float = Field(ge=0, description="In US dollars.")

    reads_answer: ClassVar[bool] = False
    revision: ClassVar[int] = 2

    def grade(self, case: Case, trace: Trace) -> Judgment:
        if trace.cost.usd is None:
            raise MissingEvidence("the cost is unknown; declare the model's price")
        if trace.cost.usd > self.max:
            return self.failed(f"cost ${trace.cost.usd:.3g}, more than ${self.max:g}")
        if trace.cost.basis is Basis.LOWER_BOUND:
            raise MissingEvidence("part of the cost is unknown, as a call had no reply or no price")
        return self.passed()
