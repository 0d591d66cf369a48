"""Where a collection's documents come from: a folder, or a file with one in each row."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, model_validator

from seatrial.core.case import column_key
from seatrial.core.errors import BadInput, Problem
from seatrial.core.spec.base import Spec, Text
from seatrial.core.util.text import as_text, did_you_mean, excerpt, quoted
from seatrial.core.workspace import Workspace
from seatrial.datasets.formats.detect import read_rows
from seatrial.retrieval.collection import (
    Collection,
    Document,
    Unread,
    searchable,
    texts_by_file_digest,
)
from seatrial.retrieval.extract import EXTRACTORS, MAX_DOCUMENT_BYTES, SLOW_TO_READ
from seatrial.store.library import check_name

Role = Literal["name", "title", "text"]
USUAL_COLUMNS: dict[Role, tuple[str, ...]] = {
    "name": ("_id", "id", "doc_id", "name", "doc", "source", "url"),
    "title": ("title",),
    "text": ("text", "content", "contents", "page_content", "body"),
}

Extracted = Mapping[str, tuple[str, str]]  # by its digest: a file's title and text, as last read


class CollectionSource(Spec):
    path: Text = Field(min_length=1, description="A folder, or a file with a document in each row.")
    columns: dict[Role, Text] = Field(
        {}, description="For a file of rows, the column that plays each role."
    )

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, given: Any) -> Any:
        return {"path": given} if isinstance(given, str) else given

    def read(self, workspace: Workspace, name: str, folder: Path) -> Collection:
        check_name(name)
        path = folder / Path(self.path).expanduser()
        if not path.exists():
            hint = did_you_mean(path.name, (other.name for other in path.parent.glob("*")))
            raise BadInput(f"There is no folder or file {path}.{hint}")
        if not (path.is_dir() or path.suffix.lower() in EXTRACTORS):
            found: list[Document | Unread] = list(_rows(path, self.columns))
        elif self.columns:
            raise BadInput(f"`columns` is for a file with a document in each row, not for {path}.")
        else:
            found = list(_files(path, texts_by_file_digest(workspace, name)))
        documents = [item for item in found if isinstance(item, Document)]
        unread = sorted((item for item in found if isinstance(item, Unread)), key=lambda u: u.file)
        if not any(document.text or document.title for document in documents):
            causes = [f"{file.file}: {file.reason}." for file in unread]
            raise BadInput.listing([f"{path} holds no document with any text.", *causes])
        return Collection.of(name, documents, unread)


def _files(path: Path, extracted: Extracted) -> Iterator[Document | Unread]:
    if not path.is_dir():
        yield _file(path, path.name, extracted)
        return

    def name_of(file: str | Path) -> str:
        return searchable(Path(file).relative_to(path).as_posix())

    closed: list[OSError] = []
    for parent, folders, files in os.walk(path, onerror=closed.append):
        folders[:] = filter(_is_visible, folders)
        for link in filter(Path.is_symlink, (Path(parent, folder) for folder in folders)):
            yield Unread(name_of(link), "it is a link to a folder")
        for file in (Path(parent, name) for name in filter(_is_visible, files)):
            yield _file(file, name_of(file), extracted)
    yield from (Unread(name_of(error.filename), str(error.strerror)) for error in closed)


def _is_visible(name: str) -> bool:
    """Hidden files, and what Word, Windows and macOS leave behind, are nobody's documents."""
    return not name.startswith((".", "~$")) and name not in {"Thumbs.db", "desktop.ini", "__MACOSX"}


def _file(path: Path, name: str, extracted: Extracted) -> Document | Unread:
    suffix = path.suffix.lower()
    if suffix not in EXTRACTORS:
        return Unread(name, "it is not text, Markdown, HTML, PDF or Word (.docx)")
    if not path.is_file():
        return Unread(name, "it is a broken link, or not an ordinary file")
    try:
        if path.stat().st_size > MAX_DOCUMENT_BYTES:
            return Unread(name, f"it is larger than the limit of {MAX_DOCUMENT_BYTES // 2**20} MB")
        content = path.read_bytes()
        digest = hashlib.sha256(content).hexdigest() + suffix if suffix in SLOW_TO_READ else None
        title, text = extracted.get(digest or "") or EXTRACTORS[suffix](content)
    except UnicodeDecodeError:
        return Unread(name, "it is not UTF-8 text; save it again as UTF-8")
    except Exception as error:  # a damaged file can raise anything in a parser
        cause = getattr(error, "strerror", None) or error
        return Unread(name, f"it cannot be read as {suffix}: {excerpt(str(cause)).rstrip('.')}")
    document = Document.of(name, title, text, digest)
    if not (document.text or document.title):
        return Unread(name, "it holds no text" + "; a scan needs OCR first" * (suffix == ".pdf"))
    return document


def _rows(path: Path, columns: Mapping[Role, str]) -> Iterator[Document]:
    usual = (name for names in USUAL_COLUMNS.values() for name in names)
    rows = list(read_rows(path, {*usual, *map(column_key, columns.values())}))
    problems = [Problem(row.source, row.problem) for row in rows if row.problem]
    present = {column_key(name): name for row in rows for name in row.values}
    chosen = [_column(role, columns, present, path) for role in USUAL_COLUMNS] if present else []
    first_seen: dict[str, str] = {}
    for row in (row for row in rows if chosen and not row.problem):
        name, title, text = (as_text(row.values.get(column or "")) for column in chosen)
        document = Document.of(name, title, text)
        if not document.name:
            problems.append(Problem(row.source, f"the document has no {quoted(chosen[0])}."))
        elif (first := first_seen.setdefault(document.name, row.source)) != row.source:
            why = f"the same name {quoted(document.name)} as {first}."
            problems.append(Problem(row.source, why))
        yield document
    if problems:
        raise BadInput.listing(problems)


def _column(
    role: Role, columns: Mapping[Role, str], present: Mapping[str, str], path: Path
) -> str | None:
    if role in columns:
        if (column := present.get(column_key(columns[role]))) is None:
            hint = did_you_mean(columns[role], present.values())
            raise BadInput(f"{path} has no column {quoted(columns[role])}.{hint}")
        return column
    column = next((present[name] for name in USUAL_COLUMNS[role] if name in present), None)
    if column is None and role != "title":
        raise BadInput(
            f"{path}: which column is a document's {role}? Say so with columns: {{{role}: ...}}."
            f"{did_you_mean('', present.values())}"
        )
    return column
