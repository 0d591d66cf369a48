"""The first step: the trial that a request stands for, whether new or taken up again."""

import msgspec
from msgspec.structs import replace

from seatrial.clients.component import refuse_unpriced
from seatrial.core.errors import BadInput, Conflict
from seatrial.core.run import RunStatus, new_id
from seatrial.core.util.fingerprint import fingerprint, fingerprint_all
from seatrial.core.util.redaction import remember_environment
from seatrial.core.util.text import as_text, quoted
from seatrial.core.workspace import Workspace
from seatrial.pipeline.caps import keep_caps, restore_caps
from seatrial.pipeline.freeze.load import Loaded, load
from seatrial.pipeline.freeze.new_trial import new_trial, retry_of
from seatrial.pipeline.freeze.reuse import refuse_unfinished
from seatrial.pipeline.liveness import CANCELLED, expect, record_deaths
from seatrial.pipeline.request import RunRequest
from seatrial.pipeline.target_files import refuse_edited_prompts, refuse_new_versions
from seatrial.pipeline.trial import Trial, load_trial
from seatrial.store.ledger.ledger import Ledger
from seatrial.store.runs import find_trial, list_runs, save_runs
from seatrial.suites.assignment import version_at
from seatrial.suites.validate import check_prerequisites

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
    if request.resume is not None:  # or else they are frozen with the suite
        keep_caps(trial)
    if retry_key is not None:
        with Ledger(workspace) as ledger:
            ledger.keep_key(retry_key, "", trial.id)
    return trial


def _trial_for(workspace: Workspace, request: RunRequest) -> Trial:
    if request.resume is not None:
        record_deaths(workspace)
        earlier = find_trial(workspace, request.resume)[0].trial_id
        if request.retry_errors or request.repeats:
            refuse_unfinished(find_trial(workspace, earlier))
            return retry_of(resumable_trial(workspace, earlier, request.limits(), request), request)
        return resume(workspace, earlier, request, to_the_end=True)
    loaded = load(workspace, request)
    if request.idempotency_key is None:
        return new_trial(workspace, request, loaded, new_id)

    key, asked = f"key {fingerprint(request.idempotency_key)}", _measured(request, loaded)
    with Ledger(workspace) as ledger, ledger.lock(key.replace(" ", "-"), FREEZE_WAIT_S):
        trial_id = ledger.trial_with_key(key, asked)
        if trial_id and (runs := list_runs(workspace, trial_id=trial_id)):
            refuse_edited_prompts(workspace, runs)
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
            # An upgrade that revises a check does not make it another request.
            [
                [evaluator.metric, version_at(evaluator, 1)]
                for evaluator in loaded.assignment.shared
            ],
            loaded.assignment.first_assertion_versions,
            [evaluator.output_columns() for evaluator in loaded.assignment.evaluators],
            suite.gate.spec(),
            [settings.repeats, settings.seed or 0, settings.early_stop],
            [request.baseline, request.reuse, request.retry_errors, request.regrade],
            *request.accept,
            *([loaded.commit.id] if loaded.commit else []),
            *request.part,
        ]
    )


def resume(workspace: Workspace, trial_id: str, limits: RunRequest, *, to_the_end: bool) -> Trial:
    """With `to_the_end`, a trial that stopped early goes on to its last case."""
    with Ledger(workspace) as ledger:
        if to_the_end and ledger.entry(trial_id).stop == CANCELLED:
            with ledger.lock(trial_id, FREEZE_WAIT_S):
                pass  # its process may still be waiting for the calls in flight
    runs = list_runs(workspace, trial_id=trial_id)
    statuses = {run.status for run in runs}
    stopped_early = RunStatus.STOPPED_EARLY in statuses
    if statuses == {RunStatus.COMPLETE} or (stopped_early and not to_the_end):
        if to_the_end and limits.accept:
            raise BadInput(
                f"{trial_id} has finished. Give --accept to: seatrial regrade {trial_id}"
            )
        return load_trial(workspace, trial_id, graded=False)
    with Ledger(workspace) as ledger:
        if ledger.entry(trial_id).settings is None:
            restore_caps(workspace, ledger, trial_id, limits)
        earlier = msgspec.json.decode(ledger.entry(trial_id).settings or "{}")
        trial = resumable_trial(workspace, trial_id, earlier | limits.limits(), limits)
        with ledger.lock(trial_id, 0.05) as is_free:
            runs = list_runs(workspace, trial_id=trial_id)
            if is_free and {run.status for run in runs} == statuses:
                ledger.note(trial_id, settings=as_text(earlier | limits.limits()))
                if statuses != {RunStatus.RUNNING}:  # else a cancel that came first stands
                    ledger.note(trial_id, stop=None)
                    early_stop = runs[0].early_stop and not stopped_early
                    accepted = tuple(sorted({*runs[0].accepted, *limits.accept}))
                    going = [
                        replace(run, status=RunStatus.RUNNING, stop_reason="", accepted=accepted)
                        for run in runs
                    ]
                    save_runs(
                        workspace,
                        [replace(run, finished_at=None, early_stop=early_stop) for run in going],
                    )
                expect(ledger, trial_id)
    return trial


def worker_trial(
    workspace: Workspace, trial_id: str, limits: dict[str, float] | None = None
) -> Trial:
    """The frozen trial, if the code and files that this process sees are those that it froze."""
    try:
        trial = load_trial(workspace, trial_id, limits)
        edited = _edited(trial)
    except (BadInput, OSError) as error:
        edited = [f"a file that it needs ({error})"]
    if edited:
        raise Conflict(
            f"Since {trial_id} started, {' and '.join(edited)} changed, and new answers must not "
            "mix with old ones. Undo the edit, or run the suite afresh."
        )
    return trial


def resumable_trial(
    workspace: Workspace, trial_id: str, limits: dict[str, float], request: RunRequest
) -> Trial:
    trial = worker_trial(workspace, trial_id, limits)
    if not (request.resume and "mixed_versions" in request.accept):
        refuse_edited_prompts(workspace, trial.runs)
    refuse_new_versions(workspace, trial.runs, trial.suite)
    targets = {} if trial.runs[0].regraded else trial.suite.targets
    check_prerequisites(workspace, targets, trial.assignment)
    refuse_unpriced(trial.suite.settings, [*targets.values(), *trial.assignment.evaluators])
    return trial


def _edited(trial: Trial) -> list[str]:
    if trial.assignment.problems:
        raise BadInput.listing(trial.assignment.problems[:1])
    edited = [
        f"the target {quoted(run.target)}"
        for run in trial.runs
        if not run.regraded
        and trial.suite.targets[run.target].fingerprint != run.target_fingerprint
    ]
    return [*edited, *trial.assignment.edited_since(trial.runs[0])]
