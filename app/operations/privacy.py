"""Deleting the text of cases and traces."""

import re
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator
from rich.console import Console

from seatrial.app.erasing_artifacts import erase_artifacts
from seatrial.core.definition import Definition, Texts
from seatrial.core.errors import BadInput
from seatrial.core.operation import Operation
from seatrial.core.text import counted, quoted
from seatrial.core.workspace import Workspace
from seatrial.pipeline.privacy import Deletion, delete_payloads
from seatrial.pipeline.privacy_search import Erasure
from seatrial.reports.terminal import line

_UNITS = {"s": "seconds", "h": "hours", "d": "days", "w": "weeks"}


def _moment(given: Any) -> datetime:
    text = str(given).strip()
    try:
        if found := re.fullmatch(r"([0-9]+) ?([shdw])", text):
            return datetime.now(UTC) - timedelta(**{_UNITS[found[2]]: int(found[1])})
        return datetime.fromisoformat(text).astimezone(UTC)
    except (ValueError, OverflowError):
        raise ValueError(
            f"should be an age such as 30d, 12h or 8w, or a date; got {quoted(text)}."
        ) from None


def _valid_age(given: Any) -> str:
    _moment(given)
    return str(given)


class Delete(Definition):
    """Delete the text of cases or traces, and of their answers, for good. Scores stay."""

    case: Texts = Field((), description="A case's row_key. Repeat it for more.")
    trace: Texts = Field((), description="A trace's ID. Repeat it for more.")
    older_than: Annotated[str, BeforeValidator(_valid_age)] | None = Field(
        None, description="An age such as 30d, 12h or 8w, or a date."
    )
    dataset: str | None = Field(None, description="Only in this dataset, suite or monitor.")
    yes: bool = Field(False, description="Delete. Without it, only say what would go.")

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if bool(self.case or self.trace) == bool(self.older_than):
            raise ValueError("Give --case or --trace, or else --older-than.")
        return self


def delete(workspace: Workspace, request: Delete) -> Deletion:
    before = _moment(request.older_than) if request.older_than else None
    selection = Erasure(request.case, request.trace, before, request.dataset)
    deletion = delete_payloads(workspace, selection, confirmed=request.yes)
    if deletion.is_empty and not before:
        raise BadInput("There is no stored case or trace with that key. Nothing was deleted.")
    if deletion.deleted and deletion.outcomes:
        deletion.notes += erase_artifacts(workspace, deletion.outcomes)
    return deletion


def show_deletion(console: Console, deletion: Deletion) -> None:
    if deletion.is_empty:
        line(console, "Nothing is that old.")
        return
    line(console, f"{'Deleted' if deletion.deleted else 'This would delete'} the text of:", "bold")
    for noun, place, sizes in (
        ("case", "every revision of the dataset", deletion.cases),
        ("case", "every version of the saved suite", deletion.suite_cases),
        ("trace", "the monitor", deletion.traces),
    ):
        for name, size in sizes.items():
            line(console, f"  {counted(size, noun)} in {place} {name}")
    line(console, f"  {counted(deletion.results, 'answer')} in {counted(deletion.runs, 'run')}")
    for note in deletion.notes:
        line(console, note, "yellow")
    if deletion.deleted:
        line(console, "Scores stay. Your own files, and copies that you exported, are untouched.")
    else:
        line(console, "Nothing was deleted. It cannot be undone: to go on, add --yes.", "yellow")


OPERATIONS = [Operation("privacy delete", Delete, delete, show_deletion)]
