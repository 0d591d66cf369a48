"""Every type of tool."""

from typing import Annotated, Any

from pydantic import BeforeValidator

from seatrial.core.definition import as_list
from seatrial.core.registry import Registry
from seatrial.targets.tools.base import Tool

TOOLS: Registry[Tool] = Registry(
    "tool",
    {
        "python": "seatrial.targets.tools.python:PythonTool",
        "http": "seatrial.targets.tools.http:HttpTool",
        "mcp": "seatrial.targets.tools.mcp:McpTool",
        "canned": "seatrial.targets.tools.canned:CannedTool",
        "builtin": "seatrial.targets.tools.builtin:Builtin",
        "saved": "seatrial.targets.tools.saved:SavedTool",
    },
)
SEARCH_DOCUMENTS = "search_documents"
BUILTINS = ("calculator", "json_extract", "regex_extract", SEARCH_DOCUMENTS)


def _tool(given: Any) -> Tool:
    if not isinstance(given, str):
        return TOOLS.parse(given)
    if ":" in given:
        return TOOLS.parse({"type": "python", "function": given})
    return TOOLS.parse({"type": "builtin" if given in BUILTINS else "saved", "name": given})


Tools = Annotated[tuple[Annotated[Tool, BeforeValidator(_tool)], ...], BeforeValidator(as_list)]
