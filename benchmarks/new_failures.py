"""How often no_new_failures blocks, with both sides live and with a stored baseline.

python benchmarks/new_failures.py [TRIALS]. The tries are simulated; the tests are those of stats/.
"""

import sys

import numpy as np
from numpy.typing import NDArray

from seatrial.core.outcome import Verdict
from seatrial.pipeline.compare.new_failures import CONFIRMATIONS, ROUNDS
from seatrial.stats.exact import ONE_SIDED, stratified_test
from seatrial.stats.paired import Differences
from seatrial.suites.gate import Gate

RULE = Gate().plain_rule
Chances = NDArray[np.float64]
DRAW = np.random.default_rng(0)
# The baseline's tries, the candidate's, and whether the baseline can be asked again.
SETTINGS = {
    "Live": (1, 1, True),
    "Live, five repeats": (5, 5, True),
    "Stored": (1, 1, False),
    "Stored with three repeats": (3, 1, False),
}


def flaky(cases: int, low: float, high: float) -> tuple[Chances, Chances]:
    chances = np.concatenate([DRAW.uniform(low, high, cases), np.ones(40 - cases)])
    return chances, chances


CHANGES = {
    "Harmless; 4 of 40 cases pass 30 to 90% of the time": lambda: flaky(4, 0.3, 0.9),
    "Harmless; 10 such cases": lambda: flaky(10, 0.3, 0.9),
    "Harmless; 4 pass 5 to 95% of the time": lambda: flaky(4, 0.05, 0.95),
    "One hard break in 40": lambda: (np.ones(40), (np.arange(40) > 0) * 1.0),
    "100% to 50% on 20 cases": lambda: (np.ones(20), np.full(20, 0.5)),
    "100% to 80% on 40 cases": lambda: (np.ones(40), np.full(40, 0.8)),
}


def is_blocked(old: Chances, new: Chances, old_tries: int, new_tries: int, live: bool) -> bool:
    before, after = DRAW.binomial(old_tries, old), DRAW.binomial(new_tries, new)
    changes = (after / new_tries - before / old_tries).round(12)
    if RULE.decide(Differences.of(changes)) is Verdict.DONT_SHIP:
        return True
    broke = changes < 0
    fresh, last = DRAW.binomial(CONFIRMATIONS, new), DRAW.binomial(ROUNDS - 1, new)
    if (broke & (after + fresh + last == 0)).any():
        return True
    if live:
        before, after = DRAW.binomial(CONFIRMATIONS, old)[broke], fresh[broke]
        old_tries = new_tries = CONFIRMATIONS
    strata = np.stack([before, old_tries - before, after, new_tries - after], axis=1)
    return stratified_test(strata.tolist()) <= ONE_SIDED


if __name__ == "__main__":
    trials = int(sys.argv[1]) if sys.argv[1:] else 3000
    print(f"| Blocked | {' | '.join(SETTINGS)} |\n|---{'|---' * len(SETTINGS)}|")
    for name, chances in CHANGES.items():
        counts = (sum(is_blocked(*chances(), *s) for _ in range(trials)) for s in SETTINGS.values())
        print(f"| {name} | {' | '.join(f'{count / trials:.1%}' for count in counts)} |")
