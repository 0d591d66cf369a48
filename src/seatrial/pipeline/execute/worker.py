"""Running shards. All those of one trial in one process share a loop and a concurrency limit."""

import asyncio
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress

from msgspec import Struct
from msgspec.structs import replace

from seatrial.clients import loop
from seatrial.clients.calls import Attempt, Caller
from seatrial.clients.retry import LONGEST_WAIT_S
from seatrial.core.errors import SeatrialError, Stopped
from seatrial.core.progress import Progress
from seatrial.core.result import Result
from seatrial.core.run import Continued, Run, RunStatus, Stop, new_id
from seatrial.core.util.redaction import remember_environment
from seatrial.core.util.text import as_text
from seatrial.core.workspace import Workspace
from seatrial.grading.case import answer_and_grade
from seatrial.pipeline.answer_files import AnswerFiles
from seatrial.pipeline.compare.endings import failed_calls
from seatrial.pipeline.compare.new_failures import repeats_in
from seatrial.pipeline.freeze.freeze import worker_trial
from seatrial.pipeline.freeze.reuse import reused_results
from seatrial.pipeline.target_files import FileLog
from seatrial.pipeline.trial import Trial
from seatrial.store.results import RESULTS
from seatrial.store.runs import find_run

LATER_CASES_KEPT = 1000


class Shard(Struct, frozen=True):
    """A slice of the trial's order, by ID, so that it is cheap to hand to another process.

    Not a dataclass, whose every position Prefect would search for futures.
    """

    home: str
    trial_id: str
    worker_id: str  # a resumed trial has another
    positions: dict[str, list[int]]  # by run ID
    name: str  # its targets and cases, for people
    round: int = 0  # above 0, of the extra answers that confirm a break


class Worker:
    def __init__(self, trial: Trial) -> None:
        self.id, self.trial = new_id(), trial
        self.progress = Progress(total=sum(run.cases * run.repeats for run in trial.runs))
        self.caller = Caller(trial.workspace, trial.suite.settings, self.progress, trial.id)
        self.caller.fatal_in_a_row = min(self.caller.fatal_in_a_row, len(trial.order))
        self.dropped: set[str] = set()  # runs that have stopped early
        self._runs = {run.id: run for run in trial.runs}
        self._reused = {run.id: reused_results(trial.workspace, run) for run in trial.runs}
        self._failed_before = {run.id: failed_calls(trial.workspace, run) for run in trial.runs}
        self._files = {
            run.id: [
                (FileLog(trial.workspace, self.caller.ledger, run, field), opened)
                for field, opened in (
                    ("files_read", self.caller.opened),
                    ("graders_read", self.caller.opened_to_grade),
                )
            ]
            for run in trial.runs
        }
        self._answer_files = {
            run.id: AnswerFiles(
                self._files[run.id][0][0],
                FileLog(trial.workspace, self.caller.ledger, run, "answer_files"),
            )
            for run in trial.runs
        }
        self._slots = asyncio.Semaphore(trial.suite.settings.concurrency)
        self._turn = asyncio.Lock()  # shards start their cases one after another, in order
        self._tasks: set[asyncio.Task[Result | None]] = set()
        self._runs_shards = self._is_closed = False

    def stop(self, stop: Stop) -> None:
        """For every process that works on the trial."""
        self.caller.stop(stop)
        with suppress(SeatrialError):
            self.caller.ledger.note(self.trial.id, stop=as_text(self.caller.stopped))

    async def run(self, shard: Shard) -> list[Result]:
        """Every repeat of a case, or none of them."""
        self._runs_shards = True
        repeats = {
            run_id: repeats_in(shard.round, self._runs[run_id]) for run_id in shard.positions
        }
        cases = sorted((at, run_id) for run_id, each in shard.positions.items() for at in each)
        work = ((self._runs[run_id], at, r) for at, run_id in cases for r in repeats[run_id])
        if not self.trial.live:
            return [result for item in work if (result := await self._attempt(*item))]
        started = []
        async with self._turn:
            for item in work:
                if self.caller.stopped:
                    break
                await self._slots.acquire()
                started.append(task := asyncio.create_task(self._attempt(*item)))
                self._tasks.add(task)
                task.add_done_callback(self._release)
        by_case = defaultdict(list)
        for ending in await asyncio.gather(*started, return_exceptions=True):
            if isinstance(ending, Result):
                by_case[ending.run_id, ending.position].append(ending)
            elif isinstance(ending, Exception):
                raise ending
        if not self._is_closed and (stop := self.caller.stopped):
            self.stop(stop)
        return [
            r for (run_id, _), rs in by_case.items() if len(rs) == len(repeats[run_id]) for r in rs
        ]

    def can_confirm(self, run_id: str, positions: list[int], round_: int) -> list[int]:
        """A run that is graded again has only the extra tries that its source made."""
        run, stored = self._runs[run_id], self._reused[run_id]
        keys = ((at, self.trial.order[at].row_key) for at in positions)
        repeat = repeats_in(round_, run).start
        return [at for at, key in keys if not run.regraded or (key, repeat) in stored]

    def continuing(self, run: Run) -> Run:
        """Notes which cases are left for this sitting, if an earlier one answered others."""
        workspace = self.trial.workspace
        if not run.live or run.regraded or run.git:
            return run
        paid = "SELECT DISTINCT row_key, repeat FROM replies WHERE run_id = ?"
        stored = RESULTS.scan(workspace, run_id=run.id).select("row_key", "repeat").collect().rows()
        old = {
            *self._reused[run.id],
            *stored,
            *map(tuple, self.caller.ledger.execute(paid, run.id)),
        }
        if not old:
            return run
        repeats = range(run.repeats)
        left = [
            c.row_key for c in self.trial.order if any((c.row_key, r) not in old for r in repeats)
        ]
        since = find_run(workspace, run.source_id).finished_at if run.source_id else None
        # No longer than a call may wait within one sitting.
        is_soon = abs(time.time() - (since or run.started_at).timestamp()) <= LONGEST_WAIT_S
        if not left or run.made_from or (is_soon and run.continued):
            return run
        return replace(run, continued=Continued(tuple(left[:LATER_CASES_KEPT]), not is_soon))

    def count_if_remote(self, results: list[Result]) -> None:
        """Results made in this process are counted one by one, as they arrive."""
        for result in () if self._runs_shards else results:
            case = self.trial.order[result.position]
            self.progress.count(self._runs[result.run_id].target, case, result)

    async def close(self) -> None:
        self.caller.stop(Stop(RunStatus.INTERRUPTED))
        self._is_closed = True
        for task in self._tasks:
            task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=1)
        await self.caller.close()

    def _release(self, task: "asyncio.Task[Result | None]") -> None:
        self._tasks.discard(task)
        self._slots.release()

    async def _attempt(self, run: Run, position: int, repeat: int) -> Result | None:
        if run.id in self.dropped:
            return None
        case = self.trial.order[position]
        target = None if run.regraded else self.trial.suite.targets[run.target]
        evaluators = self.trial.assignment.of(case)
        attempt = Attempt(self.caller, run.id, run.target, case.row_key, repeat)
        attempt.retries += self._failed_before[run.id].get((case.row_key, repeat), ())
        earlier = self._reused[run.id].get((case.row_key, repeat))
        try:
            try:
                result = await answer_and_grade(
                    target, evaluators, case, attempt, position, earlier, live=run.live
                )
            finally:
                for files, opened in self._files[run.id]:
                    if run.id in opened or run.live:
                        files.add(opened.pop(run.id, set()))
            if run.live and not earlier:
                self._answer_files[run.id].add(result.trace.text)
        except Stopped:
            return None
        except SeatrialError as error:
            self.caller.stop(Stop(RunStatus.INTERRUPTED, str(error), is_fatal=True))
            return None
        self.progress.count(run.target, case, result)
        return result


_opening = threading.Lock()
_workers: dict[str, Worker] = {}
_shards_of_others: Counter[str] = Counter()  # in flight here, by another process's session


@contextmanager
def open_worker(trial: Trial) -> Iterator[Worker]:
    worker = Worker(trial)
    _workers[worker.id] = worker
    try:
        yield worker
    finally:
        del _workers[worker.id]
        loop.submit(worker.close()).result()


def start_shard(shard: Shard) -> Future[list[Result]]:
    with _opening:
        if shard.worker_id not in _workers:
            _join(shard)
        work = loop.submit(_workers[shard.worker_id].run(shard))
        if shard.worker_id in _shards_of_others:
            _shards_of_others[shard.worker_id] += 1
            work.add_done_callback(lambda _: _shards_of_others.subtract([shard.worker_id]))
        return work


def _join(shard: Shard) -> None:
    """A worker is never told that a trial has ended, so it lets idle ones go here."""
    for worker_id in [key for key, shards in _shards_of_others.items() if not shards]:
        del _shards_of_others[worker_id]
        loop.submit(_workers.pop(worker_id).close())
    remember_environment()
    workspace = Workspace.at(shard.home)
    _workers[shard.worker_id] = Worker(worker_trial(workspace, shard.trial_id))
    _shards_of_others[shard.worker_id] = 0
