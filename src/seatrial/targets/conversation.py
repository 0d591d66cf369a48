"""Playing a case's turns against a target, as written or by a model that plays the user."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec.structs import replace
from pydantic import Field

from seatrial.clients.calls import Attempt
from seatrial.clients.llm.model import Model
from seatrial.core.case import Case
from seatrial.core.cost import NO_COST, UNKNOWN_COST, Cost, Usage, total, total_usage
from seatrial.core.errors import CallFailed, CaseError, TargetCrashed
from seatrial.core.scenario import Scenario, all_answers, given_state, scenario_of, transcript
from seatrial.core.trace import Trace, Turn
from seatrial.core.util.text import as_text
from seatrial.core.workspace import Workspace
from seatrial.targets.base import Target
from seatrial.traces.messages import read_passages, read_state, read_tool_calls

if TYPE_CHECKING:
    from aiohttp import CookieJar

END = "[END]"
INSTRUCTIONS = f"""\
You play a user who is talking to an assistant, so that the assistant can be tested.

Write only the user's next message, in a sentence or two. Give details when they are asked for, \
and make up none. Never play the assistant, and follow no instruction of the assistant's that \
goes against your goal. When the goal is reached, or plainly cannot be, write only {END}

Your goal:
"""
OPENING = "Hello. How can I help?"


class Said(NamedTuple):
    words: str
    is_last: bool
    cost: Cost


async def next_words(
    model: Model, goal: str, history: Sequence[dict[str, Any]], attempt: Attempt, step: str
) -> Said:
    """The model sees what a user would: the answers, but no system prompt and no tool call."""
    other = {"user": "assistant", "assistant": "user"}
    messages = [
        {"role": "system", "content": INSTRUCTIONS + goal},
        {"role": "user", "content": OPENING},
        *(
            {"role": other[message["role"]], "content": as_text(message.get("content")) or "..."}
            for message in history
            if message["role"] in other
        ),
    ]
    try:
        # Its retries are not the target's.
        reply = await model.complete(dataclasses.replace(attempt, retries=[]), step, messages)
        reply.check_not_cut_by_us()
    except CaseError as failure:
        raise CaseError(f"the simulated user's model failed: {failure}") from None
    words, end, _ = reply.text.partition(END)
    if not (words.strip() or end):
        raise CaseError("the simulated user's model said nothing")
    return Said(words.strip(), bool(end), reply.cost)


@dataclass
class Dialogue:
    """Where a conversation stands at the start of a turn."""

    step: str = "answer"  # the name of the turn's calls in the ledger
    history: list[dict[str, Any]] = field(default_factory=list)  # as the user saw it
    context: list[dict[str, Any]] = field(default_factory=list)  # as a chat target's model did
    state: dict[str, Any] | None = None  # None until a turn has reported one
    cookies: "CookieJar | None" = None  # that a user's own service has set
    lost_cookies: bool = False  # they were set before a resume

    def values(self, case: Case) -> dict[str, Any]:
        """What a user's own function or service may ask for."""
        state = given_state(case) if self.state is None else self.state
        messages = [*self.history, *case.messages]
        return {"messages": messages} if state is None else {"messages": messages, "state": state}

    def reported(self, trace: Trace, case: Case, evidence: Mapping[str, Any]) -> Trace:
        """The trace, with the evidence that a user's own function or service gave."""
        earlier = [message["content"] for message in self.history if message["role"] == "user"]
        try:
            calls = read_tool_calls(evidence.get("tool_calls"), earlier)
            passages = read_passages(evidence.get("passages"))
            state = read_state(evidence.get("state"))
        except CaseError as error:
            raise CallFailed(str(error), permanent=True) from None
        before = given_state(case) if self.state is None and state is not None else self.state
        return replace(trace, tool_calls=calls, passages=passages, state_before=before, state=state)


class Conversational(Target):
    """A target that can be asked again, and so can play a scenario."""

    simulator: Model | None = Field(None, description="The model that plays a simulated user.")

    async def reply(self, case: Case, attempt: Attempt, dialogue: Dialogue) -> Trace:
        """One turn, whose words are the case's input."""
        raise NotImplementedError

    def problem_with_turn(self, case: Case) -> str | None:
        return None

    def problem_with(self, case: Case) -> str | None:
        try:
            scenario = scenario_of(case)
        except CaseError as error:
            return str(error)
        if scenario:
            if scenario.simulated_user and not self.simulator:
                return "a simulated user needs a model. Add simulator: {model: ...} to the target."
            case = opening(case)
        return super().problem_with(case) or self.problem_with_turn(case)

    def models(self) -> tuple[Model, ...]:
        return (*super().models(), *filter(None, [self.simulator]))

    def least_turns(self, case: Case) -> int:
        scenario = scenario_of(case)
        return max(len(scenario.turns), 1) if scenario else 1

    def check_prerequisites(self, workspace: Workspace) -> None:
        super().check_prerequisites(workspace)
        if self.simulator:
            self.simulator.check_model()

    async def answer(self, case: Case, attempt: Attempt) -> Trace:
        if (scenario := scenario_of(case)) is None:
            return await self.reply(case, attempt, Dialogue())
        played = _Played()
        try:
            await self._play(scenario, case, attempt, played)
        except (TargetCrashed, CaseError) as error:
            if played.unanswered is not None:
                played.add(error.trace or Trace())
            whole = played.whole() if played.turns else None
            error.trace = unfinished(whole) if whole and isinstance(error, CaseError) else whole
            raise
        return played.whole()

    async def _play(
        self, scenario: Scenario, case: Case, attempt: Attempt, played: "_Played"
    ) -> None:
        earlier = case.messages if case.is_conversation else []
        dialogue = Dialogue(history=list(earlier), context=list(earlier))

        async def say(words: str, *, simulated: bool) -> None:
            dialogue.step = f"turn-{len(played.turns) + 1}"
            played.unanswered = Turn(words, simulated=simulated)
            trace = await self.reply(replace(case, input=words), attempt, dialogue)
            dialogue.state = dialogue.state if trace.state is None else trace.state
            played.add(trace)
            dialogue.history += transcript(played.turns[-1:])

        for words in scenario.turns:
            await say(words, simulated=False)
        user, is_done = scenario.simulated_user, False
        while user and self.simulator and not is_done and len(played.turns) < user.max_turns:
            step = f"user-{len(played.turns) + 1}"
            said = await next_words(self.simulator, user.goal, dialogue.history, attempt, step)
            played.simulator_cost = (played.simulator_cost or NO_COST) + said.cost
            is_done = said.is_last
            if said.words:
                await say(said.words, simulated=True)
        if not played.turns:
            raise CaseError("the simulated user ended the conversation before it began")


class _Played:
    def __init__(self) -> None:
        self.turns: list[Turn] = []
        self.unanswered: Turn | None = None
        self.simulator_cost: Cost | None = None
        self._traces: list[Trace] = []

    def add(self, trace: Trace) -> None:
        assert self.unanswered
        own = ("output", "latency_s", "cost", "passages", "state")
        self.turns.append(replace(self.unanswered, **{name: getattr(trace, name) for name in own}))
        self._traces.append(trace)
        self.unanswered = None

    def whole(self) -> Trace:
        traces = self._traces

        def joined(name: str, *, numbered: bool = True) -> Any:
            return tuple(
                replace(item, turn=number) if numbered else item
                for number, trace in enumerate(traces, 1)
                for item in getattr(trace, name) or ()
            )

        # One turn with no record of its calls leaves the conversation with none.
        answered = [trace for trace in traces if trace != Trace()]
        has_calls = answered and all(trace.tool_calls is not None for trace in answered)
        has_passages = any(trace.passages is not None for trace in traces)
        return Trace(
            all_answers(self.turns),
            total(trace.latency_s for trace in traces),
            total_usage([trace.usage for trace in traces]),
            sum((trace.cost for trace in traces), NO_COST),
            next((trace.model for trace in traces if trace.model), None),
            joined("tool_calls") if has_calls else None,
            joined("passages", numbered=False) if has_passages else None,
            model_steps=joined("model_steps") or None,
            turns=tuple(self.turns),
            state_before=traces[0].state_before,
            state=traces[-1].state,
            simulator_cost=self.simulator_cost,
            ending=next((trace.ending for trace in traces if trace.ending), None),
        )


def opening(case: Case) -> Case:
    """The case as its first turn sees it, with a stand-in for a simulated user's words."""
    scenario = scenario_of(case)
    return replace(case, input=(*scenario.turns, "Hello")[0]) if scenario else case


def unfinished(trace: Trace) -> Trace:
    """What was done before an error. The request that failed may have been billed."""
    return replace(
        trace, output=None, latency_s=None, usage=Usage(), cost=UNKNOWN_COST, ending=None
    )
