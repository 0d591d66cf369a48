"""Keyword search: which words a text has, and BM25 over packed postings."""

from collections.abc import Mapping, Sequence

import numpy as np
import regex
from numpy.typing import NDArray

from seatrial.core.util.text import folded

K1, B = 1.2, 0.75
POSTING = np.dtype([("passage", ">i4"), ("count", ">i2")])  # as int4send and int2send write them

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー"
_WORD = regex.compile(
    rf"([{_UNSPACED}]+)|([0-9]+(?:\.[0-9]+)+|[[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]+)", regex.V1
)


def words(text: str) -> str:
    """Plain words for PostgreSQL to stem.

    Its own parser drops whatever looks like a tag, reads "E-42" as minus 42, folds case by the
    server's locale, and takes a whole Chinese or Thai sentence for one word.
    """
    found = []
    for unspaced, word in _WORD.findall(folded(text)):
        if word:
            found.append(word)
        else:  # each character, and each pair
            found += [*unspaced, *map(str.__add__, unspaced, unspaced[1:])]
    return " ".join(found)


class Bm25:
    """`lengths` has a place for each passage ID, and `count` of those are in use."""

    def __init__(self, lengths: NDArray[np.int32], count: int) -> None:
        mean_length = max(lengths.sum(), 1) / max(count, 1)
        self._damping = K1 * (1 - B + B * lengths / mean_length)
        self._count = count

    def scores(self, postings: Mapping[str, Sequence[tuple[int, bytes]]]) -> NDArray[np.float64]:
        """For each of a query's terms, `postings` has each index's first ID and packed list."""
        scores = np.zeros(len(self._damping))
        for term in sorted(postings):
            lists = [(first, np.frombuffer(packed, POSTING)) for first, packed in postings[term]]
            holders = sum(len(entries) for _, entries in lists)
            rarity = np.log1p((self._count - holders + 0.5) / (holders + 0.5))
            for first, entries in lists:
                ids, counts = entries["passage"].astype(np.intp) + first, entries["count"]
                scores[ids] += rarity * (K1 + 1) * counts / (counts + self._damping[ids])
        return scores
