"""The second step: answer and grade whatever the trial still lacks, and record how it ended."""

from contextlib import suppress

from seatrial.core.errors import PrerequisiteFailed, SeatrialError, Stopped
from seatrial.core.run import Run, RunStatus, Stop
from seatrial.pipeline.compare.totals import summarise, with_tries
from seatrial.pipeline.execute.dispatch import Submit, Window
from seatrial.pipeline.execute.schedule import Agenda
from seatrial.pipeline.execute.worker import Session, open_session
from seatrial.pipeline.liveness import ended, holding
from seatrial.pipeline.trial import Trial
from seatrial.store.ledger.ledger import Ledger
from seatrial.store.runs import list_runs, save_runs

GRACE_S = 3.0  # for calls in flight after Ctrl-C; a second Ctrl-C ends the wait


def run_shards(trial: Trial, submit: Submit) -> None:
    with Ledger(trial.workspace) as ledger, holding(ledger, trial.id):
        runs = list_runs(trial.workspace, trial_id=trial.id)
        if runs[0].status not in {RunStatus.RUNNING, RunStatus.INTERRUPTED}:
            ledger.note(trial.id, is_open=0)
            return  # another process saw it to its end
        try:
            with open_session(trial) as session:
                _run(session, runs, Window(session, submit))
        except BaseException as error:
            error.add_note(f"Nothing paid for is lost. To finish: seatrial resume {trial.id}")
            raise


def _run(session: Session, runs: list[Run], window: Window) -> None:
    agenda = Agenda(session, window, runs)
    try:
        try:
            agenda.carry_out()
        except Stopped:
            window.drain()
    except BaseException as error:
        # Prefect ends a cancelled flow run with an exception that is neither of these.
        is_cancelled = not isinstance(error, Exception | KeyboardInterrupt)
        session.stop(Stop(RunStatus.CANCELLED if is_cancelled else RunStatus.INTERRUPTED))
        with suppress(KeyboardInterrupt):
            window.drain(GRACE_S)
        with suppress(SeatrialError):  # on a full disk, the first error is the one to report
            _record(session, window, agenda.runs, session.caller.stopped)
        raise
    stop = None if agenda.finished else session.caller.stopped
    _record(session, window, agenda.runs, stop)
    if stop and stop.is_fatal:
        raise PrerequisiteFailed(stop.reason)


def _record(session: Session, window: Window, runs: list[Run], stop: Stop | None) -> None:
    trial, ledger = session.trial, session.caller.ledger
    if stop and stop.is_fatal:
        window.batch.drop_errors()
    window.batch.store()
    runs = [
        with_tries(trial.workspace, run, trial.dataset.cases, trial.suite.gate.cluster)
        for run in summarise(trial.workspace, runs)
    ]
    runs = ended(runs, stop)
    save_runs(trial.workspace, runs)
    ledger.note(trial.id, is_open=0, progress=session.progress.as_json())
    ledger.forget_replies([run.id for run in runs if run.status is RunStatus.COMPLETE])
