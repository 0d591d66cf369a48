"""Where a workspace has been, so that its stored paths follow a project that is moved or copied."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl

from seatrial.core.util.files import matching
from seatrial.core.util.json import with_texts
from seatrial.core.workspace import Workspace
from seatrial.store.table import Table

PLACES = "places.txt"


def note_place(workspace: Workspace) -> None:
    """Called before a path is stored."""
    file = workspace.root / PLACES
    places = _places(workspace)
    if not (workspace.storage or (file.is_file() and workspace.root in places)):
        workspace.folder("tables")
        with suppress(OSError), file.open("a", encoding="utf-8") as lines:
            lines.writelines(f"{place}\n" for place in dict.fromkeys([*places, workspace.root]))


def relocated(workspace: Workspace, stored: Any) -> Any:
    """JSON data, in which each path into the project's former folder leads into its present one."""
    former = [place for place in _places(workspace) if place.name == workspace.root.name]
    if set(former) <= {workspace.root}:
        return stored
    moves = [_move(place, workspace.root) for place in former]
    moves += [(now, now) for _, now in moves]
    return moved(stored, *sorted(moves, key=lambda move: -len(move[0].parts)))


def moved(stored: Any, *moves: tuple[Path, Path]) -> Any:
    """The first move that fits a path is made, unless the file was left behind."""

    def follow(text: str) -> str:
        for old, new in moves:
            if text == str(old) or text.startswith(str(old).rstrip(os.sep) + os.sep):
                there = str(new / text[len(str(old)) :].lstrip(os.sep))
                return there if _exists(there) or not _exists(text) else text
        return text

    return with_texts(stored, follow)


def _exists(text: str) -> bool:
    """Of a path, a glob or FILE.py:NAME."""
    file, is_function, _ = text.rpartition(".py:")
    with suppress(OSError, ValueError):
        return bool(matching(Path(f"{file}.py" if is_function else text)))
    return False


def _move(old: Path, new: Path) -> tuple[Path, Path]:
    """The outermost folders that hold the two alike."""
    while old.name == new.name and old.name:
        old, new = old.parent, new.parent
    return old, new


def _places(workspace: Workspace) -> list[Path]:
    if workspace.storage:
        return []
    try:
        return list(map(Path, (workspace.root / PLACES).read_text("utf-8").splitlines()))
    except (OSError, ValueError):
        return _unrecorded(workspace)


def _unrecorded(workspace: Workspace) -> list[Path]:
    """With no list of places, a report's path tells, or else a suite file that has gone."""
    if reports := _recorded(workspace, "outcomes", "report"):
        return list(dict.fromkeys(report.parent.parent for report in reports))
    for source in _recorded(workspace, "runs", "suite_source"):
        for folder in () if source.exists() else reversed(source.parents):
            if (workspace.root.parent / source.relative_to(folder)).is_file():
                return [folder / workspace.root.name]
    return []


def _recorded(workspace: Workspace, name: str, key: str) -> list[Path]:
    rows = Table(name, {"record": pl.String}, ()).scan(workspace)
    found = rows.select(pl.col("record").str.json_path_match(f"$.{key}").drop_nulls().unique())
    return [path for path in map(Path, found.collect().to_series().sort()) if path.is_absolute()]
