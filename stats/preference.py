"""A judge's choices between two answers, each asked in both orders."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from msgspec import Struct

from seatrial.core.qualification import Interval
from seatrial.stats.paired import Differences
from seatrial.stats.rates import z_for


class Preference(Struct, frozen=True, kw_only=True):
    """A win or a loss is the candidate's, and holds in both orders."""

    name: str  # "all", or a slice's value
    cases: int
    wins: int
    losses: int
    ties: int  # the judge said so in at least one order
    flips: int  # it chose the same place in both orders
    errors: int
    identical: int  # ties that needed no call
    preference: float | None  # from -1, always the baseline, to 1
    interval: Interval | None  # holds whichever way the errors would have gone
    order_agreement: float | None  # of the pairs that the judge was asked about
    position_bias: float | None  # from -1, always the second shown, to 1
    position_bias_interval: Interval | None
    accuracy: float | None  # against labels, over both orders


class PairChoice(Struct, frozen=True, kw_only=True):
    row_key: str
    choices: tuple[str, str]  # with the baseline shown first, then second
    reasons: tuple[str, str]


class Pairwise(Struct, frozen=True, kw_only=True):
    summary: str = ""
    id: str
    baseline: str
    candidate: str
    judge: str
    overall: Preference
    slices: tuple[Preference, ...]
    unpaired: int  # cases that lack an answer on a side, or were beyond the budget
    stopped: str | None
    cost_usd: float | None
    pairs: tuple[PairChoice, ...]
    report: str | None = None
    created_at: datetime


class Votes(NamedTuple):
    """1 is for the candidate, -1 for the baseline, 0 a tie and None an error."""

    baseline_first: int | None
    candidate_first: int | None
    label: int | None = None
    identical: bool = False


def preference(name: str, votes: Sequence[Votes]) -> Preference:
    z = z_for(0.95)
    both = [(a, b, same) for a, b, _, same in votes if a is not None and b is not None]
    orders = [(a, b) for a, b, _ in both]
    asked = [(a, b) for a, b, same in both if not same]
    bias = Differences.of([(b - a) / 2 for a, b in asked])
    labelled = [vote == v.label for v in votes if v.label is not None for vote in v[:2]]

    def filled(unknown: int) -> tuple[float, float]:
        means = [sum(unknown if vote is None else vote for vote in v[:2]) / 2 for v in votes]
        return Differences.of(means).interval(z)

    questions = sum(not v.identical for v in votes)
    return Preference(
        name=name,
        cases=len(votes),
        wins=orders.count((1, 1)),
        losses=orders.count((-1, -1)),
        ties=sum(0 in pair for pair in orders),
        flips=sum(a * b < 0 for a, b in orders),
        errors=len(votes) - len(both),
        identical=len(votes) - questions,
        preference=sum(a + b for a, b in orders) / 2 / len(orders) if orders else None,
        interval=(filled(-1)[0], filled(1)[1]) if orders else None,
        order_agreement=sum(a == b for a, b in asked) / questions if questions else None,
        position_bias=bias.mean if asked else None,
        position_bias_interval=bias.interval(z) if asked else None,
        accuracy=sum(labelled) / len(labelled) if labelled else None,
    )
