"""What a user asks for when they run a suite."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from seatrial.core.definition import Definition, as_list
from seatrial.core.operation import Bare, Hidden, Positional
from seatrial.core.settings import Settings

LATEST = "latest"


def _names(given: Any) -> list[str]:
    names = (name.strip() for text in as_list(given) for name in re.split(r"[,\n]", str(text)))
    return list(dict.fromkeys(filter(None, names)))


Names = Annotated[tuple[str, ...], BeforeValidator(_names)]


class Limits(Definition):
    """The settings that change how a run goes, and never what it measures."""

    concurrency: int | None = Field(None, ge=1, le=1024, description="Cases in flight at once.")
    timeout: float | None = Field(None, gt=0, description="Seconds that one request may take.")
    retries: int | None = Field(None, ge=0, le=20, description="Tries after a passing fault.")
    max_cost: float | None = Field(None, ge=0, description="A hard cap, in US dollars.")
    max_calls: int | None = Field(None, ge=0, description="A hard cap; retries and judges count.")
    allow_unpriced: Annotated[bool | None, Hidden] = None

    def limits(self) -> dict[str, Any]:
        return self.model_dump(include=set(Limits.model_fields), exclude_none=True)

    @property
    def settings(self) -> Settings:
        """For calls that belong to no suite."""
        return Settings.model_validate(self.limits())


class RunRequest(Limits):
    suite: Annotated[str, Positional] = Field(description="A suite file, or a saved suite's name.")
    models: Names = Field(
        (), description="One run for each of these, by commas or lines. The first is the baseline."
    )
    targets: Names = Field((), description="Run only these targets, in this order.")
    baseline: str | None = Field(
        None, description="A run ID, an exported baseline file, or `pinned`."
    )
    margin: float | None = Field(None, gt=0, lt=1, description="Overrides gate.margin.")
    repeats: int | None = Field(None, ge=1, le=100, description="Overrides settings.repeats.")
    early_stop: bool = Field(False, description="Stop each candidate once its verdict is clear.")
    idempotency_key: str | None = Field(
        None, min_length=1, description="The same key and request give the same run."
    )
    reuse: Annotated[str | None, Bare(LATEST)] = Field(
        None, description="Take this run's answers for unchanged targets and cases."
    )
    retry_errors: Annotated[str | None, Bare(LATEST)] = Field(
        None, description="Redo only the errors of this run, by default the suite's latest."
    )
    resume: Annotated[str | None, Hidden] = Field(None, description="A run to finish.")
    regrade: Annotated[str | None, Hidden] = Field(None, description="A run to grade again.")
