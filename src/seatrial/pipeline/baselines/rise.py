"""A pinned baseline follows a clear gain, so that losing the gain again is a drop."""

from collections.abc import Callable

from msgspec.structs import replace

from seatrial.core.errors import SeatrialError
from seatrial.core.outcome import Outcome, Verdict
from seatrial.core.run import Run, RunStatus
from seatrial.core.util.process import log
from seatrial.core.util.text import some
from seatrial.core.workspace import Workspace
from seatrial.pipeline.baselines.pin import objection
from seatrial.pipeline.baselines.regrade import origin
from seatrial.pipeline.request import RunRequest
from seatrial.pipeline.trial import stored_suite
from seatrial.store.baselines import list_pins, pinned_runs, save_pins
from seatrial.store.ledger.ledger import Ledger

RISEN = "a clearly better night"


def raise_baselines(
    workspace: Workspace, night: Outcome, repeats: int, try_suite: Callable[[RunRequest], Outcome]
) -> Outcome:
    """One lucky answer to each case must not set the standard, so the gain has to last."""
    if not (better := _clearly_better(workspace, night)):
        return night
    if any(_lacks_answers(run, repeats) for run in better):
        try:
            better = _clearly_better(workspace, try_suite(_top_up(workspace, better, repeats)))
        except SeatrialError as error:  # the night's own verdict stands
            log.warning(f"The better night could not be topped up, so it is not pinned. {error}")
            return night
    if not (fit := [run for run in better if not objection(workspace, run)]):
        return night
    save_pins(workspace, fit, RISEN)
    return replace(night, notes=(*night.notes, rise_sentence(fit)))


def risen(workspace: Workspace, suite: str) -> list[Run]:
    """The present baselines that no person chose."""
    return [pin.run for pin in list_pins(workspace, suite) if pin.how == RISEN]


def rise_sentence(runs: list[Run]) -> str:
    moves = [f"{run.target} to {run.id}, which passes {run.metrics['pass']:.0%}" for run in runs]
    return f"The baseline moved up after {RISEN}: {some(moves, 20)}."


def _clearly_better(workspace: Workspace, outcome: Outcome) -> list[Run]:
    if outcome.verdict is not Verdict.SHIP or outcome.accepted:
        return []
    runs, pinned = {run.id: run for run in outcome.runs}, pinned_runs(workspace, outcome.suite)

    def is_better(run: Run) -> bool:
        own = [c for c in outcome.comparisons if c.candidate_id == run.id]
        if not own or run.target not in pinned:
            return False
        baseline = runs[own[0].baseline_id]
        gains = any(c.interval and c.interval[0] > c.margin for c in own if c.slice is None)
        # A gain on one metric or slice must not lower the standard on another.
        loses = any(c.verdict is not Verdict.SHIP or (c.difference or 0) < 0 for c in own)
        loses |= (run.metrics.get("pass") or 0) < (baseline.metrics.get("pass") or 0) and (
            run.status is RunStatus.COMPLETE
        )
        is_pin = pinned[run.target].id in {baseline.id, origin(workspace, baseline).id}
        return gains and not loses and is_pin

    return list(filter(is_better, outcome.runs))


def _lacks_answers(run: Run, repeats: int) -> bool:
    is_short = run.live and (run.repeats < repeats or run.errors > 0)
    return is_short or run.status is not RunStatus.COMPLETE


def _top_up(workspace: Workspace, runs: list[Run], repeats: int) -> RunRequest:
    """With what is left of the night's caps."""
    settings = stored_suite(workspace, runs[0])[0].settings
    with Ledger(workspace) as ledger:
        calls, usd = ledger.spent(runs[0].trial_id)
    return RunRequest(
        suite="",
        resume=runs[0].trial_id,
        targets=tuple(run.target for run in runs),
        repeats=repeats,
        max_calls=settings.max_calls and max(settings.max_calls - calls, 0),
        max_cost=settings.max_cost and max(settings.max_cost - usd, 0),
    )
