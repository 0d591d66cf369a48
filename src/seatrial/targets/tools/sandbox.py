"""Which tool calls are really made. All others are captured, and get a canned result."""

from seatrial.targets.tools.base import Tool


def may_run(tool: Tool, *, sandbox: bool) -> bool:
    return tool.runs_in_sandbox or not sandbox


def does_run(tool: Tool, *, sandbox: bool, is_canned: bool) -> bool:
    """In the sandbox, a canned result stands in even for a tool that is safe to call."""
    is_replaced = sandbox and (is_canned or tool.result is not None)
    return tool.is_real and may_run(tool, sandbox=sandbox) and not is_replaced
