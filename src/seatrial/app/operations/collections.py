"""Saving, indexing and searching collections."""

from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Struct
from pydantic import BeforeValidator, Field
from rich.console import Console

from seatrial.app.launch import MayUsePrefect, use_prefect
from seatrial.core.errors import BadInput
from seatrial.core.spec.base import Names, Spec, Text
from seatrial.core.spec.operation import Operation, Positional
from seatrial.core.trace import Passage
from seatrial.core.util.text import did_you_mean, excerpt, quoted
from seatrial.core.workspace import Workspace
from seatrial.datasets.transfer import as_pairs
from seatrial.reports.format import moment
from seatrial.reports.terminal.console import line, table
from seatrial.retrieval import saved as saved_collections
from seatrial.retrieval.collection import find_revision, load_collection, revisions
from seatrial.retrieval.saved import SavedCollection
from seatrial.retrieval.settings import IndexSettings, SearchSettings
from seatrial.retrieval.source import CollectionSource

ROWS_SHOWN = 50

Reference = Annotated[Text, Positional, Field(description="NAME or NAME@REVISION.")]


class Indexing(MayUsePrefect, IndexSettings):
    pass


class Push(Indexing):
    """Save a folder or a file of documents as a collection's next revision, and index it."""

    path: Annotated[Text, Positional] = Field(
        min_length=1, description="A folder, a file with a document in each row, or a spec file."
    )
    name: Text | None = Field(None, description="By default, the folder's or the file's.")
    columns: Annotated[dict[Literal["name", "title", "text"], Text], BeforeValidator(as_pairs)] = (
        Field({}, description="For a file of rows, such as name=id,text=body.")
    )
    index: bool = Field(True, description="Index it now, and not at its first search.")


class Index(Indexing):
    """Index a saved collection. Only the documents that the index lacks are embedded."""

    collection: Reference
    refresh: bool = Field(False, description="First read its files again, as `push` does.")
    rebuild: bool = Field(False, description="Drop the index and make it again.")


class Search(SearchSettings):
    """Search saved collections, and give the best passages."""

    collections: Annotated[Names, Positional] = Field(
        min_length=1, description="Each is NAME or NAME@REVISION."
    )
    query: Annotated[Text, Positional] = Field(description="What to look for.")


class ListCollections(Spec):
    """List the saved collections, or the revisions of one."""

    name: Annotated[Text | None, Positional] = Field(None, description="A collection.")


class Show(Spec):
    """List a collection's documents and the files that could not be read, or read one document."""

    collection: Reference
    document: Text | None = Field(None, description="Give this document's text as it was read.")


class Shown(Struct, frozen=True):
    collection: SavedCollection
    documents: list[dict[str, Any]]


def push(workspace: Workspace, request: Push) -> SavedCollection:
    request.embedding.within(Path())  # refused before anything is saved
    source = CollectionSource(path=request.path, columns=request.columns)
    saved = saved_collections.push(workspace, source, request.name)
    return _indexed(workspace, saved, request, rebuild=False) if request.index else saved


def index(workspace: Workspace, request: Index) -> SavedCollection:
    find = saved_collections.refresh if request.refresh else saved_collections.look_up
    return _indexed(
        workspace, find(workspace, request.collection), request, rebuild=request.rebuild
    )


def _indexed(
    workspace: Workspace, saved: SavedCollection, request: Indexing, *, rebuild: bool
) -> SavedCollection:
    if not use_prefect(workspace, temporary_server=request.prefect):
        return saved_collections.index(workspace, saved, request, rebuild=rebuild)
    from seatrial.flows.index import index as job
    from seatrial.tasks.collections import embed_documents
    from seatrial.tasks.support.states import as_run_of

    return as_run_of(job, lambda: embed_documents(saved, request, rebuild=rebuild))


def search(workspace: Workspace, request: Search) -> list[Passage]:
    if not request.query.strip():
        raise BadInput("The query is empty.")
    return list(
        saved_collections.search(workspace, request.collections, request.query, request).passages
    )


def list_collections(workspace: Workspace, request: ListCollections) -> list[dict[str, Any]]:
    if request.name:
        return revisions(workspace, find_revision(workspace, request.name)[0].name).to_dicts()
    return revisions(workspace).unique("collection", keep="last", maintain_order=True).to_dicts()


def show(workspace: Workspace, request: Show) -> Shown:
    collection = load_collection(workspace, request.collection)
    listed = [
        {"name": member.name, "title": member.title, "characters": len(member.text)}
        | ({"text": member.text} if request.document else {})
        for member in collection.documents
        if request.document in {None, member.name}
    ]
    if not listed:
        hint = did_you_mean(request.document or "", (m.name for m in collection.documents))
        raise BadInput(f"{collection.name} has no document {quoted(request.document)}.{hint}")
    return Shown(SavedCollection.of(collection), listed)


def show_saved(console: Console, saved: SavedCollection) -> None:
    summary, *unread = saved.sentences()
    line(console, summary)
    for file in unread:
        line(console, f"  {file}", "yellow")


def show_passages(console: Console, passages: list[Passage]) -> None:
    for rank, passage in enumerate(passages, 1):
        line(
            console,
            f"{rank}. {passage.document} ({passage.collection}, {passage.score:.3f})",
            "bold",
        )
        line(console, f"   {excerpt(passage.text, 300)}")
    if not passages:
        line(console, "Nothing matches.")


def show_revisions(console: Console, rows: list[dict[str, Any]]) -> None:
    if not rows:
        line(console, "No collections yet. Save one with: seatrial collections push FOLDER")
        return
    counts = ("collection", "revision", "documents", "unread")
    cells = ([*(row[c] for c in counts), moment(row["created_at"])] for row in rows)
    table(console, (*counts, "saved"), cells)


def show_documents(console: Console, shown: Shown) -> None:
    if "text" in shown.documents[0]:
        line(console, shown.documents[0]["text"])
        return
    show_saved(console, shown.collection)
    rows = ((d["name"], excerpt(d["title"]), d["characters"]) for d in shown.documents[:ROWS_SHOWN])
    table(console, ("document", "title", "characters"), rows)
    if len(shown.documents) > ROWS_SHOWN:
        line(console, f"The first {ROWS_SHOWN}; --json gives them all.")


OPERATIONS = [
    Operation("collections push", Push, push, show_saved),
    Operation("collections index", Index, index, show_saved),
    Operation("collections search", Search, search, show_passages),
    Operation("collections list", ListCollections, list_collections, show_revisions),
    Operation("collections show", Show, show, show_documents),
]
