"""Which runs a baseline may be pinned to."""

from collections.abc import Sequence

import polars as pl

from seatrial.core.errors import BadInput, PrerequisiteFailed
from seatrial.core.result import Status
from seatrial.core.run import Run, RunStatus
from seatrial.core.util.text import counted, some
from seatrial.core.workspace import Workspace
from seatrial.store.baselines import PinnedRun, list_pins
from seatrial.store.results import RESULTS
from seatrial.store.runs import find_run, list_runs
from seatrial.suites.read import read_suite


def suite_name(workspace: Workspace, reference: str) -> str:
    """From the name of a suite that has run, or from its file."""
    if list_runs(workspace, 1, suite=reference):
        return reference
    written = read_suite(workspace, reference)[0].data
    return str(written.get("name", reference)) if isinstance(written, dict) else reference


def runs_named(workspace: Workspace, reference: str | None) -> list[Run]:
    """One run, the runs of a trial, or those of a suite's latest trial. By default, the latest."""
    if reference is None:
        latest = list_runs(workspace, 1)
    elif found := list_runs(workspace, id=reference) or list_runs(workspace, trial_id=reference):
        return found
    else:
        try:
            latest = list_runs(workspace, 1, suite=suite_name(workspace, reference))
        except BadInput:
            return [find_run(workspace, reference)]
    if not latest:
        raise PrerequisiteFailed("There is no run to pin. First: seatrial run SUITE")
    return list_runs(workspace, trial_id=latest[0].trial_id)


def the_pins(workspace: Workspace, reference: str | None) -> list[PinnedRun]:
    """Of one suite, which need not be named if it is the only one with a baseline."""
    pins = list_pins(workspace, None if reference is None else suite_name(workspace, reference))
    if not pins:
        raise PrerequisiteFailed(
            "No baseline is pinned. Run the suite, then: seatrial baseline pin"
        )
    if len(suites := list(dict.fromkeys(pin.suite for pin in pins))) > 1:
        raise BadInput(f"Several suites have a baseline. Name one of: {some(suites, 30)}.")
    return pins


def unknown_cases(workspace: Workspace, run: Run) -> list[str]:
    """Those with an error or a crash on any repeat. A baseline's crash counts as unknown."""
    unknown = (pl.col("status") == Status.ERROR) | pl.col("crashed")
    keys = RESULTS.scan(workspace, run_id=run.id).filter(unknown).select("row_key")
    return keys.unique().sort("row_key").collect().to_series().to_list()


def unfit(workspace: Workspace, run: Run, *, allow_errors: bool = False) -> str | None:
    """Why the run should not be a baseline."""
    if run.status is not RunStatus.COMPLETE:
        return f"the run of {run.target} is {run.status.replace('_', ' ')}"
    if not allow_errors and (unknown := unknown_cases(workspace, run)):
        cases = counted(len(unknown), "case")
        return f"{run.target} has an error or a crash on {cases} ({some(unknown)})"
    if not any(run.metrics.values()):
        return f"{run.target} scores on no case, so anything would beat it"
    return None


def refuse_unfit(workspace: Workspace, runs: Sequence[Run], *, allow_errors: bool) -> None:
    for run in runs:
        if why := unfit(workspace, run, allow_errors=allow_errors):
            hint = " Errors would stay unknown in every comparison; --allow-errors accepts that."
            has_errors = unfit(workspace, run, allow_errors=True) is None
            raise BadInput(f"{run.id} cannot be a baseline: {why}.{hint if has_errors else ''}")
