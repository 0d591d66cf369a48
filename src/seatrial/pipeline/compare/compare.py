"""The third step: from stored runs to one verdict."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime

from msgspec.structs import replace

from seatrial.core.cost import dollars
from seatrial.core.outcome import Comparison, GateCheck, Missed, Outcome, Verdict
from seatrial.core.run import Run, RunStatus, new_id
from seatrial.core.util.text import some
from seatrial.core.workspace import Workspace
from seatrial.pipeline.compare.candidate import CandidateVerdict, assess
from seatrial.pipeline.compare.explain import collection_notes, notes_on
from seatrial.pipeline.compare.judged import with_judges
from seatrial.pipeline.compare.scores import Pair
from seatrial.pipeline.trial import stored_gate
from seatrial.stats.paired import Differences
from seatrial.stats.rates import z_for
from seatrial.store.runs import find_run, list_runs
from seatrial.suites.gate import Gate

Side = tuple[Run | None, Run]  # a baseline, if any, and the candidate
HOW_TO_COMPARE = (
    "To compare your next change, run it with --baseline latest, or --baseline git:main."
)


def tied_with_best(workspace: Workspace, runs: Sequence[Run], gate: Gate) -> tuple[str, ...]:
    """The best of one trial's runs and those it cannot be told from; empty if it stands alone."""
    metric = gate.gated_metrics[0]
    best, *others = sorted(runs, key=lambda run: -(run.metrics.get(metric) or 0.0))
    # The best was picked by looking, so every pair could have been the one tested.
    z = z_for(gate.confidence, math.comb(len(runs), 2))
    tied = []
    for run in others:
        pair = Pair(workspace, best, run, gate)
        differences = Differences.of(pair.units(pair.scores(metric)).filter("known")["worst"])
        if not differences.n or abs(differences.z(0.0)) <= z:
            tied.append(run.target)
    return (best.target, *tied) if tied else ()


def cheapest(candidate_verdicts: Sequence[CandidateVerdict]) -> CandidateVerdict | None:
    """Of the candidates that may ship. An unknown cost is never the lowest."""
    priced = [
        (cost, place)
        for place, judged in enumerate(candidate_verdicts)
        if judged.verdict is Verdict.SHIP
        and (cost := judged.candidate.cost_per_answer_usd) is not None
    ]
    return candidate_verdicts[min(priced)[1]] if priced else None


def sides_of(workspace: Workspace, runs: Sequence[Run]) -> list[Side]:
    by_id = {run.id: run for run in runs}
    baseline_ids = {run.baseline_id for run in runs if run.baseline_id}
    by_id |= {run_id: find_run(workspace, run_id) for run_id in baseline_ids - by_id.keys()}
    return [(by_id.get(run.baseline_id or ""), run) for run in runs if run.id not in baseline_ids]


def count_candidates(runs: Sequence[Run]) -> int:
    return sum(run.baseline_id is not None for run in runs)


def conclude_trial(workspace: Workspace, trial_id: str) -> Outcome:
    runs = list_runs(workspace, trial_id=trial_id)
    gate = stored_gate(workspace, runs[0])
    return _conclude(workspace, trial_id, sides_of(workspace, runs), gate, count_candidates(runs))


def conclude_pair(
    workspace: Workspace,
    baseline: Run,
    candidate: Run,
    margin: float | None = None,
    accept: Sequence[str] = (),
) -> Outcome:
    """By the candidate's gate. A pair that ran together gets the verdict that it got then."""
    gate = stored_gate(workspace, candidate).replace(select=None)
    gate = gate.replace(margin=margin) if margin else gate
    together = candidate.baseline_id == baseline.id
    candidate = replace(candidate, accepted=(*accept, *candidate.accepted * together))
    rivals = count_candidates(list_runs(workspace, trial_id=candidate.trial_id)) if together else 1
    return _conclude(workspace, new_id(), [(baseline, candidate)], gate, rivals)


def _conclude(
    workspace: Workspace, outcome_id: str, sides: Sequence[Side], gate: Gate, candidates: int
) -> Outcome:
    candidate_verdicts = [assess(workspace, *side, gate, candidates) for side in sides]
    everyone = [*(baseline for baseline, _ in sides if baseline), *(run for _, run in sides)]
    runs = tuple({run.id: run for run in everyone}.values())
    is_field = len(sides) > 1 and len({run.trial_id for run in runs}) == 1
    winner = cheapest(candidate_verdicts) if len(sides) > 1 or gate.select else None
    verdict, reason, next_step = (
        _selection(candidate_verdicts, winner) if gate.select else _deciding(candidate_verdicts)
    )
    accepted = tuple(missed for judged in candidate_verdicts for missed in judged.accepted)
    if names := list(dict.fromkeys(missed.condition for missed in accepted)):
        reason += f" Accepted: {', '.join(names)}."
    is_measurement = verdict is Verdict.DONT_SHIP and _only_measures(candidate_verdicts, gate)
    partial = any(run.partial for run in runs)
    outcome = Outcome(
        partial=partial,
        measurement=is_measurement,
        verdict=verdict,
        summary=f"{verdict.label}: {reason}",
        next_step=f"{HOW_TO_COMPARE} {next_step}" if is_measurement else next_step,
        id=outcome_id,
        suite=runs[-1].suite,
        runs=runs,
        comparisons=tuple(c for judged in candidate_verdicts for c in judged.comparisons),
        checks=tuple(check for judged in candidate_verdicts for check in judged.checks),
        withheld=tuple(missed for judged in candidate_verdicts for missed in judged.withheld),
        accepted=accepted,
        tied_with_best=tied_with_best(workspace, runs, gate) if is_field and not partial else (),
        cheapest=winner.candidate.target if winner else None,
        calls_saved=sum(run.unanswered * run.repeats for run in runs if _saved_calls(run)),
        created_at=datetime.now(UTC),
    )
    if partial:  # the notes, and the judges' standing, qualify a verdict
        return outcome
    notes = dict.fromkeys([*collection_notes(workspace, runs), *notes_on(outcome)])
    return with_judges(workspace, replace(outcome, notes=tuple(notes)), gate)


def _only_measures(candidate_verdicts: Sequence[CandidateVerdict], gate: Gate) -> bool:
    """Whether all that failed is the rule that stands in for a missing baseline."""
    parts = [d for judged in candidate_verdicts for d in judged.decisions]
    return (
        gate.min_pass_rate is None
        and all(judged.candidate.live and judged.candidate.passed for judged in candidate_verdicts)
        and all(
            isinstance(d, GateCheck) and (d.gate == "min_pass_rate" or d.verdict is Verdict.SHIP)
            for d in parts
        )
    )


def _deciding(candidate_verdicts: Sequence[CandidateVerdict]) -> tuple[Verdict, str, str]:
    return lead_of(
        [decision for judged in candidate_verdicts for decision in judged.decisions],
        [missed for judged in candidate_verdicts for missed in judged.withheld],
    )


def lead_of(
    decisions: Sequence[Comparison | GateCheck], withheld: Sequence[Missed] = ()
) -> tuple[Verdict, str, str]:
    """The verdict, and the reason and next step of the part that decides it."""
    verdict = Verdict.overall(decision.verdict for decision in decisions)
    if withheld and verdict is Verdict.NEED_MORE_DATA:
        return verdict, withheld[0].reason, withheld[0].next_step
    deciding = [decision for decision in decisions if decision.verdict is verdict]
    # Of parts that all ship, a real drop is the one that the reader must not miss.
    lead = next((p for p in deciding if isinstance(p, Comparison) and p.is_real_drop), deciding[0])
    return verdict, lead.reason, lead.next_step


def _selection(
    candidate_verdicts: Sequence[CandidateVerdict], winner: CandidateVerdict | None
) -> tuple[Verdict, str, str]:
    if winner:
        verdict, reason, next_step = _deciding([winner])
        price = f"{dollars((winner.candidate.cost_per_answer_usd or 0) * 1000)} for 1,000 answers"
        choice = f"{winner.candidate.target} is the cheapest candidate that may ship, at {price}"
        return verdict, f"{choice}; {reason}", next_step
    if shipping := [a.candidate.target for a in candidate_verdicts if a.verdict is Verdict.SHIP]:
        reason = f"{some(shipping)} may ship, but at an unknown cost, so none is the cheapest."
        return Verdict.NEED_MORE_DATA, reason, "Declare the models' price."
    return _deciding(
        [a for a in candidate_verdicts if a.verdict is Verdict.NEED_MORE_DATA] or candidate_verdicts
    )


def _saved_calls(run: Run) -> bool:
    return run.status is RunStatus.STOPPED_EARLY and run.live
