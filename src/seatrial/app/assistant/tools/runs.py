"""The tools that start, compare and cancel runs."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field

from seatrial.app.assistant.context import AssistantContext, AssistantOperation
from seatrial.app.assistant.permissions import check_hosts, check_sandbox, refusal
from seatrial.app.assistant.replies import verdict_of
from seatrial.clients.llm.model import Model
from seatrial.core.errors import BadInput
from seatrial.core.settings import Calls, Dollars
from seatrial.core.spec.base import Spec
from seatrial.core.spec.operation import Operation
from seatrial.core.util.fingerprint import fingerprint
from seatrial.datasets.revisions import latest_revision
from seatrial.pipeline.baselines.pin import PINNED
from seatrial.pipeline.freeze.advice import too_small
from seatrial.pipeline.freeze.forecast import forecast
from seatrial.pipeline.freeze.load import Loaded, load
from seatrial.pipeline.request import RunRequest
from seatrial.pipeline.status import Underway, underway
from seatrial.result_logs.request import names_a_file
from seatrial.store.ledger.ledger import Ledger
from seatrial.store.runs import find_run, find_trial
from seatrial.suites.validate import check_prerequisites

RunId = Annotated[str, Field(max_length=100)]


class RunEval(Spec):
    """Start a run, which may cost money. It returns IDs at once and goes on without this
    connection; read the verdict with get_eval_run."""

    suite: str = Field(description="Its name, from list_evals.")
    models: list[Annotated[str, Field(max_length=200)]] = Field(
        [], max_length=10, description="One run for each. The first is the baseline."
    )
    targets: list[str] = Field([], max_length=20, description="Only these, in this order.")
    case: list[str] = Field([], max_length=200, description="Try only these keys: no verdict.")
    broke: bool = Field(False, description="Try only what broke in the last whole run.")
    failed: bool = Field(False, description="Try only what did not pass in it.")
    baseline: RunId | None = Field(None, description='An earlier run\'s ID, or "pinned".')
    repeats: int | None = Field(None, ge=1, le=20, description="Answers for each case.")
    early_stop: bool = Field(False, description="Stop each candidate once its verdict is clear.")
    max_calls: Calls | None = Field(None, description="A lower cap for this run.")
    max_cost: Dollars | None = Field(None, description="A lower cap, in US dollars.")
    idempotency_key: str | None = Field(
        None, min_length=1, max_length=200, description="Repeating a call with it starts nothing."
    )
    dry_run: bool = Field(False, description="Only count the calls and estimate the cost.")


class CompareRuns(Spec):
    """Give the verdict on two finished runs, by the candidate's gate, or on result files of
    promptfoo, Inspect or lm-evaluation-harness. No model is called."""

    baseline: str = Field(max_length=1000, description="A run ID, or a file.")
    candidate: str | None = Field(None, max_length=1000)
    score: list[str] = Field([], max_length=20, description="For files: NAME or NAME=WORST:BEST.")


class CancelRun(Spec):
    """Stop a run that run_eval started. What was paid for is kept, and a person can resume it."""

    run: RunId


def run_eval(context: AssistantContext, request: RunEval) -> dict[str, Any]:
    asked, loaded = _checked(context, request)
    suite = loaded.suite
    expected = forecast(context.workspace, suite, loaded.cases, loaded.assignment)
    advice = too_small(suite, loaded.cases, len(suite.targets) - (asked.baseline is None))
    advice = None if loaded.partial else advice
    if request.dry_run:
        return {"forecast": expected, "advice": advice}
    with context.changing:
        if earlier := _started_before(context, request):
            return _started(underway(context.workspace, earlier, None), advice)
        budget, own = context.budget, suite.settings
        started, caps = budget.start(
            lambda: budget.for_run(expected, own, request.max_calls, request.max_cost),
            lambda caps: context.perform("run", **asked.spec(), **caps, no_wait=True),
        )
        if request.idempotency_key is not None:
            with Ledger(context.workspace) as ledger:
                ledger.keep_key(_key(request), fingerprint(request.spec()), started.id)
    return _started(started, advice) | {"caps": caps}


def _checked(context: AssistantContext, request: RunEval) -> tuple[RunRequest, Loaded]:
    allowed, workspace = context.suite(request.suite), context.workspace
    if allowed.is_assistants and not latest_revision(workspace, allowed.suite.cases.dataset or ""):
        raise BadInput(f"{allowed.name} has no cases yet. Add some with add_eval_cases.")
    own_models = {target.model_name for target in allowed.suite.targets.values()}
    new_models = [model for model in request.models if model not in own_models]
    for model in new_models:
        context.permissions.check_model_name(model)
    baseline = request.baseline
    if baseline not in {None, PINNED}:  # looked up here, since a request may also name a file
        baseline = find_run(workspace, baseline or "").id
    given = request.model_dump(include={"models", "targets", "repeats", "early_stop"})
    given |= request.model_dump(include={"case", "broke", "failed"})
    given["by_assistant"] = not context.owns(request.suite)
    asked = RunRequest(suite=allowed.reference, baseline=baseline, **given)
    loaded = load(workspace, asked)
    targets = loaded.suite.targets
    check_sandbox(context.permissions, targets)
    if new_models or any(case.synthetic for case in loaded.cases):
        check_hosts(context.permissions, targets)
    for model in _hosted_models(targets) - _hosted_models(allowed.suite.targets):
        context.permissions.check_provider(model)
    check_prerequisites(workspace, targets, loaded.assignment)
    return asked, loaded


def _hosted_models(targets: Mapping[str, object]) -> set[str]:
    return {t.model for t in targets.values() if isinstance(t, Model) and not t.endpoint}


def _key(request: RunEval) -> str:
    return f"assistant {fingerprint(request.idempotency_key)}"


def _started_before(context: AssistantContext, request: RunEval) -> str | None:
    """Unlike the command's key, this one never resumes a run: that would spend past its cap."""
    if request.idempotency_key is None:
        return None
    with Ledger(context.workspace) as ledger:
        return ledger.trial_with_key(_key(request), fingerprint(request.spec()))


def _started(trial: Underway, advice: str | None) -> dict[str, Any]:
    return {
        "id": trial.id,
        "status": trial.runs[0].status,
        "runs": [{"id": run.id, "target": run.target} for run in trial.runs],
        "advice": advice,
        "next_step": f'Call get_eval_run with run "{trial.id}" and wait_seconds 30.',
    }


def compare_eval_runs(context: AssistantContext, request: CompareRuns) -> dict[str, Any]:
    if is_own := names_a_file(request.baseline):
        context.permissions.require("definitions", "name a file", "Give two run IDs.")
    elif request.candidate:
        is_own = context.owns(find_run(context.workspace, request.candidate).suite)
    return verdict_of(context.perform("compare", **request.spec(), by_assistant=not is_own))


def cancel_eval_run(context: AssistantContext, request: CancelRun) -> Any:
    trial_id = find_trial(context.workspace, request.run)[0].trial_id
    if not context.budget.has_started(trial_id):
        instead = "It can cancel those from run_eval."
        raise refusal(
            "cancel a run that a person or a schedule started", instead, "--expose cancel"
        )
    return context.perform("cancel", run=trial_id)


OPERATIONS: list[AssistantOperation] = [
    Operation("run_eval", RunEval, run_eval),
    Operation("compare_eval_runs", CompareRuns, compare_eval_runs),
    Operation("cancel_eval_run", CancelRun, cancel_eval_run),
]
