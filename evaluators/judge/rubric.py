"""The `judge` type: a verdict by a rubric, or a score on a scale for each of several criteria."""

import re
from statistics import fmean
from typing import Annotated, Any, Self

import msgspec
from pydantic import AfterValidator, Field, model_validator

from seatrial.clients.calls import Attempt
from seatrial.clients.llm.pricing import BYTES_PER_TOKEN
from seatrial.core.case import Case
from seatrial.core.result import Judgment, Part, Status
from seatrial.core.spec.base import Text, mistake_at
from seatrial.core.spec.templates import not_a_file
from seatrial.core.spec.variables import variable_in
from seatrial.core.trace import Trace
from seatrial.core.util.text import as_text, quoted
from seatrial.evaluators.judge.judge import GRADE_TOKENS, Judge
from seatrial.evaluators.judge.prompt import FORM_INSTRUCTIONS, TEXT, Form, object_of

USUAL_SCALE, USUAL_THRESHOLD = 5, 0.75
OVERALL = "overall"  # the one criterion of a judge that names none
TASK = """\
You score one answer from 1 (worst) to {top} (best) on each criterion below, by that criterion \
alone. Before each score, give a reason of one sentence. An answer that is empty, or is only \
filler that says nothing about the input, gets 1 on every criterion.

{criteria}"""
WITH_REFERENCE = "The answer responds to the input, and agrees with the reference on every point."
WITHOUT_REFERENCE = "The answer does what the input asks, correctly and completely."
# A criterion is held to the reference unless its words show that it is about something else.
_FACTS = re.compile(r"(?i)\bfact|contradict|accura|truth|correctness|hallucinat|\bcover|\bagree")
_RIGHT = re.compile(r"(?i)correct|\bright|reference|expected|\btrue")
_MANNER = re.compile(
    r"(?i)\b(?:tones?\b|voice|styl|polite|courte|friendl|warm|empath|respect|professional|formal"
    r"|concis|brief|brevity|short|length|verbos|clear|clarity|readab|fluen|coheren|gramma|spell"
    r"|format|structur|language|jargon|safe|harm|toxic|bias|privacy|relevan|cit(?:e|at|ing)"
    r"|persona|humou?r|creativ|engag)"
)


def standard_of(spec: dict[str, Any]) -> str:
    """All that its user told a judge to look for."""
    criteria = (f"{name}: {text}" for name, text in spec.get("criteria", {}).items())
    return "\n".join(filter(None, [spec.get("rubric"), *criteria]))


def _is_on_facts(name: str, text: str) -> bool:
    """The name counts most: "grammar: Is correct" is about manner, "Is clear and correct" not."""
    both = f"{name} {text}"
    is_manner = _MANNER.search(name) or (_MANNER.search(text) and not _RIGHT.search(both))
    return bool(_FACTS.search(both)) or not is_manner


class RubricJudge(Judge):
    """Grades against the reference and a rubric, or scores each of several criteria."""

    scale: int | None = Field(
        None, ge=2, le=100, description="Scores from 1 to this; with `criteria`, 5 by default."
    )
    criteria: dict[Text, Annotated[Text, AfterValidator(not_a_file)]] | None = Field(
        None, min_length=1, description="What to score, by name. Each is the metric judge.NAME."
    )
    threshold: float | None = Field(
        None,
        ge=0,
        description="The least that passes, on every criterion: a point of the scale above 1, "
        "or a score from 0 to 1. By default 0.75, which is 4 of 5.",
    )
    negate: bool = Field(False, description="Passes an answer only if it fails the `rubric`.")
    input_columns: tuple[Text, ...] = Field(
        (), description="Columns to show it by name, in place of the input."
    )

    @model_validator(mode="after")
    def _fits_a_scale(self) -> Self:
        if self.negate and (self.top or self.examples or not (self.rubric and self.reference_free)):
            why = "needs `rubric` and `reference_free`, and takes no scale, criteria or examples"
            raise mistake_at("negate", f"negate {why}.")
        if self.threshold is not None and not (self.top and self.threshold <= self.top):
            why = f"cannot be above {self.top}" if self.top else "needs `scale` or `criteria`"
            raise mistake_at("threshold", f"threshold {why}.")
        names = [name.lower() for name in self.criteria or ()]
        for name, text in (self.criteria or {}).items():
            if not re.fullmatch(r"\w[\w -]*", name) or names.count(name.lower()) > 1:
                why = "needs a name of its own, in letters, digits, spaces, - and _"
                raise mistake_at("criteria", f"the criterion {quoted(name)} {why}.")
            if not text.strip():
                raise mistake_at("criteria", f"say what the criterion {quoted(name)} asks for.")
        return self

    @property
    def top(self) -> int:
        """Of its scale; 0 if it only passes or fails."""
        return self.scale or (USUAL_SCALE if self.criteria else 0)

    @property
    def reads_expected(self) -> bool:
        return super().reads_expected and not self.criteria

    @property
    def criteria_on_facts(self) -> list[str]:
        """Those on which an answer that contradicts the reference should lose."""
        named = () if self.reference_free or self.turn else (self.criteria or {}).items()
        return [name for name, text in named if _is_on_facts(name.replace("_", " "), text)]

    def identity(self) -> Any:
        preset = [FORM_INSTRUCTIONS, TASK, WITH_REFERENCE, WITHOUT_REFERENCE]
        return super().identity() | ({"preset": preset} if self.top else {})

    def problem_with(self, case: Case) -> str | None:
        if missing := [name for name in self.input_columns if not case.has(name)]:
            return f"the case has no column {quoted(missing[0])}."
        return super().problem_with(case)

    def part_names(self, case: Case) -> list[str]:
        return list(self.criteria or ())

    def assumed_tokens(self, answer: int) -> tuple[int, int]:
        criteria = sum(map(len, (self.criteria or {}).values())) // BYTES_PER_TOKEN
        return answer + int(criteria), GRADE_TOKENS * len(self._names)

    def rubric_for(self, case: Case) -> str:
        if not self.top:
            return super().rubric_for(case)
        usual = WITHOUT_REFERENCE if case.expected is None else WITH_REFERENCE
        criteria = self.criteria or {OVERALL: self.rubric or usual}
        lines = [f"- {name}: {criteria[name]}" for name in self._names]
        if self.criteria and self.rubric:
            lines.append(f"\nFor all of them: {self.rubric}")
        if self.examples:
            least = next(point for point in range(1, self.top + 1) if self._passes(point))
            lines.append(f"\nAn answer passes if every score is {least} or more.")
        return TASK.format(top=self.top, criteria="\n".join(lines))

    def material(self, case: Case, trace: Trace) -> dict[str, str]:
        shown = super().material(case, trace)
        if lines := [f"{variable_in(n)}: {as_text(case.get(n))}" for n in self.input_columns]:
            shown["input"] = "\n".join(lines)
        # An answer may claim an action that was never taken.
        none = {"tool-calls": "(none were made)"} if self.top and trace.tool_calls == () else {}
        return none | shown

    def form(self, material: dict[str, str]) -> Form | None:
        if not self.top:
            return None
        points = {"type": "integer", "enum": list(range(1, self.top + 1))}
        each = object_of({"reason": TEXT, "score": points})
        return Form("scores", object_of(dict.fromkeys(self._names, each)))

    async def evaluate(self, case: Case, trace: Trace, attempt: Attempt) -> Judgment:
        given = await super().evaluate(case, trace, attempt)
        if not self.negate or given.status is Status.ERROR:
            return given
        status = Status.FAIL if given.status is Status.PASS else Status.PASS
        return msgspec.structs.replace(given, status=status, score=float(status is Status.PASS))

    async def conclude(self, filled: Any, case: Case, attempt: Attempt) -> Judgment:
        scores = {name: (each["score"] - 1) / (self.top - 1) for name, each in filled.items()}
        parts = [
            Part(
                name,
                Status.PASS if self._passes(each["score"]) else Status.FAIL,
                scores[name],
                f"{each['score']} of {self.top}: {each['reason']}",
            )
            for name, each in filled.items()
        ]
        status = Status.overall(part.status for part in parts)
        if not self.criteria:
            return self.judgment(status, scores[OVERALL], parts[0].reason)
        reason = "; ".join(f"{p.name} is {p.reason}" for p in parts if p.status is status)
        return self.judgment(status, fmean(scores.values()), reason, parts=tuple(parts))

    @property
    def _names(self) -> list[str]:
        """Sorted, since their order is no part of its fingerprint."""
        return sorted(self.criteria or [OVERALL])

    def _passes(self, point: int) -> bool:
        least = USUAL_THRESHOLD if self.threshold is None else self.threshold
        return (point if least > 1 else (point - 1) / (self.top - 1)) >= least
