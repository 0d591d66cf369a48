"""Saved suites, and strict suites of fixtures."""

from typing import Annotated

from pydantic import Field
from rich.console import Console

from seatrial.app.operations.library import operations_for, show_stored
from seatrial.app.operations.run import Launch, launch, show_run
from seatrial.core.case import Case
from seatrial.core.errors import BadInput
from seatrial.core.outcome import Outcome
from seatrial.core.spec.base import Json, Names, Spec
from seatrial.core.spec.operation import Operation, Positional
from seatrial.core.util.text import counted, did_you_mean, quoted
from seatrial.core.workspace import Workspace
from seatrial.datasets.diff import Pushed
from seatrial.datasets.formats.detect import Format
from seatrial.datasets.formats.row import Row
from seatrial.datasets.transfer import DatasetFile
from seatrial.pipeline.create_suite import add_to
from seatrial.pipeline.rehearse import rehearsal
from seatrial.pipeline.request import RunRequest
from seatrial.pipeline.status import Underway
from seatrial.reports.terminal.console import line
from seatrial.reports.terminal.datasets import show_cases, show_pushed, tally_of
from seatrial.store.library import load_spec
from seatrial.store.runs import list_runs
from seatrial.store.suite_notes import ARCHIVINGS, Archiving, archived_suites
from seatrial.suites.catalogue import Catalogue
from seatrial.suites.edit import (
    CasesChanged,
    change_cases,
    create_strict_suite,
    read_fixtures,
    suite_cases,
)
from seatrial.suites.saved import Stored

SuiteName = Annotated[str, Positional, Field(description="A saved suite.")]


class WithCases(Spec):
    name: SuiteName = Field(description="The saved suite's name.")
    file: Annotated[str, Positional] = Field(
        "", description='Fixtures, or columns name, candidate and reference. "-" is stdin.'
    )
    text: str | None = Field(None, description="Pasted cases, in place of a file.")
    format: Format | None = Field(None, description="By default, from the file's name or text.")

    def rows(self) -> list[Row]:
        return read_fixtures(self.file, self.format, self.text)


class Create(WithCases):
    """Create a strict suite: named cases, each with a fixture of a candidate and a reference."""

    description: str = Field("", description="What the suite is for.")
    evaluators: Names = Field((), description="Built-in types or saved names. By default, equals.")


class AddCases(WithCases):
    """Add cases to a saved suite, or to the dataset that it follows."""

    case: str | None = Field(None, description="The name of one case to add.")
    candidate: Json = Field(None, description="That case's answer to check.")
    reference: Json = Field(None, description="The answer that it should match.")
    update: bool = Field(False, description="Overwrite cases that have the same name.")


class ReplaceCases(WithCases):
    """Replace all the cases that a saved suite holds, and say how many go."""


class ListCases(Spec):
    """List a saved suite's cases."""

    name: SuiteName
    limit: int = Field(100, ge=1, description="The most cases to list.")
    offset: int = Field(0, ge=0, description="How many cases to skip.")


class RunBaseline(Launch):
    """Run a saved suite's first target alone: for a strict suite, its fixtures."""

    name: SuiteName


class Archive(Spec):
    """Take a suite off the dashboard and stop its schedule. Its runs and cases are kept."""

    name: SuiteName = Field(description="A suite's name, whether it is saved or in a file.")
    restore: bool = Field(False, description="Bring it back.")


def archive(workspace: Workspace, request: Archive) -> Archiving:
    name = request.name
    if not (list_runs(workspace, 1, suite=name) or name in archived_suites(workspace)):
        suites = Catalogue(workspace).known()
        if name not in suites:
            raise BadInput(f"There is no suite {quoted(name)}.{did_you_mean(name, suites)}")
    return ARCHIVINGS.save(workspace, Archiving(suite=name, archived=not request.restore))


def show_archived(console: Console, done: Archiving) -> None:
    line(console, f"{'Archived' if done.archived else 'Restored'} {done.suite}.")


def create(workspace: Workspace, request: Create) -> Stored:
    return create_strict_suite(
        workspace, request.name, request.rows(), request.description, request.evaluators
    )


def add_cases(workspace: Workspace, request: AddCases) -> Pushed | CasesChanged:
    fixture = {"candidate": request.candidate, "reference": request.reference}
    if request.case is not None or any(value is not None for value in fixture.values()):
        rows = [*request.rows(), Row("--case", {"name": request.case, "fixture": fixture})]
        rehearse = rehearsal(workspace, "", request.name)
        return change_cases(
            workspace, request.name, rows, rehearse, keep=True, update=request.update
        )
    load_spec(workspace, "suites", request.name)  # or else it would add to a dataset of that name
    given = DatasetFile(
        name=request.name, file=request.file, text=request.text, format=request.format
    )
    return add_to(workspace, given, update=request.update)


def replace_cases(workspace: Workspace, request: ReplaceCases) -> CasesChanged:
    rehearse = rehearsal(workspace, "", request.name)
    return change_cases(workspace, request.name, request.rows(), rehearse, keep=False)


def list_cases(workspace: Workspace, request: ListCases) -> list[Case]:
    cases = suite_cases(workspace, request.name)
    return list(cases[request.offset : request.offset + request.limit])


def baseline(workspace: Workspace, request: RunBaseline) -> Outcome | Underway:
    saved = load_spec(workspace, "suites", request.name)
    first = list(saved.spec.get("targets") or ())[:1]
    return launch(workspace, RunRequest(suite=saved.ref, targets=tuple(first)), request)


def show_changed(console: Console, changed: Pushed | CasesChanged) -> None:
    if isinstance(changed, Pushed):
        show_pushed(console, changed)
        return
    name = f"{changed.name}@{changed.version}, {counted(changed.cases, 'case')}"
    if changed.written:
        line(console, f"Saved {name}: {tally_of(changed)}.")
    else:
        line(console, f"Nothing changed: the latest is still {name}.")


OPERATIONS = [
    *operations_for("suites"),
    Operation("suites create", Create, create, show_stored),
    Operation("suites add-cases", AddCases, add_cases, show_changed),
    Operation("suites cases", ListCases, list_cases, show_cases),
    Operation("suites replace-cases", ReplaceCases, replace_cases, show_changed),
    Operation("suites archive", Archive, archive, show_archived),
    Operation("suites baseline", RunBaseline, baseline, show_run),
]
