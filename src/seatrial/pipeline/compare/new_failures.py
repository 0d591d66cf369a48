"""The gate for small suites: no case that always passed may now always fail."""

import polars as pl

from seatrial.core.outcome import GateCheck, Verdict
from seatrial.core.run import Run
from seatrial.core.util.text import counted, some
from seatrial.pipeline.compare.explain import retry_errors

CONFIRMATIONS = 3


def suspects(counts: pl.DataFrame) -> pl.DataFrame:
    """The cases in scope where the baseline never failed and the candidate never passed.

    `broke` marks those that no error leaves in doubt.
    """
    return counts.filter(fails=0, passes_after=0).with_columns(
        broke=(pl.col("passes") > 0) & (pl.col("unknown") == 0)
        & (pl.col("fails_after") > 0) & (pl.col("unknown_after") == 0)
    )  # fmt: skip


def no_new_failures(candidate: Run, counts: pl.DataFrame) -> GateCheck:
    found = suspects(counts)
    broke, in_doubt = (tuple(found.filter(broke=sure)["row_key"]) for sure in (True, False))
    seen_worse = counts.filter(pl.col("passes") > 0, pl.col("fails_after") > 0)["row_key"]
    suspected = {*broke, *in_doubt}
    flaky = tuple(key for key in seen_worse if key not in suspected)
    name, scope = candidate.target, counted(len(counts), "case")
    if broke:
        verdict = Verdict.DONT_SHIP
        asked = found.filter("broke")["fails_after"].min()
        how = f", on each of {asked!s} tries" if asked != 1 else ""
        reason = (
            f"{name} fails {counted(len(broke), 'case')} that passed before{how}: {some(broke)}."
        )
        next_step = f"Read why: seatrial runs show {candidate.id} {broke[0]}"
    elif in_doubt or not len(counts):
        verdict, next_step = Verdict.NEED_MORE_DATA, retry_errors(candidate.id)
        reason = f"errors hide whether {name} broke {len(in_doubt):,} of {scope}: {some(in_doubt)}."
    else:
        verdict, next_step = Verdict.SHIP, "This makes no claim beyond these cases."
        aside = (
            f", though {counted(len(flaky), 'is', 'are')} flaky ({some(flaky)})" if flaky else ""
        )
        reason = f"{name} breaks none of these {scope}{aside}."
    return GateCheck(
        gate="no_new_failures",
        target=name,
        verdict=verdict,
        reason=reason,
        next_step=next_step,
        cases=broke or in_doubt,
        flaky=flaky,
    )
