"""What a `label` check found: each answer's true class, and the class that it named."""

import polars as pl

from seatrial.core.result import PART, RECALL, Status
from seatrial.core.run import Run
from seatrial.core.workspace import Workspace
from seatrial.store.results import scan_judgments


def scan_classes(workspace: Workspace, run: Run, check: str) -> pl.LazyFrame:
    """Columns row_key, crashed, `truth` and `named`, which is "" for no class, null if unknown."""
    prefix, status = f"{check}.{RECALL}", pl.col("status")
    rows = scan_judgments(workspace, [run.id], parts=True).filter(
        pl.col("criterion").str.starts_with(prefix), pl.col("repeat") < run.repeats, grader=PART
    )
    truth = pl.col("criterion").str.strip_prefix(prefix)
    named = pl.when(status == Status.PASS).then(truth).when(status == Status.FAIL).then("reason")
    return rows.select("row_key", "crashed", truth=truth, named=named)


def confusion(workspace: Workspace, run: Run, check: str) -> dict[tuple[str, str | None], int]:
    counts = scan_classes(workspace, run, check).group_by("truth", "named").len()
    return {(truth, named): n for truth, named, n in counts.collect(engine="streaming").rows()}
