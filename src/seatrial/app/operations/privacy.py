"""Deleting the text of cases and traces, and the Prefect artifacts that quote them."""

import re
import sqlite3
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator
from rich.console import Console

from seatrial.app.launch import prefect_home, use_prefect
from seatrial.core.errors import BadInput, PrerequisiteFailed
from seatrial.core.served import served
from seatrial.core.spec.base import Spec, Texts
from seatrial.core.spec.operation import Operation
from seatrial.core.util.text import counted, quoted
from seatrial.core.workspace import Workspace
from seatrial.privacy.delete import Deletion, Erasure, delete_payloads
from seatrial.privacy.prefect_db import FORMS, erase_from_database
from seatrial.reports.terminal.console import line

_UNITS = {"s": "seconds", "h": "hours", "d": "days", "w": "weeks"}


def erase_from_prefect(workspace: Workspace, outcomes: list[str], errors: set[str]) -> list[str]:
    """Returns what the user must still see to."""
    notes = []
    try:
        if use_prefect(workspace, temporary_server=False):
            from seatrial.tasks.support.artifacts import delete_case_artifacts, forget_pasted_cases

            delete_case_artifacts(outcomes)
            if not served(workspace):  # else in its database, with the refusals that quote them
                forget_pasted_cases(FORMS)
    except PrerequisiteFailed as error:
        notes.append(f"Prefect's artifacts may still quote the text: {error} Run this again later.")
    # Where `seatrial serve` and --prefect keep theirs, whether they are running now or not.
    homes = {workspace.root / "prefect", prefect_home()}
    for path in filter(Path.is_file, (home / "prefect.db" for home in homes)):
        try:
            erase_from_database(path, outcomes, errors)
        except (PrerequisiteFailed, sqlite3.Error) as error:
            notes.append(f"{path} may still quote the text: {error} Run this again later.")
    return notes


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


class Delete(Spec):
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
    elsewhere = partial(erase_from_prefect, workspace)
    deletion = delete_payloads(workspace, selection, elsewhere, confirmed=request.yes)
    if deletion.is_empty and not before:
        raise BadInput("There is no stored case or trace with that key. Nothing was deleted.")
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
