"""Targets that read collections, and Seatrial's own search as the thing under test."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from pydantic import Field

from seatrial.clients.calls import Attempt
from seatrial.clients.component import BindContext
from seatrial.core.case import Case
from seatrial.core.errors import BadInput
from seatrial.core.spec.base import Texts
from seatrial.core.trace import Trace
from seatrial.core.util.text import as_text, did_you_mean
from seatrial.core.workspace import Workspace
from seatrial.retrieval.collection import CollectionRef, find_revision
from seatrial.retrieval.settings import SearchSettings
from seatrial.targets.base import Target

if TYPE_CHECKING:
    from seatrial.retrieval.search import Found, Searcher


class Searching(Target, SearchSettings):
    collections: Texts = Field((), description="The suite's, or saved ones as NAME[@REVISION].")

    is_users_own: ClassVar[bool] = False

    def bind(self, bind_context: BindContext) -> Self:
        bound = super().bind(bind_context)
        if not self.collections:
            return bound
        pins = dict.fromkeys(str(_pin(reference, bind_context)) for reference in self.collections)
        return bound.replace(
            collections=list(pins), embedding=self.embedding.within(bind_context.folder)
        )

    def identity(self) -> Any:
        if not (self.collections and self.embedding.path):
            return super().identity()
        from seatrial.retrieval.embeddings.embedder import LocalEmbedder  # loads numpy

        model = [LocalEmbedder(self.embedding).identity, self.embedding.query_prefix]
        return super().identity() | {"embedding": model}

    def searches(self, workspace: Workspace) -> bool:
        """Whether it needs an index."""
        return bool(self.collections)

    @cached_property
    def pins(self) -> tuple[CollectionRef, ...]:
        return tuple(CollectionRef(*reference.split("@")) for reference in self.collections)

    async def searcher(self, attempt: Attempt) -> "Searcher":
        from seatrial.retrieval.search import shared_searcher  # loads psycopg

        return await shared_searcher(attempt.caller, self, self.pins)

    async def search(self, query: str, attempt: Attempt, *, by_document: bool = False) -> "Found":
        searcher = await self.searcher(attempt)
        return await searcher.search(query, attempt, self, by_document=by_document)


def query_of(case: Case) -> str:
    """The input, or the last thing that the user says in it."""
    said = [message.get("content") for message in case.messages if message["role"] == "user"]
    if said and isinstance(parts := said[-1], list):
        return " ".join(as_text(part.get("text")) for part in parts if isinstance(part, dict))
    return as_text(said[-1]) if said else ""


def _pin(reference: str, bind_context: BindContext) -> CollectionRef:
    for name, collection in bind_context.collections.items():
        if reference in {name, str(collection.pin)}:
            return CollectionRef(*collection.pin)
    try:
        return find_revision(bind_context.workspace, reference)[0]
    except BadInput as error:
        if "@" in reference or "?" in str(error):
            raise
        hint = did_you_mean(reference, bind_context.collections)
        hint = hint or " Add it to the suite's `collections`, or run: seatrial collections push"
        raise BadInput(f'There is no collection "{reference}".{hint}') from None


class Retrieval(Searching):
    """Searches collections for each input. Its answer is the text of what it finds."""

    type: Literal["retrieval"]

    def bind(self, bind_context: BindContext) -> Self:
        if self.collections:
            return super().bind(bind_context)
        if not bind_context.collections:
            raise BadInput("a retrieval target needs `collections` to search.")
        return self.replace(collections=list(bind_context.collections)).bind(bind_context)

    def variants(self, name: str) -> dict[str, Target]:
        if self.mode:
            return {name: self}
        return {f"{name}/{mode}": self.replace(mode=mode) for mode in ("vector", "hybrid")}

    def problem_with(self, case: Case) -> str | None:
        return None if query_of(case).strip() else "the case has no input to search for."

    async def answer(self, case: Case, attempt: Attempt) -> Trace:
        found = await self.search(query_of(case), attempt, by_document=True)
        return Trace(
            "\n\n".join(passage.text for passage in found.passages),
            found.latency_s,
            cost=found.cost,
            passages=found.passages,
            runners_up=found.runners_up,
        )
