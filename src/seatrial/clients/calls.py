"""Every paid call goes through here: capped, paced, timed, retried, redacted, never made twice."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable, Iterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Protocol, Self, TypeVar, cast

import msgspec

from seatrial.clients import loop
from seatrial.clients.budget import Budget, CapReached, Meter
from seatrial.clients.rate_limit import RateLimiter
from seatrial.clients.retry import (
    LONGEST_WAIT_S,
    asked_wait,
    cause_of,
    is_fatal,
    lasting_complaint,
    may_be_billed,
    wait_before,
    was_turned_away,
    worth_retrying,
)
from seatrial.core.cost import UNKNOWN_COST
from seatrial.core.errors import CallFailed, SeatrialError, Stopped, TargetCrashed
from seatrial.core.progress import Progress
from seatrial.core.run import RunStatus, Stop
from seatrial.core.settings import Settings
from seatrial.core.util.fingerprint import fingerprint
from seatrial.core.util.redaction import redact
from seatrial.core.workspace import Workspace
from seatrial.store.ledger import entries
from seatrial.store.ledger.entries import FailedTry
from seatrial.store.ledger.ledger import Ledger, Step

FATAL_IN_A_ROW = 5
SAME_COMPLAINT_IN_A_ROW = 20
FORGIVEN_THROTTLES = 20
REPLIES_PER_COMMIT = 100
STOP_POLL_S = 0.2
LONGEST_UNTIMED_S = 300.0
HELD_UP = "held up by another call"
WRONG_ADDRESS = (
    "\nCheck the model's name and the address; an endpoint usually ends in /v1. "
    "After an edit to the suite, run it afresh: a resume keeps the old ones."
)


class Timed(Protocol):
    @property
    def latency_s(self) -> float | None: ...


T = TypeVar("T")
R = TypeVar("R", bound=Timed)
Send = Callable[[], Awaitable[R]]
_UNDER_WAY: ContextVar[tuple[asyncio.Timeout, list[FailedTry]]] = ContextVar("under_way")


@contextmanager
def untimed(*, was_held_up: bool = False) -> Iterator[None]:
    """No part of the call's timeout or latency. Nor is its last try, if another call spoilt it."""
    limit, tries = _UNDER_WAY.get((None, list[FailedTry]()))
    if was_held_up and tries:
        tries[-1] = FailedTry(HELD_UP, 0.0, tries[-1].may_be_billed)
    deadline, since = limit and not limit.expired() and limit.when(), time.perf_counter()
    if limit and deadline:
        limit.reschedule(deadline + LONGEST_UNTIMED_S)
    yield
    if limit and deadline:
        limit.reschedule(deadline + time.perf_counter() - since)


class Caller:
    """What the calls of one trial share inside one process.

    Caps, rate limits and the stop flag are kept in the ledger under `budget_id`, the trial's ID.
    """

    def __init__(
        self, workspace: Workspace, settings: Settings, progress: Progress, budget_id: str = ""
    ) -> None:
        self.workspace = workspace
        self.settings = settings
        self.progress = progress
        self.ledger = Ledger(workspace)
        self.budget_id = budget_id or fingerprint(time.time_ns())
        self.fatal_in_a_row = FATAL_IN_A_ROW
        self.with_secrets: set[tuple[str, str, int]] = set()  # attempts whose replies held one
        # By run: the files that its target's code has opened, and those that its evaluators' has.
        self.opened: defaultdict[str, set[tuple[str, int]]] = defaultdict(set)
        self.opened_to_grade: defaultdict[str, set[tuple[str, int]]] = defaultdict(set)
        self._stop: Stop | None = None
        self._polled_at = 0.0
        is_capped = settings.max_calls is not None or settings.max_cost is not None
        self._budget = Budget(self.ledger, self.budget_id, settings) if is_capped else None
        self._unkept: dict[Step, str] = {}
        self._unrecorded: list[float] = []
        self._limiters: defaultdict[str, RateLimiter] = defaultdict(RateLimiter)
        self._resources: dict[Hashable, asyncio.Future[Any]] = {}
        self._memos: dict[str, Any] = {}
        self._cleanup = AsyncExitStack()

    @property
    def stopped(self) -> Stop | None:
        """Why no new call may start, whichever process decided it."""
        if self._stop is None and time.monotonic() - self._polled_at > STOP_POLL_S:
            self._polled_at = time.monotonic()
            if asked := self.ledger.entry(self.budget_id).stop:
                self._stop = msgspec.json.decode(asked, type=Stop)
        return self._stop

    def stop(self, stop: Stop) -> None:
        """The first reason stands."""
        self._stop = self._stop or stop

    async def shared(
        self, key: Hashable, opener: Callable[[], AbstractAsyncContextManager[T]]
    ) -> T:
        """A resource, such as a connection pool, opened on first use and closed with the trial."""
        if key not in self._resources:
            opening = self._cleanup.enter_async_context(opener())
            self._resources[key] = asyncio.ensure_future(opening)
        resource: asyncio.Future[T] = self._resources[key]
        return resource.result() if resource.done() else await asyncio.shield(resource)

    def memo(self, name: str, empty: Callable[[], T]) -> T:
        """A set or a dict in which the trial's calls keep what they learn."""
        return cast(T, self._memos.setdefault(name, empty()))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """From outside the event loop."""
        loop.submit(self.close()).result()

    async def close(self) -> None:
        await self._cleanup.aclose()
        self._record_spending()
        self.ledger.close()

    async def pay(
        self,
        step: Step,
        send: Send[R],
        kind: type[R],
        meter: Meter | None = None,
        retries: list[str] | None = None,
    ) -> R:
        """Adds to `retries` why each was needed, whichever process made it."""
        tries: list[FailedTry] = []
        try:
            return await self._through_ledger(
                step, lambda: self._with_retries(step, send, meter, tries), kind, tries
            )
        finally:
            if retries is not None:
                retries += [failed.why for failed in tries]

    async def once(self, step: Step, send: Send[R], kind: type[R]) -> R:
        async def announced() -> R:
            await self._sleep(0)
            self.ledger.keep_reply(step, entries.UNFINISHED)
            return await self._timed(send, [])

        return await self._through_ledger(step, announced, kind, [])

    async def _through_ledger(
        self, step: Step, call: Send[R], kind: type[R], tries: list[FailedTry]
    ) -> R:
        try:
            tries[:], entry = entries.split_tries(self.ledger.reply(step) or "")
            if not entry:
                try:
                    entry = entries.entry_for(await call())
                except (CallFailed, TargetCrashed) as failure:
                    if isinstance(failure, CallFailed) and was_turned_away(failure):
                        raise  # it cost nothing, and once the key is right it should be asked again
                    entry = entries.entry_for(failure)
                await self._keep(step, entries.with_tries(tries, entry))
        except SeatrialError as error:  # such as a full disk: pay for nothing that cannot be kept
            self.stop(Stop(RunStatus.INTERRUPTED, str(error), is_fatal=True))
            raise
        if entries.held_secret(entry):
            self.with_secrets.add(step[:3])
        return entries.replay(entry, kind)

    async def _keep(self, step: Step, entry: str) -> None:
        """One commit holds the replies of this turn of the loop, and none is used before it."""
        self._unkept[step] = entry
        try:
            if len(self._unkept) < REPLIES_PER_COMMIT:
                await asyncio.sleep(0)
        finally:
            if step in self._unkept:
                self.ledger.keep_replies(self._unkept)
                self._unkept.clear()

    async def _with_retries(
        self, step: Step, send: Send[R], meter: Meter | None, tries: list[FailedTry]
    ) -> R:
        retries = forgiven = 0
        limiter = self._limiters[meter.route] if meter else RateLimiter()
        successes = limiter.successes
        sent_at = 0.0

        def marked() -> Awaitable[R]:
            nonlocal sent_at
            sent_at = time.perf_counter()
            return self._timed(send, tries)

        while True:
            try:
                await self._sleep(0)
                call = self._metered(marked, meter, limiter) if meter else marked()
                return _after(tries, await call, meter)
            except CallFailed as failure:
                if not self.settings.retries or not worth_retrying(failure):
                    raise
                # While a busy server is answering other calls, a 429 is only a place in its queue.
                is_queued = failure.status == 429 and limiter.rate and limiter.successes > successes
                successes = limiter.successes
                if is_queued and forgiven < FORGIVEN_THROTTLES:
                    forgiven += 1
                elif (retries := retries + 1) > self.settings.retries:
                    raise
                seconds = time.perf_counter() - sent_at
                tries.append(FailedTry(cause_of(failure), seconds, may_be_billed(failure)))
                self.ledger.keep_reply(step, entries.with_tries(tries))
                wait = wait_before(max(retries - 1, 0), failure)
                self.progress.retrying(cause_of(failure), wait)
                await self._sleep(wait)

    async def _metered(self, send: Send[R], meter: Meter, limiter: RateLimiter) -> R:
        await self._wait_for_turn(meter, limiter)
        booked, usd = await self._reserve(meter), None
        number = limiter.started = limiter.started + 1
        try:
            if self.stopped and self.stopped.status is not RunStatus.CAPPED:
                usd = 0.0
                raise Stopped
            reply: Any = await send()
            usd = reply.cost.usd if hasattr(reply, "cost") else None
            limiter.succeeded(reply.usage.output_tokens if hasattr(reply, "usage") else None)
        except CallFailed as failure:
            usd = None if may_be_billed(failure) else 0.0
            if _refuses_all(failure, meter, limiter, number, self.fatal_in_a_row):
                hint = WRONG_ADDRESS if failure.status == 404 else ""
                why = redact(f"{meter.route} refuses every call. {failure}{hint}")
                self.stop(Stop(RunStatus.INTERRUPTED, why, is_fatal=True))
            elif failure.status == 429 and not is_fatal(failure):
                limiter.throttled(min(asked_wait(failure) or 0.0, LONGEST_WAIT_S))
            raise
        finally:
            if self._budget:
                self._budget.settle(meter, booked, usd)
            else:
                if not self._unrecorded:  # one write for all that end in this turn of the loop
                    asyncio.get_running_loop().call_soon(self._record_spending)
                self._unrecorded.append(usd or 0.0)
        metered: R = reply
        return metered

    def _record_spending(self) -> None:
        if costs := self._unrecorded:
            self._unrecorded = []
            with suppress(SeatrialError):  # the replies matter more, and their writes will say
                self.ledger.record(self.budget_id, len(costs), sum(costs))

    async def _wait_for_turn(self, meter: Meter, limiter: RateLimiter) -> None:
        if per_minute := self.settings.requests_per_minute:
            await self._sleep(self.ledger.take_turn(f"{self.budget_id} requests", 60 / per_minute))
        if per_minute := self.settings.tokens_per_minute:
            seconds = 60 * (meter.tokens() + limiter.mean_output_tokens) / per_minute
            await self._sleep(self.ledger.take_turn(f"{self.budget_id} tokens", seconds))
        while wait := limiter.wait_for_turn():
            await self._sleep(wait)

    async def _reserve(self, meter: Meter) -> float:
        try:
            return await self._budget.reserve(meter) if self._budget else 0.0
        except CapReached as cap:
            self.stop(Stop(RunStatus.CAPPED, redact(str(cap))))
            raise Stopped from None

    async def _sleep(self, seconds: float) -> None:
        """Raises Stopped as soon as the trial stops."""
        until = time.monotonic() + seconds
        while not self.stopped:
            if (left := until - time.monotonic()) <= 0:
                return
            await asyncio.sleep(min(left, STOP_POLL_S))
        raise Stopped

    async def _timed(self, send: Send[R], tries: list[FailedTry]) -> R:
        limit = asyncio.timeout(self.settings.timeout)
        token = _UNDER_WAY.set((limit, tries))
        started = time.perf_counter() - (limit.when() or 0)  # so it moves with the deadline
        try:
            async with limit:
                reply: Any = await send()
        except TimeoutError:
            raise CallFailed(f"no reply within {self.settings.timeout:g} s") from None
        finally:
            _UNDER_WAY.reset(token)
        seconds = max(time.perf_counter() - started - (limit.when() or 0), 0.0)
        return cast(R, msgspec.structs.replace(reply, latency_s=seconds))


def _refuses_all(
    failure: CallFailed, meter: Meter, limiter: RateLimiter, number: int, fatal_in_a_row: int
) -> bool:
    if is_fatal(failure):
        return limiter.refused(number) >= fatal_in_a_row
    if not meter.is_users_own and (complaint := lasting_complaint(failure)):
        return limiter.refused(number, complaint) >= SAME_COMPLAINT_IN_A_ROW
    return False


def _after(tries: list[FailedTry], reply: R, meter: Meter | None) -> R:
    """The reply, with what the failed tries before it add."""
    whole: Any = reply
    if tries and meter and meter.is_users_own:
        lost_s = sum(failed.seconds for failed in tries)
        whole = msgspec.structs.replace(whole, latency_s=whole.latency_s + lost_s)
    if any(failed.may_be_billed for failed in tries) and getattr(whole, "cost", UNKNOWN_COST).usd:
        whole = msgspec.structs.replace(whole, cost=whole.cost.at_least())
    return cast(R, whole)


@dataclass(slots=True)
class Attempt:
    """One repeat of one case in one run: what a target or an evaluator makes its calls with."""

    caller: Caller
    run_id: str
    target: str
    row_key: str
    repeat: int = 0
    retries: list[str] = field(default_factory=list)  # why each so far was needed

    @property
    def session_id(self) -> str:
        return fingerprint([self.run_id, self.row_key, self.repeat])

    @property
    def met_a_secret(self) -> bool:
        return (self.run_id, self.row_key, self.repeat) in self.caller.with_secrets

    def step(self, name: str) -> Step:
        return Step(self.run_id, self.row_key, self.repeat, name)

    async def pay(self, name: str, send: Send[R], kind: type[R], meter: Meter | None = None) -> R:
        """The reply to the call named `name`: a struct with `latency_s`, which is filled in.

        `send` makes one request and raises CallFailed. It is not called if its outcome is known.
        """
        return await self.caller.pay(self.step(name), send, kind, meter, self.retries)

    async def once(self, name: str, send: Send[R], kind: type[R]) -> R:
        """As `pay`, for a side effect: never retried, and a CaseError if it may have happened."""
        return await self.caller.once(self.step(name), send, kind)
