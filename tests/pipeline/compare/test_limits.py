"""The gate's rules, on numbers alone."""

from types import SimpleNamespace

import polars as pl
import pytest

from seatrial.core.outcome import Verdict
from seatrial.pipeline.compare.limits import critical_cases, increase, min_pass_rate
from seatrial.stats.verdict import Rule

RUN = SimpleNamespace(id="t-2", target="new", passed=0, failed=0, errors=0, unanswered=0, cases=0)
PASSED, FAILED, UNKNOWN = (1.0, 1.0), (0.0, 0.0), (0.0, 1.0)


def scores(*cases):
    rows = [(f"k{n}", *limits) for n, limits in enumerate(cases)]
    return pl.DataFrame(rows, ["row_key", "low", "high"], orient="row")


@pytest.mark.parametrize(
    ("last", "verdict"), [(PASSED, "ship"), (UNKNOWN, "need_more_data"), (FAILED, "dont_ship")]
)
def test_an_unknown_case_neither_meets_nor_misses_a_gate(last, verdict):
    cases = scores(PASSED, PASSED, FAILED, last)
    assert min_pass_rate(RUN, cases, 0.75).verdict == verdict
    assert critical_cases(RUN, cases, ["k0", "k3"]).verdict == verdict


@pytest.mark.parametrize(("n", "verdict"), [(19, Verdict.NEED_MORE_DATA), (20, Verdict.SHIP)])
def test_the_cost_gate_needs_twenty_cases_however_plain_the_saving(n, verdict):
    rows = pl.DataFrame({"row_key": list(map(str, range(n)))})
    rows = rows.with_columns(before=1.0, after=0.01, known=True)
    assert increase((RUN, RUN), "cost", rows, rows, Rule(), 0.1).verdict is verdict
