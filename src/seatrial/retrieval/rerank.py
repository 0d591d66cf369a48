"""A second, slower look at the best passages, word by word."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

from seatrial.retrieval.embeddings.onnx import load_model
from seatrial.retrieval.embeddings.vectors import Vectors, unit
from seatrial.retrieval.settings import Embedding

PASSAGES_REMEMBERED = 256


class Reranker:
    """Late interaction, as in ColBERT: each token of the query finds its closest in a passage."""

    def __init__(self, embedding: Embedding) -> None:
        self._embedding, self._model = embedding, load_model(embedding)
        self._tokens = lru_cache(PASSAGES_REMEMBERED)(self._unit_tokens)

    def scores(self, query: str, passages: Sequence[str]) -> list[float]:
        asked = self._tokens(self._embedding.query_prefix + query)

        def score(passage: str) -> float:
            tokens = self._tokens(self._embedding.document_prefix + passage)
            return float((asked @ tokens.T).max(axis=1).mean())

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            return list(pool.map(score, passages))

    def _unit_tokens(self, text: str) -> Vectors:
        return unit(self._model.token_vectors(text))
