"""Everything that the gate asks of one candidate."""

from dataclasses import dataclass, field

from msgspec.structs import replace

from seatrial.core.outcome import Comparison, GateCheck, Verdict
from seatrial.core.run import Run, RunStatus
from seatrial.core.util.text import counted
from seatrial.core.workspace import Workspace
from seatrial.datasets.revisions import cases_of
from seatrial.pipeline.compare.judged import held_to_qualification
from seatrial.pipeline.compare.limits import critical_cases, increase, min_pass_rate
from seatrial.pipeline.compare.new_failures import no_new_failures
from seatrial.pipeline.compare.paired import compare
from seatrial.pipeline.compare.scores import Pair, case_scores
from seatrial.suites.gate import PASS, Gate, selected


@dataclass
class CandidateVerdict:
    candidate: Run
    comparisons: list[Comparison] = field(default_factory=list)
    checks: list[GateCheck] = field(default_factory=list)

    @property
    def decisions(self) -> list[Comparison | GateCheck]:
        return [*self.comparisons, *self.checks]

    @property
    def verdict(self) -> Verdict:
        return Verdict.overall(decision.verdict for decision in self.decisions)


def assess(
    workspace: Workspace, baseline: Run | None, candidate: Run, gate: Gate, candidates: int
) -> CandidateVerdict:
    judged = CandidateVerdict(candidate)
    if baseline:
        judged = _against_baseline(Pair(workspace, baseline, candidate, gate, candidates))
    if baseline is None or gate.min_pass_rate is not None:
        least = 1.0 if gate.min_pass_rate is None else gate.min_pass_rate
        judged.checks.append(
            min_pass_rate(candidate, case_scores(workspace, candidate, PASS), least)
        )
    cases = cases_of(workspace, candidate)
    if critical := selected(cases, gate.critical):
        judged.checks.append(
            critical_cases(candidate, case_scores(workspace, candidate, PASS), critical)
        )
    decisions = held_to_qualification(
        workspace, baseline, candidate, gate, judged.comparisons, judged.checks
    )
    return _unless_unfinished(CandidateVerdict(candidate, *decisions), baseline)


def _against_baseline(pair: Pair) -> CandidateVerdict:
    gate, comparisons = pair.gate, compare(pair)
    judged = CandidateVerdict(pair.candidate, comparisons)
    if not comparisons[0].compatible or comparisons[0].vacuous:
        return judged
    if gate.no_new_failures:
        check = no_new_failures(pair.candidate, pair.counts())
        judged.checks.append(check)
        if not gate.is_statistical:
            decided = replace(
                comparisons[0], verdict=check.verdict, goal=check.gate, more_cases=None
            )
            comparisons[0] = replace(decided, reason=check.reason, next_step=check.next_step)
    if pair.candidate.stopped_at and gate.needs_every_case:
        judged.checks.append(unfinished(pair.candidate))
    elif pair.candidate.answers:
        sides, rule = (pair.baseline, pair.candidate), gate.rule(pair.candidates)
        for what, column, most in (
            ("cost", "cost_usd", gate.max_cost_increase),
            ("latency", "latency_s", gate.max_latency_increase),
        ):
            if most is not None:
                rows = pair.means(column)
                judged.checks.append(increase(sides, what, rows, pair.units(rows), rule, most))
    return judged


def _unless_unfinished(judged: CandidateVerdict, baseline: Run | None) -> CandidateVerdict:
    """A run that stopped early answers only the question that it stopped on."""
    candidate = judged.candidate
    as_planned = baseline is not None and candidate.baseline_id == baseline.id
    together = baseline is not None and as_planned and baseline.trial_id == candidate.trial_id
    for run, may_have_stopped in ((candidate, as_planned), (baseline, together)):
        if run is None or run.status is RunStatus.COMPLETE:
            continue
        if run.status is RunStatus.STOPPED_EARLY and may_have_stopped:
            continue
        check = unfinished(run)
        comparisons = [
            replace(
                c,
                verdict=check.verdict,
                reason=check.reason,
                next_step=check.next_step,
                more_cases=None,
            )
            for c in judged.comparisons
        ]
        return CandidateVerdict(candidate, comparisons, [check])
    return judged


def unfinished(run: Run) -> GateCheck:
    state = {RunStatus.RUNNING: "is still running", RunStatus.STOPPED_EARLY: "stopped early"}.get(
        run.status, f"was {run.status}"
    )
    left = counted(run.unanswered, "case") if run.unanswered else "its last checks"
    why = f": {run.stop_reason.rstrip('.')}" if run.stop_reason else ""
    next_step = f"Finish it with: seatrial resume {run.id}"
    if run.status is RunStatus.RUNNING:
        next_step = f"Wait for it with: seatrial wait {run.id}"
    elif run.status is RunStatus.CAPPED:
        next_step += ", and a higher --max-calls or --max-cost"
    return GateCheck(
        gate="finished",
        target=run.target,
        verdict=Verdict.NEED_MORE_DATA,
        reason=f"the run of {run.target} {state}, with {left} to go{why}.",
        next_step=next_step,
    )
