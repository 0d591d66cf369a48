"""SQL over the workspace."""

from typing import Annotated, Any

import polars as pl
from pydantic import Field
from rich.console import Console

from seatrial.core.definition import Definition
from seatrial.core.operation import Operation, Positional
from seatrial.core.text import as_text, excerpt
from seatrial.core.workspace import Workspace
from seatrial.datasets.sql import query
from seatrial.pipeline.liveness import record_deaths
from seatrial.reports.terminal import line, table

ROWS_SHOWN = 200


class Query(Definition):
    """Run one read-only query on the stored tables, such as runs, results and judgments."""

    query: Annotated[str, Positional] = Field(description="A SELECT statement.")


def sql(workspace: Workspace, request: Query) -> list[dict[str, Any]]:
    record_deaths(workspace)
    rows = query(workspace, request.query)
    return rows.cast({pl.Decimal: pl.Float64}).to_dicts()


def show_rows(console: Console, rows: list[dict[str, Any]]) -> None:
    def cell(value: Any) -> str:
        plain = as_text(value) if isinstance(value, list | dict | bool) else str(value)
        return "null" if value is None else excerpt(plain)

    if rows:
        table(console, list(rows[0]), (list(map(cell, r.values())) for r in rows[:ROWS_SHOWN]))
    if not 0 < len(rows) <= ROWS_SHOWN:
        line(console, f"{len(rows):,} rows; --json gives them all." if rows else "No rows.")


OPERATIONS = [Operation("sql", Query, sql, show_rows)]
