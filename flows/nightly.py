"""A suite against its pinned baselines."""

from typing import Any

from prefect import State, flow
from prefect.states import Completed

from seatrial.core.workspace import Workspace
from seatrial.flows.evaluate import try_suite
from seatrial.pipeline.nightly import NightlySteps, only_pinned, run_nightly
from seatrial.suites.catalogue import require_served
from seatrial.tasks.nightly import notify, pin
from seatrial.tasks.steps import publish
from seatrial.tasks.support.states import plain_refusals, run_name, shard_runner, verdict_state


@flow(flow_run_name=run_name, task_runner=shard_runner(), persist_result=False)
@plain_refusals
def nightly(suite: str, renew: bool = False) -> State[Any]:
    """Run each target against its own pinned baseline. The first good night is pinned.

    Args:
        suite: A suite file, or the name of a saved suite.
        renew: Pin this night in place of the present baselines, as after a change of graders.
    """
    steps = NightlySteps(try_suite, pin, publish, notify)
    workspace = Workspace.current()
    outcome = run_nightly(workspace, require_served(workspace, suite.strip()), steps, renew=renew)
    if only_pinned(outcome):
        return Completed(name="Pinned", message="The baseline is pinned.", data=outcome)
    return verdict_state(outcome)
