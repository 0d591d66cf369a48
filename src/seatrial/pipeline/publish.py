"""The last step: store the verdict and write the report."""

import shlex

from msgspec.structs import replace

from seatrial.core.outcome import Comparison, Outcome
from seatrial.core.served import report_url
from seatrial.core.workspace import Workspace
from seatrial.pipeline.baselines.extend import renewal
from seatrial.pipeline.compare.compatibility import grader_changes
from seatrial.reports.html.outcome import report_path, write_report
from seatrial.store.baselines import pinned_runs
from seatrial.store.outcomes import save_outcome


def publish(workspace: Workspace, outcome: Outcome) -> Outcome:
    advised = with_baseline_advice(workspace, outcome)
    published = replace(advised, report=str(report_path(workspace, outcome.id)))
    if not workspace.is_read_only:
        save_outcome(workspace, published)  # first, since a report can be written again from it
    write_report(workspace, published)
    return published


def with_baseline_advice(workspace: Workspace, outcome: Outcome) -> Outcome:
    """Says how to bring a pinned baseline up to date, where the suite has moved on from it."""
    behind = [c for c in outcome.comparisons if c.added or not c.compatible]
    pinned = {run.id for run in pinned_runs(workspace, outcome.suite).values()} if behind else ()
    runs = {run.id: run for run in outcome.runs}
    command = f"seatrial baseline extend {shlex.quote(outcome.suite)}"

    def advised(comparison: Comparison) -> Comparison:
        if comparison.compatible or comparison.baseline_id not in pinned:
            return comparison
        baseline, candidate = runs[comparison.baseline_id], runs[comparison.candidate_id]
        if any(grader_changes(baseline, candidate, [comparison.metric])):
            return replace(comparison, next_step=renewal(baseline))
        return replace(comparison, next_step=f"To pin the cases that changed: {command}")

    if not any(comparison.baseline_id in pinned for comparison in behind):
        return outcome
    comparisons = tuple(map(advised, outcome.comparisons))
    lead = next((c for c in comparisons if outcome.summary.endswith(c.reason)), outcome)
    note = f"New cases are not compared until they are pinned: {command}"
    notes = (*outcome.notes, note) if any(c.added for c in behind) else outcome.notes
    return replace(outcome, comparisons=comparisons, next_step=lead.next_step, notes=notes)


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
