"""The last step: store the verdict and write the report."""

from msgspec.structs import replace

from seatrial.core.outcome import Outcome
from seatrial.core.workspace import Workspace
from seatrial.datasets.outcomes import save_outcome
from seatrial.pipeline.extending import with_baseline_advice
from seatrial.reports.html import report_path, write_report


def publish(workspace: Workspace, outcome: Outcome) -> Outcome:
    advised = with_baseline_advice(workspace, outcome)
    published = replace(advised, report=str(report_path(workspace, outcome.id)))
    save_outcome(workspace, published)  # first, since a report can be written again from it
    write_report(workspace, published)
    return published
