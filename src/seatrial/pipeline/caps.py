"""A trial's caps, kept in Delta too, so that losing the ledger lifts and resets none."""

from datetime import UTC, datetime

from msgspec import Struct

from seatrial.core.errors import PrerequisiteFailed
from seatrial.core.run import RunStatus
from seatrial.core.settings import Limits
from seatrial.core.util.process import log
from seatrial.core.util.text import as_text
from seatrial.core.workspace import Workspace
from seatrial.pipeline.trial import Trial, load_trial
from seatrial.store.ledger.ledger import Ledger
from seatrial.store.table import StructTable

CAP_NAMES = {"max_calls", "max_cost"}


class Caps(Struct, frozen=True):
    trial_id: str
    limits: dict[str, int | float]
    created_at: datetime


CAPS = StructTable("caps", Caps, ("trial_id",))


def keep_caps(trial: Trial) -> None:
    caps = _caps_of(trial)
    if caps and caps != _kept(trial.workspace, trial.id):
        CAPS.save(trial.workspace, Caps(trial.id, caps, datetime.now(UTC)))


def restore_caps(workspace: Workspace, ledger: Ledger, trial_id: str, asked: Limits) -> None:
    """For a trial that the ledger has lost. It may have spent all of a cap, so it counts as so."""
    trial = load_trial(workspace, trial_id, _kept(workspace, trial_id), graded=False)
    caps = _caps_of(trial)
    was_capped = trial.runs[0].status is RunStatus.CAPPED
    if was_capped and not caps and not CAP_NAMES & asked.limits().keys():
        raise PrerequisiteFailed(
            f"The cap of {trial_id} was lost with the ledger. Give --max-calls or --max-cost."
        )
    if caps:
        log.warning(
            f"The ledger has lost what {trial_id} spent, so its cap counts as used up. "
            "A higher --max-calls or --max-cost lets it go on."
        )
    calls = sum(run.answers - run.reused for run in trial.runs if run.live)
    usd = sum((run.cost_usd or 0) * run.live + (run.judge_cost_usd or 0) for run in trial.runs)
    calls, usd = max(calls, int(caps.get("max_calls", 0))), max(usd, caps.get("max_cost", 0))
    ledger.restore_spending(trial_id, calls, usd)
    ledger.note(trial_id, settings=as_text(caps))


def _caps_of(trial: Trial) -> dict[str, int | float]:
    return trial.suite.settings.model_dump(include=CAP_NAMES, exclude_none=True)


def _kept(workspace: Workspace, trial_id: str) -> dict[str, int | float]:
    kept = CAPS.load(workspace, trial_id=trial_id)
    return kept[-1].limits if kept else {}
