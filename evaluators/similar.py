"""How alike an answer and its reference are, in words, letters or meaning."""

import re
import string
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache, cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import regex
from pydantic import Field, model_validator

from seatrial.clients.calls import Attempt
from seatrial.clients.component import BindContext
from seatrial.core.case import Case
from seatrial.core.cost import NO_COST, Cost
from seatrial.core.errors import CaseError
from seatrial.core.result import Judgment, Status
from seatrial.core.spec.base import Texts, mistake_at
from seatrial.core.trace import Trace
from seatrial.core.util.text import as_text, folded, plain
from seatrial.core.workspace import Workspace
from seatrial.evaluators.text import TextCheck
from seatrial.retrieval.settings import DEFAULT_EMBEDDING, EmbeddingKey

if TYPE_CHECKING:
    from seatrial.retrieval.embeddings.embedder import LocalEmbedder

_ASCII_WORD = re.compile("[a-z0-9]+")
# In scripts that are written without spaces, each character stands for a word.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"
_WORD = regex.compile(rf"[{_UNSPACED}]|[[\p{{L}}\p{{M}}\p{{Nd}}]--[{_UNSPACED}]]+", regex.V1)
_PUNCTUATION = re.compile(f"[{re.escape(string.punctuation)}]")
_ARTICLES = {"a", "an", "the"}


@cache
def _distances() -> Any:
    return import_module("rapidfuzz.distance")  # 0.01 s, and every run imports this module


def _words(text: str) -> list[str]:
    return (_ASCII_WORD if text.isascii() else _WORD).findall(folded(text))


def rouge_l(answer: str, reference: str) -> float:
    """The F-measure of the longest common subsequence of words, with no stemming."""
    one, other = _words(answer), _words(reference)
    shared: int = _distances().LCSseq.similarity(one, other)
    return 2 * shared / (len(one) + len(other) or 1)


def token_f1(answer: str, reference: str) -> float:
    """As SQuAD defines it: without letter case, punctuation or articles."""
    one, other = (
        [word for word in _words(_PUNCTUATION.sub("", text)) if word not in _ARTICLES]
        for text in (answer, reference)
    )
    left, shared = Counter(other), 0
    for word in one:
        if left.get(word):
            left[word] -= 1
            shared += 1
    return 2 * shared / (len(one) + len(other) or 1)


_MEASURES: dict[str, Callable[[str, str], float]] = {
    "rouge_l": rouge_l,
    "token_f1": token_f1,
    "edit": lambda one, other: _distances().Levenshtein.normalized_similarity(one, other),
}


class Similar(TextCheck):
    """Scores how like the answer is to `expected`, or to the nearest of several."""

    type: Literal["similar"]
    text: Texts = Field((), description="By default, the case's `expected`.")
    method: Literal["rouge_l", "token_f1", "edit", "embedding"] = Field(
        "rouge_l", description="Words in order, words in any order, letters, or meaning."
    )
    threshold: float | None = Field(
        None,
        ge=0,
        le=1,
        description="The least score that passes: by default 0.5, or 0.8 for edit and embedding.",
    )
    embedding: EmbeddingKey = DEFAULT_EMBEDDING

    revision: ClassVar[int] = 1  # not that of TextCheck, which would outdate stored grades

    @model_validator(mode="after")
    def _embedding_is_used(self) -> Self:
        if self.embedding.spec() != DEFAULT_EMBEDDING.spec() and not self.live:
            raise mistake_at("embedding", "embedding is for method: embedding.")
        return self

    @property
    def live(self) -> bool:  # type: ignore[override]
        return self.method == "embedding"

    @property
    def reads_expected(self) -> bool:
        return not self.text

    @property
    def calls(self) -> str | None:
        return as_text(self.embedding.spec()) if self.live else None

    def bind(self, bind_context: BindContext) -> Self:
        if not self.embedding.path:
            return self
        return self.replace(embedding=self.embedding.within(bind_context.folder))

    def identity(self) -> Any:
        if self.embedding.path:
            model = [self._local.identity, self.embedding.query_prefix]
            return super().identity() | {"embedding": model}
        return super().identity()

    def check_prerequisites(self, workspace: Workspace) -> None:
        from seatrial.retrieval.embeddings.embedder import check_embedding  # loads numpy

        check_embedding(self.embedding)

    def unpriced(self) -> Iterator[str]:
        if (model := self.embedding.served) and model.token_prices() is None:
            yield f"The embedding model {model.model} has no known price. Declare its `price`."

    def problem_with(self, case: Case) -> str | None:
        references = self._references(self.in_focus(case))
        return (
            None if references and all(references) else "expected is empty, or holds an empty text."
        )

    def check(self, text: str, case: Case, trace: Trace) -> Judgment:
        if self.live:
            raise CaseError("this cannot be graded without its embedding model")
        text, measure = plain(text).strip(), _MEASURES[self.method]
        scores = (1.0 if text == each else measure(text, each) for each in self._references(case))
        return self._graded(max(scores))

    async def evaluate(self, case: Case, trace: Trace, attempt: Attempt) -> Judgment:
        if not self.live:
            return self.grade(case, trace)
        if isinstance(text := self.read(case, trace), Judgment):
            return text
        if not (text := plain(text).strip()):
            return self.failed("the answer is empty")
        cosines, cost = await self.cosines(text, self._references(self.in_focus(case)), attempt)
        return self._graded(min(max(round(max(cosines), 6), 0.0), 1.0), cost)

    async def cosines(
        self, text: str, others: list[str], attempt: Attempt
    ) -> tuple[list[float], Cost]:
        texts, cost = [text, *others], NO_COST
        if model := self.embedding.served:
            from seatrial.retrieval.embeddings.served import ServedEmbedder  # loads numpy

            embedder = ServedEmbedder(self.embedding, model, attempt.caller)
            reply = await embedder.queries(texts, attempt.step(f"embed:{self.metric}"))
            vectors, cost = list(reply.rows(len(texts))), reply.cost
        else:
            vectors = [(await self._local.query(each, attempt)).vector for each in texts]
        return [float(vectors[0] @ other) for other in vectors[1:]], cost

    def _graded(self, score: float, cost: Cost = NO_COST) -> Judgment:
        least = self.threshold
        if least is None:
            least = 0.8 if self.method in {"edit", "embedding"} else 0.5
        if round(score, 12) >= least:
            return self.judgment(Status.PASS, score, "", cost=cost)
        return self.judgment(Status.FAIL, score, f"{score:.3f} is below {least:g}", cost=cost)

    def _references(self, case: Case) -> list[str]:
        return [plain(as_text(each)).strip() for each in self.text or case.references]

    @cached_property
    def _local(self) -> "LocalEmbedder":
        from seatrial.retrieval.embeddings.embedder import LocalEmbedder  # loads numpy

        return LocalEmbedder(self.embedding)
