"""What a judge's standing, and any labels, mean for a verdict. No model is called here."""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from seatrial.core.outcome import Comparison, Outcome, Verdict
from seatrial.core.result import judge_models
from seatrial.core.run import Run
from seatrial.core.text import counted
from seatrial.core.trust import Correction, Standing, State
from seatrial.core.workspace import Workspace
from seatrial.datasets.results import scan_judgments
from seatrial.pipeline.correcting import Corrected, sample_of
from seatrial.pipeline.gate import PASS, Gate
from seatrial.pipeline.standing import Register
from seatrial.reports import judge_sentences as words
from seatrial.reports.sentences import explained
from seatrial.stats.correction import LEAST_LABELLED_CASES
from seatrial.stats.rates import z_for
from seatrial.stats.verdict import Rule


def standings(workspace: Workspace, runs: Sequence[Run], metric: str = PASS) -> list[Standing]:
    """Of each judge behind a metric. Every evaluator is behind `pass`."""
    register, found = Register(workspace), {}
    for run in runs:
        for grader in run.judges:
            if metric not in {PASS, grader.name} or not register.is_judge(grader):
                continue
            standing = register.standing(grader, suite=run.suite)
            if standing.state is State.QUALIFIED and set(run.judge_models) - set(standing.models):
                models = _models(workspace, run, grader.name)
                standing = register.standing(grader, models, run.suite)
            # Cases' own judges may be thousands of rubrics under one name.
            tried = standing.controls and standing.controls.status
            found[standing.judge, standing.state, standing.calibration, tried] = standing
    return list(found.values())


def _models(workspace: Workspace, run: Run, judge: str) -> tuple[str, ...]:
    graders = scan_judgments(workspace, [run.id]).filter(criterion=judge).select("grader").unique()
    return judge_models(graders.collect().to_series())


def margin_factor(workspace: Workspace, candidate: Run, metric: str) -> float:
    """A judge shrinks every difference by this much, so the margin shrinks with it."""
    return math.prod(s.margin_factor for s in standings(workspace, [candidate], metric))


def corrected(
    workspace: Workspace, baseline: Run, candidate: Run, gate: Gate, found: Comparison, rule: Rule
) -> Comparison:
    """The comparison by labels, if there are enough. `rule` has the gate's own margin."""
    sample = sample_of(workspace, [baseline, candidate])
    by_labels = sample and sample.corrected(
        [baseline, candidate], found.metric, rule.z_lower, rule.z_upper
    )
    if not by_labels:
        return found
    others = standings(workspace, [candidate], found.metric)
    factor = math.prod(s.margin_factor for s in others if s.judge != by_labels.correction.judge)
    margin, correction = rule.margin * factor, by_labels.correction
    verdict = _decide(by_labels, rule.bar * factor, margin)
    # The correction treats cases as independent, so with clusters it can only withhold a verdict.
    if gate.cluster and verdict is not found.verdict:
        verdict = Verdict.NEED_MORE_DATA
    figures = {"difference": correction.value, "interval": correction.interval, "margin": margin}
    result = explained(replace(found, verdict=verdict, more_cases=None, **figures))
    next_step = result.next_step
    if verdict is Verdict.NEED_MORE_DATA:
        next_step = f"Label more cases: seatrial labels sample {baseline.id} {candidate.id}"
        if correction.unlabelled:
            waiting = counted(correction.unlabelled, "drawn case")
            next_step = f"With no label, {waiting} could go either way. {next_step}"
    reason = words.corrected_reason(result.reason, correction)
    return replace(result, correction=correction, reason=reason, next_step=next_step)


def _decide(by_labels: Corrected, bar: float, margin: float) -> Verdict:
    if by_labels.worst.low > bar:
        return Verdict.SHIP
    if by_labels.best.low <= bar and by_labels.best.high < bar + margin:
        return Verdict.DONT_SHIP
    return Verdict.NEED_MORE_DATA


def corrected_rate(
    workspace: Workspace, run: Run, metric: str, confidence: float = 0.95
) -> Correction | None:
    z, sample = z_for(confidence), sample_of(workspace, [run])
    by_labels = sample and sample.corrected([run], metric, z, z)
    if not by_labels:
        return None
    return replace(by_labels.correction, interval=(by_labels.worst.low, by_labels.best.high))


def with_judges(workspace: Workspace, outcome: Outcome, gate: Gate) -> Outcome:
    """Adds each judge's standing and each corrected rate, as fields and as notes."""
    judges = standings(workspace, outcome.runs)
    notes = list(map(words.standing_sentence, judges))
    for comparison in outcome.comparisons:
        behind = (s for s in judges if comparison.metric in {PASS, s.judge})
        if not comparison.correction and any(s.margin_factor < 1 for s in behind):
            notes.append(
                f"The judge's errors shrink differences, so the margin on {comparison.metric} "
                f"is tightened to {comparison.margin * 100:.1f} points."
            )
    metrics = list(dict.fromkeys(c.metric for c in outcome.comparisons)) or [PASS]
    rates: list[Correction] = []
    for run in outcome.runs:
        if (sample := sample_of(workspace, [run])) is None:
            continue
        rates += filter(None, (corrected_rate(workspace, run, m, gate.confidence) for m in metrics))
        if sample.labelled_cases < LEAST_LABELLED_CASES:
            notes.append(
                f"A correction needs labels on {LEAST_LABELLED_CASES} cases; "
                f"there are labels on {sample.labelled_cases}."
            )
    notes += map(words.corrected_rate_sentence, rates)
    if rates and outcome.comparisons and not any(c.correction for c in outcome.comparisons):
        notes.append(
            "The verdict is the judge's alone: to correct it, label both runs on one sheet."
        )
    notes = list(dict.fromkeys([*outcome.notes, *notes]))
    return replace(outcome, judges=tuple(judges), corrected_rates=tuple(rates), notes=tuple(notes))
