"""The daily loop: trying one case, and grouping 10,000 broken ones. In seconds of CPU."""

import random
import time
from statistics import median

from aiohttp import web
from harness import completion, measured, run_parts, scratch, seatrial, serving, write_suite

from seatrial.core.workspace import Workspace
from seatrial.reports.causes import with_causes
from seatrial.store.outcomes import list_outcomes

ROUNDS = 9
CONTAINS = [{"type": "contains"}]


async def reply(request: web.Request) -> web.Response:
    return completion("yes")


def one_case() -> None:
    """Beside a first run of ten calls, as in speed.py. The two take turns."""
    with serving(reply) as endpoint, scratch() as folder:
        targets = {"m": {"type": "chat", "model": "m", "endpoint": endpoint}}
        cases = [{"row_key": f"k{i}", "input": f"q{i}", "expected": "yes"} for i in range(300)]
        write_suite(folder, cases, targets, CONTAINS)
        seatrial(folder, "run", "suite.yaml")
        ten, one = [], []
        for number in range(ROUNDS):
            with scratch() as empty:
                write_suite(empty, cases[:10], targets, CONTAINS)
                ten.append(measured(empty, "run", "suite.yaml").cpu_seconds)
            one.append(measured(folder, "run", "suite.yaml", "--case", f"k{number}").cpu_seconds)
    print(f"Ten calls {median(ten):.2f}; one case of 300, before and after, {median(one):.2f}")


def groups() -> None:
    """From the stored results, with answers of 5 to 150 words."""
    rng, words = random.Random(0), [f"w{i}" for i in range(5000)]

    def text(core: str) -> str:
        return " ".join([core, *rng.choices(words, k=rng.randrange(5, 150))])

    broken = ("Sorry, I cannot say.", "Ask the front desk.", "It is no.")
    cases = [
        {"input": f"q{i}", "expected": "yes", "topic": f"t{i % 7}", "old": text("It is yes.")}
        | {"new": text(rng.choice(broken) if i < 10_000 else "It is yes.")}
        for i in range(11_000)
    ]
    with scratch() as folder:
        targets = {name: {"type": "recorded", "output": name} for name in ("old", "new")}
        write_suite(folder, cases, targets, CONTAINS)
        seatrial(folder, "run", "suite.yaml")
        workspace = Workspace.at(str(folder / ".seatrial"))
        [outcome] = list_outcomes(workspace)
        started = time.process_time()
        [comparison] = with_causes(workspace, outcome).comparisons
        seconds = time.process_time() - started
    sizes = [len(group.cases) for group in comparison.failure_groups]
    print(f"{comparison.losses:,} broken cases in groups of {sizes}: {seconds:.2f}")


if __name__ == "__main__":
    run_parts(one_case, groups)
