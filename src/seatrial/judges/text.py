"""A judge's qualification, calibration and correction, in words and tables."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from seatrial.core.cost import UNKNOWN, dollars
from seatrial.core.qualification import (
    CalibrationStatus,
    Controls,
    ControlStatus,
    Correction,
    Qualification,
    QualificationState,
    Reliability,
)
from seatrial.core.util.text import counted, some
from seatrial.judges.tables import Calibration, Ranking
from seatrial.reports.format import percent, points, with_interval
from seatrial.stats.agreement import poor_kinds
from seatrial.stats.preference import Pairwise

STATUS_LABELS = {
    CalibrationStatus.QUALIFIED: "Qualified",
    CalibrationStatus.NEED_MORE_LABELS: "Need more labels",
    CalibrationStatus.FAILED: "Failed",
}
Grid = tuple[Sequence[str], list[Sequence[str]]]


def accuracy(calibration: Calibration) -> str:
    return (
        f"sensitivity {percent(calibration.sensitivity)} and specificity "
        f"{percent(calibration.specificity)} on "
        f"{counted(calibration.graded, f'{calibration.label_source} label')}"
    )


def controls_sentence(controls: Controls) -> str:
    if controls.status is ControlStatus.NOT_ASKED:
        return "its trial did not ship, so it was not tried on controls"
    tried = sum(tally.tried for tally in controls.tallies)
    right = f"{sum(tally.right for tally in controls.tallies)} of {tried} right"
    right += f", for {dollars(controls.cost_usd)}" if controls.cost_usd else ""
    if controls.status is ControlStatus.PASSED:
        return f"it passed its controls ({right}), which is not qualification"
    if controls.status is ControlStatus.UNFINISHED:
        return f"{sum(tally.errors for tally in controls.tallies)} of {tried} controls got no grade"
    poor = poor_kinds(controls.tallies) or controls.tallies
    kinds = "; ".join(f"{t.kind}: {t.right} of {t.tried} right" for t in poor if t.right < t.tried)
    return f"it failed its controls ({kinds})"


def qualification_sentence(qualification: Qualification) -> str:
    is_covered = qualification.state is QualificationState.QUALIFIED
    state = "qualified" if is_covered else f"not qualified ({qualification.state})"
    return f'The judge "{qualification.judge}" is {state}: {qualification.reason}.'


def corrected_rate_sentence(rate: Correction) -> str:
    return (
        f"Corrected by {labelled_cases(rate)}, {rate.target} scores "
        f"{with_interval(rate.value, rate.interval)} on {rate.metric}; "
        f"the judge alone gave {percent(rate.judged)}."
    )


def corrected_reason(reason: str, correction: Correction) -> str:
    return (
        f"{reason.removesuffix('.')}, corrected by {labelled_cases(correction)}; "
        f"the judge alone gave {points(correction.judged)}."
    )


def labelled_cases(correction: Correction) -> str:
    waiting = f" ({correction.unlabelled:,} more have no label)" if correction.unlabelled else ""
    return f"{correction.label_source} labels on {counted(correction.labelled, 'case')}{waiting}"


def explained(calibration: Calibration) -> Calibration:
    passes = with_interval(calibration.sensitivity, calibration.sensitivity_interval)
    fails = with_interval(calibration.specificity, calibration.specificity_interval)
    summary = (
        f"{STATUS_LABELS[calibration.status]}: {calibration.judge} passes {passes} of the answers "
        f"labelled pass, and fails {fails} of those labelled fail."
    )
    return replace(calibration, summary=summary, next_step=_next_step(calibration))


def _next_step(calibration: Calibration) -> str:
    if calibration.status is CalibrationStatus.QUALIFIED:
        return f"To rely on it, run: seatrial judges activate {calibration.judge}"
    if calibration.status is CalibrationStatus.FAILED:
        errors = f" {counted(calibration.errors, 'error')} counted against it."
        return (
            "It is below 80% on one kind of answer, so it cannot give Ship. Read the "
            f"disagreements, then change its rubric or model.{errors * bool(calibration.errors)}"
        )
    if not calibration.independent:
        return (
            f"This set cannot qualify it: {'; '.join(calibration.dependence)}. "
            "Draw labels blind with: seatrial labels sample RUN"
        )
    if calibration.stopped:
        return "Run it again with a larger budget; the grades so far are not paid for again."
    if None in calibration.more_labels.values():
        return "It is too near 80% for more labels to settle. Improve its rubric or model."
    wanted = [f"{n:,} more labelled {kind}" for kind, n in calibration.more_labels.items() if n]
    return f"Both lower limits must reach 80%. If the trend holds, that takes {some(wanted)}."


def calibration_facts(calibration: Calibration) -> Iterator[str]:
    """All that a reader needs beside the figures, a line each."""
    c = calibration
    cost = "an unknown cost" if c.cost_usd is None else dollars(c.cost_usd)
    yield (
        f"Graded {counted(c.graded, 'answer')} of {c.reference}@{c.revision}, against the "
        f'{c.label_source} labels in "{c.label}", for {cost}.'
    )
    if c.errors:
        yield f"{counted(c.errors, 'error')} counted as disagreeing with the label."
    if c.missing:
        yield "Left out: " + ", ".join(f"{n:,} {why}" for why, n in c.missing.items()) + "."
    if c.stopped:
        yield f"It stopped because {c.stopped}."
    if c.reliability:
        gap = f"{c.reliability.gap * 100:.1f} points"
        yield f"Its stated confidence differs from its accuracy by {gap} on average."
    if c.independent:
        yield "The labels are independent of this version of the judge."
    else:
        yield f"The labels are not independent: {'; '.join(c.dependence)}."
    yield f"{counted(c.versions_tried, 'other version')} of it had been tried on this set."


def pairwise_summary(result: Pairwise) -> str:
    found = result.overall
    if found.preference is None or found.interval is None:
        return f"{result.judge} gave no choice in both orders on any case."
    low, high = found.interval
    choice = f"shows no clear preference between {result.baseline} and {result.candidate}"
    if low > 0 or high < 0:
        winner, loser = (result.candidate, result.baseline)[:: 1 if low > 0 else -1]
        choice = f"prefers {winner} to {loser}"
    return (
        f"{result.judge} {choice}: {result.candidate} wins {found.wins:,} and loses "
        f"{found.losses:,} of {found.cases:,} in both orders "
        f"(net {points(found.preference)} points, 95% interval {points(low)} to {points(high)})."
    )


def pairwise_facts(result: Pairwise) -> Iterator[str]:
    found = result.overall
    if found.position_bias is not None and found.position_bias_interval is not None:
        low, high = found.position_bias_interval
        side = "favours the answer shown " + ("first" if low > 0 else "second")
        yield (
            f"Position bias: it {side if low > 0 or high < 0 else 'has no clear favourite place'} "
            f"({points(found.position_bias)} points, {points(low)} to {points(high)}). "
            f"The two orders agree on {percent(found.order_agreement)} of pairs."
        )
    if found.identical:
        yield f"{counted(found.identical, 'pair')} of identical answers tied without a call."
    if result.unpaired:
        why = f"; it stopped because {result.stopped}" if result.stopped else " for lack of a pair"
        yield f"{counted(result.unpaired, 'case')} left out{why}."
    yield "A preference is advice, not a verdict: the judge is not qualified for this question."


def ranking_summary(ranking: Ranking) -> str:
    best, cheapest = ranking.calibrations[0], ranking.cheapest_qualified
    agrees = f"Of {len(ranking.calibrations)} judges, {best.judge} agrees best with the labels."
    if cheapest:
        return f"{agrees} The cheapest that qualifies is {cheapest}."
    qualifies = any(c.status is CalibrationStatus.QUALIFIED for c in ranking.calibrations)
    return agrees if qualifies else f"{agrees} None qualifies."


def _kappa(calibration: Calibration) -> str:
    if calibration.kappa is None or calibration.kappa_interval is None:
        return UNKNOWN
    return "{:.3f} ({:.3f} to {:.3f})".format(calibration.kappa, *calibration.kappa_interval)


def agreement_grid(calibrations: Sequence[Calibration]) -> Grid:
    columns = ("judge", "status", "sensitivity (95%)", "specificity (95%)", "kappa (95%)")
    return (*columns, "errors", "cost"), [
        (
            c.judge,
            STATUS_LABELS[c.status],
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
