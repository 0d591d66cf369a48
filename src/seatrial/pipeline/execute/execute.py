"""The second step: answer and grade whatever the trial still lacks, and record how it ended."""

import math
from contextlib import suppress

from seatrial.core.errors import PrerequisiteFailed, SeatrialError, Stopped, is_cancel
from seatrial.core.run import Run, RunStatus, Stop
from seatrial.judges.controls import ControlsJob
from seatrial.pipeline.compare.totals import with_totals
from seatrial.pipeline.execute.controls import TryControls, drop_suspect_grades
from seatrial.pipeline.execute.dispatch import Dispatcher, Submit
from seatrial.pipeline.execute.schedule import Schedule
from seatrial.pipeline.execute.worker import Worker, open_worker
from seatrial.pipeline.liveness import ended, holding
from seatrial.pipeline.target_files import with_files_read
from seatrial.pipeline.trial import Trial
from seatrial.store.ledger.ledger import Ledger
from seatrial.store.runs import list_runs, save_runs

GRACE_S = 3.0  # for calls in flight after Ctrl-C; a second Ctrl-C ends the wait


def run_shards(trial: Trial, submit: Submit, try_controls: TryControls = ControlsJob.run) -> None:
    with Ledger(trial.workspace) as ledger, holding(ledger, trial.id):
        runs = list_runs(trial.workspace, trial_id=trial.id)
        if runs[0].status not in {RunStatus.RUNNING, RunStatus.INTERRUPTED}:
            ledger.note(trial.id, is_open=0)
            return  # another process saw it to its end
        try:
            with open_worker(trial) as worker:
                _run(worker, runs, Dispatcher(worker, submit), try_controls)
        except BaseException as error:
            error.add_note(f"Nothing paid for is lost. To finish: seatrial resume {trial.id}")
            raise


def _run(
    worker: Worker, runs: list[Run], dispatcher: Dispatcher, try_controls: TryControls
) -> None:
    schedule = Schedule(worker, dispatcher, list(map(worker.continuing, runs)))
    try:
        try:
            drop_suspect_grades(worker, runs[0])
            schedule.carry_out(try_controls)
        except Stopped:
            dispatcher.drain()
    except BaseException as error:
        worker.stop(Stop(RunStatus.CANCELLED if is_cancel(error) else RunStatus.INTERRUPTED))
        with suppress(KeyboardInterrupt):
            dispatcher.drain(math.inf if is_cancel(error) else GRACE_S)
        with suppress(SeatrialError):  # on a full disk, the first error is the one to report
            _record(worker, dispatcher, schedule.runs, worker.caller.stopped)
        raise
    stop = None if schedule.finished else worker.caller.stopped
    _record(worker, dispatcher, schedule.runs, stop)
    if stop and stop.is_fatal:
        raise PrerequisiteFailed(stop.reason)


def _record(worker: Worker, dispatcher: Dispatcher, runs: list[Run], stop: Stop | None) -> None:
    trial, ledger = worker.trial, worker.caller.ledger
    if stop and stop.is_fatal:
        dispatcher.writer.drop_errors()
    dispatcher.writer.store()
    runs = with_files_read(ledger, ended(with_totals(trial.workspace, runs), stop))
    if any(run.git for run in runs):  # most runs never import this
        from seatrial.pipeline.baselines.git.ignored_files import with_lacking_files

        runs = list(with_lacking_files(trial.workspace, runs))
    save_runs(trial.workspace, runs)
    ledger.note(trial.id, is_open=0, progress=worker.progress.as_json())
    ledger.forget_replies([run.id for run in runs if run.status is RunStatus.COMPLETE])
