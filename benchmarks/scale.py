"""How Seatrial grows: with the cases of one run, and with the runs of one workspace.

Usage: python benchmarks/scale.py [cases | history]
"""

import statistics
from pathlib import Path

from harness import measured, run_parts, scratch, write_suite
from peers import workload

from seatrial.core.workspace import Workspace
from seatrial.pipeline import evaluate
from seatrial.pipeline.request import RunRequest

PAST_RUNS = 2000
EVALUATORS = [
    {"type": "contains"},
    {"type": "not_contains", "text": workload.FORBIDDEN},
    {"type": "regex", "pattern": workload.PATTERN},
]


def write(folder: Path, size: int, targets: int = 1, **more: object) -> None:
    rows = (
        {
            "input": workload.question(i),
            "expected": workload.needle(i),
            "output": workload.recorded_output(i),
        }
        for i in range(size)
    )
    write_suite(
        folder, rows, {f"t{n}": {"type": "recorded"} for n in range(targets)}, EVALUATORS, **more
    )


def cases() -> None:
    print("| Recorded cases | Seconds | Peak MiB |")
    for size in (100_000, 1_000_000):
        with scratch() as folder:
            write(folder, size)
            seconds, _, mebibytes = measured(folder, "run", "suite.yaml")
            print(f"| {size:,} | {seconds:.1f} | {mebibytes:,.0f} |", flush=True)


def history() -> None:
    commands = [("run", "suite.yaml"), ("runs", "list"), ("dashboard",), ("--help",)]

    def times(folder: Path) -> list[float]:
        return [statistics.median(measured(folder, *c).seconds for _ in range(5)) for c in commands]

    with scratch() as folder:
        write(folder, 100, targets=2)
        new = times(folder)
        request = RunRequest(suite=str(folder / "suite.yaml"))
        for trial in range(PAST_RUNS // 2):
            write(folder, 100, targets=2, name=f"suite-{trial % 10}")
            evaluate.evaluate(Workspace(folder / ".seatrial"), request)
        print(f"| Command | New workspace | After {PAST_RUNS:,} runs | Ratio |")
        for command, before, after in zip(commands, new, times(folder), strict=True):
            print(
                f"| {' '.join(command)} | {before:.2f} s | {after:.2f} s | {after / before:.1f} |"
            )


if __name__ == "__main__":
    run_parts(cases, history)
