"""What is known of judges, in Delta. None of it holds a case's or an answer's text."""

from datetime import datetime
from typing import Any

import polars as pl
from msgspec import Struct

from seatrial.core.qualification import (
    CalibrationStatus,
    Confusion,
    Controls,
    Interval,
    Reliability,
)
from seatrial.core.workspace import Workspace
from seatrial.judges.labels.sheet import Labels, Sheet
from seatrial.stats.preference import Pairwise
from seatrial.store.table import TIMESTAMP, StructTable


class Disagreement(Struct, frozen=True, kw_only=True):
    """Its text is shown and reported, but not stored with the calibration."""

    row_key: str
    label: bool
    grade: str  # pass, fail or error
    confidence: float | None = None
    input: str = ""
    expected: str = ""
    output: str = ""
    reason: str = ""


class Calibration(Struct, frozen=True, kw_only=True):
    status: CalibrationStatus
    summary: str = ""
    next_step: str = ""
    id: str

    sensitivity: float | None  # the share of answers labelled pass that it passes
    sensitivity_interval: Interval
    specificity: float | None  # the share of answers labelled fail that it fails
    specificity_interval: Interval
    kappa: float | None
    kappa_interval: Interval | None
    confusion: Confusion
    graded: int
    errors: int  # which count as disagreements
    missing: dict[str, int]  # cases left out, by what they lack
    enough_labels: bool
    more_labels: dict[str, int | None]  # by class; None if no number is likely to settle it
    reliability: Reliability | None
    disagreements: tuple[Disagreement, ...]
    cost_usd: float | None
    stopped: str | None = None  # why some cases were not graded

    evaluator: str
    evaluator_version: int
    evaluator_saved_at: datetime
    type: str
    version: str  # as an EvaluatorVersion's
    rubric: str | None
    settings: dict[str, Any]
    models: tuple[str, ...]  # as the replies name them

    reference: str
    revision: int
    reference_fingerprint: str
    label: str  # the names of two columns
    output: str
    label_source: str
    independent: bool
    dependence: tuple[str, ...]  # why it is not
    versions_tried: int  # other versions of the judge, on this reference set

    report: str | None = None
    created_at: datetime

    @property
    def judge(self) -> str:
        return f"{self.evaluator}@{self.evaluator_version}"


class Ranking(Struct, frozen=True, kw_only=True):
    """Several judges on one reference set: by agreement, and then by cost."""

    calibrations: tuple[Calibration, ...]
    cheapest_qualified: str | None
    report: str | None = None


class Activation(Struct, frozen=True, kw_only=True):
    """A person's decision to rely on a calibration. With no expiry, it ends an earlier one."""

    evaluator: str
    version: str
    calibration: str
    by: str
    expires_at: datetime | None
    created_at: datetime


CALIBRATIONS = StructTable(
    "calibrations",
    Calibration,
    ("id", "evaluator", "version", "reference"),
    {
        "evaluator_version": pl.Int64,
        "revision": pl.Int64,
        "status": pl.String,
        "sensitivity": pl.Float64,
        "specificity": pl.Float64,
        "kappa": pl.Float64,
        "graded": pl.Int64,
        "errors": pl.Int64,
        "cost_usd": pl.Float64,
        "label_source": pl.String,
        "independent": pl.Boolean,
    },
)
ACTIVATIONS = StructTable(
    "activations",
    Activation,
    ("evaluator", "version", "calibration"),
    {"by": pl.String, "expires_at": TIMESTAMP},
)
CONTROLS = StructTable(
    "controls",
    Controls,
    ("judge", "version", "suite"),
    {"status": pl.String, "cost_usd": pl.Float64},
)
PAIRWISE = StructTable(
    "pairwise", Pairwise, ("id", "baseline", "candidate", "judge"), {"cost_usd": pl.Float64}
)
SHEETS = StructTable("sheets", Sheet, ("id", "judge"))
LABELS = StructTable(
    "labels", Labels, ("sheet",), {"source": pl.String, "by": pl.String}, compacted=True
)


def labels_on(workspace: Workspace, *sheets: str) -> dict[str, Labels]:
    """By item, the record that holds its label."""
    return {item: made for made in LABELS.load(workspace, sheet=sheets) for item in made.labels}
