"""What a trial shows in Prefect: the verdict, the scorecard and the cases that broke."""

import base64
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import httpx
from prefect import get_client
from prefect.artifacts import create_markdown_artifact
from prefect.client.schemas.filters import (
    ArtifactFilter,
    ArtifactFilterKey,
    FlowFilter,
    FlowFilterName,
)
from prefect.events import emit_event

from seatrial.core.outcome import Outcome
from seatrial.core.served import report_url
from seatrial.core.util.process import log
from seatrial.core.util.text import some
from seatrial.core.workspace import Workspace
from seatrial.judges.text import Grid
from seatrial.reports import markdown
from seatrial.reports.format import pass_share
from seatrial.reports.html.charts import interval_chart
from seatrial.reports.markdown import blocks, escaped
from seatrial.reports.outcome_text import EVIDENCE_ONLY
from seatrial.tasks.support.logs import say
from seatrial.tasks.support.mends import FORM

CHART_WIDTH = 560


def slug(name: str) -> str:
    """Prefect's keys hold only these characters."""
    return re.sub("[^a-z0-9]+", "-", name.lower()).strip("-") or "suite"


@contextmanager
def best_effort(what: str) -> Iterator[None]:
    """The verdict is in Delta. A Prefect server in trouble must not cost a run."""
    try:
        yield
    except httpx.HTTPError as error:
        log.warning("Prefect did not take %s: %r", what, error)


def show_outcome(workspace: Workspace, outcome: Outcome) -> None:
    link, key = report_link(workspace, outcome.report), slug(outcome.suite)
    verdict = blocks(
        markdown.headline(outcome), _chart(outcome), link, markdown.findings(outcome), EVIDENCE_ONLY
    )
    scorecard = blocks(markdown.scorecard(outcome), markdown.criteria(outcome))
    rates = [f"{run.target} {pass_share(run)}" for run in outcome.scorecard]
    title, cases = markdown.worst_cases(workspace, outcome)
    with best_effort("the artifacts"):
        if cases or markdown.first_errors(outcome):
            quoting = markdown.causes(outcome), markdown.first_errors(outcome), *cases
            content = blocks(f"## {title}", link, *quoting)
            _fill(create_markdown_artifact(title, _cases_key(outcome.id), title), content)
        create_markdown_artifact(scorecard, f"{key}-scorecard", escaped(f"Passed: {some(rates)}"))
        create_markdown_artifact(verdict, f"{key}-verdict", escaped(outcome.summary))


def report_link(workspace: Workspace, report: str | None) -> str:
    url = report_url(workspace, report)
    return (
        f"[Open the full report]({url})" if url else f"The full report is {escaped(report or '')}"
    )


def _chart(outcome: Outcome) -> str:
    if (svg := interval_chart(outcome.comparisons, CHART_WIDTH)) is None:
        return ""
    image = base64.b64encode(svg.encode(errors="replace")).decode()
    return f"![The interval against the margin](data:image/svg+xml;base64,{image})"


def _cases_key(outcome_id: str) -> str:
    """The one artifact that quotes cases and answers can be found again, to be erased."""
    return f"cases-{slug(outcome_id)}"


def _fill(artifact: object, content: str) -> None:
    """Creating, deleting and `update_artifact` copy the data into events, which nothing erases."""
    with get_client(sync_client=True) as client:
        path = {"id": str(artifact)}
        client.request("PATCH", "/artifacts/{id}", path_params=path, json={"data": content})


def delete_case_artifacts(outcome_ids: Sequence[str]) -> int:
    wanted = ArtifactFilter(key=ArtifactFilterKey(any_=list(map(_cases_key, outcome_ids))))
    deleted = 0
    with get_client(sync_client=True) as client:
        while outcome_ids and (found := client.read_artifacts(artifact_filter=wanted)):
            for artifact in found:
                _fill(artifact.id, "")
                client.delete_artifact(artifact.id)
            deleted += len(found)
    return deleted


def forget_pasted_cases(forms: Sequence[str]) -> None:
    """A form's run keeps its parameters."""
    flows, seen = FlowFilter(name=FlowFilterName(any_=list(forms))), 0
    with get_client(sync_client=True) as client:
        while found := client.read_flow_runs(flow_filter=flows, offset=seen):
            for run in found:
                if run.end_time and run.parameters.get("cases"):
                    client.update_flow_run(run.id, parameters=run.parameters | {"cases": ""})
            seen += len(found)


def emit(event: str, kind: str, name: str, news: dict[str, Any]) -> None:
    """An event about a suite or a monitor, for Prefect's automations."""
    resource = {
        "prefect.resource.id": f"seatrial.{kind}.{slug(name)}",
        "prefect.resource.name": name,
    }
    emit_event(f"seatrial.{event}", resource, payload=news)


def show_facts(
    key: str, summary: str, report: str | None, grids: Iterable[Grid], facts: Iterable[str]
) -> None:
    link = report_link(Workspace.current(), report)
    say(report and f"Report: {report_url(Workspace.current(), report) or report}")
    content = blocks(
        f"## {escaped(summary)}",
        link,
        *(markdown.table(*grid) for grid in grids),
        "\n".join(f"- {escaped(FORM.word(fact))}" for fact in facts),
    )
    with best_effort("the artifact"):
        create_markdown_artifact(content, key, f"{escaped(summary)} {link}".strip())
