"""The tables about judges, the same on a terminal, a page and an artifact."""

from collections.abc import Sequence

from seatrial.core.calibration import Calibration
from seatrial.core.preference import Pairwise
from seatrial.core.trust import Reliability
from seatrial.reports.figures import UNKNOWN, dollars, percent, points, with_interval
from seatrial.reports.judge_sentences import FINDINGS

Grid = tuple[Sequence[str], list[Sequence[str]]]


def _kappa(calibration: Calibration) -> str:
    if calibration.kappa is None or calibration.kappa_interval is None:
        return UNKNOWN
    return "{:.3f} ({:.3f} to {:.3f})".format(calibration.kappa, *calibration.kappa_interval)


def agreement_grid(calibrations: Sequence[Calibration]) -> Grid:
    columns = ("judge", "status", "sensitivity (95%)", "specificity (95%)", "kappa (95%)")
    return (*columns, "errors", "cost"), [
        (
            c.judge,
            FINDINGS[c.status],
            with_interval(c.sensitivity, c.sensitivity_interval),
            with_interval(c.specificity, c.specificity_interval),
            _kappa(c),
            f"{c.errors:,}",
            dollars(c.cost_usd),
        )
        for c in calibrations
    ]


def confusion_grid(calibration: Calibration) -> Grid:
    cells = calibration.confusion
    return ("label", "judged pass", "judged fail"), [
        ("pass", f"{cells.true_pass:,}", f"{cells.false_fail:,}"),
        ("fail", f"{cells.false_pass:,}", f"{cells.true_fail:,}"),
    ]


def reliability_grid(reliability: Reliability) -> Grid:
    return ("stated confidence", "grades", "mean", "right"), [
        (
            f"{b.low:.0%} to {b.high:.0%}",
            f"{b.grades:,}",
            percent(b.confidence),
            percent(b.accuracy),
        )
        for b in reliability.bins
    ]


def preference_grid(result: Pairwise) -> Grid:
    columns = (
        "cases",
        "pairs",
        "wins",
        "losses",
        "ties",
        "flips",
        "errors",
        "orders agree",
        "bias",
    )
    labelled = result.overall.accuracy is not None
    return (*columns, *["accuracy"] * labelled), [
        (
            p.name,
            *(f"{n:,}" for n in (p.cases, p.wins, p.losses, p.ties, p.flips, p.errors)),
            percent(p.order_agreement),
            UNKNOWN if p.position_bias is None else points(p.position_bias),
            *[percent(p.accuracy)] * labelled,
        )
        for p in (result.overall, *result.slices)
    ]
