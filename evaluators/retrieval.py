"""Checks on what was retrieved: which documents, how high they ranked, and their text."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from seatrial.core.case import Case, column_key
from seatrial.core.errors import CaseError, MissingEvidence, case_problem
from seatrial.core.result import Judgment
from seatrial.core.spec.base import Texts, as_list, mistake_at
from seatrial.core.trace import Passage, Trace, distinct_documents, parse_passages, titled
from seatrial.core.util.json import listed
from seatrial.core.util.text import as_text, composed, counted, has_text, loosely, quoted, some
from seatrial.evaluators.base import Check
from seatrial.evaluators.text import Needles
from seatrial.stats import rank_metrics as metrics


def retrieved(trace: Trace) -> tuple[Passage, ...]:
    """A retriever may also give its ranked list as its whole answer."""
    if trace.passages is not None:
        return trace.passages
    try:
        return parse_passages(trace.output)
    except MissingEvidence as cause:
        raise MissingEvidence(
            f'no passages were recorded, and {cause}. Return "passages" from a python target, '
            "or set that key on an http or recorded one"
        ) from None


def relevant(expected: Any, column: str = "expected") -> dict[str, float]:
    """From a name, a list of names, or a grade for each name. Grades of 0 or less are left out."""
    expected = listed(expected) if as_text(expected).strip() else expected
    if not isinstance(expected, dict):
        if not all(type(name) in {str, int} for name in as_list(expected)):
            raise CaseError(f"{column} should name documents; got {quoted(expected)}.")
        expected = dict.fromkeys(as_list(expected), 1)
    grades = {_name(name): _grade(grade, column) for name, grade in expected.items()}
    if not (grades := {name: grade for name, grade in grades.items() if grade > 0}):
        raise CaseError(f"{column} names no relevant document, so there is nothing to find.")
    return grades


def _name(given: str | int) -> str:
    return composed(as_text(given).strip())


def _grade(given: Any, column: str) -> float:
    try:
        if math.isfinite(grade := float(given)):
            return grade
    except (TypeError, ValueError, OverflowError):
        pass
    raise CaseError(f"a document's grade in {column} should be a number; got {quoted(given)}.")


class RankCheck(Check):
    doc: Texts | None = Field(None, min_length=1, description="By default, those in `expected`.")
    column: str | None = Field(None, description="A column that names them, in its place.")
    k: int | None = Field(None, ge=1, description="Counts distinct documents.")

    reads_answer: ClassVar[bool] = False

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.doc and self.column:
            raise mistake_at("column", "give doc or column, not both.")
        return self

    @property
    def reads_expected(self) -> bool:
        return self.doc is None and column_key(self.column or "expected") == "expected"

    def documents(self, case: Case) -> dict[str, float]:
        if self.column:
            if not as_text(named := case.get(self.column)).strip():
                raise CaseError(f"the case has nothing in the column {quoted(self.column)}.")
            return relevant(named, self.column)
        return relevant(case.expected if self.doc is None else self.doc)

    def problem_with(self, case: Case) -> str | None:
        names_any = case.expected is not None or self.doc or self.column
        return case_problem(lambda: self.documents(case)) if names_any else None

    def grade(self, case: Case, trace: Trace) -> Judgment:
        ranking = list(dict.fromkeys(map(_name, distinct_documents(retrieved(trace)))))
        return self.check(ranking, self.documents(case), trace)

    def check(self, ranking: list[str], wanted: dict[str, float], trace: Trace) -> Judgment:
        raise NotImplementedError

    def places(self, ranking: list[str], names: Iterable[str], trace: Trace) -> str:
        """Where each document did rank, and what came first."""
        deeper = [*ranking, *(trace.runners_up or ())]
        if not deeper:
            return "nothing was retrieved"
        ranks = {name: rank for rank, name in enumerate(deeper, 1)}
        cut = min(self.k or len(ranking), len(ranking))
        places = [
            f"{quoted(name)} is not in the top {len(deeper)}"
            if name not in ranks
            else f"{quoted(name)} ranked {ranks[name]}"
            + f", below the top {cut}" * (ranks[name] > cut)
            for name in sorted(names, key=lambda name: ranks.get(name, math.inf))
        ]
        more = f" and {counted(len(places) - 5, 'other')}" if len(places) > 5 else ""
        return f"{'; '.join(places[:5])}{more}. First: {some(ranking, 3)}"


class Retrieves(RankCheck):
    """Passes when every one of the documents is retrieved."""

    type: Literal["retrieves"]

    def check(self, ranking: list[str], wanted: dict[str, float], trace: Trace) -> Judgment:
        missed = [name for name in wanted if name not in ranking[: self.k]]
        return self.failed(self.places(ranking, missed, trace)) if missed else self.passed()


class NotRetrieves(RankCheck):
    """Passes when none of the documents is retrieved."""

    type: Literal["not_retrieves"]
    doc: Texts = Field(min_length=1, description="The documents that must not be found.")

    forbids: ClassVar[bool] = True

    def check(self, ranking: list[str], wanted: dict[str, float], trace: Trace) -> Judgment:
        found = [name for name in ranking[: self.k] if name in wanted]
        return self.failed(self.places(ranking, found, trace)) if found else self.passed()


class RankMetric(RankCheck):
    k: int = Field(10, ge=1, description="Counts distinct documents.")
    threshold: float | None = Field(
        None, ge=0, le=1, description="The least score that passes; by default, any above 0."
    )

    measure: ClassVar[Callable[[Sequence[str], metrics.Grades, int], float]]

    def check(self, ranking: list[str], wanted: dict[str, float], trace: Trace) -> Judgment:
        score = type(self).measure(ranking, wanted, self.k)
        least = math.ulp(0) if self.threshold is None else self.threshold
        return self.scored(score, least, "" if score == 1 else self.places(ranking, wanted, trace))


class Recall(RankMetric):
    """The share of the relevant documents that are in the top k."""

    type: Literal["recall", "recall_at_k"]
    threshold: float = Field(1.0, ge=0, le=1, description="The least score that passes.")
    measure = metrics.recall


class RecallAtK(Recall):
    """Recall, as an assertion: passes when the documents are in the top k."""


class Precision(RankMetric):
    """The share of the top k that are relevant."""

    type: Literal["precision"]
    measure = metrics.precision


class ReciprocalRank(RankMetric):
    """One over the rank of the first relevant document in the top k."""

    type: Literal["mrr"]
    measure = metrics.reciprocal_rank


class Ndcg(RankMetric):
    """Graded relevance in the top k, discounted by rank, against the best possible order."""

    type: Literal["ndcg"]
    measure = metrics.ndcg


def readable_passages(trace: Trace) -> tuple[Passage, ...]:
    passages = retrieved(trace)
    if passages and not any(passage.text for passage in passages):
        raise MissingEvidence('the passages name their documents but hold no "text"')
    return passages


class PassageCheck(Check):
    text: Needles = Field(description="Letter case and line breaks do not matter.")
    k: int | None = Field(None, ge=1, description="Reads only the top k documents' passages.")

    revision: ClassVar[int] = 2
    reads_answer: ClassVar[bool] = False

    def holders(self, trace: Trace) -> dict[str, str]:
        """For each text that a passage holds, the first such passage's document."""
        passages = readable_passages(trace)
        top = set(distinct_documents(passages)[: self.k])
        texts = [(p.document, loosely(titled(p.title, p.text))) for p in passages]
        return {
            needle: document
            for document, text in reversed(texts)
            for needle in self.text
            if document in top and has_text(text, loosely(needle))
        }


class PassagesContain(PassageCheck):
    """Passes when each of the texts is in some passage."""

    type: Literal["passages_contain"]

    def grade(self, case: Case, trace: Trace) -> Judgment:
        holders = self.holders(trace)
        missing = [quoted(needle) for needle in self.text if needle not in holders]
        return self.failed(f"no passage holds {' or '.join(missing)}") if missing else self.passed()


class PassagesLack(PassageCheck):
    """Passes when no passage holds any of the texts."""

    type: Literal["passages_lack"]

    forbids: ClassVar[bool] = True

    def text_read(self, case: Case, trace: Trace) -> Any:
        return readable_passages(trace)

    def grade(self, case: Case, trace: Trace) -> Judgment:
        found = [f"{quoted(doc)} holds {quoted(text)}" for text, doc in self.holders(trace).items()]
        return self.failed("; ".join(found)) if found else self.passed()
