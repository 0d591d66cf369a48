"""Counts the calls that early stopping saves, at a server that replays four models' GSM8K answers.

Usage: python benchmarks/early_stopping.py GSM8K_JSONL [SEEDS [LATENCY_MS]]

Each line of the file has id, question, expected and one output_MODEL column for each model.
"""

import asyncio
import json
import os
import statistics
import sys
import time
from collections.abc import Iterator
from itertools import permutations
from pathlib import Path
from typing import Any
from unittest import mock

from aiohttp import web
from harness import completion, scratch, seatrial, serving, write_suite

from seatrial import run

CONCURRENCY = 32
NUMBER = [{"type": "number", "extract": "A: (.*)$"}]


class Replay:
    def __init__(self, path: str, latency_s: float) -> None:
        self.rows = [json.loads(line) for line in Path(path).read_bytes().splitlines()]
        self.models = [name for name in self.rows[0] if name.startswith("output_")]
        self.cases = [{k: row[k] for k in ("id", "question", "expected")} for row in self.rows]
        self.calls = 0
        self._by_question = {row["question"]: row for row in self.rows}
        self._latency_s = latency_s

    async def reply(self, request: web.Request) -> web.Response:
        body = await request.json()
        self.calls += 1
        await asyncio.sleep(self._latency_s)
        row = self._by_question[body["messages"][-1]["content"]]
        return completion(row[body["model"]], body["model"])


def stopped_runs(replay: Replay, endpoint: str) -> Iterator[tuple[str, bool, int, float]]:
    """For each ordered pair: its name, whether the verdict is the full suite's, calls, seconds."""
    for pair in permutations(replay.models, 2):
        with scratch() as folder:
            recorded = {model: {"type": "recorded", "output": model} for model in pair}
            write_suite(folder, replay.rows, recorded, NUMBER)
            full = seatrial(folder, "run", "suite.yaml")["verdict"]
        with scratch() as folder:
            live = {model: {"type": "chat", "model": model, "endpoint": endpoint} for model in pair}
            write_suite(folder, replay.cases, live, NUMBER, settings={"concurrency": CONCURRENCY})
            before, started = replay.calls, time.perf_counter()
            early = seatrial(folder, "run", "suite.yaml", "--early-stop")["verdict"]
            seconds = time.perf_counter() - started
        yield " to ".join(pair), early == full, replay.calls - before, seconds


def main(path: str, seeds: str = "10", latency_ms: str = "20") -> None:
    """In this process, to spare the start-ups."""
    replay, calls, agreeing = Replay(path, float(latency_ms) / 1000), [], 0
    pairs = list(permutations(replay.models, 2))

    def verdict(cases: list[Any], targets: dict[str, Any], **settings: Any) -> str:
        with scratch() as folder, mock.patch.dict(os.environ, SEATRIAL_HOME=str(folder / "home")):
            write_suite(folder, cases, targets, NUMBER, settings=settings)
            return run(str(folder / "suite.yaml")).verdict

    with serving(replay.reply) as endpoint:

        def stopped(seed: int, *models: str) -> tuple[str, int]:
            chat, before = {"type": "chat", "endpoint": endpoint}, replay.calls
            targets = {f"m{place}": chat | {"model": model} for place, model in enumerate(models)}
            found = verdict(
                replay.cases, targets, concurrency=CONCURRENCY, seed=seed, early_stop=True
            )
            return found, replay.calls - before

        print("An identical candidate: {}, {} calls".format(*stopped(0, *replay.models[:1] * 2)))
        for pair in pairs:
            full = verdict(
                replay.rows, {model: {"type": "recorded", "output": model} for model in pair}
            )
            found = [stopped(seed, *pair) for seed in range(int(seeds))]
            calls.append(statistics.mean(made for _, made in found))
            agreeing += sum(early == full for early, _ in found)
            print(f"{' to '.join(pair)}: {full}, {calls[-1]:.0f} calls", flush=True)
    mean, runs = statistics.mean(calls), len(pairs) * int(seeds)
    print(f"Mean: {mean:.0f} calls, {mean / (2 * len(replay.rows)):.1%} of all")
    print(f"The whole run's verdict in {agreeing} of {runs}")


if __name__ == "__main__":
    main(*sys.argv[1:])
