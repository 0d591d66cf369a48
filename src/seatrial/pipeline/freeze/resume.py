"""Taking up a frozen trial again."""

import msgspec
from msgspec.structs import replace

from seatrial.clients.component import refuse_unpriced
from seatrial.core.errors import BadInput, Conflict
from seatrial.core.run import RunStatus
from seatrial.core.settings import Limits
from seatrial.core.util.text import as_text, quoted
from seatrial.core.workspace import Workspace
from seatrial.pipeline.liveness import expect
from seatrial.pipeline.trial import Trial, load_trial
from seatrial.store.ledger.ledger import Ledger
from seatrial.store.runs import list_runs, save_runs
from seatrial.suites.validate import check_prerequisites


def resume(workspace: Workspace, trial_id: str, limits: Limits, *, to_the_end: bool) -> Trial:
    """With `to_the_end`, a trial that stopped early goes on to its last case."""
    runs = list_runs(workspace, trial_id=trial_id)
    statuses = {run.status for run in runs}
    stopped_early = RunStatus.STOPPED_EARLY in statuses
    if statuses == {RunStatus.COMPLETE} or (stopped_early and not to_the_end):
        return load_trial(workspace, trial_id, graded=False)
    with Ledger(workspace) as ledger:
        earlier = msgspec.json.decode(ledger.entry(trial_id).settings or "{}")
        trial = resumable_trial(workspace, trial_id, earlier | limits.limits())
        with ledger.lock(trial_id, 0.05) as is_free:
            runs = list_runs(workspace, trial_id=trial_id)
            if is_free and {run.status for run in runs} == statuses:
                ledger.note(trial_id, settings=as_text(earlier | limits.limits()))
                if statuses != {RunStatus.RUNNING}:  # else a cancel that came first stands
                    ledger.note(trial_id, stop=None)
                    early_stop = runs[0].early_stop and not stopped_early
                    going = [replace(run, status=RunStatus.RUNNING, stop_reason="") for run in runs]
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


def resumable_trial(workspace: Workspace, trial_id: str, limits: dict[str, float]) -> Trial:
    trial = worker_trial(workspace, trial_id, limits)
    targets = {} if trial.runs[0].regraded else trial.suite.targets
    check_prerequisites(workspace, targets, trial.assignment)
    refuse_unpriced(trial.suite.settings, [*targets.values(), *trial.assignment.evaluators])
    return trial


def _edited(trial: Trial) -> list[str]:
    if trial.assignment.problems:
        raise BadInput.listing(trial.assignment.problems[:1])
    first, edited = trial.runs[0], []
    for run in trial.runs:
        if (
            not run.regraded
            and trial.suite.targets[run.target].fingerprint != run.target_fingerprint
        ):
            edited.append(f"the target {quoted(run.target)}")
    for evaluator in trial.assignment.shared:
        if first.graders.get(evaluator.metric) != evaluator.fingerprint:
            edited.append(f"the evaluator {quoted(evaluator.metric)}")
    if trial.assignment.assertion_versions != first.assertion_graders:
        edited.append("an assertion's code")
    return edited
