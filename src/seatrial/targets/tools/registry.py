"""Every type of tool."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from seatrial.clients.component import BindContext
from seatrial.core.errors import BadInput
from seatrial.core.spec.base import Text, as_list
from seatrial.core.spec.registry import Registry
from seatrial.store.library import load_spec
from seatrial.targets.tools.base import Tool

TOOLS: Registry[Tool] = Registry(
    Tool,
    {
        "python": "seatrial.targets.tools.python:PythonTool",
        "http": "seatrial.targets.tools.http:HttpTool",
        "mcp": "seatrial.targets.tools.mcp:McpTool",
        "canned": "seatrial.targets.tools.base:CannedTool",
        "builtin": "seatrial.targets.tools.builtin:Builtin",
        "saved": "seatrial.targets.tools.registry:SavedTool",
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


class SavedTool(Tool):
    """Stands for a saved tool. Any other key that it has overrides the saved one."""

    type: Literal["saved"]
    name: Text = Field(min_length=1, description="NAME or NAME@VERSION.")

    def resolved(self, bind_context: BindContext) -> Tool:
        saved = load_spec(bind_context.workspace, "tools", self.name)
        own = {key: getattr(self, key) for key in self.model_fields_set - {"type", "name"}}
        tool = TOOLS.parse(saved.spec | own)
        if isinstance(tool, SavedTool):
            raise BadInput(f'the saved tool "{self.name}" only names another. Save a real one.')
        return tool.bind(replace(bind_context, folder=Path(saved.folder)))
