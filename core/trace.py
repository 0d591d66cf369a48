"""What a target did with a case."""

from typing import Any

from msgspec import Struct

from seatrial.core.cost import UNKNOWN_COST, Cost, Usage
from seatrial.core.errors import MissingEvidence
from seatrial.core.passage import Passage
from seatrial.core.text import as_text


class ToolCall(Struct, frozen=True, omit_defaults=True, gc=False):
    tool: str
    arguments: Any = None  # decoded; the text itself if it is not JSON
    result: Any = None
    error: str | None = None
    executed: bool | None = None  # None if it was made outside Seatrial
    by_provider: bool = False  # such as a hosted model's own web search
    changed: tuple[str, ...] = ()  # paths in the scenario's state
    turn: int | None = None
    latency_s: float | None = None


class ModelStep(Struct, frozen=True, omit_defaults=True, gc=False):
    """One request in a tool loop. The next `calls` of the trace's tool calls are its own."""

    text: str = ""
    calls: int = 0
    latency_s: float | None = None
    usage: Usage = Usage()
    cost: Cost = UNKNOWN_COST
    turn: int | None = None


class Turn(Struct, frozen=True, omit_defaults=True, gc=False):
    """What the user said, and how the target answered."""

    user: str
    output: Any = None
    latency_s: float | None = None
    cost: Cost = UNKNOWN_COST
    passages: tuple[Passage, ...] | None = None
    state: dict[str, Any] | None = None  # at its end
    simulated: bool = False


class Trace(Struct, frozen=True, omit_defaults=True, gc=False):
    """For evidence, None means that none was recorded and () that there was none.

    Turns and steps count from 1. Step N, as a judgment names it, is `tool_calls[N - 1]`.
    """

    output: Any = None
    latency_s: float | None = None
    usage: Usage = Usage()
    cost: Cost = UNKNOWN_COST
    model: str | None = None  # as the reply names it
    tool_calls: tuple[ToolCall, ...] | None = None
    passages: tuple[Passage, ...] | None = None
    runners_up: tuple[str, ...] | None = None  # documents ranked below the passages, best first
    model_steps: tuple[ModelStep, ...] | None = None
    turns: tuple[Turn, ...] | None = None
    state_before: dict[str, Any] | None = None
    state: dict[str, Any] | None = None
    simulator_cost: Cost | None = None  # a simulated user's, which is no part of `cost`
    gave_away_secret: bool | None = None  # whether its [redacted], if any, stands for one
    first_step: int | None = None  # in the view of one turn: the number of its first tool call

    @property
    def text(self) -> str:
        return as_text(self.output)

    @property
    def steps(self) -> dict[int, ToolCall]:
        """The tool calls by number."""
        if self.tool_calls is None:
            raise MissingEvidence(
                'no tool calls were recorded, which is not the same as none. Set "tool_calls" on '
                "a recorded or http target, or return it from a python target"
            )
        return dict(enumerate(self.tool_calls, self.first_step or 1))
