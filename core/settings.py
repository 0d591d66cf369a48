"""A suite's `settings`: how its calls are made."""

from pydantic import Field

from seatrial.core.definition import Definition


class Settings(Definition):
    concurrency: int = Field(16, ge=1, le=1024, description="Cases in flight, over all targets.")
    timeout: float = Field(60.0, gt=0, description="Seconds that one request may take.")
    retries: int = Field(3, ge=0, le=20, description="Further tries after a passing fault.")
    repeats: int = Field(1, ge=1, le=100, description="Times a live target answers each case.")
    seed: int = Field(0, description="Decides the order in which cases run.")
    early_stop: bool = Field(False, description="Stop each candidate once its verdict is clear.")
    max_calls: int | None = Field(
        None, ge=0, description="A hard cap, retries and judges included."
    )
    max_cost: float | None = Field(None, ge=0, description="A hard cap, in US dollars.")
    allow_unpriced: bool = Field(
        False, description="max_cost leaves out calls of unknown price, and does not refuse them."
    )
    requests_per_minute: float | None = Field(
        None, gt=0, description="A limit that all of a trial's shards share."
    )
    tokens_per_minute: float | None = Field(
        None, gt=0, description="The same for tokens, estimated before each call."
    )
