"""A row of any case file."""

from typing import Any

from msgspec import Struct

from seatrial.core.errors import BadInput


class Row(Struct, gc=False):
    source: str
    values: dict[str, Any]
    problem: str | None = None
    cells: bool = False  # from a format in which every value is text


def traces_are_not_cases(where: str) -> BadInput:
    return BadInput(
        f"{where}: these are traces. To make cases of them: seatrial import traces FILE"
    )
