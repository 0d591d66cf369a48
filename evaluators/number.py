"""The check on a numeric answer."""

import re
from fractions import Fraction
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from seatrial.core.case import Case
from seatrial.core.result import Judgment
from seatrial.core.spec.base import Text
from seatrial.core.trace import Trace
from seatrial.core.util.text import as_text, quoted
from seatrial.evaluators.text import TextCheck

LONGEST_NUMBER = 400
_NUMBER = re.compile(
    r"""
    (?P<minus> (?<![\w)%]) [-\u2212\u2013] [$€£¥]? )?      # in "5-10" the hyphen is no sign
    (?P<digits>
        (?: \d{1,3} (?: [,\u202f\u2009] \d{3} (?!\d) )+ | \d+ ) (?: \.\d+ )?
        | (?<![\w.]) \.\d+
    )
    (?: (?P<exponent> [eE][-+]?\d{1,3} (?!\d) ) | / (?P<divisor> [1-9]\d* ) (?! \d | [./,]\d ) )?
    """,
    re.VERBOSE,
)
_UNIT = re.compile(r"[\s$€£¥%+]|\.$")


def _value(found: re.Match[str]) -> Fraction | None:
    if len(found[0]) > LONGEST_NUMBER:
        return None
    digits = re.sub(r"[^\d.]", "", found["digits"])
    number = Fraction(digits + (found["exponent"] or "")) / int(found["divisor"] or 1)
    return -number if found["minus"] else number


def whole_number(value: Any) -> Fraction | None:
    """The value if it is one number and nothing else, apart from a currency or percent sign."""
    found = _NUMBER.search(text := as_text(value))
    if found is None or _UNIT.sub("", text[: found.start()] + text[found.end() :]):
        return None
    return _value(found)


def _valid_number(text: str) -> str:
    if whole_number(text) is None:
        raise ValueError(f"{quoted(text)} is not a number.")
    return text


class Number(TextCheck):
    """Passes when the last number in the answer is `value`, or else the case's `expected`."""

    type: Literal["number"]
    value: Annotated[Text, AfterValidator(_valid_number)] | None = Field(
        None, description="By default, the case's `expected`."
    )
    tolerance: float = Field(0.0, ge=0, description="The largest difference that still passes.")

    @property
    def reads_expected(self) -> bool:
        return self.value is None

    def problem_with(self, case: Case) -> str | None:
        if not self._wanted(case) or None in map(whole_number, self._wanted(case)):
            return f"expected is {quoted(case.expected)}, which is not a number such as 1,234.5."
        return None

    def check(self, text: str, case: Case, trace: Trace) -> Judgment:
        numbers = list(_NUMBER.finditer(text))
        if not numbers:
            return self.failed(f"there is no number in {quoted(text)}")
        got, tolerance = _value(numbers[-1]), Fraction(repr(self.tolerance))
        for wanted in map(whole_number, self._wanted(case)):
            if got is not None and wanted is not None and abs(got - wanted) <= tolerance:
                return self.passed()
        wanted_text = " or ".join(map(as_text, self._wanted(case)))
        return self.failed(f"expected {wanted_text}, got {numbers[-1][0][:LONGEST_NUMBER]}")

    def _wanted(self, case: Case) -> list[Any]:
        return case.references if self.value is None else [self.value]
