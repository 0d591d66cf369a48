"""Telling a damaged workspace from a bug, once something has failed."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from seatrial.core.errors import PrerequisiteFailed, SeatrialError
from seatrial.core.util.text import some
from seatrial.core.workspace import Workspace

# Going on without the rows could lose a pin or a failure, and so change a verdict.
MEND = (
    "Restore it from a backup. Without one, move the workspace aside and start anew: "
    "`seatrial datasets export` and `seatrial baseline export` save what can still be read."
)
RESTS_ON = (("runs", "suites"), ("results", "runs"), ("baselines", "runs"))
KNOWN_TABLES = "known-tables"


def note_tables(workspace: Workspace, written: str) -> None:
    """So that one which is deleted does not read as empty. An earlier release noted none."""
    if not (workspace.storage or (workspace.root / KNOWN_TABLES / written).exists()):
        with suppress(OSError):  # the write that follows will say why
            for first in workspace.root.glob(f"tables/*/_delta_log/{0:020}.json"):
                (workspace.folder(KNOWN_TABLES) / first.parents[1].name).touch()


@contextmanager
def explaining_damage(workspace: Workspace) -> Iterator[None]:
    """Tables are read lazily, so a file that is lost shows wherever its rows are first needed."""
    try:
        yield
    except (SeatrialError, KeyboardInterrupt):
        raise
    except BaseException as error:  # a panic in polars or delta-rs is no Exception
        if (cause := _cause(workspace, error)) is None:
            raise
        refusal = PrerequisiteFailed(cause)
        for note in getattr(error, "__notes__", []):
            refusal.add_note(note)
        raise refusal from None


def _cause(workspace: Workspace, error: BaseException) -> str | None:
    if isinstance(error, LookupError | ValueError):
        tables = {path.name for path in workspace.root.glob("tables/*")}
        if gone := [
            needed for table, needed in RESTS_ON if table in tables and needed not in tables
        ]:
            return f"The workspace {workspace.home} is damaged: tables/{gone[0]} is missing. {MEND}"
    library = type(error).__module__.partition(".")[0]
    if not (isinstance(error, OSError) or library in {"polars", "_internal", "pyo3_runtime"}):
        return None
    if lost := list(_unreadable_files(workspace)):
        return f"The workspace {workspace.home} is damaged: {some(lost, 3)}. {MEND}"
    if isinstance(error, OSError) and str(error.filename).startswith(str(workspace.root)):
        return (
            f"Cannot use {error.filename}: {error.strerror}. "
            "Mend that, or set SEATRIAL_HOME to a folder that you can write to."
        )
    if workspace.storage and library == "polars" and workspace.storage in str(error):
        return f"Cannot read a file of the workspace {workspace.home}: {error}\n{MEND}"
    return None


def _unreadable_files(workspace: Workspace) -> Iterator[str]:
    import polars as pl  # a command that has not failed may never need these
    from deltalake import DeltaTable
    from deltalake.exceptions import DeltaError

    for log in sorted(workspace.root.glob("tables/*/_delta_log")):
        try:
            files = DeltaTable(log.parent).file_uris()
        except (OSError, DeltaError):
            yield f"{log.relative_to(workspace.root)} cannot be read"
            continue
        for file in map(Path, files):
            try:
                pl.scan_parquet(file, glob=False).null_count().collect(engine="streaming")
            except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException):
                what = "cannot be read" if file.exists() else "is missing"
                yield f"tables/{log.parent.name}/{file.name} {what}"
