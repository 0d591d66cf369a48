"""Pairwise judging: a baseline's answer beside a candidate's, shown in both orders."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import takewhile
from typing import Annotated, Any

from msgspec.structs import replace
from pydantic import Field

from seatrial.clients.calls import Attempt, Caller
from seatrial.clients.llm.model import Model
from seatrial.core.case import Case
from seatrial.core.errors import BadInput, NoJudge
from seatrial.core.result import Judgment
from seatrial.core.run import Run, new_id
from seatrial.core.settings import Limits
from seatrial.core.spec.base import Names
from seatrial.core.spec.operation import Positional
from seatrial.core.trace import Trace
from seatrial.core.util.fingerprint import fingerprint
from seatrial.core.util.text import as_text, quoted
from seatrial.core.workspace import Workspace
from seatrial.datasets.revisions import cases_of, load_dataset
from seatrial.datasets.since_run import case_changes
from seatrial.evaluators.judge.pairwise import PairJudge
from seatrial.evaluators.judge.rubric import standard_of
from seatrial.grading.case import grade_answer
from seatrial.grading.stored import check_ready, grade_stored, total_cost
from seatrial.judges.html import write_pairwise
from seatrial.judges.qualification import saved_evaluator
from seatrial.judges.tables import PAIRWISE
from seatrial.judges.text import pairwise_summary
from seatrial.stats.preference import PairChoice, Pairwise, Votes, preference
from seatrial.store.ledger.ledger import Ledger
from seatrial.store.library import split_ref
from seatrial.store.results import load_results
from seatrial.store.runs import find_run, load_suite_definition
from seatrial.suites.suite import FORMER_DEFAULT_JUDGE, default_judge
from seatrial.suites.validate import missing_columns
from seatrial.targets.registry import TARGETS

CHOICES = {-1: "baseline", 0: "tie", 1: "candidate", None: "error"}
_VOTES = {"1": -1, "a": -1, "baseline": -1, "0": 0, "tie": 0, "2": 1, "b": 1, "candidate": 1}


class PairwiseRequest(Limits):
    """Ask a judge which of two answers is better, in both orders, and measure its position bias."""

    baseline: Annotated[str, Positional] = Field(description="A run ID; with --dataset, a column.")
    candidate: Annotated[str, Positional] = Field(description="The same, for the other side.")
    dataset: str | None = Field(None, description="Take the answers from this dataset's columns.")
    evaluator: str | None = Field(None, description="A saved judge; by default the suite's own.")
    rubric: str | None = Field(None, min_length=1, description="What makes an answer better.")
    choices: Names = Field(
        (), description="Ask no model: two columns hold its choices (1 or 2), one for each order."
    )
    label: str | None = Field(None, description="A column that says which is better: 1, 2 or tie.")
    slices: Names = Field((), description="Also give the figures by these columns' values.")


@dataclass(frozen=True)
class Sides:
    names: tuple[str, str]
    cases: Sequence[Case]
    answers: dict[str, tuple[Any, Any]]  # for the cases that have both
    judge: dict[str, Any] | None  # the spec of the judge to use if the request names none

    def differ(self, case: Case) -> bool:
        before, after = self.answers[case.row_key]
        return as_text(before) != as_text(after)


def judge_pairs(workspace: Workspace, request: PairwiseRequest) -> Pairwise:
    sides = _of_columns(workspace, request) if request.dataset else _of_runs(workspace, request)
    columns = [*request.choices, *filter(None, [request.label]), *request.slices]
    if problems := list(missing_columns(columns, sides.cases, "pairwise")):
        raise BadInput.listing(problems)
    if len(request.choices) not in {0, 2}:
        raise BadInput("--choices takes two columns: with the baseline shown first, then second.")
    cases = [case for case in sides.cases if case.row_key in sides.answers]
    if not cases:
        raise BadInput("No case has an answer on both sides.")
    cases.sort(key=lambda case: fingerprint(case.row_key))  # a cap then leaves a random sample
    labels = {case.row_key: _stored_vote(case, request.label) for case in cases}
    reasons: dict[str, tuple[str, str]] = {}
    if request.choices:
        name, stopped, cost = request.choices[0], None, None
        one, other = request.choices
        votes = {c.row_key: Votes(_stored_vote(c, one), _stored_vote(c, other)) for c in cases}
    else:
        model = _pair_judge(workspace, request, sides)
        asked, stopped = _ask(workspace, request, model, cases, sides)
        name, cost = model.model, total_cost(j for both in asked.values() for j in both)
        reasons = {key: (both[0].reason, both[1].reason) for key, both in asked.items()}
        votes = {key: Votes(_vote(a, -1), _vote(b, 1)) for key, (a, b) in asked.items()}
        reached = takewhile(lambda c: c.row_key in asked or not sides.differ(c), cases)
        same = (case.row_key for case in reached if not sides.differ(case))
        votes |= dict.fromkeys(same, Votes(0, 0, identical=True))
    votes = {key: vote._replace(label=labels[key]) for key, vote in sorted(votes.items())}
    slices = defaultdict(list)
    for column in request.slices:
        prefix = f"{column}=" if len(request.slices) > 1 else ""
        for case in (case for case in cases if case.row_key in votes):
            slices[prefix + as_text(case.get(column))].append(votes[case.row_key])
    result = Pairwise(
        id=new_id(),
        baseline=sides.names[0],
        candidate=sides.names[1],
        judge=name,
        overall=preference("all", list(votes.values())),
        slices=tuple(preference(value, own) for value, own in sorted(slices.items())),
        unpaired=len(sides.cases) - len(votes),
        stopped=stopped,
        cost_usd=cost,
        pairs=tuple(
            PairChoice(
                row_key=key,
                choices=(CHOICES[vote.baseline_first], CHOICES[vote.candidate_first]),
                reasons=reasons.get(key, ("", "")),
            )
            for key, vote in votes.items()
        ),
        created_at=datetime.now(UTC),
    )
    result = replace(result, summary=pairwise_summary(result))
    texts = {case.row_key: (case.input, *sides.answers[case.row_key]) for case in cases}
    result = replace(result, report=str(write_pairwise(workspace, result, texts)))
    without_text = tuple(replace(pair, reasons=("", "")) for pair in result.pairs)
    PAIRWISE.save(workspace, replace(result, pairs=without_text))
    return result


def _of_columns(workspace: Workspace, request: PairwiseRequest) -> Sides:
    cases = load_dataset(workspace, *split_ref(request.dataset or "")).cases
    names = request.baseline, request.candidate
    if problems := list(missing_columns(names, cases, request.dataset or "")):
        raise BadInput.listing(problems)
    both = {case.row_key: (case.get(names[0]), case.get(names[1])) for case in cases}
    answers = {key: pair for key, pair in both.items() if None not in pair}
    return Sides(names, cases, answers, None)


def _of_runs(workspace: Workspace, request: PairwiseRequest) -> Sides:
    baseline = find_run(workspace, request.baseline)
    candidate = find_run(workspace, request.candidate)

    def outputs(run: Run) -> dict[str, Any]:
        results = load_results(workspace, [run.id])
        return {r.row_key: r.trace.output for r in results if r.repeat == 0 and r.error is None}

    before, after = outputs(baseline), outputs(candidate)
    same_cases = before.keys() & after.keys() - case_changes(workspace, baseline, candidate).keys()
    suite = load_suite_definition(workspace, candidate.suite_fingerprint)
    judges = (spec for spec in suite.get("evaluators", []) if spec.get("type") == "judge")
    told_apart = baseline.target != candidate.target
    return Sides(
        (baseline.target if told_apart else baseline.id, candidate.target),
        cases_of(workspace, candidate),
        {key: (before[key], after[key]) for key in same_cases},
        next(judges, None) or _judge_of(suite),
    )


def _judge_of(suite: dict[str, Any]) -> dict[str, Any] | None:
    if (frozen := suite.get("judge")) != FORMER_DEFAULT_JUDGE:
        return frozen
    judge = default_judge(map(TARGETS.parse, suite["targets"].values()))
    return judge.spec() if judge else None


def _pair_judge(workspace: Workspace, request: PairwiseRequest, sides: Sides) -> PairJudge:
    spec = sides.judge
    if request.evaluator:
        spec = saved_evaluator(workspace, request.evaluator).evaluator.spec()
        if "model" not in spec:
            raise BadInput(f"{request.evaluator} is a {spec['type']} evaluator, not a judge.")
    if spec is None:
        if (named := default_judge()) is None:
            raise NoJudge(
                "No judge is named, and answers go only to providers that you name. "
                "Give --evaluator with a saved judge, or set SEATRIAL_JUDGE_MODEL."
            )
        spec = named.spec()
    kept = {key: value for key, value in spec.items() if key in Model.model_fields}
    rubric = request.rubric or standard_of(spec) or None
    return PairJudge.model_validate(kept | {"type": "judge", "name": "pairwise", "rubric": rubric})


def _ask(
    workspace: Workspace,
    request: PairwiseRequest,
    model: PairJudge,
    cases: Sequence[Case],
    sides: Sides,
) -> tuple[dict[str, tuple[Judgment, Judgment]], str | None]:
    """Both orders, for each case whose answers differ. Grades are reused as in a run."""
    check_ready(workspace, model, request.settings)
    differing = list(filter(sides.differ, cases))
    ledger_name = f"pairwise:{new_id()}"

    async def grade(caller: Caller, item: tuple[Case, int]) -> Judgment:
        case, order = item
        shown = sides.answers[case.row_key][:: -1 if order else 1]
        attempt = Attempt(caller, ledger_name, "pairwise", case.row_key, order)
        return await grade_answer(model, case, Trace(shown), attempt)

    items = [(case, order) for case in differing for order in (0, 1)]
    judgments, stopped = grade_stored(workspace, request.settings, items, grade)
    with Ledger(workspace) as ledger:
        ledger.forget_replies([ledger_name])
    both = zip(differing, judgments[::2], judgments[1::2], strict=True)
    return {case.row_key: (a, b) for case, a, b in both if a and b}, stopped


def _vote(judgment: Judgment, shown_first: int) -> int | None:
    return None if judgment.score is None else round(2 * judgment.score - 1) * shown_first


def _stored_vote(case: Case, column: str | None) -> int | None:
    word = as_text(case.get(column)).strip().lower().removesuffix(".0") if column else ""
    if word and word not in _VOTES:
        where = f"{case.source or case.row_key}: {column}"
        raise BadInput(f"{where} should be 1, 2 or tie; got {quoted(word)}.")
    return _VOTES.get(word)
