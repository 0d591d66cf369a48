"""What every evaluator is."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Any, ClassVar, Self

import msgspec
from pydantic import BeforeValidator, Field

from seatrial.clients.calls import Attempt
from seatrial.clients.component import Component
from seatrial.core.case import Case
from seatrial.core.errors import CaseError, MissingEvidence
from seatrial.core.result import Judgment, Status
from seatrial.core.scenario import TurnNumber
from seatrial.core.spec.base import Text, Texts, as_list
from seatrial.core.spec.selector import SELECTOR_REVISION, holds, is_filled
from seatrial.core.trace import Trace
from seatrial.core.util.json import without
from seatrial.core.util.redaction import REDACTED, is_redacted
from seatrial.core.util.text import as_text

_EVIDENCE = ("tool_calls", "passages", "state_before", "state")
Conditions = Annotated[tuple[str | dict[str, Texts], ...], BeforeValidator(as_list)]


class Evaluator(Component):
    name: Text | None = Field(None, min_length=1, description="Its key in a run's metrics.")
    when: Conditions | None = Field(
        None,
        description="Limits it to cases that fill in a column (when: expected) or hold a value "
        "(when: {topic: billing}). A list of these must all hold.",
    )
    turn: TurnNumber | None = Field(
        None, description='Grades one turn of a scenario: 1, 2, ... or "last".'
    )

    revision: ClassVar[int] = 1
    """Raised whenever its logic would change a grade, so that old grades never meet new ones."""
    reads_answer: ClassVar[bool] = True
    """False if it grades something else, such as the latency."""

    @property
    def reads_expected(self) -> bool:
        """Whether it has nothing to check on a case with no reference."""
        return False

    @property
    def may_read_expected(self) -> bool:
        return self.reads_expected

    @property
    def named_tools(self) -> Sequence[str]:
        """The tools that it is about, so that a misspelt one is found before the run."""
        return ()

    @property
    def takes_controls(self) -> bool:
        """Whether it can be tried on answers that are made from the references."""
        return False

    async def evaluate(self, case: Case, trace: Trace, attempt: Attempt) -> Judgment:
        """A CaseError, or any other exception, makes the judgment an error."""
        raise CaseError(f"{type(self).__name__} defines no method `evaluate`")

    def fitted_to(self, cases: Sequence[Case]) -> Self:
        """With whatever it takes from the suite's cases as a whole, as it is frozen."""
        return self

    def part_names(self, case: Case) -> Sequence[str]:
        """Of the `parts` that it gives this case, as far as they are known without an answer."""
        return ()

    def gives(self, part: str, cases: Iterable[Case]) -> bool:
        """Whether a gate may name this part."""
        return any(part in self.part_names(case) for case in cases)

    def text_read(self, case: Case, trace: Trace) -> Any:
        """The part of the trace in which any further words could undo a pass."""
        return trace if self.live else trace.output if self.reads_answer else None

    def passes_with_secret(self, case: Case, trace: Trace) -> bool:
        """Whether a pass holds whatever was blanked out. A later regrade may not know what was."""
        return not is_redacted(self.text_read(case, trace))

    def fails_with_secret(self, case: Case, trace: Trace) -> bool:
        """Whether a failure holds whatever was blanked out."""
        return not is_redacted(self.text_read(case, trace))

    def grades_in(self, target: str) -> str | None:
        """The column that already holds its grades for this target, if one does."""
        return None

    def column_read(self, target: str) -> str | None:
        """The column that its grades rest on, which a qualification vouches for too."""
        return self.grades_in(target)

    def problem_with_targets(self, targets: list[str]) -> str | None:
        """Why it cannot grade a suite with these targets."""
        return None

    def is_meant_for(self, case: Case) -> bool:
        return self.when is None or all(
            is_filled(each, case.get(each)) if isinstance(each, str) else holds(case.get, each)
            for each in self.when
        )

    def identity(self) -> Any:
        revised: dict[str, Any] = {"revision": self.revision} if self.revision > 1 else {}
        if any(isinstance(condition, dict) for condition in self.when or ()):
            revised["when"] = [self.spec()["when"], SELECTOR_REVISION]
        return without(super().identity(), "name") | revised

    @property
    def metric(self) -> str:
        return self.name or self.type

    def judgment(self, status: Status, score: float | None, reason: str, **more: Any) -> Judgment:
        grader = more.pop("grader", self.type)
        return Judgment(self.metric, status, score, reason, grader, self.fingerprint, **more)

    def passed(self, reason: str = "") -> Judgment:
        return Judgment(self.metric, Status.PASS, 1.0, reason, self.type, self.fingerprint)

    def failed(self, reason: str, steps: tuple[int, ...] = ()) -> Judgment:
        return self.judgment(Status.FAIL, 0.0, reason, failing_steps=steps)

    def errored(self, reason: str) -> Judgment:
        return self.judgment(Status.ERROR, None, reason)

    def scored(self, score: float, threshold: float, reason: str = "") -> Judgment:
        if not 0 <= score <= 1:
            raise CaseError(f"{score} is not a score from 0 to 1")
        if score >= threshold:
            return self.judgment(Status.PASS, score, reason)
        return self.judgment(Status.FAIL, score, reason or f"{score:g} is below {threshold:g}")


class Check(Evaluator):
    """An evaluator that makes no call."""

    forbids: ClassVar[bool] = False
    """True if it fails on finding something, which no further words could undo."""

    def grade(self, case: Case, trace: Trace) -> Judgment:
        raise CaseError(f"{type(self).__name__} defines no method `grade`")

    async def evaluate(self, case: Case, trace: Trace, attempt: Attempt) -> Judgment:
        return self.grade(case, trace)

    def passes_with_secret(self, case: Case, trace: Trace) -> bool:
        if not super().passes_with_secret(case, trace):
            return False
        return self.grade(case, _unmarked(trace)).status is Status.PASS

    def fails_with_secret(self, case: Case, trace: Trace) -> bool:
        if self.forbids:
            return self.grade(case, _unmarked(trace)).status is Status.FAIL
        if self.reads_answer and is_redacted(trace.output):
            return False
        # It must fail without the evidence in which something is hidden, and not miss it.
        hidden = {name: None for name in _EVIDENCE if is_redacted(getattr(trace, name))}
        try:
            return self.grade(case, msgspec.structs.replace(trace, **hidden)).status is Status.FAIL
        except MissingEvidence:
            return False


def _unmarked(trace: Trace) -> Trace:
    """The mark's own letters must not be what a check finds."""
    return msgspec.json.decode(as_text(trace).replace(REDACTED, "\ufffd"), type=Trace)
