"""How calls are made: a suite's `settings`, and the limits that a request may put over them."""

from typing import Annotated, Any

from pydantic import Field

from seatrial.core.spec.base import Spec
from seatrial.core.spec.operation import Hidden

Concurrency = Annotated[int, Field(ge=1, le=1024)]
Seconds = Annotated[float, Field(gt=0)]
Retries = Annotated[int, Field(ge=0, le=20)]
Repeats = Annotated[int, Field(ge=1, le=100)]
Calls = Annotated[int, Field(ge=0)]
Dollars = Annotated[float, Field(ge=0)]
Margin = Annotated[float, Field(gt=0, lt=1)]


class Settings(Spec):
    concurrency: Concurrency = Field(16, description="Cases in flight, over all targets.")
    timeout: Seconds = Field(300.0, description="Seconds that one request may take.")
    retries: Retries = Field(3, description="Further tries after a passing fault.")
    repeats: Repeats = Field(1, description="Times a live target answers each case.")
    seed: int | None = Field(
        None,
        description="Decides the cases' order. By default 0, or with early_stop the candidates do.",
    )
    early_stop: bool = Field(False, description="Stop each candidate once its verdict is clear.")
    max_calls: Calls | None = Field(None, description="A hard cap, retries and judges included.")
    max_cost: Dollars | None = Field(None, description="A hard cap, in US dollars.")
    allow_unpriced: bool = Field(
        False, description="max_cost leaves out calls of unknown price, and does not refuse them."
    )
    requests_per_minute: float | None = Field(
        None, gt=0, description="A limit that all of a trial's shards share."
    )
    tokens_per_minute: float | None = Field(
        None, gt=0, description="The same for tokens, estimated before each call."
    )


class Limits(Spec):
    """The settings that change how a run goes, and never what it measures."""

    concurrency: Concurrency | None = Field(None, description="Cases in flight at once.")
    timeout: Seconds | None = Field(None, description="Seconds that one request may take.")
    retries: Retries | None = Field(None, description="Tries after a passing fault.")
    max_cost: Dollars | None = Field(None, description="A hard cap, in US dollars.")
    max_calls: Calls | None = Field(None, description="A hard cap; retries and judges count.")
    allow_unpriced: Annotated[bool | None, Hidden] = None

    def limits(self) -> dict[str, Any]:
        return self.model_dump(include=set(Limits.model_fields), exclude_none=True)

    @property
    def settings(self) -> Settings:
        """For calls that belong to no suite."""
        return Settings.model_validate(self.limits())
