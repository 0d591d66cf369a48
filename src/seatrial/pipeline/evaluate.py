"""The pipeline in this process, for when there is no Prefect server."""

from seatrial.core.outcome import Outcome
from seatrial.core.workspace import Workspace
from seatrial.pipeline.compare.compare import conclude_trial
from seatrial.pipeline.execute.execute import run_shards
from seatrial.pipeline.execute.worker import start_shard
from seatrial.pipeline.freeze.freeze import freeze
from seatrial.pipeline.publish import publish
from seatrial.pipeline.request import RunRequest


def evaluate(workspace: Workspace, request: RunRequest) -> Outcome:
    trial = freeze(workspace, request)
    run_shards(trial, submit=start_shard)
    return publish(workspace, conclude_trial(workspace, trial.id))
