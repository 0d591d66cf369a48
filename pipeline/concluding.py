"""The third step: from stored runs to one verdict."""

from collections.abc import Sequence
from datetime import UTC, datetime

from msgspec.structs import replace

from seatrial.core.outcome import Comparison, GateCheck, Outcome, Verdict
from seatrial.core.run import Run, RunStatus, new_id
from seatrial.core.text import some
from seatrial.core.workspace import Workspace
from seatrial.datasets.runs import find_run, list_runs, load_suite_definition
from seatrial.pipeline.assessing import Assessment, assess
from seatrial.pipeline.collection_notes import collection_notes
from seatrial.pipeline.gate import Gate
from seatrial.pipeline.notes import notes_on
from seatrial.pipeline.scorecard import cheapest, tied_with_best
from seatrial.pipeline.trust import with_judges
from seatrial.reports.figures import dollars

Side = tuple[Run | None, Run]  # a baseline, if any, and the candidate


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
    lead = next((part for part in deciding if getattr(part, "is_real_drop", False)), deciding[0])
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
