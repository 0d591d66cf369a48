"""Texts as unit vectors: what every embedding model offers."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from seatrial.clients.calls import Attempt
from seatrial.core.cost import Cost

Vectors = NDArray[np.float32]
TEXTS_PER_REQUEST = 32  # the least that common servers accept


class QueryVector(NamedTuple):
    vector: Vectors
    cost: Cost
    latency_s: float


class Embedder(Protocol):
    identity: Any
    """Equal for two embedders whose documents' vectors can be mixed."""
    threads: int
    spent: Cost
    """On documents."""

    def documents(self, texts: Sequence[str]) -> AbstractContextManager[Vectors]:
        """Store the vectors inside the block; until it ends, a paid reply stays in the ledger."""

    async def query(self, text: str, attempt: Attempt) -> QueryVector: ...


def unit(rows: ArrayLike) -> Vectors:
    vectors = np.asarray(rows, np.float32)
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.where(lengths > 0, lengths, 1), np.float32)
