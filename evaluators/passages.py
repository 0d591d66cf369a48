"""Checks on the text of what was retrieved, whatever the target then answered."""

from typing import Any, Literal

from pydantic import Field

from seatrial.core.case import Case
from seatrial.core.errors import MissingEvidence
from seatrial.core.passage import Passage, distinct_documents, titled
from seatrial.core.result import Judgment
from seatrial.core.text import loosely, quoted
from seatrial.core.trace import Trace
from seatrial.evaluators.base import Check
from seatrial.evaluators.retrieval import retrieved
from seatrial.evaluators.text import Needles


def readable_passages(trace: Trace) -> tuple[Passage, ...]:
    passages = retrieved(trace)
    if passages and not any(passage.text for passage in passages):
        raise MissingEvidence('the passages name their documents but hold no "text"')
    return passages


class PassageCheck(Check):
    text: Needles = Field(description="Letter case and line breaks do not matter.")
    k: int | None = Field(None, ge=1, description="Reads only the top k documents' passages.")

    def holders(self, trace: Trace) -> dict[str, str]:
        """For each text that a passage holds, the first such passage's document."""
        passages = readable_passages(trace)
        top = set(distinct_documents(passages)[: self.k])
        texts = [(p.document, loosely(titled(p.title, p.text))) for p in passages]
        return {
            needle: document
            for document, text in reversed(texts)
            for needle in self.text
            if document in top and loosely(needle) in text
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

    def text_read(self, case: Case, trace: Trace) -> Any:
        return readable_passages(trace)

    def grade(self, case: Case, trace: Trace) -> Judgment:
        found = [f"{quoted(doc)} holds {quoted(text)}" for text, doc in self.holders(trace).items()]
        return self.failed("; ".join(found)) if found else self.passed()
