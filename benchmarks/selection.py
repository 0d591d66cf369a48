"""Counts the calls that `select` makes among 12 models, at a server that replays their scores.

Usage: python benchmarks/selection.py best SCORES_CSV [ROUNDS]
       python benchmarks/selection.py cheapest SCORES_CSV [ROUNDS]

The file has an id column, and a column for each model with its chance to pass each case. Each
round draws 12 models and an order of the cases. A model's price is the size in its name.
"""

import asyncio
import random
import re
import statistics
import sys
from pathlib import Path

import numpy as np
import polars as pl
from aiohttp import web
from harness import completion, scratch, seatrial, serving, write_suite

MODELS, CONCURRENCY = 12, 32
SIZE = re.compile(r"(?:(\d+)x)?(\d+)b\b", re.IGNORECASE)


class Replay:
    def __init__(self, path: str) -> None:
        table = pl.read_csv(Path(path)).drop("id").select(pl.selectors.numeric())
        luck = np.random.default_rng(0).random(table.shape)
        self.passes = dict(zip(table.columns, (luck < table.to_numpy()).T, strict=True))
        self.cases, self.calls = len(table), 0

    async def reply(self, request: web.Request) -> web.Response:
        body = await request.json()
        self.calls += 1
        await asyncio.sleep(0.01)
        passes = self.passes[body["model"]][int(body["messages"][-1]["content"])]
        return completion("yes" if passes else "no", body["model"])


def price_of(model: str) -> int | None:
    return int(size[1] or 1) * int(size[2]) if (size := SIZE.search(model)) else None


def main(select: str, path: str, rounds: str = "10") -> None:
    replay, shares = Replay(path), []
    models = [model for model in replay.passes if select == "best" or price_of(model)]
    cases = [{"input": str(number)} for number in range(replay.cases)]
    with serving(replay.reply) as endpoint:
        for seed in range(int(rounds)):
            drawn = random.Random(seed).sample(models, MODELS)
            if select == "cheapest":  # the dearest is the one to replace
                drawn.sort(key=price_of, reverse=True)
            chat = {"type": "chat", "endpoint": endpoint}
            prices = {
                model: dict.fromkeys(("input", "output"), price_of(model) or 1) for model in drawn
            }
            targets = {model: chat | {"model": model, "price": prices[model]} for model in drawn}
            settings, before = {"concurrency": CONCURRENCY, "seed": seed}, replay.calls
            with scratch() as folder:
                checks, gate = [{"type": "equals", "text": "yes"}], {"select": select}
                write_suite(folder, cases, targets, checks, gate=gate, settings=settings)
                outcome = seatrial(folder, "run", "suite.yaml", "--early-stop")
            shares.append((replay.calls - before) / MODELS / replay.cases)
            best = max(drawn[1:], key=lambda model: replay.passes[model].sum())
            print(
                f"Against {drawn[0]}: {replay.calls - before:,} calls, {outcome['verdict']}, "
                f"chose {outcome.get(select)}; the best is {best}",
                flush=True,
            )
    print(f"Mean: {statistics.mean(shares):.1%} of a whole run's calls")


if __name__ == "__main__":
    main(*sys.argv[1:])
