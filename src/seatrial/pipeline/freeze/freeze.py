"""The first step: the trial that a request stands for, whether new or taken up again."""

from seatrial.core.run import new_id
from seatrial.core.util.fingerprint import fingerprint, fingerprint_all
from seatrial.core.util.redaction import remember_environment
from seatrial.core.workspace import Workspace
from seatrial.pipeline.freeze.load import Loaded, load
from seatrial.pipeline.freeze.new_trial import new_trial, retry_of
from seatrial.pipeline.freeze.resume import resumable_trial, resume
from seatrial.pipeline.freeze.reuse import refuse_unfinished
from seatrial.pipeline.liveness import record_deaths
from seatrial.pipeline.request import RunRequest
from seatrial.pipeline.trial import Trial
from seatrial.store.ledger.ledger import Ledger
from seatrial.store.runs import find_trial, list_runs

FREEZE_WAIT_S = 3600


def freeze(workspace: Workspace, request: RunRequest, retry_key: str | None = None) -> Trial:
    """`retry_key` names one try of a job, such as a flow run: its retries get the same trial."""
    remember_environment()
    if retry_key is not None:
        retry_key = f"retry of {retry_key} {fingerprint(request.spec())}"
        with Ledger(workspace) as ledger:
            earlier = ledger.trial_with_key(retry_key, "")
        if earlier:
            return resume(workspace, earlier, request, to_the_end=False)
    trial = _trial_for(workspace, request)
    if retry_key is not None:
        with Ledger(workspace) as ledger:
            ledger.keep_key(retry_key, "", trial.id)
    return trial


def _trial_for(workspace: Workspace, request: RunRequest) -> Trial:
    if request.resume is not None:
        record_deaths(workspace)
        earlier = find_trial(workspace, request.resume)[0].trial_id
        if request.retry_errors:
            refuse_unfinished(find_trial(workspace, earlier))
            return retry_of(resumable_trial(workspace, earlier, request.limits()), request)
        return resume(workspace, earlier, request, to_the_end=True)
    loaded = load(workspace, request)
    if request.idempotency_key is None:
        return new_trial(workspace, request, loaded, new_id)

    key, asked = f"key {fingerprint(request.idempotency_key)}", _measured(request, loaded)
    with Ledger(workspace) as ledger, ledger.lock(key.replace(" ", "-"), FREEZE_WAIT_S):
        trial_id = ledger.trial_with_key(key, asked)
        if trial_id and list_runs(workspace, trial_id=trial_id):
            return resume(workspace, trial_id, request, to_the_end=False)
        # The key is taken only once every check has passed, so a refused request does not use it.
        return new_trial(workspace, request, loaded, lambda: ledger.keep_key(key, asked, new_id()))


def _measured(request: RunRequest, loaded: Loaded) -> str:
    """All of a request that decides its result."""
    suite, settings = loaded.suite, loaded.suite.settings
    return fingerprint(
        [
            suite.name,
            fingerprint_all(case.content for case in loaded.cases),
            [[name, target.fingerprint] for name, target in suite.targets.items()],
            [[evaluator.metric, evaluator.fingerprint] for evaluator in loaded.assignment.shared],
            loaded.assignment.assertion_versions,
            [evaluator.output_columns() for evaluator in loaded.assignment.evaluators],
            suite.gate.spec(),
            [settings.repeats, settings.seed, settings.early_stop],
            [request.baseline, request.reuse, request.retry_errors, request.regrade],
        ]
    )
