"""The third step: from stored runs to one verdict."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime

from msgspec.structs import replace

from seatrial.core.cost import dollars
from seatrial.core.outcome import Comparison, GateCheck, Outcome, Verdict
from seatrial.core.run import Run, RunStatus, new_id
from seatrial.core.util.text import some
from seatrial.core.workspace import Workspace
from seatrial.pipeline.compare.candidate import Assessment, assess
from seatrial.pipeline.compare.explain import collection_notes, notes_on
from seatrial.pipeline.compare.judged import with_judges
from seatrial.pipeline.compare.scores import Pair
from seatrial.stats.paired import Differences
from seatrial.stats.rates import z_for
from seatrial.store.runs import find_run, list_runs, load_suite_definition
from seatrial.suites.gate import Gate

Side = tuple[Run | None, Run]  # a baseline, if any, and the candidate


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


def cheapest(assessments: Sequence[Assessment]) -> Assessment | None:
    """Of the candidates that may ship. An unknown cost is never the lowest."""
    priced = [
        (cost, place)
        for place, assessment in enumerate(assessments)
        if assessment.verdict is Verdict.SHIP
        and (cost := assessment.candidate.cost_per_answer_usd) is not None
    ]
    return assessments[min(priced)[1]] if priced else None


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
    workspace: Workspace, baseline: Run, candidate: Run, margin: float | None = None
) -> Outcome:
    """By the candidate's gate. A pair that ran together gets the verdict that it got then."""
    gate = stored_gate(workspace, candidate).replace(select=None)
    gate = gate.replace(margin=margin) if margin else gate
    together = candidate.baseline_id == baseline.id
    rivals = count_candidates(list_runs(workspace, trial_id=candidate.trial_id)) if together else 1
    return _conclude(workspace, new_id(), [(baseline, candidate)], gate, rivals)


def stored_gate(workspace: Workspace, run: Run) -> Gate:
    definition = load_suite_definition(workspace, run.suite_fingerprint)
    return Gate.model_validate(definition.get("gate", {}))


def _conclude(
    workspace: Workspace, outcome_id: str, sides: Sequence[Side], gate: Gate, candidates: int
) -> Outcome:
    assessments = [assess(workspace, *side, gate, candidates) for side in sides]
    everyone = [*(baseline for baseline, _ in sides if baseline), *(run for _, run in sides)]
    runs = tuple({run.id: run for run in everyone}.values())
    is_field = len(sides) > 1 and len({run.trial_id for run in runs}) == 1
    winner = cheapest(assessments) if len(sides) > 1 or gate.select else None
    verdict, reason, next_step = (
        _selection(assessments, winner) if gate.select else _lead(assessments)
    )
    outcome = Outcome(
        verdict=verdict,
        summary=f"{verdict.label}: {reason}",
        next_step=next_step,
        id=outcome_id,
        suite=runs[-1].suite,
        runs=runs,
        comparisons=tuple(c for assessment in assessments for c in assessment.comparisons),
        checks=tuple(check for assessment in assessments for check in assessment.checks),
        tied_with_best=tied_with_best(workspace, runs, gate) if is_field else (),
        cheapest=winner.candidate.target if winner else None,
        calls_saved=sum(run.unanswered * run.repeats for run in runs if _saved_calls(run)),
        created_at=datetime.now(UTC),
    )
    notes = dict.fromkeys([*collection_notes(workspace, runs), *notes_on(outcome)])
    return with_judges(workspace, replace(outcome, notes=tuple(notes)), gate)


def _lead(assessments: Sequence[Assessment]) -> tuple[Verdict, str, str]:
    return lead_of([part for assessment in assessments for part in assessment.parts])


def lead_of(parts: Sequence[Comparison | GateCheck]) -> tuple[Verdict, str, str]:
    """The verdict, and the reason and next step of the part that decides it."""
    verdict = Verdict.overall(part.verdict for part in parts)
    deciding = [part for part in parts if part.verdict is verdict]
    # Of parts that all ship, a real drop is the one that the reader must not miss.
    lead = next((p for p in deciding if isinstance(p, Comparison) and p.is_real_drop), deciding[0])
    return verdict, lead.reason, lead.next_step


def _selection(
    assessments: Sequence[Assessment], winner: Assessment | None
) -> tuple[Verdict, str, str]:
    if winner:
        verdict, reason, next_step = _lead([winner])
        price = f"{dollars((winner.candidate.cost_per_answer_usd or 0) * 1000)} for 1,000 answers"
        choice = f"{winner.candidate.target} is the cheapest candidate that may ship, at {price}"
        return verdict, f"{choice}; {reason}", next_step
    if shipping := [a.candidate.target for a in assessments if a.verdict is Verdict.SHIP]:
        reason = f"{some(shipping)} may ship, but at an unknown cost, so none is the cheapest."
        return Verdict.NEED_MORE_DATA, reason, "Declare the models' price."
    return _lead([a for a in assessments if a.verdict is Verdict.NEED_MORE_DATA] or assessments)


def _saved_calls(run: Run) -> bool:
    return run.status is RunStatus.STOPPED_EARLY and run.live
