"""A dataset on its way in from a file, and on its way out to one."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from msgspec.structs import replace
from pydantic import BeforeValidator, Field

from seatrial.core.case import FILES, Case, column_key
from seatrial.core.errors import BadInput, Problem
from seatrial.core.spec.base import Spec, Text, as_list
from seatrial.core.spec.operation import Positional
from seatrial.core.spec.yaml import SUFFIXES
from seatrial.core.util.files import replacing_text
from seatrial.core.util.text import quoted
from seatrial.core.workspace import Workspace
from seatrial.datasets import to_rows
from seatrial.datasets.columns import ColumnType, Role, landmarks
from seatrial.datasets.formats.beir import import_beir
from seatrial.datasets.formats.detect import FORMATS, Format, open_cases
from seatrial.datasets.formats.row import Row, column_names
from seatrial.datasets.from_rows import AssertionCheck, Imported, import_rows
from seatrial.datasets.manifests import LocalCopy, manifest_in, manifest_text
from seatrial.datasets.revisions import Revision, find_revision, latest_revision, stored_cases
from seatrial.store.files import written
from seatrial.store.library import split_ref

_WRITTEN_AS_CASES = {"input", "row_key", "assertions", "vars"}  # for Seatrial, or for promptfoo
_STAND_FOR_AN_INPUT = {"turns", "simulated_user", FILES, "messages", "tool_calls", "candidate"}


def as_pairs(given: Any) -> Any:
    """`input=question,expected=answer` as a mapping."""
    if isinstance(given, dict):
        return given
    pairs = [pair.partition("=") for text in as_list(given) for pair in str(text).split(",")]
    for name, equals, _ in pairs:
        if name.strip() and not equals:
            raise ValueError(f"should be NAME=VALUE pairs, by commas; got {quoted(name)}.")
    return {name.strip(): value.strip() for name, equals, value in pairs if equals}


Columns = Annotated[dict[Role, Text], BeforeValidator(as_pairs)]
Types = Annotated[dict[str, ColumnType], BeforeValidator(as_pairs)]


class DatasetSpec(Spec):
    name: Text = Field(description="What it is saved under.")
    description: Text | None = Field(None, description="What the cases are for.")
    columns: Columns = Field({}, description="The column that plays each role.")
    types: Types | None = Field(None, description="Columns to convert and check.")
    rows: list[dict[str, Any]] = Field([], description="The cases.")


class CaseReading(Spec):
    """How a file of cases is read."""

    text: str | None = Field(None, description="Pasted cases, in place of a file.")
    format: Format | None = Field(None, description="By default, from the file's name or text.")
    columns: Columns = Field({}, description="Roles, such as input=question,expected=gold.")
    types: Types = Field(
        {}, description="Such as points=integer. Also text, number, boolean, list and json."
    )
    synthetic: bool = Field(False, description="Mark every case as made up.")


class DatasetFile(CaseReading):
    file: Annotated[str, Positional] = Field("", description='Cases, a manifest, or "-" for stdin.')
    name: str | None = Field(None, description="By default, the manifest's or the file's name.")
    rows: str | None = Field(None, description="A file of cases that fills the manifest.")
    qrels: str | None = Field(None, description="BEIR or TREC judgments for the queries in FILE.")


@dataclass
class Incoming:
    name: str
    imported: Imported
    description: str | None = None  # None keeps the stored one
    declared: dict[str, ColumnType] | None = None
    base: int | None = None  # the revision that the file was pulled from
    copy: LocalCopy | None = None


def read_dataset(workspace: Workspace, request: DatasetFile, check: AssertionCheck) -> Incoming:
    """Raises one BadInput that names every bad row."""
    if bool(request.file) == (request.text is not None):
        raise BadInput('Give either a FILE of cases ("-" for standard input) or --text.')
    path = Path(request.file).expanduser()
    name = request.name or (path.stem if request.file not in {"", "-"} else "")
    if request.qrels:
        beir = import_beir(path, Path(request.qrels).expanduser())
        return Incoming(name, checked(beir, request.file, synthetic=request.synthetic))

    def read(file: str, text: str | None, *more: str) -> tuple[list[Row], Any]:
        stored = latest(workspace, name)
        known = landmarks(*request.columns.values(), *more, *(stored.aliases if stored else ()))
        with open_cases(file, None if request.rows == file else request.format, text) as opened:
            return list(opened.rows(known)), opened

    rows, opened = read(request.file, request.text)
    spec, base = DatasetSpec(name=name), None
    if opened.manifest is not None:
        manifest = manifest_in(opened.manifest, "datasets")
        spec = opened.manifest.parse(DatasetSpec, {"name": name} | manifest.content, ("spec",))
        name = request.name or spec.name
        base = manifest.base if split_ref(name)[0] == spec.name else None
    if request.rows is not None:
        if opened.manifest is None or rows:
            raise BadInput(f"--rows fills a manifest that has no rows, and {opened.name} is none.")
        rows, opened = read(request.rows, None, *spec.columns.values())
        path = Path(request.rows).expanduser()

    names, stored = column_names(rows), latest(workspace, name)
    columns = {str(role): column for role, column in (spec.columns | request.columns).items()}
    declared = spec.types or {}
    if stored is not None:
        taken = set(map(column_key, columns.values())) - {""}
        remembered = to_rows.remembered_columns(stored, names)
        columns = {role: c for role, c in remembered.items() if c not in taken} | columns
        if spec.types is None:
            present = {"input", "expected", *map(column_key, names)}
            declared = {c: kind for c, kind in stored.declared.items() if column_key(c) in present}
    declared = declared | request.types
    imported = import_rows(rows, opened.name, columns, (), declared, path.parent, check, Path())
    if files := imported.files:
        imported.problems += files.listed_problems()
    imported.notes[:0] = opened.notes
    checked(imported, opened.name, synthetic=request.synthetic)
    if stored is None and _WRITTEN_AS_CASES.isdisjoint([*columns, *names]):
        _check_inputs(imported, opened.name)
    aliases = imported.cases[0].aliases
    declared = {aliases.get(column_key(c), c): kind for c, kind in declared.items()}
    copy = LocalCopy(workspace, path) if path.is_file() else None
    base = base or (copy.pulled_from(f"datasets:{name}") if copy else None)
    return Incoming(name, imported, spec.description, declared, base, copy)


def _check_inputs(imported: Imported, origin: str) -> None:
    """Cases with no input are of use as a template's variables, as scenarios or as records."""
    if any(case.input is not None for case in imported.cases):
        return
    held = {name: value for case in imported.cases for name, value in case.columns.items() if value}
    if not _STAND_FOR_AN_INPUT.isdisjoint(map(column_key, held)):
        return
    nested = [name for name, value in held.items() if isinstance(as_list(value)[0], dict)]
    example = next(iter(nested or held), "COLUMN")
    if isinstance(inner := held.get(example), dict):
        example += f".{next(iter(inner))}"
    mend = f"Name it, by column or by path, as in --columns input={example}"
    if nested or not held:
        raise BadInput(
            f"{origin}: no case has an input. {mend}, or say that there is none with "
            "--columns input=\nNothing was imported."
        )
    imported.notes.append(f"No column is the input, so a target must name its columns. {mend}")


def latest(workspace: Workspace, reference: str) -> Revision | None:
    name = split_ref(reference)[0]
    return find_revision(workspace, name) if latest_revision(workspace, name) else None


def checked(imported: Imported, origin: str, *, synthetic: bool = False) -> Imported:
    if imported.problems or not imported.cases:
        problems = imported.problems or [Problem(origin, "there are no cases.")]
        raise BadInput.listing(problems, "Nothing was imported.")
    if synthetic:
        imported.cases = [replace(case, synthetic=True) for case in imported.cases]
    return imported


def _pulled(workspace: Workspace, found: Revision, path: Path | None) -> Iterator[Case]:
    """Their files go to a folder beside `path`."""
    for case in stored_cases(workspace, found):
        if path and case.frozen_files:
            copies = written(workspace, case, path.with_suffix(f".{FILES}"))
            names = [copy.relative_to(path.parent).as_posix() for copy in copies]
            case = replace(case, columns=case.columns | {FILES: names})
        yield case


def dataset_manifest(
    workspace: Workspace, found: Revision, *, rows: bool, path: Path | None = None
) -> dict[str, Any]:
    moved = {role: name for role, name in to_rows.role_names(found).items() if role != name}
    parts = {"description": found.description, "columns": moved, "types": found.declared}
    spec: dict[str, Any] = {"name": found.name} | {k: v for k, v in parts.items() if v}
    if rows:
        spec["rows"] = list(to_rows.rows_of(_pulled(workspace, found, path), found))
    return {"schema_version": 1, "kind": "datasets", "revision": found.revision, "spec": spec}


def write_dataset(workspace: Workspace, found: Revision, path: Path, *, rows: bool = True) -> None:
    """A manifest if the name ends in .yaml or .json, or else the rows alone."""
    form = FORMATS.get(path.suffix.lower())
    cases = to_rows.rows_of(_pulled(workspace, found, path), found)
    with replacing_text(path) as file:
        if path.suffix.lower() in SUFFIXES or not rows:
            manifest = dataset_manifest(workspace, found, rows=rows, path=path)
            file.write(manifest_text(manifest, path))
        elif form == "jsonl":
            to_rows.write_json_lines(file, cases)
        elif form in {"csv", "tsv"}:
            to_rows.write_cells(file, cases, found, "," if form == "csv" else "\t")
        else:
            raise BadInput(
                f"Cannot write {path}: its name should end in .jsonl, .csv, .tsv, .yaml or .json."
            )
    LocalCopy(workspace, path).note(f"datasets:{found.name}", found.revision, pulled=True)
