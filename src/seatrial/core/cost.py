"""Money and tokens. Unknown is None, never zero."""

from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple

UNKNOWN = "unknown"


class Basis(StrEnum):
    """Where an amount comes from, the least certain first."""

    UNKNOWN = "unknown"
    LOWER_BOUND = "lower_bound"  # a try that got no answer may have been billed too
    PRICE_TABLE = "price_table"
    DECLARED = "declared"
    PROVIDER = "provider"
    NO_CALL = "no_call"


class Cost(Struct, frozen=True, gc=False):
    usd: float | None = None
    basis: Basis = Basis.UNKNOWN

    def __add__(self, other: "Cost") -> "Cost":
        if self.usd is None or other.usd is None:
            return UNKNOWN_COST
        return Cost(self.usd + other.usd, weakest([self.basis, other.basis]))

    def at_least(self) -> "Cost":
        return self if self.usd is None else Cost(self.usd, Basis.LOWER_BOUND)


UNKNOWN_COST = Cost()
NO_COST = Cost(0.0, Basis.NO_CALL)


def total(parts: Iterable[float | None]) -> Any:
    """One unknown part makes the whole unknown."""
    given = list(parts)
    return None if None in given else sum(part for part in given if part is not None)


def total_usd(amounts: Iterable[float | None]) -> float | None:
    usd: float | None = total([0.0, *amounts])
    return usd


def weakest(bases: Iterable[str]) -> Basis:
    present = set(bases)
    return next((basis for basis in Basis if basis in present), Basis.UNKNOWN)


class Usage(Struct, frozen=True, gc=False):
    """Cached tokens are part of the input, and reasoning tokens part of the output."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    reasoning_tokens: int | None = None


def total_usage(usages: Sequence[Usage]) -> Usage:
    return Usage(*map(total, zip(*map(astuple, usages), strict=True)))


def dollars(usd: float | None, basis: Basis | None = None) -> str:
    if usd is None:
        return UNKNOWN
    if basis is Basis.LOWER_BOUND:
        return f"at least {dollars(usd)}"
    return f"${usd:,.2f}" if usd == 0 or usd >= 0.1 else f"${usd:.6f}".rstrip("0").ljust(5, "0")
