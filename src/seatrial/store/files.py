"""The content of cases' images and PDFs, each stored once under its hash."""

import hashlib
from asyncio import to_thread
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
from msgspec.structs import replace

from seatrial.core.case import FILES, Case, File
from seatrial.core.errors import PrerequisiteFailed
from seatrial.core.workspace import Workspace
from seatrial.store.table import Table

CONTENTS = Table("files", {"sha256": pl.String, "content": pl.Binary}, keys=("sha256",))
BYTES_PER_COMMIT = 8 * 2**20  # reading one file reads all that were written with it


def stored_hashes(workspace: Workspace) -> set[str]:
    return set(CONTENTS.scan(workspace).select("sha256").collect().to_series())


def save_contents(workspace: Workspace, contents: Iterable[bytes]) -> None:
    """Given in the order of their hashes, each can be found from the log's statistics."""
    batch: dict[str, bytes] = {}

    def commit() -> None:
        if batch:
            rows = pl.DataFrame([list(batch), list(batch.values())], CONTENTS.schema, orient="col")
            CONTENTS.append(workspace, [rows])
        batch.clear()

    for content in contents:
        batch[hashlib.sha256(content).hexdigest()] = content
        if sum(map(len, batch.values())) > BYTES_PER_COMMIT:
            commit()
    commit()


def content_of(workspace: Workspace, file: File) -> bytes:
    found = CONTENTS.scan(workspace, sha256=file["sha256"]).select("content").collect()
    if found.is_empty():
        raise PrerequisiteFailed(f"The workspace no longer holds the file {file['name']}.")
    return bytes(found.item(0, 0))


def written(workspace: Workspace, case: Case, folder: Path) -> list[Path]:
    """Copies of the case's files, each under its own name in a folder of its own."""
    paths = [folder / file["sha256"][:12] / Path(file["name"]).name for file in case.frozen_files]
    for file, path in zip(case.frozen_files, paths, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        if not path.exists():  # it may hold an edit that was not pushed
            path.write_bytes(content_of(workspace, file))
    return paths


@asynccontextmanager
async def with_paths(workspace: Workspace, case: Case) -> AsyncIterator[Case]:
    """The case as users' code gets it: `files` lists copies, which last as long as the block."""
    if not case.frozen_files:
        yield case
        return
    with TemporaryDirectory(dir=workspace.writable.folder(FILES)) as folder:
        paths = list(map(str, await to_thread(written, workspace, case, Path(folder))))
        yield replace(case, columns=case.columns | {FILES: paths})
