"""The gate for small suites: no case that always passed may now always fail."""

import polars as pl

from seatrial.core.outcome import GateCheck, Verdict
from seatrial.core.result import Status
from seatrial.core.run import Run
from seatrial.core.util.text import counted, some
from seatrial.pipeline.compare.explain import retry_errors
from seatrial.pipeline.compare.scores import Pair, among
from seatrial.store.results import RESULTS
from seatrial.suites.slices import selected

CONFIRMATIONS = 3


def suspects(pair: Pair, *, planned_only: bool = False) -> pl.DataFrame:
    """The cases in scope where the baseline never failed and the candidate never passed.

    `broke` marks those that no error leaves in doubt.
    """
    both = _counts(pair, planned_only=planned_only)
    return both.filter(fails=0, passes_after=0).with_columns(
        broke=(pl.col("passes") > 0) & (pl.col("unknown") == 0)
        & (pl.col("fails_after") > 0) & (pl.col("unknown_after") == 0)
    )  # fmt: skip


def no_new_failures(pair: Pair) -> GateCheck:
    counts, found = _counts(pair), suspects(pair)
    broke, in_doubt = (tuple(found.filter(broke=sure)["row_key"]) for sure in (True, False))
    seen_worse = counts.filter(pl.col("passes") > 0, pl.col("fails_after") > 0)["row_key"]
    flaky = tuple(key for key in seen_worse if key not in {*broke, *in_doubt})
    name, scope = pair.candidate.target, counted(len(counts), "case")
    if broke:
        verdict = Verdict.DONT_SHIP
        asked = found.filter("broke")["fails_after"].min()
        how = f", on each of {asked!s} tries" if asked != 1 else ""
        reason = (
            f"{name} fails {counted(len(broke), 'case')} that passed before{how}: {some(broke)}."
        )
        next_step = f"Read why: seatrial runs show {pair.candidate.id} {broke[0]}"
    elif in_doubt or not len(counts):
        verdict, next_step = Verdict.NEED_MORE_DATA, retry_errors(pair.candidate.id)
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


def _counts(pair: Pair, *, planned_only: bool = False) -> pl.DataFrame:
    """How often each side passed, failed or gave an unknown, with or without the extra tries."""

    def counts(run: Run, unknown: pl.Expr) -> pl.LazyFrame:
        rows = RESULTS.scan(pair.workspace, run_id=run.id)
        rows = rows.filter(pl.col("repeat") < run.repeats) if planned_only else rows
        return rows.group_by("row_key").agg(
            passes=(pl.col("status") == Status.PASS).sum(),
            fails=((pl.col("status") == Status.FAIL) & ~unknown).sum(),
            unknown=unknown.sum(),
        )  # fmt: skip

    errs = pl.col("status") == Status.ERROR
    before, after = counts(pair.baseline, errs | pl.col("crashed")), counts(pair.candidate, errs)
    both = before.join(after, on="row_key", suffix="_after").sort("row_key").collect()
    return among(both, selected(pair.cases, pair.gate.no_new_failures))
