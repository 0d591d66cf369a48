"""The steps that a night adds to the pipeline."""

from collections.abc import Mapping
from typing import Any

from prefect import get_run_logger

from seatrial.core.outcome import Outcome
from seatrial.core.workspace import Workspace
from seatrial.pipeline import nightly
from seatrial.pipeline.baselines.recipients import Recipients
from seatrial.tasks.steps import step
from seatrial.tasks.support.notify import deliver


@step
def pin(outcome: Outcome, renew: bool) -> Outcome:
    return nightly.pin_new_baselines(Workspace.current(), outcome, renew)


@step
def notify(recipients: Recipients, news: Mapping[str, Any]) -> None:
    if problem := nightly.notify(Workspace.current(), recipients, news, deliver):
        get_run_logger().critical("%s", problem)
