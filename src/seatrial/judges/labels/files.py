"""The file that people fill in."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from seatrial.core.errors import BadInput
from seatrial.datasets.to_rows import cell_of, write_json_lines


def check_sheet_path(path: Path) -> None:
    if path.suffix.lower() not in {".csv", ".jsonl"}:
        raise BadInput(f"A sheet's name should end in .csv or .jsonl; got {path}.")
    if path.exists():
        raise BadInput(f"{path} exists, and may hold labels. Name another file with --out.")


def write_sheet(path: Path, rows: Sequence[dict[str, Any]]) -> None:
    is_csv = path.suffix.lower() == ".csv"
    try:
        with path.open("x", encoding="utf-8-sig" if is_csv else "utf-8", newline="") as file:
            if is_csv:
                header = list(dict.fromkeys(name for row in rows for name in row))
                cells = ([cell_of(row.get(name)) for name in header] for row in rows)
                csv.writer(file).writerows([header, *cells])
            else:
                write_json_lines(file, rows)
    except OSError as error:
        raise BadInput(f"Cannot write {path}: {error.strerror}.") from None
