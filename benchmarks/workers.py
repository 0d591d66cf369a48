"""What a worker adds to calling a function in Seatrial's own process: to start, and for a call.

Usage: python benchmarks/workers.py

Each figure is the median of the rounds, in wall-clock time and in CPU time of both processes.
"""

import asyncio
import resource
import statistics
import time
from pathlib import Path

from harness import scratch

from seatrial.clients.calls import Attempt, Caller
from seatrial.clients.user_code.call import Function
from seatrial.clients.user_code.load import load_here
from seatrial.clients.user_code.runtime import Runtime
from seatrial.clients.user_code.workers import WorkerCode, forget_workers
from seatrial.core.case import Case
from seatrial.core.progress import Progress
from seatrial.core.settings import Settings
from seatrial.core.workspace import Workspace

ROUNDS, CALLS = 7, 2000
CASE = Case("k", "How long do refunds take? " * 8)


def clocks() -> tuple[float, float]:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter(), time.process_time() + children.ru_utime + children.ru_stime


async def spent(folder: Path, name: str, in_worker: bool, calls: int, at_once: int) -> list[float]:
    """From finding the function until its worker has ended."""
    caller = Caller(Workspace.at(str(folder / "home")), Settings(), Progress())
    attempt, reference = Attempt(caller, "run", "bot", "k"), f"{folder / 'bot.py'}:{name}"
    forget_workers()
    before = clocks()
    code = WorkerCode(reference, Runtime()) if in_worker else load_here(reference)
    function = Function(code, "input", ())

    async def in_turn() -> None:
        for _ in range(calls // at_once):
            assert await function(CASE, {}, attempt) == CASE.input

    await asyncio.gather(*(in_turn() for _ in range(at_once)))
    await caller.close()
    return [now - then for now, then in zip(clocks(), before, strict=True)]


async def added(folder: Path, name: str, calls: int, at_once: int) -> list[float]:
    rounds = [
        [await spent(folder, name, in_worker, calls, at_once) for in_worker in (True, False)]
        for _ in range(ROUNDS)
    ]
    return [statistics.median(a[clock] - b[clock] for a, b in rounds) for clock in (0, 1)]


async def main() -> None:
    with scratch() as folder:
        (folder / "bot.py").write_text("def sync(q): return q\nasync def awaited(q): return q\n")
        start = await added(folder, "sync", 1, 1)
        print(f"start and end: {start[0]:.3f} s, CPU {start[1]:.3f} s")
        for name in ("sync", "awaited"):
            for at_once in (1, 8):
                whole = await added(folder, name, CALLS, at_once)
                wall, cpu = ((a - b) / CALLS * 1000 for a, b in zip(whole, start, strict=True))
                print(f"{name}, {at_once} at once: {wall:.2f} ms a call, CPU {cpu:.2f} ms")


if __name__ == "__main__":
    asyncio.run(main())
