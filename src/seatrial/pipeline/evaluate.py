"""The pipeline in this process, for when there is no Prefect server."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from seatrial.core.outcome import Outcome
from seatrial.core.spec.schedule import Deliver
from seatrial.core.util.process import log
from seatrial.core.workspace import Workspace
from seatrial.pipeline.baselines.recipients import Recipients
from seatrial.pipeline.compare.compare import conclude_trial
from seatrial.pipeline.execute.execute import run_shards
from seatrial.pipeline.execute.worker import start_shard
from seatrial.pipeline.freeze.freeze import freeze
from seatrial.pipeline.nightly import (
    NightlySteps,
    notify,
    pin_new_baselines,
    run_nightly,
)
from seatrial.pipeline.publish import publish
from seatrial.pipeline.request import RunRequest


def try_suite(workspace: Workspace, request: RunRequest) -> Outcome:
    trial = freeze(workspace, request)
    run_shards(trial, submit=start_shard)
    return conclude_trial(workspace, trial.id)


def evaluate(workspace: Workspace, request: RunRequest) -> Outcome:
    return publish(workspace, try_suite(workspace, request))


def nightly(workspace: Workspace, reference: str, deliver: Deliver, *, renew: bool) -> Outcome:
    def tell(recipients: Recipients, news: Mapping[str, Any]) -> None:
        if problem := notify(workspace, recipients, news, deliver):
            log.warning(problem)

    steps = NightlySteps(
        partial(try_suite, workspace),
        partial(pin_new_baselines, workspace),
        partial(publish, workspace),
        tell,
    )
    return run_nightly(workspace, reference, steps, renew=renew)
