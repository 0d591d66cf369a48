"""A monitor: an evaluator on a sample of live traffic, feeding a detector."""

from datetime import datetime
from enum import StrEnum
from typing import Any, Self
from urllib.parse import urlsplit

from msgspec import Struct
from pydantic import Field, field_validator, model_validator

from seatrial.core.errors import PrerequisiteFailed
from seatrial.core.qualification import Interval, Qualification
from seatrial.core.settings import Calls, Dollars
from seatrial.core.spec.base import Json, Spec, Text, Texts
from seatrial.core.spec.schedule import Channels


class DailyBudget(Spec):
    max_cost: Dollars | None = Field(None, description="US dollars in a UTC day.")
    max_calls: Calls | None = Field(None, description="Calls in a UTC day.")


class MonitorSpec(Spec):
    name: Text = Field(description="What it is saved under.")
    source: Text = Field(
        min_length=1, description="A folder, file or Delta table: a path, s3://... or gs://..."
    )
    where: dict[str, Texts] = Field({}, description="Attributes that a trace must have.")
    evaluator: Json = Field(description="A saved evaluator's name, or an evaluator itself.")
    sample: float = Field(1.0, gt=0, le=1, description="The share of traces to grade.")
    threshold: float | None = Field(None, gt=0, lt=1, description="The tolerated failure rate.")
    baseline: Text | None = Field(None, description="A run to take the threshold from.")
    budget: DailyBudget = Field(DailyBudget(), description="Required for a judge.")
    notify: Channels = Field((), description="Where alerts go.")
    recent_hours: float = Field(
        24, gt=0, le=87_600, description="With no sample this recent, the state is unknown."
    )
    wait_minutes: float = Field(
        60, ge=0, le=43_200, description="How long to wait for the rest of a trace's spans."
    )

    @field_validator("source")
    @classmethod
    def _no_password(cls, source: str) -> str:
        if "://" in source and urlsplit(source).password:
            raise ValueError("a key in an address would be stored. Use environment variables.")
        return source

    @model_validator(mode="after")
    def _one_threshold(self) -> Self:
        if (self.threshold is None) == (self.baseline is None):
            raise ValueError("give threshold (0.1 tolerates 10% failures) or baseline, not both.")
        return self


class Monitor(Struct, frozen=True, kw_only=True):
    """Each push, pause and resume stores a new one."""

    name: str
    spec: dict[str, Any]  # with the source's full path and the evaluator's version
    folder: str
    threshold: float
    paused: bool = False
    created_at: datetime


class Alert(Struct, frozen=True, kw_only=True):
    id: str
    monitor: str
    threshold: float
    samples: int  # the latest, which the rest describes
    failure_rate: float
    failing: tuple[str, ...]  # trace IDs
    created_at: datetime
    delivered: bool = False


class Delivery(Struct, frozen=True, kw_only=True):
    monitor: str
    alert: str
    channel: str  # "" once every channel has it
    created_at: datetime


class Tally(Struct, frozen=True, kw_only=True):
    seen: int = 0
    population: int = 0  # those that match `where`
    sampled: int = 0
    passed: int = 0
    failed: int = 0
    errors: int = 0
    exclusions: dict[str, int] = {}  # sampled, but not graded
    failure_rate: float | None = None  # one less the mean score
    interval: Interval | None = None
    cost_usd: float | None = 0.0


class Tick(Struct, frozen=True, kw_only=True):
    monitor: str
    new: Tally = Tally()
    waiting: int = 0  # traces whose spans have not all arrived
    unreadable: tuple[str, ...] = ()
    alerts: tuple[Alert, ...] = ()
    skipped: str | None = None
    problem: str | None = None


class Ticks(Struct, frozen=True):
    ticks: tuple[Tick, ...]

    @property
    def exit_code(self) -> int:
        return PrerequisiteFailed.exit_code if any(tick.problem for tick in self.ticks) else 0


class Health(StrEnum):
    OK = "ok"
    ALERTING = "alerting"
    UNKNOWN = "unknown"
    PAUSED = "paused"
    BLOCKED = "blocked"


class MonitorStatus(Struct, frozen=True, kw_only=True):
    name: str
    state: Health
    summary: str
    source: str
    where: dict[str, tuple[str, ...]]
    evaluator: str
    judge: Qualification | None
    sample: float
    threshold: float
    budget: dict[str, float]
    notify: tuple[str, ...]
    recent_hours: float
    recent: Tally
    total: Tally
    days: dict[str, Tally]
    evidence: float  # from 0 up to 1, where it alerts
    alerts: tuple[Alert, ...]
    waiting: int
    unreadable: tuple[str, ...]
    last_tick_at: datetime | None
    last_problem: str | None
    report: str | None = None
