"""A comparison, started from a form. An empty field or a zero means what the suite says."""

from typing import Annotated, Any

from prefect import State, flow
from pydantic import Field

from seatrial.core.settings import Dollars
from seatrial.core.workspace import Workspace
from seatrial.flows.evaluate import try_suite
from seatrial.pipeline.request import RunRequest
from seatrial.suites.catalogue import require_served
from seatrial.tasks.steps import publish
from seatrial.tasks.support.states import plain_refusals, run_name, shard_runner, verdict_state


@flow(flow_run_name=run_name, task_runner=shard_runner(), persist_result=False)
@plain_refusals
def compare(
    suite: str,
    models: list[str] = [],  # noqa: B006 - the form's default; never changed
    baseline: str = "",
    margin: Annotated[float, Field(ge=0, lt=1)] = 0,
    early_stop: bool = False,
    max_cost: Dollars = 0,
) -> State[Any]:
    """Run a suite across its targets, and get a verdict: Ship, Don't ship or Need more data.

    Args:
        suite: A suite file, or the name of a saved suite.
        models: One run for each model, such as anthropic/claude-haiku-4-5. The first
            is the baseline. With none, the suite's own targets run.
        baseline: "pinned", a run's ID or an exported file. By default, the first target.
        margin: The drop that you tolerate: 0.05 is 5 points. 0 keeps the suite's own.
        early_stop: Stop each candidate once its verdict is clear, which saves calls.
        max_cost: A hard cap in US dollars. 0 keeps the suite's own cap, if it has one.
    """
    request = RunRequest(
        suite=require_served(Workspace.current(), suite.strip()),
        models=tuple(models),
        baseline=baseline.strip() or None,
        margin=margin or None,
        early_stop=early_stop,
        max_cost=max_cost or None,
    )
    return verdict_state(publish(try_suite(request)))
