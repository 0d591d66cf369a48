"""The last step: store the verdict and write the report."""

import shlex
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from msgspec.structs import replace

from seatrial.core.outcome import Comparison, GateCheck, Missed, Outcome
from seatrial.core.served import report_url
from seatrial.core.workspace import Workspace
from seatrial.pipeline.baselines.regrade import origin
from seatrial.pipeline.compare.compatibility import changed_cases
from seatrial.reports.causes import with_causes
from seatrial.reports.html.cases import embed_cases
from seatrial.reports.html.outcome import report_path, write_report
from seatrial.store.baselines import pinned_runs
from seatrial.store.ledger.ledger import Ledger
from seatrial.store.outcomes import save_outcome

PUBLISH_WAIT_S = 30
T = TypeVar("T", Outcome, Comparison, GateCheck, Missed)


def publish(workspace: Workspace, outcome: Outcome) -> Outcome:
    outcome = with_baseline_advice(workspace, outcome)
    if workspace.is_read_only:  # a report would be a copy that deletion may not reach
        return with_causes(workspace, outcome)
    with ThreadPoolExecutor(1) as beside:  # both sides mostly wait for polars and Delta
        cases = beside.submit(embed_cases, workspace, outcome)
        report = str(report_path(workspace, outcome.id))
        published = replace(with_causes(workspace, outcome), report=report)
        # In turn with any process that waited: a write that loses a race leaves its file behind.
        with Ledger(workspace) as ledger, ledger.lock(f"publish-{outcome.id}", PUBLISH_WAIT_S):
            save_outcome(workspace, published)  # first, since a report can be written from it
    write_report(workspace, published, cases.result())
    return published


def with_baseline_advice(workspace: Workspace, outcome: Outcome) -> Outcome:
    """Says how to bring a pinned baseline up to date, where the cases have moved on from it."""
    behind = [c for c in outcome.comparisons if c.added or not c.compatible]
    pinned = {run.id for run in pinned_runs(workspace, outcome.suite).values()} if behind else set()
    runs = {run.id: run for run in outcome.runs}
    behind = [
        c
        for c in behind
        if {c.baseline_id, origin(workspace, runs[c.baseline_id]).id} & pinned
        and (
            c.added
            or changed_cases(workspace, runs[c.baseline_id], runs[c.candidate_id]).unanswered
        )
    ]
    if not behind or outcome.partial:
        return outcome
    command = f"seatrial baseline extend {shlex.quote(outcome.suite)}"
    # By the advice that a baseline which is not pinned gets.
    mends = {
        c.next_step: f"To pin the cases that changed: {command}" for c in behind if not c.added
    }
    if any(c.added for c in behind):
        note = f"New cases are not compared until they are pinned: {command}"
        outcome = replace(outcome, notes=(*outcome.notes, note))
        for missed in outcome.withheld:
            if missed.condition == "unpaired_cases":
                mends[missed.next_step] = f"To pin the new cases: {command}"

    def advised(item: T) -> T:
        return replace(item, next_step=mends.get(item.next_step, item.next_step))

    return replace(
        advised(outcome),
        comparisons=tuple(map(advised, outcome.comparisons)),
        checks=tuple(map(advised, outcome.checks)),
        withheld=tuple(map(advised, outcome.withheld)),
    )


def news_of(workspace: Workspace, outcome: Outcome) -> dict[str, object]:
    """What an event and a webhook carry. It holds no input and no answer."""
    fields = (
        "baseline", "candidate", "metric", "verdict", "difference", "interval", "gains", "losses",
    )  # fmt: skip
    return {
        "suite": outcome.suite,
        "id": outcome.id,
        "verdict": outcome.verdict,
        "summary": outcome.summary,
        "next_step": outcome.next_step,
        "comparisons": [{name: getattr(c, name) for name in fields} for c in outcome.comparisons],
        "report": report_url(workspace, outcome.report) or outcome.report,
    }
