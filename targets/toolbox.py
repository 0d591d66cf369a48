"""The tools on offer in a run, and the one place where a call to one is made."""

from collections.abc import Mapping
from typing import Any

from seatrial.core.errors import CallFailed, CaseError
from seatrial.core.text import did_you_mean, quoted
from seatrial.targets.tools.base import Tool, ToolResult, Use

DEFAULT_RESULT = {"status": "ok"}
# These say that the tool is down or misconfigured. Any other 4xx is about the arguments.
_OUTAGES = {401, 403, 407, 408, 429}


class Toolbox:
    def __init__(self, tools: Mapping[str, Tool]) -> None:
        self.tools = tools
        self.declarations = [
            {"type": "function", "function": tool.declaration()} for tool in tools.values()
        ]

    def problem_with(self, name: str, arguments: Any) -> str | None:
        if name not in self.tools:
            return f"there is no tool {quoted(name)}.{did_you_mean(name, self.tools)}"
        if not isinstance(arguments, dict):
            return f"the arguments are not a JSON object: {quoted(arguments)}"
        if misfit := self.tools[name].problem_with_arguments(arguments):
            return f"the arguments do not fit: {misfit}"
        return None

    async def execute(
        self, name: str, arguments: dict[str, Any], use: Use, step: str
    ) -> ToolResult:
        tool = self.tools[name]

        async def send() -> ToolResult:
            try:
                return await tool.run(arguments, use)
            except CallFailed as failure:
                if (failure.status or 0) // 100 == 4 and failure.status not in _OUTAGES:
                    return ToolResult(error=str(failure))
                raise

        await tool.prepare(use.attempt.caller)
        journalled = use.attempt.pay if tool.harmless else use.attempt.once
        try:
            return await journalled(step, send, ToolResult)
        except CaseError as error:
            raise CaseError(f"the tool {name}: {error}") from None
