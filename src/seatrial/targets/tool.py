"""A tool under test, with no model."""

from functools import cached_property
from typing import Any, Literal, Self

from pydantic import Field

from seatrial.clients.calls import Attempt
from seatrial.clients.component import BindContext
from seatrial.core.case import Case
from seatrial.core.errors import BadInput, CaseError, TargetCrashed
from seatrial.core.scenario import changed_paths
from seatrial.core.trace import ToolCall, Trace
from seatrial.core.util.json import decoded
from seatrial.targets.tools.base import Tool, ToolResult, Use
from seatrial.targets.tools.toolbox import Toolbox, WithToolbox


class ToolTarget(WithToolbox):
    """Really calls the tool that each case names."""

    type: Literal["tool"]
    grade_errors: bool = Field(
        False, description='Makes a tool\'s error the output {"error": ...}, not a failure.'
    )

    def bind(self, bind_context: BindContext) -> Self:
        bound = super().bind(bind_context)
        if not bound.all_tools:
            raise BadInput('a tool target needs "tools".')
        if names := [tool.name for tool in bound.tools if not tool.is_real]:
            raise BadInput(f"{names[0]} is canned, so there is nothing to call.")
        return bound

    def runs(self, tool: Tool) -> bool:
        return True

    def problem_with(self, case: Case) -> str | None:
        try:
            name, arguments = _request(case)
        except CaseError as error:
            return str(error)
        known = self._declared
        if name in known.tools and self.grade_errors:
            return super().problem_with(case)
        if name in known.tools or len(known.tools) == len(self.all_tools):
            return known.problem_with(name, arguments) or super().problem_with(case)
        return super().problem_with(case)  # it may be a server's

    async def answer(self, case: Case, attempt: Attempt) -> Trace:
        toolbox, state = await self.toolbox(attempt.caller), self.first_state(case)
        name, arguments = _request(case)
        if not (problem := await toolbox.problem_in_run(name, arguments, attempt)):
            result = await toolbox.execute(name, arguments, Use(case, attempt, state), "answer")
        elif name in toolbox.tools:
            result = ToolResult(error=problem)
        else:
            raise CaseError(problem)
        after = state if result.state is None else result.state
        call = ToolCall(
            name, arguments, result.value, result.error, not problem,
            changed=changed_paths(state, after), latency_s=result.latency_s,
        )  # fmt: skip
        trace = Trace(
            {"error": result.error} if result.error else result.value,
            result.latency_s,
            cost=result.cost,
            tool_calls=(call,),
            passages=result.passages,
            state_before=state,
            state=after,
        )
        if result.error and not self.grade_errors:
            raise TargetCrashed(f"{name}: {result.error}", trace)
        return trace

    @cached_property
    def _declared(self) -> Toolbox:
        return Toolbox({tool.name: tool for tool in self.all_tools if tool.is_declared})


def _request(case: Case) -> tuple[str, Any]:
    match decoded(case.input):
        case {"tool": str(name), **rest} if rest.keys() <= {"input"}:
            return name, rest.get("input") or {}
    raise CaseError('the input should be {"tool": NAME, "input": {...}}.')
