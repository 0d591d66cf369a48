"""How much of a harmless candidate's chance of Ship the conditions take.

python benchmarks/harmless.py: simulated versions of equal skill.
python benchmarks/harmless.py FILE SLICE CASES COLUMN...: every ordered pair of these columns of
real scores, on a seeded sample of that many cases, with the column SLICE (or "") as slices.
"""

import itertools
import json
import os
import sys
import tempfile
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from harness import write_suite
from judges import controls_met
from scipy.optimize import linprog
from scipy.stats import binom, multinomial

from seatrial.core.outcome import ACCEPTABLE, Verdict
from seatrial.core.workspace import Workspace
from seatrial.pipeline.compare.candidate import assess
from seatrial.pipeline.compare.objections.cases import is_suspect
from seatrial.pipeline.evaluate import try_suite
from seatrial.pipeline.request import RunRequest
from seatrial.stats.agreement import shrinkage
from seatrial.stats.paired import Differences
from seatrial.stats.verdict import DEFAULT_MARGIN, Rule
from seatrial.suites.gate import Gate

CASES, VERSIONS, SUITES = 500, 6, 5
NOISES = (0, 0.02, 0.05, 0.1, 0.2)  # the share of cases that differ by chance
JUDGED_TRIALS = 10_000
SHAPES = {  # real cases, and the gate
    "Ten slices of 6 and ten of 44, and 2% blank answers": (CASES, {"slices": "topic"}),
    "Clusters of 1 to 20 cases": (CASES, {"cluster": "customer"}),
    "100 of the cases real": (100, {}),
    "60 of the cases real": (60, {}),
}


def tally(
    rows: Iterable[Any], names: Sequence[str], gate: dict[str, Any], check: Any
) -> Counter[str]:
    """Of all ordered pairs: how many the gate ships, and what withholds any of those."""
    counts: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["SEATRIAL_HOME"] = f"{folder}/home"
        workspace = Workspace.current()
        targets = {name: {"type": "recorded", "output": name} for name in names}
        write_suite(Path(folder), rows, targets, [check], gate=gate)
        runs = try_suite(workspace, RunRequest(suite=f"{folder}/suite.yaml")).runs
        lenient = Gate.model_validate(gate | {"accept": ACCEPTABLE})
        for baseline, candidate in itertools.permutations(runs, 2):
            judged = assess(workspace, baseline, candidate, lenient, 1)
            counts["pairs"] += 1
            if judged.verdict is Verdict.SHIP:
                counts.update(["ship", *(missed.condition for missed in judged.accepted[:1])])
    return counts


def simulated(real: int, seed: int) -> Iterable[dict[str, Any]]:
    """Two versions differ on about one case in ten."""
    draw = np.random.default_rng(seed)
    chances = draw.choice([0.0, 0.5, 1.0], CASES, p=[0.1, 0.16, 0.74])
    customers = np.repeat(np.arange(CASES), draw.choice([1, 3, 20], CASES, p=[0.85, 0.12, 0.03]))
    for i, chance in enumerate(chances):
        answers = np.where(draw.random(VERSIONS) < chance, "yes", "no")
        answers = np.where(
            draw.random(VERSIONS) < 0.02 * (chance > 0) * (real == CASES), "", answers
        )
        yield {
            "row_key": str(i),
            "expected": "yes",
            "synthetic": i >= real,
            "topic": i // 6 if i < 60 else 10 + i % 10,
            "customer": int(customers[i]),
            **{f"v{n}": str(answer) for n, answer in enumerate(answers)},
        }


def real_cases(real: int) -> None:
    """Enumerated over every count of gains and losses among the real cases."""
    most = min(real, real // 2 + 15)
    pairs = [(g, b) for g in range(most // 2 + 5) for b in range(most + 1) if g + b <= real]
    rule, counts = Gate().plain_rule, [(g, b, real - g - b) for g, b in pairs]
    parts = (Differences.pass_fail(g, b, real) for g, b in pairs)
    missed = np.array([is_suspect(part, -DEFAULT_MARGIN, rule) for part in parts])

    def chances(noise: float, drop: float) -> np.ndarray:
        return multinomial.pmf(counts, real, [noise / 2, noise / 2 + drop, 1 - noise - drop])

    drops = [chances(noise, 0.2) for noise in NOISES]
    for noise in NOISES:
        equal, worse = chances(noise, 0), chances(noise, 0.2)
        # No rule can know the noise. This one may toss a coin, so none does better.
        best = equal.sum() + linprog(-equal, drops, [0.025] * len(drops), bounds=(0, 1)).fun
        print(
            f"{real} real cases, {noise:.0%} differ: withholds {equal @ missed:.1%} if equal; "
            f"passes {chances(noise, 0.1) @ ~missed:.1%} if 10 points worse, "
            f"{worse @ ~missed:.1%} if 20 "
            f"(any rule that passes 2.5% of those withholds {best:.1%})"
        )


def chance_of_ship(cases: int, gain: float, loss: float, margin: float) -> float:
    """Enumerated over the number of cases that differ."""
    rule, differing = Rule(margin), binom(cases, gain + loss)

    def least_gains(k: int) -> int:
        def ships(gains: int) -> bool:
            return rule.clears_bar(Differences.pass_fail(gains, k - gains, cases))

        return bisect_left(range(k + 1), True, key=ships)

    counts = np.arange(differing.ppf(1e-5), differing.isf(1e-5) + 1, dtype=int)
    least = np.array([least_gains(k) for k in counts])
    return float(differing.pmf(counts) @ binom.sf(least - 1, counts, gain / (gain + loss)))


def unqualified_judge(right: float) -> None:
    """What its controls cost, beside what any judge that errs so often must."""
    trials = (controls_met([right] * 8) for _ in range(JUDGED_TRIALS))
    factors = [shrinkage(tallies) for is_blocked, tallies in trials if not is_blocked]
    grid = np.linspace(0.5, 1, 26)
    changes = {"equal": (0.05, 0.05), "5 points worse": (0.04, 0.09)}
    for cases, (name, true) in itertools.product((300, 500, 1000, 2000), changes.items()):
        slips = (1 - sum(true)) * right * (1 - right)
        gain, loss = (a * right**2 + b * (1 - right) ** 2 + slips for a, b in (true, true[::-1]))
        ships = [chance_of_ship(cases, gain, loss, DEFAULT_MARGIN * factor) for factor in grid]
        print(
            f"A {right:.0%} judge, {cases} cases, {name}: ships {ships[-1]:.1%} at the plain "
            f"margin, {np.interp(2 * right - 1, grid, ships):.1%} if its J were known, "
            f"{np.interp(factors, grid, ships).sum() / JUDGED_TRIALS:.1%} by its controls"
        )


def report(name: str, counts: Counter[str]) -> None:
    pairs, ships = counts.pop("pairs"), counts.pop("ship", 0)
    lost = f"{counts.total() / pairs * 100:.1f} points lost {json.dumps(counts)}"
    print(f"{name}: the gate ships {ships} of {pairs} pairs; {lost}", flush=True)


if __name__ == "__main__":
    if sys.argv[1:]:
        file, column, cases, *names = sys.argv[1:]
        table = pl.read_csv(file, columns=[*filter(None, [column]), *names])
        sample = table.sample(min(int(cases), len(table)), seed=0).with_row_index("row_key")
        gate = {"slices": column} if column else {}
        report(file, tally(sample.to_dicts(), names, gate, {"type": "score"}))
        sys.exit()
    for real in (30, 40, 50, 60, 100, 300):
        real_cases(real)
    unqualified_judge(0.95)
    for name, (real, gate) in SHAPES.items():
        versions = [f"v{n}" for n in range(VERSIONS)]
        each = (
            tally(simulated(real, s), versions, gate, {"type": "equals"}) for s in range(SUITES)
        )
        report(name, sum(each, Counter()))
