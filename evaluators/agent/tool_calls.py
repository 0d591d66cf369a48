"""Checks on the tool calls in a trace. A call counts whether it ran, was captured or failed."""

from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from seatrial.core.case import Case
from seatrial.core.result import Judgment
from seatrial.core.spec.base import mistake_at
from seatrial.core.trace import ToolCall, Trace
from seatrial.core.util.text import as_text, counted, excerpt, some
from seatrial.evaluators.agent.match import (
    Count,
    Expecting,
    Names,
    Selecting,
    ToolCheck,
    at_steps,
    is_named,
    unless_silent,
)


class CallsToolWith(Selecting):
    """Passes when one call to the tool meets every condition on its arguments."""

    type: Literal["calls_tool_with"]
    tool: Names = Field(description="A name, a pattern such as send_*, or a list.")

    @model_validator(mode="after")
    def _has_a_condition(self) -> Self:
        if not self.conditions:
            raise mistake_at(
                "type",
                "calls_tool_with needs arg_contains, arg_regex, arguments or arguments_include.",
            )
        return self

    def grade(self, case: Case, trace: Trace) -> Judgment:
        if self.selected(trace):
            return self.passed()
        if not (named := self.named(trace)):
            return self.failed(never_called(self.tool, trace))
        tool, given = next((call.tool, as_text(call.arguments)) for call in named.values())
        wanted = (f"{key} {as_text(what.get('$', what))}" for key, what in self.conditions.items())
        return self.failed(
            f"called {tool} {at_steps(named)} with {excerpt(given, 200)}, which does not meet "
            + " and ".join(wanted),
            tuple(named),
        )


class NotCallsTool(Selecting):
    """Passes when the target never called the tool, or never with such arguments."""

    type: Literal["not_calls_tool"]
    tool: Names = Field(description="A name, a pattern such as send_*, or a list.")

    forbids: ClassVar[bool] = True

    def fits(self, arguments: Any) -> bool:
        # Nothing shows that a malformed call was not the forbidden one.
        return not isinstance(arguments, dict) or super().fits(arguments)

    def grade(self, case: Case, trace: Trace) -> Judgment:
        if found := self.selected(trace):
            return self.failed(f"called {_names(found)} {at_steps(found)}", tuple(found))
        return unless_silent(self, trace)


class ToolCallCount(Selecting):
    """Passes when the number of calls, to any tool or to those named, is within bounds."""

    type: Literal["tool_call_count"]
    min: Count | None = Field(None, description="The fewest calls.")
    max: Count | None = Field(None, description="The most calls.")
    equals: Count | None = Field(None, description="Exactly this many.")

    @model_validator(mode="after")
    def _can_pass_and_fail(self) -> Self:
        if self.equals is not None and (self.min, self.max) != (None, None):
            raise mistake_at("equals", "give either equals, or min and max.")
        if self.equals is None and self.max is None and not self.min:
            raise mistake_at("type", "tool_call_count needs equals, max, or a min above 0.")
        if self.max is not None and (self.min or 0) > self.max:
            raise mistake_at("min", f"min is {self.min}, which is more than max, {self.max}.")
        return self

    def grade(self, case: Case, trace: Trace) -> Judgment:
        steps = tuple(self.selected(trace))
        least, most = (self.min, self.max) if self.equals is None else (self.equals, self.equals)
        made = counted(len(steps), "call") + (f" to {some(self.tool)}" if self.tool else "")
        if most is not None and len(steps) > most:
            return self.failed(f"{made}, more than {most}", steps[most:])
        if least is not None and len(steps) < least:
            return self.failed(f"{made}, fewer than {least}", steps)
        return unless_silent(self, trace)


class NoToolErrors(ToolCheck):
    """Passes when no call was malformed, to an unknown tool, or answered with an error."""

    type: Literal["no_tool_errors"]

    forbids: ClassVar[bool] = True

    def grade(self, case: Case, trace: Trace) -> Judgment:
        faults = {
            number: f"{call.tool}: {excerpt(call.error or 'malformed arguments', 200)}"
            for number, call in trace.steps.items()
            if call.error or not isinstance(call.arguments, dict | None)
        }
        if faults:
            return self.failed(f"{at_steps(faults)}, {next(iter(faults.values()))}", tuple(faults))
        return unless_silent(self, trace)


class CallsTool(Expecting):
    """Passes when the target called the tool, or each of several, at least once."""

    type: Literal["calls_tool"]
    tool: Names | None = Field(None, description="A name, a pattern such as send_*, or a list.")

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.tool is None) == (self.column is None):
            raise mistake_at("type", 'calls_tool needs either "tool" or "column".')
        return self

    @property
    def named_tools(self) -> tuple[str, ...]:
        return self.tool or ()

    def grade(self, case: Case, trace: Trace) -> Judgment:
        called = {call.tool for call in trace.steps.values()}
        wanted = self.tool or [call.tool for call in self.from_column(case, self.column or "")]
        missing = [name for name in wanted if not any(is_named(c, [name]) for c in called)]
        if missing:
            return self.failed(never_called(tuple(dict.fromkeys(missing)), trace))
        return unless_silent(self, trace)


def never_called(tools: tuple[str, ...], trace: Trace) -> str:
    return f"never called {' or '.join(tools)}; it called {_names(trace.steps) or 'no tool'}"


def _names(steps: dict[int, ToolCall]) -> str:
    return some(list(dict.fromkeys(call.tool for call in steps.values())))
