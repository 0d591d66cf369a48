"""The conditions that keep a branch from passing by editing its own suite."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from seatrial.core.outcome import Comparison, GateCheck, Verdict
from seatrial.core.run import BRANCHS, BaselineSuite
from seatrial.core.util.text import quoted, some
from seatrial.pipeline.compare.evidence import Evidence, Objection
from seatrial.store.runs import find_run
from seatrial.suites.gate import PASS, Gate

_UNDO = "Undo the change to the suite, or fix what the baseline's suite finds."
_DROPS = {
    "hollow_answers", "falling_score", "collapsed_slice", "real_cases", "cluster_weight",
    "unreliable",
}  # fmt: skip
_MERGE_FIRST = (
    "A change to the gate counts once it is merged, and any baseline file exported again."
)


def baseline_gate(evidence: Evidence) -> Iterator[Objection]:
    """The cases that both suites have must pass the gate of the baseline's suite too."""
    if not (found := _other_suite(evidence)):
        return
    gate, suite = found
    if suite.unchanged is None:
        yield Objection(
            "no case is as it was in the baseline's suite.",
            "Make the baseline again: run the old version on the suite as it is now.",
        )
        return
    # Only its own evaluators can speak for a metric that this suite no longer has.
    metrics = [metric for metric in gate.metrics if _has(evidence, metric)]
    gate = gate.replace(metrics=metrics or [PASS]) if gate.metrics else gate
    doubts = [
        d for d in _decisions(evidence, suite.unchanged, gate) if d.verdict is not Verdict.SHIP
    ]
    if doubts:
        lead = next((d for d in doubts if d.verdict is Verdict.DONT_SHIP), doubts[0])
        cases = "" if suite.unchanged[1] == evidence.candidate.id else ", on the unchanged cases"
        yield Objection(
            f"by the gate of the baseline's suite{cases}, {lead.reason}",
            f"{lead.next_step} {_MERGE_FIRST}".strip(),
        )


def suite_changed(evidence: Evidence) -> Iterator[Objection]:
    """The baseline's own cases and evaluators must show no drop, nor be out of reach."""
    if not (found := _other_suite(evidence)):
        return
    gate, suite = found
    if suite.whole is None:
        why = suite.problem.rstrip(".")
        yield Objection(f"the baseline's own cases and evaluators were not run: {why}.", _UNDO)
        return
    stored, candidate = (find_run(evidence.workspace, run_id) for run_id in suite.whole)
    tried = {judge.name for judge in stored.judges if judge.controls}
    for judge in evidence.candidate.judges:
        if judge.name in tried and not judge.controls and gate.judge_controls:
            yield Objection(f"the judge {quoted(judge.name)} no longer takes controls.", _UNDO)
            return
    lacks_answers = candidate.id != evidence.candidate.id and (
        candidate.errors > evidence.candidate.errors
    )
    for decision in _decisions(evidence, suite.whole, gate):
        is_dropped = isinstance(decision, Comparison) and not _has(evidence, decision.metric)
        if decision.verdict is Verdict.DONT_SHIP or (
            decision.verdict is not Verdict.SHIP
            and (lacks_answers or is_dropped or _is_a_drop(decision))
        ):
            reason = f"on the baseline's own cases and evaluators, {decision.reason}"
            yield Objection(reason, f"{_UNDO} To read it: seatrial runs show {candidate.id}")
            return


def _is_a_drop(decision: Comparison | GateCheck) -> bool:
    """Need more data is enough here, or a branch could remove just what stands in its way."""
    if isinstance(decision, GateCheck):
        return decision.gate in _DROPS
    return round((decision.difference or 0) + decision.margin, 12) <= 0


def same_environment(evidence: Evidence) -> Iterator[Objection]:
    """What both sides of a git baseline share cannot show up as a difference between them."""
    if not ((baseline := evidence.baseline) and (git := baseline.git)):
        return
    if files := [name for name, version in baseline.files_read.items() if version == BRANCHS]:
        yield Objection(
            f"{baseline.target} read your branch's {some(files)}, not the commit's.",
            "Have the code find its files by a relative path, or from its own `__file__`. Name "
            "any that git ignores in `depends_on`.",
        )
    elif git.lacks:
        yield Objection(
            f"{baseline.target} ran without {some(git.lacks)}, which git ignores and your branch "
            "read.",
            "Name it in `depends_on`.",
        )
    elif git.shared:
        mend = "Run the old version by itself, and compare with that run."
        if git.shared.endswith("interpreter."):
            mend = "Give the baseline an environment of its own with --baseline-python PATH."
        yield Objection(git.shared, mend)


def _other_suite(evidence: Evidence) -> tuple[Gate, BaselineSuite] | None:
    candidate, baseline = evidence.candidate, evidence.baseline
    if candidate.baseline_gate is None or baseline is None or evidence.interim:
        return None
    if baseline.id != candidate.baseline_id or candidate.baseline_suite is None:
        return None
    return Gate.model_validate(candidate.baseline_gate), candidate.baseline_suite


def _has(evidence: Evidence, metric: str) -> bool:
    return metric == PASS or metric in evidence.candidate.metrics


def _decisions(
    evidence: Evidence, pair: tuple[str, str], gate: Gate
) -> Sequence[Comparison | GateCheck]:
    """None where this suite's own gate has already asked the same of the same runs."""
    candidate = evidence.candidate
    if pair[1] == candidate.id and gate.spec() == evidence.gate.spec():
        return ()
    runs = {run.id: run for run in evidence.runs}
    baseline, run = (runs.get(key) or find_run(evidence.workspace, key) for key in pair)
    run = replace(run, baseline_gate=None, accepted=candidate.accepted)
    # This trial's controls have been tried, whichever gate asked for them.
    return evidence.decide(baseline, run, gate.replace(judge_controls=False))
