"""The pipeline as a Prefect flow."""

from typing import Any

from prefect import State, flow

from seatrial.core.outcome import Outcome
from seatrial.pipeline.execute.execute import run_shards
from seatrial.pipeline.request import RunRequest
from seatrial.tasks.steps import answer_and_grade, compare, freeze, judge_controls, publish
from seatrial.tasks.support.progress import following
from seatrial.tasks.support.states import (
    outcome_of,
    plain_refusals,
    run_name,
    shard_runner,
    verdict_state,
)


def try_suite(request: RunRequest) -> Outcome:
    """The steps up to the verdict, as tasks of the flow that calls this."""
    trial = freeze(request)
    with following(trial):
        run_shards(trial, submit=answer_and_grade.submit, try_controls=judge_controls)
    return compare(trial.id)


@flow(
    name="evaluate",
    flow_run_name=run_name,
    task_runner=shard_runner(),
    persist_result=False,
    validate_parameters=False,
)
@plain_refusals
def evaluate_flow(request: RunRequest) -> State[Any]:
    """Run a suite, for the command line or for Python."""
    return verdict_state(publish(try_suite(request)))


def evaluate(request: RunRequest) -> Outcome:
    return outcome_of(evaluate_flow, request)
