"""The conditions without which nothing was measured. None of them can be accepted."""

from collections.abc import Iterator

from seatrial.core.case import column_key
from seatrial.core.outcome import Comparison, GateCheck, Verdict
from seatrial.core.run import Run, RunStatus
from seatrial.core.util.text import counted
from seatrial.pipeline.compare.evidence import Evidence, Objection
from seatrial.pipeline.trial import stored_suite
from seatrial.reports.outcome_text import tally
from seatrial.suites.suite import Suite

# Gates that an error, and only an error, leaves undecided.
_COUNTING_GATES = {"min_pass_rate", "critical", "no_new_failures"}


def unfinished(evidence: Evidence) -> Iterator[Objection]:
    """A run that stopped early answers only the question that it stopped on."""
    baseline, candidate = evidence.baseline, evidence.candidate
    as_planned = baseline is not None and candidate.baseline_id == baseline.id
    together = baseline is not None and as_planned and baseline.trial_id == candidate.trial_id
    for run, may_have_stopped in ((candidate, as_planned), (baseline, together)):
        if run is None or run.status is RunStatus.COMPLETE:
            continue
        if not (run.status is RunStatus.STOPPED_EARLY and may_have_stopped):
            yield what_is_left(run)
            return


def what_is_left(run: Run) -> Objection:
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
    return Objection(f"the run of {run.target} {state}, with {left} to go{why}.", next_step)


def partial(evidence: Evidence) -> Iterator[Objection]:
    """Cases that were picked, perhaps because they failed, say nothing of the others."""
    for run in (evidence.candidate, evidence.baseline):
        if run and run.partial:
            reason = f"on part of the suite, {run.target} has {tally(run)}."
            yield Objection(reason, "That is no verdict. For one, run the whole suite.")
            return


def incompatible(evidence: Evidence) -> Iterator[Objection]:
    for comparison in evidence.comparisons[:1]:
        if not comparison.compatible:
            yield Objection(comparison.reason, comparison.next_step)


def same_answers(evidence: Evidence) -> Iterator[Objection]:
    baseline, candidate = evidence.baseline, evidence.candidate
    if baseline is None or not evidence.comparisons[0].compatible:
        return
    if baseline.trial_id == candidate.trial_id and not (baseline.live or candidate.live):
        suite = stored_suite(evidence.workspace, candidate)[0]
        before, after = (_sources(suite, run.target) for run in (baseline, candidate))
        same = all(before[part] == after[part] for part in before.keys() & after.keys())
    else:
        same = (baseline.answers_from or baseline.id) == (candidate.answers_from or candidate.id)
    if same:
        yield Objection("both sides are the same answers.", "Compare two versions.")


def _sources(suite: Suite, target: str) -> dict[str | int, str]:
    """The columns that a target's stored answers, and any stored grades of them, are read from."""
    grades = enumerate(evaluator.grades_in(target) for evaluator in suite.evaluators)
    columns: dict[str | int, str] = {place: column_key(name) for place, name in grades if name}
    return columns | suite.targets[target].stored_in()


def nothing_measured(evidence: Evidence) -> Iterator[Objection]:
    if metrics := {c.metric for c in evidence.comparisons if c.vacuous}:
        yield Objection(
            "neither side scores on any case, so nothing was measured.",
            "Read a few results: the evaluators or both targets are probably broken.",
            metrics,
        )


def errors(evidence: Evidence) -> Iterator[Objection]:
    """The gate has counted each error against the candidate. This names those that decided."""
    doubts = [c for c in evidence.comparisons if c.unknown and not (c.more_cases or c.correction)]
    checks = [c for c in evidence.checks if c.gate in _COUNTING_GATES]
    decisions: list[Comparison | GateCheck] = [*doubts, *checks]
    for decision in decisions:
        if decision.verdict is Verdict.NEED_MORE_DATA and (doubts or evidence.candidate.errors):
            yield Objection(decision.reason, decision.next_step, metrics=())
            return
