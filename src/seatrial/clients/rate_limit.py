"""What one server's replies teach: how fast it can be asked, and whether it refuses everything."""

import time
from collections import defaultdict, deque

# Tuned on simulated token buckets and fixed and sliding windows; benchmarks/faults.py checks them.
WINDOW_S = 1.0
LEAST_REJECTIONS = 5
REJECTED_SHARE = 0.10
SLOWEST_RATE = 1.0
SHARED_PAUSE_FROM_S = 1.5


class RateLimiter:
    """Runs unpaced until the server rejects a good share of calls, then keeps to the rate that it
    accepts. When the rejections stop it probes upwards: fast at first, gently once it knows."""

    def __init__(self) -> None:
        self.started = 0
        self.successes = 0
        self.rate: float | None = None  # calls a second
        self.mean_output_tokens = 0.0
        self._refused: defaultdict[str, set[int]] = defaultdict(set)
        self._accepted: deque[float] = deque()
        self._rejected: deque[float] = deque()
        self._met_limit = False
        self._rejected_at = self._pressed_since = 0.0
        self._first_call = self._adjusted_at = self._free_at = self._paused_until = 0.0

    def wait_for_turn(self) -> float:
        """Zero, and the turn is taken; or else the seconds after which to ask again."""
        now = time.monotonic()
        self._first_call = self._first_call or now
        if (wait := max(self._free_at, self._paused_until) - now) > 0:
            return wait
        if self.rate:  # a late wake-up is made up for, so that timer slack costs no throughput
            self._free_at = max(self._free_at, now - 0.05) + 1 / self.rate
        return 0.0

    def succeeded(self, output_tokens: int | None) -> None:
        self.successes += 1
        self.mean_output_tokens += ((output_tokens or 0) - self.mean_output_tokens) / self.successes
        now = self._record(self._accepted)
        if self.rate:
            calm_s = now - self._rejected_at
            searching, creeping = (3.0 if calm_s > 0.3 else 1.02), min(1.02 + (calm_s / 8) ** 2, 2)
            self.rate *= (creeping if self._met_limit else searching) ** min(
                now - self._adjusted_at, 0.5
            )
            self.rate, self._adjusted_at = min(self.rate, 1e6), now

    def throttled(self, asked_wait_s: float) -> None:
        now = self._rejected_at = self._record(self._rejected)
        if asked_wait_s >= SHARED_PAUSE_FROM_S:
            self._paused_until = max(self._paused_until, now + asked_wait_s)
        rejected, accepted = len(self._rejected), len(self._accepted)
        if accepted and rejected >= max(LEAST_REJECTIONS, REJECTED_SHARE * (rejected + accepted)):
            self._pressed_since = self._pressed_since or now
            self._met_limit = now - self._pressed_since > WINDOW_S / 2
            observed = accepted / min(max(now - self._first_call, 0.25), WINDOW_S)
            if self.rate and self._met_limit:  # a burst is not a higher limit
                observed = min(observed, self.rate)
            self.rate = max(observed, 0.9 * (self.rate or 0), SLOWEST_RATE)
            self._adjusted_at = now
        elif self.rate:
            self.rate = max(0.97 * self.rate, SLOWEST_RATE)

    def refused(self, number: int, why: str = "") -> int:
        """How many calls in a row, in the order that they started, were refused for this reason.

        Errors come back sooner than answers, so the order of arrival would overcount.
        """
        refused = self._refused[why]
        refused.add(number)
        first = last = number
        while first - 1 in refused:
            first -= 1
        while last + 1 in refused:
            last += 1
        return last - first + 1

    def _record(self, times: deque[float]) -> float:
        times.append(now := time.monotonic())
        for recent in (self._accepted, self._rejected):
            while recent and recent[0] < now - WINDOW_S:
                recent.popleft()
        return now
