"""What is known of judges, in Delta. None of it holds a case's or an answer's text."""

import polars as pl

from seatrial.core.calibration import Activation, Calibration
from seatrial.core.labels import Labels, Sheet
from seatrial.core.preference import Pairwise
from seatrial.core.trust import Controls
from seatrial.datasets.records import Records
from seatrial.datasets.table import TIMESTAMP

CALIBRATIONS = Records(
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
ACTIVATIONS = Records(
    "activations",
    Activation,
    ("evaluator", "version", "calibration"),
    {"by": pl.String, "expires_at": TIMESTAMP},
)
CONTROLS = Records(
    "controls",
    Controls,
    ("judge", "version", "suite"),
    {"status": pl.String, "cost_usd": pl.Float64},
)
PAIRWISE = Records(
    "pairwise", Pairwise, ("id", "baseline", "candidate", "judge"), {"cost_usd": pl.Float64}
)
SHEETS = Records("sheets", Sheet, ("id", "judge"))
LABELS = Records("labels", Labels, ("sheet",), {"source": pl.String, "by": pl.String})
