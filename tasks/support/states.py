"""A flow run's name, task runner and final state. Only Ship completes, as only Ship exits 0."""

import logging
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import httpx
from prefect import Flow, State, flow
from prefect.client.schemas.objects import FlowRun
from prefect.context import FlowRunContext
from prefect.runtime import flow_run
from prefect.states import Completed, Failed
from prefect.task_runners import TaskRunner, ThreadPoolTaskRunner

from seatrial.clients.streams import redact_both_streams
from seatrial.core.errors import PrerequisiteFailed, SeatrialError
from seatrial.core.outcome import NotShipped, Outcome, Verdict
from seatrial.core.served import report_url
from seatrial.core.util.process import collecting_seldom
from seatrial.core.util.text import excerpt, printable
from seatrial.core.workspace import Workspace
from seatrial.pipeline.compare.explain import error_notes
from seatrial.store.damage import explaining_damage
from seatrial.store.ledger.ledger import Ledger
from seatrial.tasks.support.logs import for_a_form, keep_log_plain, let_page_catch_up, say
from seatrial.tasks.support.relay import outlast_the_workers_kill

outlast_the_workers_kill()  # here, since every flow imports this file

P = ParamSpec("P")
T = TypeVar("T")
REFUSALS = {2: "Bad input", 3: "Prerequisite failed", 4: "Conflict", 6: "Need more data"}
UNFINISHED, ENDED = "unfinished", "ended"
REPORTS_WITHIN_S = 60  # its final state, to a server that may be busy
_reached = threading.local()  # the verdict, which stands though Prefect never hears of it


def run_name() -> str:
    """The suite as it was asked for. Once it is read, the run takes the suite's own name."""
    parameters = flow_run.parameters
    reference = getattr(parameters.get("request"), "suite", None) or parameters.get("suite")
    return excerpt(printable(Path(str(reference or "")).name)) or "suite"


def verdict_state(outcome: Outcome) -> State[Any]:
    message = printable(outcome.summary)
    if outcome.verdict is Verdict.SHIP:
        return Completed(name=outcome.verdict.label, message=message, data=outcome)
    return Failed(name=outcome.verdict.label, message=message, data=NotShipped(outcome))


def plain_refusals(body: Callable[P, State[Any]]) -> Callable[P, State[Any]]:
    """Ends a flow with a plain message, as its state and in its log, also for our own errors."""

    @wraps(body)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> State[Any]:
        if os.environ.get("PREFECT__FLOW_RUN_ID"):  # a runner or a worker started this process
            redact_both_streams()
        try:
            with collecting_seldom(), explaining_damage(Workspace.current()), _attended():
                state = body(*args, **kwargs)
        except SeatrialError as error:
            message = "\n".join([str(error), *getattr(error, "__notes__", ())])
            state = Failed(
                name=REFUSALS.get(error.exit_code, "Failed"), message=message, data=error
            )
        finally:
            _let_deployment_end()
        say(state.message, logging.INFO if state.is_completed() else logging.ERROR)
        state.message = for_a_form(state.message or "")
        if isinstance(outcome := getattr(state.data, "outcome", state.data), Outcome):
            _reach(outcome)
            url = report_url(Workspace.current(), outcome.report) or outcome.report
            for line in (outcome.next_step, *error_notes(outcome), url and f"Report: {url}"):
                say(line)
        let_page_catch_up(_this_run())
        return state

    return guarded


def _reach(outcome: Outcome) -> None:
    """Dask pickles `guarded` with the globals that it names, and a thread's own cannot be."""
    _reached.outcome = outcome


def _this_run() -> FlowRun:
    context = FlowRunContext.get()
    assert context and context.flow_run
    return context.flow_run


def attempt_of(run: FlowRun) -> str:
    """Its name in the ledger."""
    return f"flow-{run.id}-{run.run_count}"


@contextmanager
def _attended() -> Iterator[None]:
    """Holds a lock that dies with the process, by which `seatrial serve` tells a crash."""
    keep_log_plain()
    with (
        Ledger(Workspace.current()) as ledger,
        ledger.lock(name := attempt_of(_this_run()), 5),
    ):
        ledger.note(name, progress=UNFINISHED)
        try:
            yield
        finally:
            with suppress(SeatrialError):
                ledger.note(name, progress=ENDED, expected_until=time.time() + REPORTS_WITHIN_S)


def _let_deployment_end() -> None:
    """Its process now only reports and exits. Ctrl-C on `serve` would cut that with a traceback."""
    if _this_run().deployment_id and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, signal.SIG_IGN)


def outcome_of(job: Callable[..., Any], *parameters: Any) -> Outcome:
    """Runs a flow that ends in a verdict, and returns its outcome whatever the verdict is."""
    _reached.outcome = None
    try:
        result = job(*parameters)
    except NotShipped as failure:
        return failure.outcome
    except httpx.TransportError as error:
        if not (result := _reached.outcome):
            raise PrerequisiteFailed("Lost the Prefect server. See: seatrial runs list") from error
    outcome: Outcome = result.result() if isinstance(result, State) else result
    return outcome


def shard_runner() -> TaskRunner[Any]:
    if not (address := os.environ.get("SEATRIAL_DASK", "").strip()):
        return ThreadPoolTaskRunner()
    try:
        from prefect_dask.task_runners import DaskTaskRunner
    except ImportError:
        raise PrerequisiteFailed(
            'SEATRIAL_DASK needs the "dask" extra: pip install ".[dask]"'
        ) from None
    runner: TaskRunner[Any] = DaskTaskRunner(address=address)
    return runner


def as_run_of(job: Flow[..., Any], steps: Callable[[], T]) -> T:
    """A run of a deployed flow for the CLI or Python, which have more options than its form."""
    return flow(name=job.name, persist_result=False)(_attended()(lambda: steps()))()
