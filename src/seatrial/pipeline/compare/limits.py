"""Gates that are not a paired score: pass rate, critical cases, cost and latency."""

import math
from collections.abc import Sequence

import polars as pl

from seatrial.core.cost import Basis
from seatrial.core.outcome import GateCheck, Verdict
from seatrial.core.run import Run
from seatrial.core.util.text import counted, some
from seatrial.pipeline.compare.explain import retry_errors
from seatrial.pipeline.compare.scores import among
from seatrial.reports.outcome_text import tally
from seatrial.stats.verdict import FLOOR, Rule


def min_pass_rate(run: Run, scores: pl.DataFrame, least: float) -> GateCheck:
    """`scores` has each case's `low` and `high`."""
    low, high = scores.select("low", "high").mean().row(0)
    needed = "every case must pass" if least == 1 else f"{least * 100:g}% must pass"
    if round(low, 12) >= least:
        verdict, next_step = Verdict.SHIP, ""
    elif round(high, 12) < least:
        verdict, next_step = Verdict.DONT_SHIP, f"Read the failures: seatrial runs show {run.id}"
    else:
        verdict, next_step = Verdict.NEED_MORE_DATA, retry_errors(run.id)
    reason = f"{run.target}: {tally(run)}, and {needed}."
    return GateCheck(
        gate="min_pass_rate", target=run.target, verdict=verdict, reason=reason, next_step=next_step
    )


def critical_cases(run: Run, scores: pl.DataFrame, keys: Sequence[str]) -> GateCheck:
    scores = among(scores, keys).sort("row_key")
    failed = tuple(scores.filter(pl.col("high") < 1)["row_key"])
    unknown = tuple(scores.filter(pl.col("low") < 1)["row_key"])
    of_all = f"of {counted(len(keys), 'critical case')}"
    if failed:
        verdict, reason = Verdict.DONT_SHIP, f"fails {len(failed):,} {of_all}: {some(failed)}."
        next_step = f"Read why: seatrial runs show {run.id} {failed[0]}"
    elif unknown:
        verdict, next_step = Verdict.NEED_MORE_DATA, retry_errors(run.id)
        reason = f"has no result for {len(unknown):,} {of_all}: {some(unknown)}."
    else:
        verdict, reason, next_step = Verdict.SHIP, f"passes {len(keys):,} {of_all}.", ""
    return GateCheck(
        gate="critical",
        target=run.target,
        verdict=verdict,
        reason=f"{run.target} {reason}",
        next_step=next_step,
        cases=failed or unknown,
    )


def increase(
    sides: tuple[Run, Run],
    what: str,
    rows: pl.DataFrame,
    units: pl.DataFrame,
    rule: Rule,
    most: float,
) -> GateCheck:
    """Whether a mean rose by no more than the share `most`. `units` are `rows` by cluster."""
    from seatrial.stats.ratios import paired_ratio  # scipy takes 0.3 s to import

    baseline, candidate = sides
    name = candidate.target
    if unknown := tuple(rows.filter(~pl.col("known"))["row_key"].sort()):
        cases = counted(len(unknown), "case")
        has_errors = baseline.errors or candidate.errors
        fix = "Declare the models' price." if what == "cost" else "Record it for every case."
        if what == "cost" and Basis.LOWER_BOUND in (baseline.cost_basis, candidate.cost_basis):
            fix = "Calls that got no reply may have been billed. Run again, with a longer timeout."
        return GateCheck(
            gate=what,
            target=name,
            verdict=Verdict.NEED_MORE_DATA,
            reason=f"the {what} of {name} or its baseline is unknown on {cases}.",
            next_step=retry_errors(candidate.id) if has_errors else fix,
            cases=unknown,
        )
    ratio = paired_ratio(units["before"], units["after"], rule, 1 + most)
    change, low, high = (round(value - 1, 9) for value in (ratio.estimate, ratio.low, ratio.high))
    verdict, next_step = Verdict.NEED_MORE_DATA, f"More cases would narrow the {what}'s interval."
    if high <= most and len(units) >= FLOOR:
        verdict, next_step = Verdict.SHIP, ""
    elif low > most:
        verdict, next_step = Verdict.DONT_SHIP, ""
    interval = f"{rule.confidence * 100:g}% interval {low:+.1%} to {high:+.1%}"
    return GateCheck(
        gate=what,
        target=name,
        verdict=verdict,
        reason=f"{name} changes {what} by {change:+.1%} ({interval}), and {most:+.1%} is allowed.",
        next_step=next_step,
        change=change if math.isfinite(change) else None,
        interval=(low, high if math.isfinite(high) else None) if math.isfinite(low) else None,
    )
