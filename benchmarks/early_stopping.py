"""Counts the calls that early stopping saves, at a server that replays four models' GSM8K answers.

Usage: python benchmarks/early_stopping.py GSM8K_JSONL [LATENCY_MS]

Each line of the file has id, question, expected and one output_MODEL column for each model.
"""

import asyncio
import json
import statistics
import sys
import time
from collections.abc import Iterator
from itertools import permutations
from pathlib import Path

from aiohttp import web
from harness import completion, scratch, seatrial, serving, write_suite

CONCURRENCY = 32
NUMBER = [{"type": "number", "extract": "A: (.*)$"}]


class Replay:
    def __init__(self, path: str, latency_s: float) -> None:
        self.rows = [json.loads(line) for line in Path(path).read_bytes().splitlines()]
        self.models = [name for name in self.rows[0] if name.startswith("output_")]
        self.calls = 0
        self._by_question = {row["question"]: row for row in self.rows}
        self._latency_s = latency_s

    async def reply(self, request: web.Request) -> web.Response:
        body = await request.json()
        self.calls += 1
        await asyncio.sleep(self._latency_s)
        return completion(self._by_question[body["messages"][-1]["content"]][body["model"]])


def stopped_runs(replay: Replay, endpoint: str) -> Iterator[tuple[str, bool, int, float]]:
    """For each ordered pair: its name, whether the verdict is the full suite's, calls, seconds."""
    for pair in permutations(replay.models, 2):
        with scratch() as folder:
            recorded = {model: {"type": "recorded", "output": model} for model in pair}
            write_suite(folder, replay.rows, recorded, NUMBER)
            full = seatrial(folder, "run", "suite.yaml")["verdict"]
        with scratch() as folder:
            live = {model: {"type": "chat", "model": model, "endpoint": endpoint} for model in pair}
            cases = ({k: row[k] for k in ("id", "question", "expected")} for row in replay.rows)
            write_suite(folder, cases, live, NUMBER, settings={"concurrency": CONCURRENCY})
            before, started = replay.calls, time.perf_counter()
            early = seatrial(folder, "run", "suite.yaml", "--early-stop")["verdict"]
            seconds = time.perf_counter() - started
        yield " to ".join(pair), early == full, replay.calls - before, seconds


def main(path: str, latency_ms: str = "0") -> None:
    replay, saved = Replay(path, float(latency_ms) / 1000), []
    with serving(replay.reply) as endpoint:
        for pair, agrees, calls, seconds in stopped_runs(replay, endpoint):
            saved.append(1 - calls / (2 * len(replay.rows)))
            print(
                f"{pair}: {saved[-1]:.0%} saved, {seconds:.1f} s, same verdict: {agrees}",
                flush=True,
            )
    print(f"Mean share of calls saved: {statistics.mean(saved):.1%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
