"""Before any spending: how many calls a suite makes, and about what they cost."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct

from seatrial.clients.models import Model
from seatrial.clients.parts import Part
from seatrial.clients.pricing import BYTES_PER_TOKEN, output_limit, token_prices
from seatrial.core.case import Case
from seatrial.core.cost import total_usd
from seatrial.core.errors import BadInput
from seatrial.core.run import Run
from seatrial.core.settings import Settings
from seatrial.core.text import as_text
from seatrial.core.workspace import Workspace
from seatrial.datasets.runs import list_runs
from seatrial.evaluators.base import Evaluator
from seatrial.pipeline.grading import Grading
from seatrial.pipeline.suite import Suite
from seatrial.targets.base import Target

ASSUMED_ANSWER_TOKENS = 300
GRADE_TOKENS, JUDGE_INSTRUCTION_TOKENS = 80, 200
RUNS_SEARCHED = 200


class Line(Struct, frozen=True):
    name: str
    calls: int
    cost_usd: float | None
    basis: str


class Forecast(Struct, frozen=True):
    """Retries and an agent's further steps add calls, and reused grades save some."""

    suite: str
    cases: int
    calls: int
    cost_usd: float | None
    targets: list[Line]
    judges: list[Line]


def refuse_unpriced(settings: Settings, parts: Sequence[Part]) -> None:
    """A cost cap is a promise, which cannot be kept for a call of unknown cost."""
    if settings.max_cost is None or settings.allow_unpriced:
        return
    problems = []
    simulators = filter(None, (getattr(part, "simulator", None) for part in parts))
    for part in (*parts, *simulators):
        if isinstance(part, Model) and token_prices(part) is None:
            problems.append(f"The model {part.model} has no known price. Declare its `price`.")
        elif isinstance(part, Target) and part.is_users_own and part.max_call_cost is None:
            problems.append(f"A {part.type} target has no price. Declare its `max_call_cost`.")
    if problems:
        raise BadInput.listing(problems, "A cost cap needs every price; --max-calls needs none.")


def forecast(
    workspace: Workspace,
    suite: Suite,
    cases: Sequence[Case],
    grading: Grading,
    borrowed: dict[str, set[tuple[str, int]]] | None = None,
    controls: Sequence[tuple[Evaluator, Case]] = (),
) -> Forecast:
    """`borrowed` holds, by target, the row keys and repeats that need no call."""
    history = list_runs(workspace, RUNS_SEARCHED, suite=suite.name)
    targets, graded = [], []
    for name, target in suite.targets.items():
        known = (borrowed or {}).get(name, set())
        repeats = range(suite.settings.repeats if target.live else 1)
        asked = [case for case in cases for r in repeats if (case.row_key, r) not in known]
        targets.append(_target_line(name, target, asked if target.live else [], history))
        graded += asked
    grades = ((e, case) for case in graded for e in grading.of(case))
    judges = [*_judge_lines(grades, ""), *_judge_lines(controls, ", controls")]
    total = total_usd(line.cost_usd for line in (*targets, *judges))
    calls = sum(line.calls for line in (*targets, *judges))
    return Forecast(suite.name, len(cases), calls, total, targets, judges)


def _target_line(name: str, target: Target, asked: list[Case], history: list[Run]) -> Line:
    if not asked:
        return Line(name, 0, 0.0, "no call")
    calls = sum(map(getattr(target, "least_turns", lambda case: 1), asked))
    for run in history:
        if run.target_fingerprint == target.fingerprint and run.cost_per_answer_usd is not None:
            return Line(name, calls, run.cost_per_answer_usd * len(asked), f"as in {run.id}")
    if not isinstance(target, Model) or (prices := token_prices(target)) is None:
        return Line(name, calls, None, "no price")
    render = getattr(target, "messages", lambda case: [target.spec(), case.input])
    tokens_in = sum(len(as_text(render(case))) for case in asked) / BYTES_PER_TOKEN
    each_out = min(output_limit(target.params), ASSUMED_ANSWER_TOKENS)
    usd = tokens_in * prices[0] + calls * each_out * prices[1]
    return Line(name, calls, usd, f"its price, and {each_out} tokens an answer")


def _judge_lines(grades: Iterable[tuple[Evaluator, Case]], suffix: str) -> Iterator[Line]:
    work: dict[str, list[tuple[Model, Case]]] = {}
    for evaluator, case in grades:
        if isinstance(evaluator, Model):
            work.setdefault(evaluator.criterion + suffix, []).append((evaluator, case))
    for name, calls in work.items():
        usd = total_usd(_grade_cost(judge, case) for judge, case in calls)
        basis = "no price" if usd is None else "its price"
        yield Line(name, len(calls), usd, f"{calls[0][0].model}: {basis}")


def _grade_cost(judge: Model, case: Case) -> float | None:
    if (prices := token_prices(judge)) is None:
        return None
    shown = len(as_text([case.input, case.expected, getattr(judge, "rubric", None)]))
    tokens_in = shown / BYTES_PER_TOKEN + ASSUMED_ANSWER_TOKENS + JUDGE_INSTRUCTION_TOKENS
    return tokens_in * prices[0] + GRADE_TOKENS * prices[1]
