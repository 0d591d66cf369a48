"""Saved definitions: evaluators, suites, agents, tools and collections, by name and version."""

import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

import msgspec
import polars as pl
from msgspec import Struct

from seatrial.core.errors import BadInput, Conflict
from seatrial.core.spec.base import as_list, as_plain
from seatrial.core.util.credentials import refuse_written_secrets
from seatrial.core.util.text import as_text, did_you_mean, quoted
from seatrial.core.workspace import Workspace
from seatrial.store.places import note_place, relocated
from seatrial.store.table import TIMESTAMP, Overtaken, Table

Kind = Literal["evaluators", "suites", "agents", "tools", "collections"]

LONGEST_NAME = 100
_VERSIONED = re.compile(r"(.+)@(?:v?([0-9]{1,9})|latest)", re.DOTALL)
_PATH_KEYS = {"file", "function", "path", "schema", "command", "depends_on", "qrels"}

LIBRARY = Table(
    "library",
    {
        "kind": pl.String,
        "name": pl.String,
        "version": pl.Int64,
        "spec": pl.String,
        "folder": pl.String,
        "created_at": TIMESTAMP,
    },
    keys=("kind", "name"),
)


class Saved(Struct, frozen=True):
    kind: str
    name: str
    version: int
    spec: dict[str, Any]
    folder: str  # what the paths in `spec` are relative to
    created_at: datetime

    @property
    def ref(self) -> str:
        return f"{self.name}@{self.version}"


def split_ref(reference: str) -> tuple[str, int | None]:
    """NAME@3 as its name and version. NAME and NAME@latest have no version."""
    if found := _VERSIONED.fullmatch(reference):
        return found[1], int(found[2]) if found[2] else None
    return reference, None


def check_name(name: str) -> None:
    if not (0 < len(name) <= LONGEST_NAME and name.isprintable() and name == name.strip()):
        raise BadInput(f"A name is one line of 1 to {LONGEST_NAME} characters; got {quoted(name)}.")
    if "@" in name:
        raise BadInput(f'A name cannot hold "@", which marks a version; got {quoted(name)}.')


def stale(noun: str, name: str, base: int, latest: int) -> Conflict:
    return Conflict(
        f'This change starts from {name}@{base}, but the latest {noun} is "{name}@{latest}". '
        "Nothing was written. Pull it and make the change again, or overwrite it with --force."
    )


def save_spec(
    workspace: Workspace,
    kind: Kind,
    name: str,
    spec: dict[str, Any],
    folder: Path | None = None,
    base_version: int | None = None,
) -> Saved:
    """Stores the next version, unless the latest is the same. `folder` is by default this one.

    Raises Conflict if `base_version` is given and is no longer the latest.
    """
    check_name(name)
    refuse_written_secrets(spec)
    spec, home = as_plain(spec), str((folder or Path()).resolve())
    note_place(workspace)
    while True:
        latest = latest_version(workspace, kind, name)
        if latest:
            current = load_spec(workspace, kind, f"{name}@{latest}")
            moved = current.folder != home and names_files(spec)
            # As text, because the order of a suite's targets names its baseline.
            if as_text(current.spec) == as_text(spec) and not moved:
                return current
            if base_version not in {None, latest}:
                raise stale(kind[:-1], name, base_version or 0, latest)
        saved = Saved(kind, name, latest + 1, spec, home, datetime.now(UTC))
        row = msgspec.structs.asdict(saved) | {"spec": as_text(spec)}
        try:
            LIBRARY.append_step(workspace, [row], f"{kind}:{name}", saved.version)
        except Overtaken:
            continue
        return saved


def names_files(spec: Any) -> bool:
    """Whether what a spec means depends on the folder that it is in."""
    if isinstance(spec, dict):
        own = any(isinstance(spec.get(key), str | list) for key in _PATH_KEYS)
        own = own or ":" in as_text([t for t in as_list(spec.get("tools")) if isinstance(t, str)])
        return own or isinstance(spec.get("cases"), str) or any(map(names_files, spec.values()))
    return isinstance(spec, list) and any(map(names_files, spec))


def latest_version(workspace: Workspace, kind: Kind, name: str) -> int:
    """Zero if nothing is saved under the name."""
    return LIBRARY.steps_taken(workspace, f"{kind}:{name}")


def load_spec(workspace: Workspace, kind: Kind, reference: str) -> Saved:
    """By NAME, which is the latest, or NAME@VERSION."""
    name, version = split_ref(reference)
    latest = latest_version(workspace, kind, name)
    if not latest:
        hint = did_you_mean(name, saved_names(workspace, kind))
        hint = hint or f" Save one with `seatrial {kind} push FILE`."
        raise BadInput(f"There is no saved {kind[:-1]} {quoted(name)}.{hint}")
    rows = LIBRARY.scan(workspace, kind=kind, name=name)
    if found := _saved(workspace, rows.filter(version=latest if version is None else version)):
        return found[0]
    raise BadInput(f'The {kind[:-1]} "{name}" has no version {version}; its latest is {latest}.')


def saved_names(workspace: Workspace, kind: Kind) -> list[str]:
    names = LIBRARY.scan(workspace, kind=kind).select(pl.col("name").unique().sort())
    return names.collect().to_series().to_list()


def list_specs(workspace: Workspace, kind: Kind) -> list[Saved]:
    """The latest version of each, by name."""
    rows = LIBRARY.scan(workspace, kind=kind).sort("version").unique("name", keep="last")
    return _saved(workspace, rows.sort("name"))


def spec_history(workspace: Workspace, kind: Kind, name: str) -> list[Saved]:
    """Newest first."""
    rows = LIBRARY.scan(workspace, kind=kind, name=load_spec(workspace, kind, name).name)
    return _saved(workspace, rows.sort("version", descending=True))


def _saved(workspace: Workspace, rows: pl.LazyFrame) -> list[Saved]:
    found = [row | {"spec": msgspec.json.decode(row["spec"])} for row in rows.collect().to_dicts()]
    return [Saved(**row) for row in relocated(workspace, found)]
