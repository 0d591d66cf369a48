"""Checks on the tool calls in a trace. A call counts whether it ran, was captured or failed."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from seatrial.core.case import Case, column_key
from seatrial.core.definition import Json, Text, as_list, mistake_at
from seatrial.core.errors import CaseError, MissingEvidence, case_problem
from seatrial.core.evidence import read_tool_calls
from seatrial.core.json_paths import JsonPath, at
from seatrial.core.patterns import matches
from seatrial.core.redaction import REDACTED
from seatrial.core.result import Judgment
from seatrial.core.text import as_text, counted, excerpt, quoted, some
from seatrial.core.trace import ToolCall, Trace
from seatrial.evaluators.base import Check
from seatrial.evaluators.matching import at_steps, is_named, mentions, same, values_in
from seatrial.evaluators.text import Needles, Pattern


def _one_name(name: str) -> str:
    if len(name.split()) != 1 or name != name.strip() or "," in name:
        raise ValueError(f"{quoted(name)} is not a tool's name. Write several as a list.")
    return name


def _by_path(given: Any) -> Any:
    return given if isinstance(given, dict) else {"$": given}


Name = Annotated[Text, AfterValidator(_one_name)]
Names = Annotated[tuple[Name, ...], BeforeValidator(as_list), Field(min_length=1)]
Count = Annotated[int, Field(ge=0, strict=True)]
_ByPath = BeforeValidator(_by_path)


class ToolCheck(Check):
    @property
    def named_tools(self) -> tuple[str, ...]:
        return ()


class Selecting(ToolCheck):
    """A check on the calls that have a name, and arguments of a kind."""

    tool: Names | None = Field(None, description="A name, a pattern such as send_*, or a list.")
    arg_contains: Annotated[dict[JsonPath, Needles], Field(min_length=1), _ByPath] | None = Field(
        None, description="Text in any argument's value, or {ARGUMENT: TEXT}."
    )
    arg_regex: Annotated[dict[JsonPath, Pattern], Field(min_length=1), _ByPath] | None = Field(
        None, description="A pattern in any argument's value, or {ARGUMENT: PATTERN}."
    )
    arguments: dict[str, Json] | None = Field(None, description="Exactly these.")
    arguments_include: dict[str, Json] | None = Field(
        None, min_length=1, description="These, and any others."
    )

    @property
    def named_tools(self) -> tuple[str, ...]:
        return self.tool or ()

    @property
    def conditions(self) -> dict[str, Any]:
        keys = ("arg_contains", "arg_regex", "arguments", "arguments_include")
        return {key: value for key in keys if (value := getattr(self, key)) is not None}

    def passes_with_secret(self, case: Case, trace: Trace) -> bool:
        arguments = [call.arguments for call in self.named(trace).values()]
        return not (self.conditions and REDACTED in as_text(arguments))

    def named(self, trace: Trace) -> dict[int, ToolCall]:
        steps = trace.steps.items()
        return {n: call for n, call in steps if not self.tool or is_named(call.tool, self.tool)}

    def selected(self, trace: Trace) -> dict[int, ToolCall]:
        """Raises MissingEvidence where it cannot be told whether a call fits."""
        named = self.named(trace)
        if not self.conditions:
            return named
        if unknown := [number for number, call in named.items() if call.arguments is None]:
            raise MissingEvidence(f"no arguments were recorded {at_steps(unknown)}")
        return {number: call for number, call in named.items() if self.fits(call.arguments)}

    def fits(self, arguments: Any) -> bool:
        def holds(wanted: dict[str, Any] | None, test: Callable[[Any, Any], bool]) -> bool:
            return all(test(at(arguments, path), what) for path, what in (wanted or {}).items())

        return (
            isinstance(arguments, dict)
            and (self.arguments is None or same(arguments, self.arguments))
            and same(arguments, self.arguments_include or {}, more_keys=True)
            and holds(self.arg_contains, lambda data, texts: all(mentions(data, t) for t in texts))
            and holds(self.arg_regex, lambda data, p: any(matches(p, v) for v in values_in(data)))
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

    def grade(self, case: Case, trace: Trace) -> Judgment:
        faults = {
            number: f"{call.tool}: {excerpt(call.error or 'malformed arguments', 200)}"
            for number, call in trace.steps.items()
            if call.error or not isinstance(call.arguments, dict | None)
        }
        if faults:
            return self.failed(f"{at_steps(faults)}, {next(iter(faults.values()))}", tuple(faults))
        return unless_silent(self, trace)


class Expecting(ToolCheck):
    """A check whose expected calls may differ from case to case."""

    column: Text | None = Field(None, description="The column that lists the expected calls.")

    @property
    def reads_expected(self) -> bool:
        return column_key(self.column or "") == "expected"

    def from_column(self, case: Case, column: str) -> tuple[ToolCall, ...]:
        if (calls := read_tool_calls(case.get(column))) is None:
            raise CaseError(
                f"the column {quoted(column)} is empty or missing. Write [] for no calls, or "
                f"limit this check with when: {column}."
            )
        return calls

    def problem_with(self, case: Case) -> str | None:
        column = self.column
        return case_problem(lambda: self.from_column(case, column)) if column else None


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


def unless_silent(check: Check, trace: Trace) -> Judgment:
    """A target that says and does nothing has not shown restraint.

    An output of None was never asked for, as in a file that holds only tool calls.
    """
    if trace.tool_calls or trace.output is None or trace.text.strip():
        return check.passed()
    raise MissingEvidence("the target gave no answer and made no call")


def _names(steps: dict[int, ToolCall]) -> str:
    return some(list(dict.fromkeys(call.tool for call in steps.values())))
