"""What Prefect's runner leaves undone: it notices no crash of its own, and cuts a cancel short."""

import asyncio
import time
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, Self
from uuid import UUID

from prefect import State, get_client
from prefect.client.schemas.filters import FlowFilter, FlowRunFilter
from prefect.client.schemas.objects import FlowRun, StateType
from prefect.client.schemas.sorting import FlowRunSort
from prefect.runner import Runner
from prefect.states import AwaitingRetry, Cancelled, Crashed

from seatrial.core.workspace import Workspace
from seatrial.store.ledger.ledger import Ledger
from seatrial.tasks.support.relay import CANCEL_WITHIN_S
from seatrial.tasks.support.states import ENDED, UNFINISHED, attempt_of

MOST_ATTEMPTS = 3
RETRY_AFTER, RETRY_WITHIN = timedelta(seconds=15), timedelta(days=1)


class PatientRunner(Runner):
    """Prefect kills a cancelled run after 30 s, with no setting for it. A call may take minutes."""

    async def __aenter__(self) -> Self:
        await super().__aenter__()
        processes, kill = self._process_manager, self._process_manager.kill

        async def once_calls_are_in(flow_run_id: UUID, *args: Any, **options: Any) -> None:
            if (process := processes.get(flow_run_id)) and not self.stopping:
                with suppress(ProcessLookupError):
                    process.graceful_kill()
                deadline = time.monotonic() + CANCEL_WITHIN_S
                while not self.stopping and time.monotonic() < deadline:
                    if processes.get(flow_run_id) is not process:
                        return
                    await asyncio.sleep(0.1)
            await kill(flow_run_id, *args, **options)

        processes.kill = once_calls_are_in  # type: ignore[method-assign]
        return self


async def recover(workspace: Workspace, deployments: dict[str, str], *, at_start: bool) -> None:
    """Marks the flow runs whose process has died as Crashed, and retries those of deployments."""
    # As `serve` starts, nothing of its deployments can be under way, unless on another machine.
    orphans = deployments.values() if at_start and not workspace.storage else ()
    kinds = [StateType.RUNNING, StateType.CANCELLING, StateType.CRASHED]
    kinds += [StateType.PENDING] * bool(orphans)
    async with get_client() as client:
        runs = await client.read_flow_runs(
            flow_filter=FlowFilter.model_validate({"name": {"any_": [*deployments, "evaluate"]}}),
            flow_run_filter=FlowRunFilter.model_validate({"state": {"type": {"any_": kinds}}}),
            sort=FlowRunSort.EXPECTED_START_TIME_DESC,
        )
        if not runs:
            return
        with Ledger(workspace) as ledger:
            for run in runs:
                if state := _next_state(ledger, run, deployments.values(), orphans):
                    await client.set_flow_run_state(run.id, state, force=True)
                    progress = UNFINISHED if state.is_crashed() else ENDED
                    ledger.note(attempt_of(run), progress=progress)


def _next_state(
    ledger: Ledger, run: FlowRun, ours: Collection[str], orphans: Collection[str]
) -> State[Any] | None:
    assert run.state
    name, now, deployment = attempt_of(run), datetime.now(UTC), str(run.deployment_id)
    progress = ledger.entry(name).progress
    is_recent = now - (run.start_time or run.state.timestamp) < RETRY_WITHIN
    will_retry = deployment in ours and run.run_count < MOST_ATTEMPTS and is_recent
    if run.state.is_crashed():
        is_due = progress == UNFINISHED and now - run.state.timestamp > RETRY_AFTER
        return AwaitingRetry(scheduled_time=now) if will_retry and is_due else None
    if not (progress or deployment in orphans) or ledger.is_live(name):
        return None
    if run.state.is_cancelling():
        return Cancelled()
    then = "It will be retried" if will_retry else "Retry or the resume form finishes it"
    return Crashed(message=f"Its process ended. {then}, and pays for no answer again.")
