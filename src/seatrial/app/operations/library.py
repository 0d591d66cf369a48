"""Saving evaluators, agents, tools and suites by name and version."""

import sys
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, create_model
from rich.console import Console

from seatrial.core.errors import BadInput
from seatrial.core.spec.base import Spec
from seatrial.core.spec.operation import Operation, Positional
from seatrial.core.spec.yaml import MAX_BYTES, YamlFile
from seatrial.core.util.files import replacing_text
from seatrial.core.util.json import without
from seatrial.core.util.text import as_text, excerpt
from seatrial.core.workspace import Workspace
from seatrial.datasets.manifests import LocalCopy, manifest_text
from seatrial.reports.format import moment
from seatrial.reports.terminal.console import line, table
from seatrial.reports.terminal.datasets import show_pulled
from seatrial.store.library import Kind, Saved, list_specs, load_spec, spec_history
from seatrial.suites.saved import Stored, manifest_of, push_manifest


class Push(Spec):
    """Save a manifest as the {noun}'s next version, unless nothing has changed."""

    file: Annotated[str, Positional] = Field("", description='YAML or JSON, or "-" for stdin.')
    text: str | None = Field(None, description="The manifest itself, in place of a file.")
    name: str | None = Field(None, description="Save it under this name instead.")
    base_version: int | None = Field(
        None, ge=0, description="Exit 4 unless this is the latest. By default, the one pulled."
    )
    force: bool = Field(False, description="Push even if the file is from an older version.")


class Pull(Spec):
    """Print a saved {noun} as a manifest, or write it to a file."""

    name: Annotated[str, Positional] = Field(description="NAME or NAME@VERSION.")
    output: Path | None = Field(None, description="A file whose name ends in .yaml or .json.")
    force: bool = Field(False, description="Overwrite a file that has changes of its own.")


class List(Spec):
    """List the saved {noun}s, each at its latest version."""


class History(Spec):
    """List a saved {noun}'s versions, newest first."""

    name: Annotated[str, Positional] = Field(description="Its name.")


def _document(request: Push) -> YamlFile:
    if bool(request.file) == (request.text is not None):
        raise BadInput('Give either a FILE ("-" for standard input) or --text.')
    if request.text is not None:
        return YamlFile(request.text, "pasted text")
    if request.file == "-":
        return YamlFile(sys.stdin.read(MAX_BYTES), "standard input")
    return YamlFile.read(Path(request.file).expanduser())


def operations_for(kind: Kind) -> list[Operation[Workspace, Any, Any]]:
    def push(workspace: Workspace, request: Push) -> Stored:
        path = Path(request.file).expanduser()
        folder = path.resolve().parent if path.is_file() else Path()
        stored = push_manifest(
            workspace,
            kind,
            _document(request),
            folder,
            name=request.name,
            base=request.base_version,
            force=request.force,
        )
        if path.is_file():
            LocalCopy(workspace, path).note(f"{kind}:{stored.name}", stored.version, pulled=False)
        return stored

    def pull(workspace: Workspace, request: Pull) -> dict[str, Any]:
        saved = load_spec(workspace, kind, request.name)
        if request.output is None:
            return manifest_of(saved, None)
        copy = LocalCopy(workspace, path := request.output.expanduser())
        if not request.force:
            copy.refuse_to_lose_edits()
        with replacing_text(path) as file:
            file.write(manifest_text(manifest_of(saved, path.parent), path))
        copy.note(f"{kind}:{saved.name}", saved.version, pulled=True)
        return {"name": saved.name, "version": saved.version, "files": [str(path)]}

    def show_saved(console: Console, found: list[Saved]) -> None:
        if not found:
            line(console, f"No {kind} are saved yet. Try: seatrial {kind} push FILE")
            return
        rows = ((s.ref, moment(s.created_at), excerpt(_gist(s.spec), 100)) for s in found)
        table(console, (kind[:-1], "saved", ""), rows)

    def worded(model: type[Spec]) -> Any:
        summary = (model.__doc__ or "").format(noun=kind[:-1])
        return create_model(model.__name__ + kind.title(), __base__=model, __doc__=summary)

    def history(workspace: Workspace, request: History) -> list[Saved]:
        return spec_history(workspace, kind, request.name)

    return [
        Operation(f"{kind} push", worded(Push), push, show_stored),
        Operation(f"{kind} pull", worded(Pull), pull, show_pulled),
        Operation(f"{kind} list", worded(List), lambda home, _: list_specs(home, kind), show_saved),
        Operation(f"{kind} history", worded(History), history, show_saved),
    ]


def _gist(spec: dict[str, Any]) -> str:
    return as_text(spec.get("description") or without(spec, "name"))


def show_stored(console: Console, stored: Stored) -> None:
    reference = f"{stored.name}@{stored.version}"
    if stored.written:
        line(console, f"Saved the {stored.kind[:-1]} {reference}.")
    else:
        line(console, f"Nothing changed: the latest is still {reference}.")


OPERATIONS = [*operations_for("evaluators"), *operations_for("agents"), *operations_for("tools")]
