"""Ranking the passages of some revisions, by vector, by keyword or by both."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from seatrial.core.trace import Passage
from seatrial.retrieval.bm25 import Bm25, words
from seatrial.retrieval.collection import CollectionRef
from seatrial.retrieval.embeddings.vectors import Vectors
from seatrial.retrieval.index import Index, bitmap
from seatrial.retrieval.settings import Mode

Scores = dict[int, float]

CANDIDATES = 100  # from each side
GRAPH_BREADTH = 300
MOST_FROM_GRAPH = 1000


class Hit(NamedTuple):
    passage: int
    document: str
    score: float


@dataclass(frozen=True)
class _Shelf:
    """One revision. Its passages' IDs here are its index's, plus `first`."""

    pin: CollectionRef
    index: Index
    first: int
    slots: int
    count: int
    members: bytes
    dimensions: int
    has_graph: bool

    def nearest(self, vector: Vectors, limit: int) -> Scores:
        Index.check_dimensions(self.dimensions, len(vector))
        rows = []
        if self.has_graph and limit <= MOST_FROM_GRAPH:
            half = f"halfvec({self.dimensions})"
            rows = self._by(f"embedding::{half} <#> %(vector)b::{half}", vector, limit)
        if len(rows) < min(limit, self.count):  # a walk of the graph can also come back short
            rows = self._by("embedding <#> %(vector)b", vector, limit)
        return {self.first + passage: -distance for passage, distance in rows}

    def _by(self, distance: str, vector: Vectors, limit: int) -> list[tuple[int, float]]:
        # The bitmap ends at `slots`, and another process may since have added passages.
        own = "CASE WHEN id < %(slots)s THEN get_bit(%(members)b, id) = 1 END"
        return self.index.execute(
            f"SELECT id, embedding <#> %(vector)b FROM {{vectors}} "
            f"WHERE {'id + 0 < %(slots)s' if self.count == self.slots else own} "
            f"ORDER BY {distance} LIMIT {limit}",
            {"vector": vector, "slots": self.slots, "members": self.members},
        ).fetchall()


class Ranker:
    """Sees only the pinned revisions, whatever else their indexes hold. Not for two threads."""

    def __init__(self, pinned: Sequence[tuple[CollectionRef, Index]]) -> None:
        self._shelves: list[_Shelf] = []
        self._documents: list[str] = []  # for each passage
        lengths = []
        for pin, index in pinned:
            layout = index.layout(pin.fingerprint)
            self._shelves.append(
                _Shelf(
                    pin,
                    index,
                    first=len(self._documents),
                    slots=len(layout.owners),
                    count=int((layout.owners >= 0).sum()),
                    members=bitmap(layout.owners),
                    dimensions=index.dimensions() or 0,
                    has_graph=index.has_graph(),
                )
            )
            self._documents += [layout.names[owner] for owner in layout.owners.tolist()]
            lengths.append(layout.lengths)
        self._count = sum(shelf.count for shelf in self._shelves)
        self._bm25 = Bm25(np.concatenate(lengths), self._count)
        # Starting workers, or compiling, takes longer than these queries do.
        tuning = {"max_parallel_workers_per_gather": "0", "jit": "off"}
        if any(shelf.has_graph for shelf in self._shelves):
            tuning |= {"hnsw.ef_search": str(GRAPH_BREADTH), "hnsw.iterative_scan": "relaxed_order"}
        for setting in tuning.items():
            pinned[0][1].execute("SELECT set_config(%s, %s, false)", setting)

    def rank(
        self, query: str, vector: Vectors | None, mode: Mode, passages: int, documents: int = 0
    ) -> list[Hit]:
        """Best first, and deep enough for that many passages and documents, if there are any."""
        keywords = None if mode == "vector" else self._keyword_scores(query)
        depth = max(CANDIDATES, passages, documents)
        while True:
            sides = [] if keywords is None else [_best(keywords, depth)]
            if vector is not None:
                sides.append(self._nearest(vector, depth))
            scores = fused(sides, depth) if mode == "hybrid" else sides[0]
            hits = [Hit(id_, self._documents[id_], score) for id_, score in scores.items()]
            is_all = all(len(side) < depth for side in sides)
            if is_all or len({hit.document for hit in hits}) >= documents:
                return sorted(hits, key=lambda hit: (-hit.score, hit.document, hit.passage))
            depth *= 4

    def passages(self, hits: Sequence[Hit]) -> tuple[Passage, ...]:
        found = {}
        for shelf in self._shelves:
            ids = [hit.passage - shelf.first for hit in hits]
            if own := [passage for passage in ids if 0 <= passage < shelf.slots]:
                reading = "SELECT id, title, text FROM {passages} WHERE id = ANY(%b::int[])"
                for passage, title, text in shelf.index.execute(reading, [own]):
                    found[shelf.first + passage] = shelf.pin.name, title, text
        return tuple(
            Passage(hit.document, text, round(hit.score, 6), collection, title)
            for hit in hits
            for collection, title, text in [found[hit.passage]]
        )

    def _nearest(self, vector: Vectors, depth: int) -> Scores:
        found = [item for shelf in self._shelves for item in shelf.nearest(vector, depth).items()]
        return dict(sorted(found, key=lambda item: -item[1])[:depth])

    def _keyword_scores(self, query: str) -> NDArray[np.float64]:
        postings = defaultdict(list)
        for shelf in self._shelves:
            for term, packed in self._postings(shelf, words(query)):
                postings[term].append((shelf.first, packed))
        return self._bm25.scores(postings)

    def _postings(self, shelf: _Shelf, query: str) -> Iterator[tuple[str, bytes]]:
        return shelf.index.execute(
            """SELECT term, packed FROM {postings} WHERE fingerprint = %s
            AND term = ANY(tsvector_to_array(to_tsvector(%s::regconfig, %s)))""",
            [shelf.pin.fingerprint, shelf.index.settings.language, query],
        )


def _best(scores: NDArray[np.float64], depth: int) -> Scores:
    matching = np.flatnonzero(scores)
    if len(matching) > depth:
        matching = matching[scores[matching] >= np.partition(scores[matching], -depth)[-depth]]
        matching = matching[np.argsort(-scores[matching], kind="stable")[:depth]]
    return dict(zip(matching.tolist(), scores[matching].tolist(), strict=True))


def fused(sides: Sequence[Scores], depth: int) -> Scores:
    """The mean of each side's scores, scaled so that its best is 1 and what it left out is 0.

    Unlike a fusion of ranks, this keeps the lead of a passage that one side is sure about.
    """
    total: Scores = defaultdict(float)
    for side in filter(None, sides):
        best, worst = max(side.values()), min(side.values())
        floor = worst if len(side) == depth else min(worst, 0.0)
        for passage, score in side.items():
            total[passage] += ((score - floor) / (best - floor) if best > floor else 1) / len(sides)
    return total
