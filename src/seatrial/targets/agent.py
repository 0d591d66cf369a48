"""An agent: a prompt with its tools, saved by name and run under any model."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field

from seatrial.clients.component import BindContext
from seatrial.core.spec.base import Text
from seatrial.core.util.json import without
from seatrial.store.library import load_spec
from seatrial.targets.chat import Chat, Instructions
from seatrial.targets.tools.base import Tool
from seatrial.targets.tools.toolbox import resolved


class SavedAgent(Instructions):
    """It has no model, and no say over the sandbox: those are the suite's."""

    name: Text = Field(min_length=1, description="What it is saved under.")
    description: Text = Field("", description="What the agent is for.")


class Agent(Chat):
    """A chat target that starts from a saved agent. Its own keys win, and its tools are added."""

    type: Literal["agent"]  # type: ignore[assignment]
    agent: Text | None = Field(None, min_length=1, description="NAME or NAME@VERSION.")

    def bind(self, bind_context: BindContext) -> Self:
        merged = self._merged(self.within(bind_context), self.agent) if self.agent else self
        return super(Agent, merged).bind(bind_context)

    def identity(self) -> Any:
        return without(super().identity(), "agent")

    def _merged(self, bind_context: BindContext, reference: str) -> Self:
        saved = load_spec(bind_context.workspace, "agents", reference)
        agent = SavedAgent.model_validate(saved.spec)
        keys = agent.model_fields_set.intersection(Instructions.model_fields)
        inherited = {key: getattr(agent, key) for key in keys - self.model_fields_set}
        own = resolved(self.tools, bind_context)
        taken = set(map(_key, own))
        theirs = resolved(agent.tools, replace(bind_context, folder=Path(saved.folder)))
        merged = {
            "agent": saved.ref,
            "tools": [*(tool for tool in theirs if _key(tool) not in taken), *own],
            "tool_results": agent.tool_results | self.tool_results,
        }
        return self.replace(**inherited | merged)


def _key(tool: Tool) -> str:
    return tool.name or tool.fingerprint
