"""Parquet files."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from seatrial.core.errors import BadInput
from seatrial.core.util.text import excerpt, quoted
from seatrial.datasets.formats.row import Row

ROWS_AT_ONCE = 20_000


def parquet(path: Path, name: str) -> Iterator[Row]:
    try:
        frame = pl.read_parquet(path, glob=False)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise BadInput(f"{name} is not Parquet: {excerpt(str(error), 120)}") from None
    for column, dtype in frame.schema.items():
        if "Binary" in str(dtype):
            raise BadInput(f"{name}: the column {quoted(column)} holds bytes, not text.")
    # By way of text, so that the 32-bit 0.1 does not become 0.10000000149.
    frame = frame.with_columns(pl.col(pl.Float32).cast(pl.String).cast(pl.Float64))
    plain = (pl.String, pl.Boolean, pl.Null)
    others = [c for c, dtype in frame.schema.items() if not (dtype in plain or dtype.is_integer())]
    for number, row in enumerate(frame.iter_rows(named=True, buffer_size=ROWS_AT_ONCE), 1):
        for column in others:
            row[column] = _finite(msgspec.to_builtins(row[column]))
        yield Row(f"{name}, row {number}", row)


def _finite(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value
