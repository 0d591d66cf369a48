"""Rank metrics as trec_eval defines them. `grades` has the relevant documents, each above zero."""

import math
from collections.abc import Iterable, Mapping, Sequence

Grades = Mapping[str, float]


def recall(ranking: Sequence[str], grades: Grades, k: int) -> float:
    return sum(name in grades for name in ranking[:k]) / len(grades)


def precision(ranking: Sequence[str], grades: Grades, k: int) -> float:
    """Out of k, even if fewer documents came back."""
    return sum(name in grades for name in ranking[:k]) / k


def reciprocal_rank(ranking: Sequence[str], grades: Grades, k: int) -> float:
    return next((1 / rank for rank, name in enumerate(ranking[:k], 1) if name in grades), 0.0)


def ndcg(ranking: Sequence[str], grades: Grades, k: int) -> float:
    """A document's gain is its grade."""
    ideal = _discounted(sorted(grades.values(), reverse=True)[:k])
    return min(_discounted(grades.get(name, 0) for name in ranking[:k]) / ideal, 1.0)


def _discounted(gains: Iterable[float]) -> float:
    return math.fsum(gain / math.log2(rank + 1) for rank, gain in enumerate(gains, 1))
