"""The tools that read a run and search a collection."""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import Field

from seatrial.analysis.browse import keys_with, one_case, page_of
from seatrial.app.assistant.context import AssistantContext, AssistantOperation
from seatrial.app.assistant.replies import MAX_REPLY_BYTES, clipped, verdict_of
from seatrial.app.assistant.tools.suites import check_defined, collection_names
from seatrial.core.case import Case
from seatrial.core.errors import BadInput
from seatrial.core.outcome import Outcome
from seatrial.core.result import Result, Status, flattened
from seatrial.core.run import BY_ASSISTANT, Run
from seatrial.core.spec.base import Spec
from seatrial.core.spec.operation import Operation
from seatrial.core.trace import distinct_documents
from seatrial.core.util.text import did_you_mean, quoted, to_json
from seatrial.core.workspace import Workspace
from seatrial.datasets.revisions import cases_by_key
from seatrial.reports.terminal.runs import RunDetail
from seatrial.store.runs import find_trial, list_runs

IN_A_PAGE, ALONE = (400, 12), (6000, 100)  # the characters of a text, and the items of a list
SPARE_BYTES = 2000


class GetRun(Spec):
    """Read a run: its progress, or its verdict, scorecard and a page of cases with the tools
    called, failures first. Only the verdict "ship" means that the change is safe."""

    run: str = Field(max_length=200, description="A run's ID, or a suite's name for its latest.")
    wait_seconds: float = Field(0, ge=0, le=50, description="How long to wait for it to end.")
    target: str | None = Field(None, description="Whose cases to list. By default, the last.")
    only: Literal["pass", "fail", "error", "broke", "fixed"] | None = Field(
        None, description="broke and fixed are against the baseline."
    )
    row_key: str | None = Field(None, description="One case, at greater length.")
    offset: int = Field(0, ge=0, description="How many cases to skip.")
    limit: int = Field(10, ge=0, le=50, description="The most cases to list.")


class SearchCollection(Spec):
    """Search a collection, for example to write cases from it. With no query, list its documents,
    or read one."""

    collection: str = Field(description="Its name, from list_evals.")
    query: str | None = Field(None, max_length=2000)
    document: str | None = Field(None, description="In place of a query: the document to read.")
    k: int = Field(5, ge=1, le=20, description="How many passages to give.")


def get_eval_run(context: AssistantContext, request: GetRun) -> dict[str, Any]:
    runs = _trial(context, request.run)
    state = context.perform("wait", run=runs[0].trial_id, wait_timeout=request.wait_seconds)
    if not isinstance(state, Outcome):
        return {
            "id": state.id,
            "suite": state.suite,
            "status": state.status,
            "verdict": None,
            "progress": {"done": state.done, **state.progress, "total": state.total},
            "next_step": "Call get_eval_run again, with wait_seconds.",
        }
    run = _chosen(state, request)
    reply = {"status": run.status, **verdict_of(state)}
    room = MAX_REPLY_BYTES - SPARE_BYTES - len(to_json(reply))
    return reply | _page(context, state, run, request, room)


def _trial(context: AssistantContext, reference: str) -> list[Run]:
    suites = context.references()
    name = context.suite(reference).suite.name if reference in suites else reference
    if latest := list_runs(context.workspace, 1, suite=[name, name + BY_ASSISTANT]):
        return latest
    if reference in suites:
        raise BadInput(f"{reference} has not been run yet. Start it with run_eval.")
    try:
        return find_trial(context.workspace, reference)
    except BadInput:
        hint = did_you_mean(reference, suites)
        raise BadInput(f"There is no run or suite {quoted(reference)}.{hint}") from None


def _chosen(outcome: Outcome, request: GetRun) -> Run:
    runs = {run.target: run for run in outcome.runs}
    if request.target is None:
        return next((run for run in outcome.runs if run.id == request.run), outcome.runs[-1])
    if request.target not in runs:
        hint = did_you_mean(request.target, runs)
        raise BadInput(f"{outcome.id} has no target {quoted(request.target)}.{hint}")
    return runs[request.target]


def _page(
    context: AssistantContext, outcome: Outcome, run: Run, request: GetRun, room: int
) -> dict[str, Any]:
    detail = _results(context.workspace, outcome, run, request)
    results, matching = detail.results, detail.matching_cases
    by_key: dict[str, list[Result]] = {}
    for result in results:
        by_key.setdefault(result.row_key, []).append(result)
    cases: list[Any] = []
    stored = cases_by_key(context.workspace, run, list(by_key))
    for key, repeats in list(by_key.items())[: request.limit]:
        case = clipped(_case(stored.get(key), repeats), *(ALONE if request.row_key else IN_A_PAGE))
        if (room := room - len(to_json(case))) < 0 and cases:
            break
        cases.append(case)
    end = request.offset + len(cases)
    return {
        "cases_of": run.target,
        "matching_cases": matching,
        "cases": cases,
        "next_offset": end if end < matching else None,
    }


def _results(workspace: Workspace, outcome: Outcome, run: Run, request: GetRun) -> RunDetail:
    if request.row_key is not None:
        return one_case(workspace, run, request.row_key)
    if request.only in {"broke", "fixed"}:
        compared = (each for each in outcome.comparisons if each.candidate_id == run.id)
        changed = (each.broke if request.only == "broke" else each.fixed for each in compared)
        keys: Sequence[str] = sorted(set().union(*changed))
    else:
        keys = keys_with(workspace, run, request.only)
    return page_of(workspace, run, keys, request.offset, request.limit)


def _case(case: Case | None, repeats: list[Result]) -> dict[str, Any]:
    """Of several repeats, the first that decides the case."""
    status = Status.overall(result.status for result in repeats)
    result = next(each for each in repeats if each.status is status)
    calls, passages = result.trace.tool_calls, result.trace.passages
    facts = ("tool", "arguments", "result", "error", "executed")
    return {
        "row_key": result.row_key,
        "status": status,
        "input": case and case.input,
        "expected": case and case.expected,
        "synthetic": case and case.synthetic,
        "output": result.trace.output,
        "error": result.error,
        "judgments": [
            {"criterion": each.criterion, "status": each.status, "reason": each.reason}
            for each in flattened(result.judgments)
        ],
        "tool_calls": calls and [{key: getattr(call, key) for key in facts} for call in calls],
        **({"documents": distinct_documents(passages)} if passages else {}),
        **({"repeats": [each.status for each in repeats]} if len(repeats) > 1 else {}),
    }


def search_collection(context: AssistantContext, request: SearchCollection) -> Any:
    check_defined("collection", [request.collection], collection_names(context.workspace))
    if request.query is None:
        values: dict[str, Any] = {"collection": request.collection, "document": request.document}
        return {"documents": context.perform("collections show", **values).documents}
    if request.document is not None:
        raise BadInput('Give "query" or "document", not both.')
    context.keep_database_up()
    values = {"collections": [request.collection], "query": request.query, "k": request.k}
    return {"passages": context.perform("collections search", **values)}


OPERATIONS: list[AssistantOperation] = [
    Operation("get_eval_run", GetRun, get_eval_run, read_only=True),
    Operation("search_collection", SearchCollection, search_collection, read_only=True),
]
