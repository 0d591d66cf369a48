"""Times each feature through each interface, at its usual size and at ten times that.

Usage: python benchmarks/features.py [--only FEATURE] [--interface NAME] [--once]

Repeat either of the first two for several. --once checks that the rows work: one try of each, at
the usual size.

cli is a whole process, python a call in this warm one, mcp the tool calls of a connected client,
and serve a deployment's run from its submission to its final state (for the dashboard, the page).
Each time is the best of three, or of as many as start within 4 s. The inputs are synthetic and
seeded. The models are loopback stubs that answer at once, but search uses the default embedding.
"""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, chdir
from pathlib import Path
from typing import Any

from harness import prefect_server
from matrix import interfaces
from matrix.catalogue import FEATURES
from matrix.inputs import HelpDesk
from matrix.job import Job
from matrix.models import stub_models

INTERFACES = ("cli", "python", "mcp", "serve")
TRIES, ENOUGH_S = 3, 4


class Project:
    """One feature at one size, in a folder and a workspace that every interface uses in turn."""

    def __init__(self, root: Path, feature: str, size: int, endpoint: str) -> None:
        self.name = f"{feature}-{size}"
        self.folder = root / self.name
        self.folder.mkdir()
        with chdir(self.folder):
            self._jobs = FEATURES[feature].jobs(HelpDesk(self.name), size, endpoint)
            self.job: Job = next(self._jobs)

    def seconds(self, interface: str, api: str, tries: int) -> float:
        opened = {
            "cli": interfaces.cli(),
            "python": interfaces.python(),
            "mcp": interfaces.mcp(None if self.job.tools else self.job.command),
            "serve": interfaces.serve(api),
        }
        times: list[float] = []
        with chdir(self.folder), opened[interface] as do:
            while len(times) < tries and sum(times) < ENOUGH_S:
                times.append(self._timed(do))
        print(interface, self.name, *(f"{each:.3f}" for each in times), file=sys.stderr)
        return min(times)

    def _timed(self, do: Callable[[Job], Any]) -> float:
        started = time.perf_counter()
        reply = do(self.job)
        seconds = time.perf_counter() - started
        if not self.job.did_the_work(str(reply)):
            raise SystemExit(f"{self.name} did not do its work: {str(reply)[:2000]}")
        self.job = next(self._jobs)
        return seconds


def cell(interface: str, sizes: list[Project], api: str, tries: int) -> str:
    job = sizes[0].job
    if interface == "serve" and not (job.deployment or job.page):
        return ""
    times = [project.seconds(interface, api, tries) for project in sizes]
    growth = f" (×{times[1] / times[0]:.1f})" if times[1:] else ""
    exposed = " †" if interface == "mcp" and not job.tools else ""
    return ", ".join(f"{each:.2f} s" for each in times) + growth + exposed


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", choices=FEATURES, action="append")
    parser.add_argument("--interface", choices=INTERFACES, action="append")
    parser.add_argument("--once", action="store_true")
    options = parser.parse_args()
    scales, tries = ((1,), 1) if options.once else ((1, 10), TRIES)
    columns = [name for name in INTERFACES if name in (options.interface or INTERFACES)]
    rows = {name: FEATURES[name] for name in options.only or FEATURES}
    for name in ("SEATRIAL_HOME", "PREFECT_API_URL"):
        os.environ.pop(name, None)
    with ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        endpoint = stack.enter_context(stub_models())
        projects = {
            name: [Project(root, name, scale * row.usual, endpoint) for scale in scales]
            for name, row in rows.items()
        }
        cells = {name: [name, f"{row.usual:,} {row.unit}"] for name, row in rows.items()}
        for column in columns:  # serve is last, so that its server takes no time from the others
            api = stack.enter_context(prefect_server()).url if column == "serve" else ""
            for name in rows:
                cells[name].append(cell(column, projects[name], api, tries))
    print_row("Feature", "Usual size", *columns)
    print_row(*["---"] * (2 + len(columns)))
    for row in cells.values():
        print_row(*row)
    print("\nAt the usual size, then at ten times it. † is a command, offered with --expose.")


if __name__ == "__main__":
    main()
