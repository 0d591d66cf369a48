"""How far a trial has got, for whoever is watching."""

import json
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from seatrial.core.case import Case
from seatrial.core.cost import Basis, Cost
from seatrial.core.result import Result, Status
from seatrial.core.util.redaction import redacted_excerpt
from seatrial.core.util.text import as_text

SETBACKS_KEPT = 100


@dataclass(frozen=True)
class Setback:
    target: str
    row_key: str
    status: Status
    reason: str
    input: Any = ""  # of a conversation, its last turn


@dataclass
class Progress:
    """Counts answers: one for each case, target and repeat."""

    total: int = 0
    passed: int = 0
    failed: int = 0
    errors: int = 0
    retries: int = 0
    retry_cause: str = ""
    retry_at: float = 0.0  # when the longest wait ends
    known_cost_usd: float = 0.0
    unknown_costs: int = 0
    flow_run: str = ""  # the ID of Prefect's, if it is one
    setbacks: deque[Setback] = field(default_factory=lambda: deque(maxlen=SETBACKS_KEPT))

    @property
    def done(self) -> int:
        return self.passed + self.failed + self.errors

    def counts(self) -> dict[str, float]:
        return {name: value for name, value in vars(self).items() if isinstance(value, int | float)}

    def as_json(self, setbacks: int = 0) -> str:
        """With that many of the latest setbacks. They may quote a case, so none outlasts a run."""
        latest = [*self.setbacks][-setbacks:] if setbacks else []
        told = [
            replace(each, reason=redacted_excerpt(each.reason), input=redacted_excerpt(each.input))
            for each in latest
        ]
        words = {"retry_cause": self.retry_cause, "flow_run": self.flow_run, "setbacks": told}
        return as_text(self.counts() | words)

    @classmethod
    def from_json(cls, text: str) -> "Progress":
        fields = json.loads(text)
        setbacks = msgspec.convert(fields.pop("setbacks", []), list[Setback])
        return cls(**fields, setbacks=deque(setbacks))

    def retrying(self, cause: str, wait_s: float) -> None:
        self.retries += 1
        if (at := time.time() + wait_s) >= self.retry_at:
            self.retry_cause, self.retry_at = cause, at

    def add(self, status: Status, costs: Iterable[Cost]) -> None:
        self.passed += status is Status.PASS
        self.failed += status is Status.FAIL
        self.errors += status is Status.ERROR
        for cost in costs:
            self.known_cost_usd += cost.usd or 0.0
            self.unknown_costs += cost.usd is None or cost.basis is Basis.LOWER_BOUND

    def count(self, target: str, case: Case, result: Result) -> None:
        self.add(result.status, [result.trace.cost, *(each.cost for each in result.judgments)])
        if result.status is not Status.PASS:
            asked = case.messages[-1].get("content") if case.input is not None else ""
            self.setbacks.append(Setback(target, case.row_key, result.status, result.reason, asked))


Watcher = Callable[[Progress], None]
_watchers: ContextVar[tuple[Watcher, ...]] = ContextVar("watchers", default=())


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    """Calls `watcher` several times a second while a trial runs inside the block."""
    token = _watchers.set((*_watchers.get(), watcher))
    try:
        yield
    finally:
        _watchers.reset(token)


def show(progress: Progress) -> None:
    for watcher in _watchers.get():
        watcher(progress)
