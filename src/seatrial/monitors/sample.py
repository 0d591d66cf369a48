"""Which of a monitor's new traces are graded, and their grades."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial
from typing import Any

from msgspec.structs import replace

from seatrial.clients.calls import Attempt, Caller
from seatrial.core.cost import UNKNOWN_COST, Basis, Cost
from seatrial.core.result import Judgment, Status
from seatrial.core.spec.selector import holds
from seatrial.core.trace import Trace
from seatrial.core.util.fingerprint import fingerprint
from seatrial.core.util.redaction import redact, redacted_json
from seatrial.core.workspace import Workspace
from seatrial.grading.case import grade_answer
from seatrial.grading.stored import check_ready, grade_stored, models_of
from seatrial.monitors.manage import LoadedMonitor
from seatrial.monitors.new_traces import case_of
from seatrial.monitors.tables import EXCLUDED, OUTSIDE, UNSAMPLED
from seatrial.traces.observed import Observed

Row = dict[str, Any]


def ledger_name_of(loaded: LoadedMonitor) -> str:
    """Replies outlive a kill under this name, so the next tick does not pay for them again."""
    return f"monitor:{fingerprint([loaded.monitor.name, loaded.identity.version])}"


def why_passed_over(loaded: LoadedMonitor, trace: Observed) -> Row | None:
    if not holds(partial(_attribute, trace), loaded.spec.where):
        return {"status": OUTSIDE}
    # By the ID alone, so that the choice is the same after a kill, and blind to the content.
    if int(fingerprint([loaded.spec.name, trace.trace_id]), 16) >= loaded.spec.sample * 2**64:
        return {"status": UNSAMPLED}
    evaluator, case = loaded.evaluator, case_of(trace)
    if trace.output is None:
        exclusion = None if trace.error else "no answer"
    elif evaluator.reads_expected and case.expected is None:
        exclusion = "no reference"
    elif not evaluator.is_meant_for(case) or evaluator.problem_with(case):
        exclusion = "not for this evaluator"
    else:
        exclusion = None
    return {"status": EXCLUDED, "exclusion": exclusion} if exclusion else None


def _attribute(trace: Observed, name: str) -> Any:
    return trace.attributes.get(name, trace.model if name == "model" else None)


def grade_traces(
    workspace: Workspace, loaded: LoadedMonitor, traces: Sequence[Observed], now: datetime
) -> list[Judgment | None]:
    evaluator, ledger_name = loaded.evaluator, ledger_name_of(loaded)
    check_ready(workspace, evaluator, loaded.settings)

    async def grade(caller: Caller, seen: Observed) -> Judgment:
        if seen.output is None:
            return evaluator.failed(f"the request ended in an error: {seen.error}")
        trace = Trace(
            seen.output,
            latency_s=seen.latency_s,
            cost=UNKNOWN_COST if seen.cost_usd is None else Cost(seen.cost_usd, Basis.PROVIDER),
            model=seen.model,
            tool_calls=seen.tool_calls,
            passages=seen.passages,
        )
        attempt = Attempt(caller, ledger_name, loaded.monitor.name, seen.trace_id)
        judgment = await grade_answer(evaluator, case_of(seen), trace, attempt)
        if loaded.qualification and (
            others := set(models_of([judgment])) - set(loaded.qualification.models)
        ):
            why = f"the reply came from {others.pop()}, which is not the model that was qualified"
            return replace(judgment, status=Status.ERROR, score=None, reason=why)
        return judgment

    budget_id = f"monitor:{loaded.monitor.name}:{now:%Y-%m-%d}"
    return grade_stored(workspace, loaded.settings, traces, grade, budget_id)[0]


def graded_row(trace: Observed, judgment: Judgment | None) -> Row:
    if judgment is None:
        return {"status": EXCLUDED, "exclusion": "over budget"}
    row: Row = {"status": judgment.status, "score": judgment.score, "cost_usd": judgment.cost.usd}
    if judgment.status is not Status.PASS:
        row["reason"] = redact(judgment.reason)
    if judgment.status is Status.FAIL:
        row["draft"] = redacted_json(case_of(trace))
    return row
