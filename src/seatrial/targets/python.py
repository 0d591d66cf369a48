"""A function that the user writes."""

from functools import cached_property
from typing import Any, Literal

from pydantic import Field

from seatrial.clients.calls import Attempt
from seatrial.clients.llm.reply import ending_of, parse_usage, reported_cost
from seatrial.clients.user_code.call import Function, FunctionComponent, Interpreted
from seatrial.core.case import Case
from seatrial.core.errors import TargetCrashed
from seatrial.core.spec.base import Text
from seatrial.core.trace import Trace
from seatrial.store.files import with_paths
from seatrial.targets.conversation import Conversational, Dialogue

ENVELOPE_KEYS = {
    "output", "usage", "cost_usd", "model", "finish_reason", "tool_calls", "passages", "state",
}  # fmt: skip


class PythonTarget(Interpreted, FunctionComponent, Conversational):
    """Calls a function, sync or async, with each case's input."""

    type: Literal["python"]
    model: Text | None = Field(None, description="Passed to a parameter named `model`.")

    @cached_property
    def _function(self) -> Function:
        return Function(self.loaded, "input", ("messages", "session_id", "model"))

    @property
    def takes_model(self) -> bool:
        return self._function.takes("model")

    def problem_with_turn(self, case: Case) -> str | None:
        if case.input is None and self._function.takes("input") and not case.files:
            return "the case has no input."
        return self._function.problem_with(case)

    async def reply(self, case: Case, attempt: Attempt, dialogue: Dialogue) -> Trace:
        values = {"session_id": attempt.session_id, **dialogue.values(case)}
        if self.model:
            values["model"] = self.model

        async def send() -> Trace:
            return _trace(await self._function(case, values, attempt), case, dialogue)

        await self.loaded.ready(attempt)
        meter = self.meter(f"the target {attempt.target}")
        async with with_paths(attempt.caller.workspace, case) as case:
            return await attempt.pay(dialogue.step, send, Trace, meter)


def _trace(returned: Any, case: Case, dialogue: Dialogue) -> Trace:
    """A dict of `output` and facts about it is an envelope; any other value is the answer."""
    if returned is None:
        raise TargetCrashed("the function returned nothing")
    keys = returned.keys() if isinstance(returned, dict) else set()
    if not (keys <= ENVELOPE_KEYS and ({"output"} < keys or keys & {"tool_calls", "passages"})):
        return Trace(returned)
    trace = Trace(
        "" if returned.get("output", ...) is None else returned.get("output"),
        usage=parse_usage(returned.get("usage")),
        cost=reported_cost(returned.get("cost_usd")),
        model=str(returned["model"]) if returned.get("model") else None,
        ending=ending_of(returned.get("finish_reason")),
    )
    return dialogue.reported(trace, case, returned)
