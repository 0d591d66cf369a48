"""The gate that keeps a judge that cannot be trusted from giving Ship."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from seatrial.core.outcome import Comparison, GateCheck, Verdict
from seatrial.core.run import Run
from seatrial.core.trust import ControlStatus, Standing, State
from seatrial.core.workspace import Workspace
from seatrial.pipeline.gate import PASS, Gate
from seatrial.pipeline.trust import corrected_rate, standings
from seatrial.reports import judge_sentences as words
from seatrial.reports.figures import with_interval

# Gates that read no grade.
UNJUDGED_GATES = {"cost", "latency", "finished"}


def held_to_standing(
    workspace: Workspace,
    baseline: Run | None,
    candidate: Run,
    gate: Gate,
    comparisons: Sequence[Comparison],
    checks: Sequence[GateCheck],
) -> tuple[list[Comparison], list[GateCheck]]:
    """The same parts, less any Ship that rests on a judge that may not give one."""
    metrics = {comparison.metric for comparison in comparisons}
    metrics |= {PASS for check in checks if check.gate not in UNJUDGED_GATES}
    runs = [run for run in (baseline, candidate) if run]
    blocks = {
        standing.judge: block
        for standing in standings(workspace, runs)
        if metrics & {PASS, standing.judge} and (block := _block(standing, candidate, gate))
    }

    def held(comparison: Comparison) -> Comparison:
        for judge, block in blocks.items():
            if comparison.verdict is Verdict.SHIP and comparison.metric in {PASS, judge}:
                reason = f"{comparison.reason} But {block.reason}"
                return replace(
                    comparison, verdict=block.verdict, reason=reason, next_step=block.next_step
                )
        return comparison

    added = [*blocks.values(), *_pass_rate_by_labels(workspace, candidate, gate, checks)]
    return list(map(held, comparisons)), [*checks, *added]


def _block(standing: Standing, candidate: Run, gate: Gate) -> GateCheck | None:
    calibrate = f"seatrial judges calibrate {standing.judge} --reference DATASET --label COLUMN"
    why = f'the judge "{standing.judge}" cannot give Ship: {standing.reason}.'
    if standing.state is State.FAILED and standing.controls:
        next_step = (
            "Change its rubric or model, or calibrate it against labels. If a bare reference "
            "should rightly fail it, set controls: false on the judge."
        )
    elif standing.state is State.FAILED:
        next_step = f"Read its disagreements: seatrial judges show {standing.calibration}"
    elif gate.require_qualified_judge and standing.state is not State.QUALIFIED:
        why = f'the gate needs a qualified judge, and "{standing.judge}" is not: {standing.reason}.'
        next_step = f"Calibrate it, then activate it: {calibrate}"
    elif standing.controls and standing.controls.status is ControlStatus.UNFINISHED:
        next_step = f"Fix the cause of its errors, then run: seatrial regrade {candidate.trial_id}"
    else:
        return None
    return GateCheck(
        gate="judge",
        target=candidate.target,
        verdict=Verdict.NEED_MORE_DATA,
        reason=why,
        next_step=next_step,
    )


def _pass_rate_by_labels(
    workspace: Workspace, run: Run, gate: Gate, checks: Sequence[GateCheck]
) -> Iterator[GateCheck]:
    """A least pass rate that the judge alone reaches must not be one that labels refute."""
    if not any(c.gate == "min_pass_rate" and c.verdict is Verdict.SHIP for c in checks):
        return
    least = 1.0 if gate.min_pass_rate is None else gate.min_pass_rate
    rate = corrected_rate(workspace, run, PASS, gate.confidence)
    if rate and round(rate.value, 12) < least:
        yield GateCheck(
            gate="min_pass_rate",
            target=run.target,
            verdict=Verdict.DONT_SHIP if rate.interval[1] < least else Verdict.NEED_MORE_DATA,
            reason=f"by {words.labelled_cases(rate)}, {run.target} passes "
            f"{with_interval(rate.value, rate.interval)}, and {least * 100:g}% must pass.",
        )
