"""A suite's `gate`: what a candidate must do to ship."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from seatrial.core.settings import Margin
from seatrial.core.spec.base import Spec, Text, Texts, as_list
from seatrial.stats.verdict import DEFAULT_MARGIN, Rule

PASS = "pass"

# true: every case. A text: the cases with that tag. A mapping: those that hold these values.
Selection = bool | Text | dict[str, Texts]


class Gate(Spec):
    goal: Literal["no_worse", "better"] | None = Field(
        None, description="By default no_worse. With better, Ship needs a real gain."
    )
    margin: Margin | None = Field(
        None, description="The drop that is tolerated: by default 0.05, or 5 points."
    )
    confidence: float = Field(0.95, ge=0.5, lt=1, description="Of the interval.")
    metrics: Texts = Field((), description="Evaluators by name, or `pass`, which is the default.")
    slices: Texts = Field((), description="Columns whose values are each flagged if they drop.")
    gated_slices: Annotated[tuple[Text | dict[str, Texts], ...], BeforeValidator(as_list)] = Field(
        (), description="Columns, or {column: values}, whose values must each pass the gate."
    )
    cluster: Text | None = Field(None, description="Cases that share this column count as one.")
    no_new_failures: Selection = Field(
        False,
        description="Blocks on a case that breaks for good: true, a tag, or {column: values}.",
    )
    critical: Selection = Field(
        "critical", description="The tag, or column, of the cases that must pass."
    )
    min_pass_rate: float | None = Field(
        None,
        ge=0,
        le=1,
        description="A least rate for each candidate. With no baseline it is 1 unless set.",
    )
    max_cost_increase: float | None = Field(
        None, gt=-1, description="0.1 allows a mean cost 10% higher."
    )
    max_latency_increase: float | None = Field(
        None, gt=-1, description="0.1 allows a mean latency 10% higher."
    )
    select: Literal["cheapest"] | None = Field(
        None, description="Ship if any candidate may, and name the cheapest."
    )
    require_qualified_judge: bool = Field(
        False, description="Ship needs every judge behind it to hold a current qualification."
    )
    judge_controls: bool = Field(
        True, description="Try each unqualified judge once on answers whose grade is known."
    )

    @property
    def gated_metrics(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.metrics)) or (PASS,)

    @property
    def is_statistical(self) -> bool:
        """False where no_new_failures on every case stands alone."""
        asked_for = self.goal or self.margin or self.metrics or self.gated_slices
        return bool(asked_for) or self.no_new_failures is not True

    @property
    def needs_every_case(self) -> bool:
        limits = (self.min_pass_rate, self.max_cost_increase, self.max_latency_increase)
        return self.no_new_failures is True or limits != (None, None, None)

    def rule(self, candidates: int = 1, slices: int = 0) -> Rule:
        return Rule(
            self.margin or DEFAULT_MARGIN,
            self.confidence,
            candidates,
            len(self.gated_metrics) * (1 + slices),
            must_be_better=self.goal == "better",
        )
