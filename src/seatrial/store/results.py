"""Results in Delta. A result's judgments are nested in its row, so one commit holds both."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import polars as pl

from seatrial.core.cost import Basis, Cost, Usage
from seatrial.core.result import PART, Judgment, Result, Status, flattened, nested
from seatrial.core.trace import Trace
from seatrial.core.util.text import as_text
from seatrial.core.workspace import Workspace
from seatrial.store.table import Table

JUDGMENT = pl.Struct(
    {
        "criterion": pl.String,
        "status": pl.String,
        "score": pl.Float64,
        "reason": pl.String,
        "grader": pl.String,
        "version": pl.String,
        "confidence": pl.Float64,
        "failing_steps": pl.List(pl.Int64),
        "cost": pl.Struct({"usd": pl.Float64, "basis": pl.String}),
    }
)

RESULTS = Table(
    "results",
    {
        "run_id": pl.String,
        "row_key": pl.String,
        "repeat": pl.Int64,
        "position": pl.Int64,
        "status": pl.String,
        "output": pl.String,
        "output_is_json": pl.Boolean,
        "error": pl.String,
        "crashed": pl.Boolean,
        "latency_s": pl.Float64,
        "input_tokens": pl.Int64,
        "output_tokens": pl.Int64,
        "cached_tokens": pl.Int64,
        "reasoning_tokens": pl.Int64,
        "cost_usd": pl.Float64,
        "cost_basis": pl.String,
        "model": pl.String,
        "evidence": pl.String,
        "judgments": pl.List(JUDGMENT),
    },
    keys=("run_id",),
    compacted=True,
)

_OWN_COLUMNS = ("output", "latency_s", "usage", "cost", "model")
_EVIDENCE = [name for name in Trace.__struct_fields__ if name not in _OWN_COLUMNS]
_evidence_decoder = msgspec.json.Decoder(Trace)
_ANSWER = ("run_id", "row_key", "repeat")
_IS_PART = pl.col("grader").eq_missing(PART)


def result_row(result: Result) -> dict[str, Any]:
    trace, usage = result.trace, result.trace.usage
    evidence = {name: value for name in _EVIDENCE if (value := getattr(trace, name)) is not None}
    return {
        "run_id": result.run_id,
        "row_key": result.row_key,
        "repeat": result.repeat,
        "position": result.position,
        "status": result.status,
        "output": None if trace.output is None else trace.text,
        "output_is_json": not isinstance(trace.output, str | None),
        "error": result.error,
        "crashed": result.crashed,
        "latency_s": trace.latency_s,
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "cached_tokens": usage.cached_tokens,
        "reasoning_tokens": usage.reasoning_tokens,
        "cost_usd": trace.cost.usd,
        "cost_basis": trace.cost.basis,
        "model": trace.model,
        "evidence": as_text(evidence) if evidence else None,
        "judgments": flattened(result.judgments),
    }


def load_results(
    workspace: Workspace, run_ids: Sequence[str], row_keys: Sequence[str] | None = None
) -> Iterator[Result]:
    """Whole results, text and all. For figures, scan RESULTS for the columns needed instead."""
    rows = RESULTS.scan(workspace, run_id=run_ids)
    if row_keys is not None:
        rows = rows.filter(pl.col("row_key").is_in(list(row_keys)))
    return map(result_of, rows.sort("position", "repeat").collect().iter_rows(named=True))


def result_of(row: dict[str, Any]) -> Result:
    trace = msgspec.structs.replace(
        _evidence_decoder.decode(row["evidence"] or "{}"),
        output=msgspec.json.decode(row["output"]) if row["output_is_json"] else row["output"],
        latency_s=row["latency_s"],
        usage=Usage(*(row[name] for name in Usage.__struct_fields__)),
        cost=Cost(row["cost_usd"], Basis(row["cost_basis"])),
        model=row["model"],
    )
    judgments = nested(msgspec.convert(row["judgments"], list[Judgment]))
    identity = (row["run_id"], row["row_key"], row["repeat"], row["position"])
    return Result(*identity, Status(row["status"]), trace, judgments, row["error"], row["crashed"])


def scan_judgments(
    workspace: Workspace, run_ids: Sequence[str], *, parts: bool = False
) -> pl.LazyFrame:
    """One row for each judgment, with its result's run_id, row_key, repeat and crashed."""
    rows = RESULTS.scan(workspace, run_id=run_ids)
    rows = rows.select(*_ANSWER, "crashed", "judgments").explode("judgments").unnest("judgments")
    return rows if parts else rows.filter(~_IS_PART)


def scan_scores(workspace: Workspace, run_ids: Sequence[str]) -> pl.LazyFrame:
    """Judgments and their parts. An error or a crash that has no parts counts for every part."""
    rows = scan_judgments(workspace, run_ids, parts=True)
    is_unscored = pl.col("crashed") | (pl.col("status") == Status.ERROR)
    if rows.filter(is_unscored).select("repeat").head(1).collect(engine="streaming").is_empty():
        return rows
    parts, whose = rows.filter(_IS_PART), [*_ANSWER, "version"]
    bare = rows.filter(is_unscored, ~_IS_PART).join(parts.filter(is_unscored), whose, "anti")
    names = parts.select("run_id", "version", part="criterion").unique()
    missed = bare.join(names, ["run_id", "version"]).filter(
        pl.col("part").str.starts_with(pl.col("criterion") + ".")
    )
    return pl.concat(
        [rows, missed.with_columns(criterion="part", grader=pl.lit(PART)).drop("part")]
    )
