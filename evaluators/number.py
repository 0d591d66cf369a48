"""The check on a numeric answer."""

from fractions import Fraction
from functools import cached_property, lru_cache
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, Field

from seatrial.core.case import Case
from seatrial.core.result import Judgment
from seatrial.core.spec.base import Text
from seatrial.core.spec.patterns import last_match_as_read
from seatrial.core.trace import Trace
from seatrial.core.util.text import as_text, excerpt, quoted
from seatrial.evaluators.final_number import answer_in
from seatrial.evaluators.quantity import (
    Quantity,
    has_another_unit,
    whole_number,
    without_conversions,
    without_limits,
)
from seatrial.evaluators.text import TextCheck


def _valid_number(text: str) -> str:
    if whole_number(text) is None:
        raise ValueError(f"{quoted(text)} is not a number.")
    return text


@lru_cache(maxsize=4096)
def _reference(text: str, extract: str | None) -> Quantity:
    """A reference that is more than a number, such as a worked solution, is read as an answer."""
    if (value := whole_number(text)) is not None:
        return Quantity(text, value)
    part = last_match_as_read(extract, text) if extract else None
    return answer_in(text if part is None else part) or Quantity(text, None)


class Number(TextCheck):
    """Passes when the answer's marked or last number is `value`, or else the case's `expected`."""

    type: Literal["number"]
    value: Annotated[Text, AfterValidator(_valid_number)] | None = Field(
        None, description="By default, the case's `expected`."
    )
    tolerance: float = Field(0.0, ge=0, description="The largest difference that still passes.")

    revision: ClassVar[int] = 5

    @property
    def reads_expected(self) -> bool:
        return self.value is None

    def problem_with(self, case: Case) -> str | None:
        wanted = self._wanted(self.in_focus(case))
        if not wanted or any(one.value is None for one in wanted.values()):
            return f"expected is {quoted(case.expected)}, which is not a number such as 1,234.5."
        return None

    def as_read(self, value: Any) -> str:
        """The last number inside an object or a list is not its value."""
        is_whole = isinstance(value, dict | list) and not self.extract
        return "an object or a list" if is_whole else as_text(value)

    def check(self, text: str, case: Case, trace: Trace) -> Judgment:
        question, wanted = as_text(case.input), self._wanted(case)
        if len(wanted) == 1:
            text = without_conversions(text, *wanted)
        if (got := answer_in(text, question)) is None:
            return self.failed(f"there is no number in {quoted(text)}")
        if got.value is None:
            got = answer_in(without_limits(text, question), question) or got
        near = [given for given, one in wanted.items() if self._is_near(got.value, one.value)]
        if any(not has_another_unit(text, got, given) for given in near):
            return self.passed()
        if near:
            return self.failed(f"expected {near[0]}, got {excerpt(got.written)} of another unit")
        shown = excerpt(got.written)
        if got.value is None:
            shown = f'"{shown}", which is not one number'
        either = " or ".join(one.written for one in wanted.values())
        return self.failed(f"expected {either}, got {shown}")

    def _is_near(self, got: Fraction | None, wanted: Fraction | None) -> bool:
        if got is None or wanted is None or not self.tolerance:
            return got is not None and got == wanted
        return abs(got - wanted) <= self._tolerance

    @cached_property
    def _tolerance(self) -> Fraction:
        return Fraction(repr(self.tolerance))

    def _wanted(self, case: Case) -> dict[str, Quantity]:
        given: list[Any] = case.references if self.value is None else [self.value]
        return {text: _reference(text, self.extract) for text in map(as_text, given)}
