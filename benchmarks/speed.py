"""Times Seatrial beside four peers on the same work: whole processes, in turn, in one run.

Usage: python benchmarks/speed.py [--peer NAME=PYTHON ...] [--gsm8k FILE] [--only TEXT]
                                  [--route NAME ...] [--cpu]

NAME is pydantic_evals, deepeval, inspect or promptfoo. PYTHON is that of an environment with the
peer and openai; for promptfoo any will do, with promptfoo and Node 22.22 or newer on PATH.
"""

import argparse
import os
import resource
import signal
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import early_stopping
from harness import BENCHMARKS, SEATRIAL, Server, prefect_server, scratch, serving, write_suite
from peers import workload
from stub_model import stub_model

ROUNDS = 5
ENOUGH_S = 30
GIVE_UP_S = 40
HOSTED = {"openai": "openai/gpt-5.4-mini", "anthropic": "anthropic/claude-haiku-4-5"}
ROUTES = ("Seatrial", *HOSTED, "with a server", "with --prefect")
QUIET = dict.fromkeys(
    (
        "DO_NOT_TRACK",
        "DEEPEVAL_TELEMETRY_OPT_OUT",
        "PROMPTFOO_DISABLE_TELEMETRY",
        "PROMPTFOO_DISABLE_UPDATE",
        "PROMPTFOO_DISABLE_SHARING",
    ),
    "1",
) | {"PROMPTFOO_DISABLE_REMOTE_GENERATION": "true"}
Round = Callable[[Path], float | None]
"""One run of a tool, in an empty folder."""


@dataclass(frozen=True)
class Work:
    label: str
    cases: int
    concurrency: int = 64
    latency_ms: int = 0
    recorded: bool = False


WORK = [
    Work("10 calls", 10),
    Work("5,000 calls, 64 at once", 5000),
    Work("2,000 calls of 200 ms, 128 at once", 2000, 128, 200),
    Work("10,000 recorded outputs", 10_000, recorded=True),
    Work("50,000 recorded outputs", 50_000, recorded=True),
]
# No peer stops early, so each makes every call of both models.
VERDICT = Work("A verdict: 2 models, 1,319 cases, 200 ms, 32 at once", 2 * 1319, 32, 200)


def cases(work: Work) -> Iterator[dict[str, object]]:
    for index in range(work.cases):
        assertion = {"type": "contains", "text": workload.needle(index)}
        output = {"output": workload.recorded_output(index)} if work.recorded else {}
        yield {"input": workload.question(index), "assertions": [assertion], **output}


def cpu_clock() -> float:
    """Of the processes that have ended. A busy machine disturbs it less."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


@dataclass(frozen=True)
class Stopwatch:
    clock: Callable[[], float] = time.perf_counter
    give_up_s: float = GIVE_UP_S

    def time(self, command: list[str], folder: Path, **environment: str) -> float | None:
        """None if it took too long. A tool exits 0 only if all cases pass."""
        full = os.environ | QUIET | {"PREFECT_HOME": str(folder / "prefect")} | environment
        started = self.clock()
        try:
            subprocess.run(
                command,
                cwd=folder,
                env=full,
                check=True,
                capture_output=True,
                timeout=self.give_up_s,
            )
        except subprocess.TimeoutExpired:
            return None
        return self.clock() - started


def in_turn(tools: dict[str, Round]) -> dict[str, float | None]:
    """Median seconds. The tools take turns, so that a machine's drift falls on them alike."""
    times: dict[str, list[float]] = {name: [] for name in tools}
    given_up = set()
    for _ in range(ROUNDS):
        for name, one_round in tools.items():
            if name not in given_up and sum(times[name]) < ENOUGH_S:
                with scratch() as folder:
                    if (seconds := one_round(folder)) is None:
                        given_up.add(name)
                    else:
                        times[name].append(seconds)
    return {name: None if name in given_up else statistics.median(times[name]) for name in tools}


def ours(
    watch: Stopwatch, work: Work, route: str, endpoint: str, server: Server | None, folder: Path
) -> float | None:
    target = {"type": "chat", "model": workload.MODEL, "endpoint": endpoint}
    environment = {}
    if route in HOSTED:
        target = {"type": "chat", "model": HOSTED[route]}
        base = endpoint if route == "openai" else endpoint.removesuffix("/v1")
        environment = {f"{route.upper()}_API_BASE": base, f"{route.upper()}_API_KEY": "unused"}
    evaluators = [
        {"type": "not_contains", "text": workload.FORBIDDEN},
        {"type": "regex", "pattern": workload.PATTERN},
    ]
    targets = {"only": {"type": "recorded"} if work.recorded else target}
    settings = {"concurrency": work.concurrency}
    write_suite(folder, cases(work), targets, evaluators, settings=settings)
    command = [*SEATRIAL, "run", "suite.yaml", *["--prefect"] * (route == "with --prefect")]
    if route != "with a server" or not server:
        return watch.time(command, folder, **environment)
    server.process.send_signal(signal.SIGCONT)
    try:
        return watch.time(command, folder, PREFECT_API_URL=server.url)
    finally:
        server.process.send_signal(signal.SIGSTOP)


def theirs(watch: Stopwatch, work: Work, peers: dict[str, str], endpoint: str) -> dict[str, Round]:
    args = [str(work.cases), str(work.concurrency), *[endpoint] * (not work.recorded)]
    return {
        name: partial(watch.time, [python, str(BENCHMARKS / "peers" / f"run_{name}.py"), *args])
        for name, python in peers.items()
    }


def show(label: str, times: dict[str, float | None]) -> None:
    peers = [seconds for name, seconds in times.items() if name not in ROUTES]
    fastest = min(filter(None, peers), default=None)

    def cell(seconds: float | None, *, ratio: bool) -> str:
        if seconds is None:
            return f"over {GIVE_UP_S} s"
        return f"{seconds:.1f} s" + (f" ({seconds / fastest:.2f})" if ratio and fastest else "")

    cells = [cell(times[route], ratio=True) if route in times else "" for route in ROUTES]
    cells += [cell(seconds, ratio=False) for seconds in peers]
    print(f"| {label} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", action="append", default=[])
    parser.add_argument("--gsm8k", help="The file that early_stopping.py takes.")
    parser.add_argument("--only", default="", help="Just the rows whose label holds this.")
    parser.add_argument("--route", action="append", choices=ROUTES, help="Just these columns.")
    parser.add_argument("--cpu", action="store_true", help="CPU time, for a busy machine.")
    args = parser.parse_args()
    watch = Stopwatch(cpu_clock, 10 * GIVE_UP_S) if args.cpu else Stopwatch()
    peers = dict(peer.split("=", 1) for peer in args.peer)
    print(f"| Work | {' | '.join([*ROUTES, *peers])} |")
    for work in (work for work in WORK if args.only in work.label):
        routes = [r for r in args.route or ROUTES if not (work.recorded and r in HOSTED)]
        with ExitStack() as stack:
            endpoint, server = stack.enter_context(stub_model(work.latency_ms)), None
            if "with a server" in routes:
                server = stack.enter_context(prefect_server())
                server.process.send_signal(signal.SIGSTOP)  # even idle, it uses some of a core
            tools: dict[str, Round] = {
                r: partial(ours, watch, work, r, endpoint, server) for r in routes
            }
            show(work.label, in_turn(tools | theirs(watch, work, peers, endpoint)))
    if args.gsm8k and args.only in VERDICT.label:
        replay = early_stopping.Replay(args.gsm8k, VERDICT.latency_ms / 1000)
        with serving(replay.reply) as endpoint:
            pairs = list(early_stopping.stopped_runs(replay, endpoint))
        with stub_model(VERDICT.latency_ms) as endpoint:
            seconds = statistics.mean(seconds for *_, seconds in pairs)
            show(
                VERDICT.label,
                {"Seatrial": seconds} | in_turn(theirs(Stopwatch(), VERDICT, peers, endpoint)),
            )
        calls = statistics.mean(calls for _, _, calls, _ in pairs)
        print(f"Calls for a verdict: {calls:.0f} of {VERDICT.cases} ({calls / VERDICT.cases:.2f})")


if __name__ == "__main__":
    main()
