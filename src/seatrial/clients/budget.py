"""Hard caps on calls and cost. A call books the most that it can cost before it starts."""

import asyncio
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from seatrial.core.settings import Settings
from seatrial.core.util.text import counted
from seatrial.store.ledger.ledger import Ledger


@dataclass(frozen=True, slots=True)
class Meter:
    """A call with a meter counts against caps and rate limits. The functions run only for those."""

    route: str  # who serves it: calls on one route are throttled, and refused, together
    most_usd: Callable[[], float | None] = lambda: None
    tokens: Callable[[], int] = lambda: 0  # an estimate
    is_users_own: bool = False  # and so its failures are evidence, and part of its latency
    advice: str = ""  # for when the most that it can cost does not fit under the cap


class CapReached(Exception):
    pass


class Budget:
    def __init__(self, ledger: Ledger, budget_id: str, settings: Settings) -> None:
        self._ledger, self._budget_id = ledger, budget_id
        self._max_calls = math.inf if settings.max_calls is None else settings.max_calls
        self._max_usd = math.inf if settings.max_cost is None else settings.max_cost
        self._allow_unpriced = settings.allow_unpriced
        self._in_flight: Counter[str] = Counter()
        self._dearest: dict[str, float] = {}
        self._settled = asyncio.Event()

    async def reserve(self, meter: Meter) -> float:
        """Waits while calls in flight may yet free enough. Returns what it booked."""
        while True:
            usd = self._most(meter)
            # A route's first call goes alone, in case its server counts in its own way.
            may_start = not (
                usd and self._in_flight[meter.route] and meter.route not in self._dearest
            )
            if may_start and self._ledger.reserve(
                self._budget_id, usd, self._max_calls, self._max_usd
            ):
                self._in_flight[meter.route] += 1
                return usd
            calls, spent = self._ledger.spent(self._budget_id)
            if calls >= self._max_calls:
                raise CapReached(f"it reached its cap of {counted(calls, 'call')}")
            if not self._in_flight.total():
                raise CapReached(
                    f"it has spent up to ${spent:.4f}, and the next call could cost ${usd:.4f}, "
                    f"which would pass its cap of ${self._max_usd:g}"
                    + (meter.advice and f". {meter.advice}")
                )
            await self._settled.wait()

    def settle(self, meter: Meter, booked: float, usd: float | None) -> None:
        """A call whose cost is unknown keeps all that it booked."""
        self._in_flight[meter.route] -= 1
        self._dearest[meter.route] = max(self._dearest.get(meter.route, 0.0), usd or 0.0)
        self._settled.set()
        self._settled = asyncio.Event()
        if usd is not None and usd != booked:
            self._ledger.refund(self._budget_id, booked - usd)

    def _most(self, meter: Meter) -> float:
        if self._max_usd == math.inf:
            return 0.0
        if (usd := meter.most_usd()) is None:
            if self._allow_unpriced:
                return 0.0
            raise CapReached(f"nothing bounds the cost of a call to {meter.route}")
        return max(usd, self._dearest.get(meter.route, 0.0))
