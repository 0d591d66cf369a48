"""Saving, comparing and exporting datasets."""

import re
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any

from msgspec.structs import asdict
from pydantic import Field

from seatrial.core.errors import BadInput
from seatrial.core.spec.base import Spec, Texts
from seatrial.core.spec.operation import Operation, Positional
from seatrial.core.util.text import some
from seatrial.core.workspace import Workspace
from seatrial.datasets.columns import observed_types
from seatrial.datasets.diff import Compared, Pushed
from seatrial.datasets.drafts import Edit, edits_from, save_edits, version_of
from seatrial.datasets.edit import Mode, compare_with, go_back, push_dataset
from seatrial.datasets.formats.detect import FORMATS
from seatrial.datasets.from_rows import Imported
from seatrial.datasets.manifests import LocalCopy
from seatrial.datasets.revisions import (
    FROZEN_SUFFIX,
    Revision,
    find_revision,
    keyed_cases,
    latest_revision,
    list_revisions,
    search_cases,
    stored_cases,
)
from seatrial.datasets.transfer import (
    CaseReading,
    DatasetFile,
    Incoming,
    dataset_manifest,
    read_dataset,
    write_dataset,
)
from seatrial.evaluators.registry import assertion_problems
from seatrial.pipeline.rehearse import rehearsal
from seatrial.reports.terminal.datasets import (
    Contents,
    show_compared,
    show_contents,
    show_pulled,
    show_pushed,
    show_revisions,
)
from seatrial.store.library import split_ref
from seatrial.suites.catalogue import case_holders

Reference = Annotated[str, Positional, Field(description="NAME or NAME@REVISION.")]
_NUMBER = re.compile(r"[0-9]+")
FORCE = "Even from an older revision, or if a saved suite could not run these cases."


class Validate(DatasetFile):
    """Check a file of cases, and show how it is read. Nothing is stored."""


class Push(DatasetFile):
    """Make a file's cases the dataset's next revision, unless nothing has changed."""

    description: str | None = Field(None, description="What the cases are for.")
    base_revision: int | None = Field(
        None, ge=0, description="Exit 4 unless this is the latest. By default, the one pulled."
    )
    force: bool = Field(False, description=FORCE)


class IntoDataset(CaseReading):
    name: Annotated[str, Positional] = Field(description="The dataset.")
    file: Annotated[str, Positional] = Field("", description='Cases, or "-" for standard input.')

    def read(self, workspace: Workspace) -> Incoming:
        shared = {key: getattr(self, key) for key in IntoDataset.model_fields}
        return read_dataset(workspace, DatasetFile(**shared), assertion_problems)


class Add(IntoDataset):
    """Add cases to a dataset, and keep those that it has."""

    update: bool = Field(False, description="Overwrite cases that have the same key.")
    new: bool = Field(False, description="Make the dataset, though its name is much like another.")


class EditCases(IntoDataset):
    """Change, add and remove cases as one revision, keeping what others have saved meanwhile."""

    base_revision: int = Field(
        ge=1, description="The one that you saw. Exit 4 if another has changed the same case since."
    )
    remove: Texts = Field((), description="The key of a case to remove.")


class Revert(Spec):
    """Go back to an earlier revision, as a new one."""

    name: Reference = Field(description="NAME@REVISION.")
    base_revision: int | None = Field(None, ge=1, description="Exit 4 unless this is the latest.")


class Replace(IntoDataset):
    """Replace all the cases of a dataset, and say how many go."""

    force: bool = Field(False, description=FORCE)


class Diff(DatasetFile):
    """Compare a file with a dataset (FILE --name NAME), or two revisions (NAME@1 NAME@2)."""

    other: Annotated[str | None, Positional] = Field(None, description="The later of the two.")
    limit: int = Field(20, ge=0, description="The most changes of each kind to show.")


class Pull(Spec):
    """Print a dataset as a manifest, or write it to a file."""

    name: Reference
    output: Path | None = Field(
        None, description="A manifest (.yaml, .json), or the rows alone (.jsonl, .csv, .tsv)."
    )
    rows: Path | None = Field(None, description="Write the rows here, not in the manifest.")
    force: bool = Field(False, description="Overwrite a file that has changes of its own.")


class Show(Spec):
    """Show a dataset's columns and cases, with where each came from."""

    name: Reference
    limit: int = Field(20, ge=0, description="The most cases to show.")
    offset: int = Field(0, ge=0, description="How many cases to skip.")
    search: str = Field("", description="Only the cases that hold this text.")


class List(Spec):
    """List datasets, each at its latest revision."""

    all: bool = Field(False, description="Also the cases that suites froze when they ran.")


class History(Spec):
    """List a dataset's revisions, newest first."""

    name: Annotated[str, Positional] = Field(description="The dataset.")


def validate(workspace: Workspace, request: Validate) -> Contents:
    incoming = read_dataset(workspace, request, assertion_problems)
    cases, notes = incoming.imported.cases, incoming.imported.notes
    types = observed_types(cases) | (incoming.declared or {})
    return Contents(incoming.name, len(cases), types, cases[0].aliases, [*cases[:5]], notes)


def push(workspace: Workspace, request: Push) -> Pushed:
    incoming = read_dataset(workspace, request, assertion_problems)
    if request.description is not None:
        incoming.description = request.description
    if request.force or request.base_revision is not None:
        incoming.base = request.base_revision
    return _replace_with(workspace, incoming, force=request.force)


def _replace_with(workspace: Workspace, incoming: Incoming, *, force: bool) -> Pushed:
    rehearse = None if force else rehearsal(workspace, incoming.name)
    return push_dataset(workspace, incoming, rehearse=rehearse)


def add(workspace: Workspace, request: Add) -> Pushed:
    name = request.name
    if not (request.new or latest_revision(workspace, name)):
        # Names that differ only in their numbers are a series, not a slip.
        others = [n for n in case_holders(workspace) if _NUMBER.sub("", n) != _NUMBER.sub("", name)]
        if near := get_close_matches(name, others, 1, 0.8):
            raise BadInput(
                f'There is no dataset "{name}". Did you mean "{near[0]}"? To make one, add --new.'
            )
    mode: Mode = "update" if request.update else "add"
    return push_dataset(workspace, request.read(workspace), mode, rehearsal(workspace, name))


def edit(workspace: Workspace, request: EditCases) -> Pushed:
    base = find_revision(workspace, request.name, request.base_revision)
    gone = keyed_cases(workspace, base, request.remove)
    if unknown := [key for key in request.remove if key not in gone]:
        raise BadInput(f"{base.name}@{base.revision} has no case {some(unknown)}.")
    edits = {key: Edit(version_of(case), None) for key, case in gone.items()}
    if request.file or request.text is not None or not edits:
        edits = edits_from(workspace, base, request.read(workspace).imported) | edits
    return save_edits(workspace, base.name, edits, rehearsal(workspace, base.name))


def revert(workspace: Workspace, request: Revert) -> Pushed:
    name, revision = split_ref(request.name)
    if revision is None:
        raise BadInput(f"Say which revision to go back to, as in {name}@1.")
    return go_back(workspace, find_revision(workspace, name, revision), request.base_revision)


def replace(workspace: Workspace, request: Replace) -> Pushed:
    find_revision(workspace, request.name)
    incoming = request.read(workspace)
    incoming.base = None if request.force else incoming.base
    return _replace_with(workspace, incoming, force=request.force)


def diff(workspace: Workspace, request: Diff) -> Compared:
    earlier, later = (request.file, request.other) if request.other else (None, request.file)
    if not later or later == "-" or Path(later.partition("#")[0]).expanduser().is_file():
        incoming = read_dataset(
            workspace, request.replace(file=later, name=earlier or request.name), assertion_problems
        )
        earlier, later = incoming.name, later or "the pasted text"
    elif request.name or Path(later).suffix.lower() in FORMATS:
        raise BadInput(f"There is no file {later}.")
    else:
        found = find_revision(workspace, *split_ref(later))
        incoming = Incoming(found.name, Imported(list(stored_cases(workspace, found))))
        earlier = earlier or f"{found.name}@{max(found.revision - 1, 1)}"
        later = f"{found.name}@{found.revision}"
    stored = find_revision(workspace, *split_ref(earlier))
    difference = compare_with(workspace, stored, incoming, shown=request.limit)[0]
    return Compared(**asdict(difference), before=f"{stored.name}@{stored.revision}", after=later)


def pull(workspace: Workspace, request: Pull) -> dict[str, Any]:
    found = find_revision(workspace, *split_ref(request.name))
    files = [path.expanduser() for path in (request.rows, request.output) if path]
    for path in () if request.force else files:
        LocalCopy(workspace, path).refuse_to_lose_edits()
    for index, path in enumerate(files):
        write_dataset(workspace, found, path, rows=index == 0)
    if request.output is None:
        return dataset_manifest(workspace, found, rows=request.rows is None)
    return {"name": found.name, "revision": found.revision, "files": list(map(str, files))}


def show(workspace: Workspace, request: Show) -> Contents:
    found = find_revision(workspace, *split_ref(request.name))
    count, rows = search_cases(workspace, found, request.search, request.offset, request.limit)
    name, notes = f"{found.name}@{found.revision}", [found.description] * bool(found.description)
    size, matching = (found.cases, count) if request.search else (count, None)
    return Contents(name, size, found.columns, found.aliases, rows, notes, matching)


def list_datasets(workspace: Workspace, request: List) -> list[Revision]:
    newest: dict[str, Revision] = {}
    for found in list_revisions(workspace):
        if request.all or not found.name.endswith(FROZEN_SUFFIX):
            newest.setdefault(found.name, found)
    return list(newest.values())


def history(workspace: Workspace, request: History) -> list[Revision]:
    name = find_revision(workspace, split_ref(request.name)[0]).name
    return list_revisions(workspace, dataset=name)


OPERATIONS = [
    Operation("datasets validate", Validate, validate, show_contents),
    Operation("datasets diff", Diff, diff, show_compared),
    Operation("datasets push", Push, push, show_pushed),
    Operation("datasets pull", Pull, pull, show_pulled),
    Operation("datasets add", Add, add, show_pushed),
    Operation("datasets replace", Replace, replace, show_pushed),
    Operation("datasets edit", EditCases, edit, show_pushed),
    Operation("datasets revert", Revert, revert, show_pushed),
    Operation("datasets show", Show, show, show_contents),
    Operation("datasets list", List, list_datasets, show_revisions),
    Operation("datasets history", History, history, show_revisions),
]
