"""Choosing by column values: the one rule behind `when`, a gate's selections and `where`."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from seatrial.core.case import column_key
from seatrial.core.spec.base import as_list
from seatrial.core.util.json import decoded
from seatrial.core.util.text import as_text, folded

SELECTOR_REVISION = 2  # raised when it would choose other cases, so that grades are made again
TAGS = "tags"
_TAG = re.compile(r"""[^,;|\[\]"'\n]+""")


def values_in(column: str, cell: Any) -> list[str]:
    """A list holds each of its items, also as JSON in a cell. So do tags, however spelt."""
    if column == "synthetic":
        return ["synthetic" if cell else "real"]
    if isinstance(cell, str):
        items = decoded(cell)
        if isinstance(items, list):
            cell = items
        elif column_key(column) == TAGS:
            cell = _TAG.findall(cell)
    return list(dict.fromkeys(filter(None, (as_text(item).strip() for item in as_list(cell)))))


def holds(cell_of: Callable[[str], Any], wanted: Mapping[str, Sequence[str]]) -> bool:
    """Whether every column holds one of its wanted values, or is one as a whole."""
    for column, values in wanted.items():
        cell = cell_of(column)
        held = {folded(text) for text in (*values_in(column, cell), as_text(cell).strip())}
        if held.isdisjoint(folded(value.strip()) for value in values):
            return False
    return True


def is_filled(column: str, cell: Any) -> bool:
    return bool(cell) if column == "synthetic" else as_text(cell).strip() not in {"", "[]"}
