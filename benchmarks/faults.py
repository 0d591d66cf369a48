"""Kills runs at random moments, and runs against servers that limit their rate.

Usage: python benchmarks/faults.py [kills | throttling]
"""

import asyncio
import random
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from aiohttp import web
from harness import SEATRIAL, completion, run_parts, scratch, seatrial, serving, write_suite

CASES, KILLS, CONCURRENCY = 2000, 50, 16
LIMIT, THROTTLED_CASES = 50, 1500
RESULTS = "select row_key, repeat, status, output, cost_usd from results order by 1, 2"


def write(folder: Path, endpoint: str, cases: int) -> None:
    target = {
        "type": "chat",
        "model": "m",
        "endpoint": endpoint,
        "price": {"input": 1, "output": 2},
    }
    rows = [{"input": f"question {index}"} for index in range(cases)]
    write_suite(folder, rows, {"m": target}, [{"type": "regex", "pattern": "[^7]$"}])


def kills() -> None:
    """Each round is a new run, killed once and then finished. Moments cover its whole life."""
    requests = 0

    async def reply(request: web.Request) -> web.Response:
        nonlocal requests
        body = await request.json()
        requests += 1
        await asyncio.sleep(0.004)
        return completion(body["messages"][-1]["content"])

    def round_of(kill_after_s: float | None) -> tuple[Any, int, float]:
        before, args = requests, ["run", "suite.yaml", "--idempotency-key", "k"]
        with scratch() as folder:
            write(folder, endpoint, CASES)
            if kill_after_s is not None:
                with subprocess.Popen(
                    [*SEATRIAL, *args], cwd=folder, stdout=subprocess.DEVNULL
                ) as child:
                    time.sleep(kill_after_s)
                    child.kill()
            started = time.perf_counter()
            run = seatrial(folder, *args)["runs"][0]
            seconds = time.perf_counter() - started
            totals = run["passed"], run["failed"], run["errors"], round(run["cost_usd"], 9)
            return (totals, seatrial(folder, "sql", RESULTS)), requests - before, seconds

    with serving(reply) as endpoint:
        undisturbed, _, seconds = round_of(None)
        moments = random.Random(0)
        rounds = [round_of(moments.uniform(0.1, 1) * seconds) for _ in range(KILLS)]
    equal = sum(results == undisturbed for results, *_ in rounds)
    repeated = [calls - CASES for _, calls, _ in rounds]
    print(f"{equal} of {KILLS} killed runs of {CASES:,} cases equal the undisturbed run.")
    print(f"Calls repeated: at most {max(repeated)}, at a concurrency of {CONCURRENCY}.")
    print(f"{sum(count > 0 for count in repeated)} of the kills caught calls in flight.")


def token_bucket(burst: int) -> Callable[[], bool]:
    tokens, filled_at = float(burst), time.monotonic()

    def admits() -> bool:
        nonlocal tokens, filled_at
        now = time.monotonic()
        tokens, filled_at = min(tokens + (now - filled_at) * LIMIT, burst), now
        tokens -= (admitted := tokens >= 1)
        return admitted

    return admits


def fixed_window() -> Callable[[], bool]:
    counts: dict[int, int] = {}

    def admits() -> bool:
        second = int(time.monotonic())
        counts[second] = counts.get(second, 0) + 1
        return counts[second] <= LIMIT

    return admits


def throttled(admits: Callable[[], bool], headers: dict[str, str], latency_s: float) -> str:
    times, rejected = [], 0

    async def reply(request: web.Request) -> web.Response:
        nonlocal rejected
        if not admits():
            rejected += 1
            return web.json_response({"error": "slow down"}, status=429, headers=headers)
        times.append(time.monotonic())
        await asyncio.sleep(latency_s)
        return completion("fine")

    with serving(reply) as endpoint, scratch() as folder:
        write(folder, endpoint, THROTTLED_CASES)
        errors = seatrial(folder, "run", "suite.yaml")["runs"][0]["errors"]
    share = len(times) / (times[-1] - times[0]) / LIMIT
    return f"{share:.0%} | {errors} | {rejected / (rejected + len(times)):.0%}"


def throttling() -> None:
    servers = {
        "Bucket of 50": lambda: token_bucket(50),
        "Bucket of 5": lambda: token_bucket(5),
        "Fixed window": fixed_window,
    }
    jobs = [
        (f"{name} | {bool(headers)} | {latency_s * 1000:.0f} ms", make(), headers, latency_s)
        for name, make in servers.items()
        for headers in ({"Retry-After": "1"}, {})
        for latency_s in (0.0, 0.1)
    ]
    print("| Limit | Retry-After | Latency | Share of the limit | Errors | Requests refused |")
    with ThreadPoolExecutor(6) as pool:
        for job, figures in zip(jobs, pool.map(lambda job: throttled(*job[1:]), jobs), strict=True):
            print(f"| {job[0]} | {figures} |", flush=True)


if __name__ == "__main__":
    run_parts(kills, throttling)
