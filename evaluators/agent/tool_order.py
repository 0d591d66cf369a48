"""The check on which tools were called, and in what order."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from seatrial.core.case import Case
from seatrial.core.errors import MissingEvidence
from seatrial.core.result import Judgment
from seatrial.core.spec.base import Json, Spec, as_list, mistake_at
from seatrial.core.trace import ToolCall, Trace
from seatrial.core.util.json import same
from seatrial.core.util.text import as_text, excerpt
from seatrial.evaluators.agent.match import (
    Expecting,
    Name,
    Names,
    at_steps,
    is_named,
    unless_silent,
)

Steps = dict[int, ToolCall]
Miss = tuple[str, tuple[int, ...]] | None  # why, and the steps at fault


class ExpectedCall(Spec):
    tool: Name = Field(description="The tool's name.")
    arguments: dict[str, Json] | None = Field(None, description="Exactly these; by default, any.")


def _named(given: Any) -> Any:
    return {"tool": given} if isinstance(given, str) else given


ExpectedCalls = Annotated[
    tuple[Annotated[ExpectedCall, BeforeValidator(_named)], ...], BeforeValidator(as_list)
]


class ToolOrder(Expecting):
    """Passes when the expected calls were made, each as often as it is listed."""

    type: Literal["tool_order"]
    listed: ExpectedCalls | None = Field(
        None, alias="tools", description="Names, or {tool, arguments}."
    )
    order: Literal["exact", "in_order", "any_order"] = Field(
        "in_order", description="Only exact forbids other calls."
    )
    among: Names | None = Field(None, description="Calls to other tools are left out.")
    ignore_arguments: bool = Field(False, description="Compares the tools' names alone.")

    @model_validator(mode="after")
    def _checks_something(self) -> Self:
        if (self.listed is None) == (self.column is None):
            raise mistake_at("type", 'tool_order needs either "tools" or "column".')
        if self.listed == () and self.order != "exact":
            raise mistake_at("tools", "an empty list checks nothing, unless the order is exact.")
        for call in self.listed or ():
            if "*" in call.tool:
                raise mistake_at("tools", f'"{call.tool}" is a pattern. Here each is one name.')
            if self.among and not is_named(call.tool, self.among):
                raise mistake_at("among", f'"{call.tool}" is expected, but is not among these.')
        return self

    @property
    def named_tools(self) -> tuple[str, ...]:
        return (*(call.tool for call in self.listed or ()), *(self.among or ()))

    def grade(self, case: Case, trace: Trace) -> Judgment:
        written = [ToolCall(call.tool, call.arguments) for call in self.listed or ()]
        wanted = [
            ToolCall(call.tool, None if self.ignore_arguments else call.arguments)
            for call in (self.from_column(case, self.column) if self.column else written)
            if self._counts(call)
        ]
        steps = {number: call for number, call in trace.steps.items() if self._counts(call)}
        compared = {call.tool for call in wanted if call.arguments is not None}
        if unknown := [n for n, c in steps.items() if c.arguments is None and c.tool in compared]:
            raise MissingEvidence(f"no arguments were recorded {at_steps(unknown)}")
        compare = {"exact": _exact, "in_order": _in_order, "any_order": _any_order}[self.order]
        miss = compare(wanted, steps)
        return self.failed(*miss) if miss else unless_silent(self, trace)

    def _counts(self, call: ToolCall) -> bool:
        return not self.among or is_named(call.tool, self.among)


def _exact(wanted: Sequence[ToolCall], steps: Steps) -> Miss:
    for expected, (number, call) in zip(wanted, steps.items(), strict=False):
        if not _is(call, expected):
            return f"step {number} is {_shown(call)}, not {_shown(expected)}", (number,)
    if extra := tuple(steps)[len(wanted) :]:
        return f"also called {steps[extra[0]].tool} {at_steps(extra)}", extra
    if len(wanted) > len(steps):
        return f"stopped before calling {_shown(wanted[len(steps)])}", ()
    return None


def _in_order(wanted: Sequence[ToolCall], steps: Steps) -> Miss:
    remaining, matched = iter(steps.items()), list[int]()
    for expected in wanted:
        if not (number := next((n for n, call in remaining if _is(call, expected)), None)):
            after = f" after {steps[matched[-1]].tool} at step {matched[-1]}" if matched else ""
            return _missing(expected, after, steps, set(matched))
        matched.append(number)
    return None


def _any_order(wanted: Sequence[ToolCall], steps: Steps) -> Miss:
    matched: set[int] = set()
    # Those with arguments choose first, as a bare name will take any call.
    for expected in sorted(wanted, key=lambda call: call.arguments is None):
        fitting = (n for n, call in steps.items() if n not in matched and _is(call, expected))
        if not (number := next(fitting, None)):
            again = " again" if any(_is(steps[n], expected) for n in matched) else ""
            return _missing(expected, again, steps, matched)
        matched.add(number)
    return None


def _missing(expected: ToolCall, when: str, steps: Steps, matched: set[int]) -> Miss:
    near = tuple(n for n, call in steps.items() if call.tool == expected.tool and n not in matched)
    return f"did not call {_shown(expected)}{when}", near


def _is(call: ToolCall, expected: ToolCall) -> bool:
    return call.tool == expected.tool and (
        expected.arguments is None or same(call.arguments, expected.arguments)
    )


def _shown(call: ToolCall) -> str:
    return f"{call.tool} {excerpt(as_text(call.arguments), 120)}".strip()
