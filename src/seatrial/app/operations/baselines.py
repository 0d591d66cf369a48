"""Pinned baselines, and the nights that run against them."""

from pathlib import Path
from typing import Annotated

from msgspec import Struct
from pydantic import Field
from rich.console import Console

from seatrial.app.launch import MayUsePrefect, deliver, use_prefect
from seatrial.core.outcome import Outcome
from seatrial.core.spec.base import Spec
from seatrial.core.spec.operation import Operation, Positional
from seatrial.core.util.text import counted
from seatrial.core.workspace import Workspace
from seatrial.pipeline import evaluate as local
from seatrial.pipeline.baselines.extend import extend
from seatrial.pipeline.baselines.file import export_baseline
from seatrial.pipeline.baselines.pin import refuse_unfit, runs_named, suite_name, the_pins
from seatrial.reports.export import Exports
from seatrial.reports.format import moment
from seatrial.reports.terminal.console import line, show_outcome, table
from seatrial.store.baselines import PinnedRun, list_pins, pinned_runs, save_pins

SUITE = "A suite's name or file."
RUN = "A run's ID, or a suite for its latest runs."
ALLOW_ERRORS = "Accept a run with errors, which stay unknown in every comparison."
FORCE = "Accept a run that is weak, was Don't ship, or has fewer cases than the baseline."


class RunNightly(MayUsePrefect, Exports):
    """Run a suite against its pinned baselines now, as its schedule would."""

    suite: Annotated[str, Positional] = Field(description="A suite file, or a saved suite.")
    renew: bool = Field(False, description="Pin this night in place of the present baselines.")


class PinRuns(Spec):
    """Make a run its target's baseline."""

    run: Annotated[str | None, Positional] = Field(
        None, description=f"{RUN} By default, the latest."
    )
    allow_errors: bool = Field(False, description=ALLOW_ERRORS)
    force: bool = Field(False, description=FORCE)


class ShowPins(Spec):
    """List the pinned baselines."""

    suite: Annotated[str | None, Positional] = Field(None, description=SUITE)


class ExtendPins(Spec):
    """Pin new and reworded cases from the latest run, and keep the old results for the rest."""

    suite: Annotated[str | None, Positional] = Field(None, description=SUITE)
    force: bool = Field(False, description=FORCE)


class ExportPins(Spec):
    """Write a suite's baselines to one file, for `seatrial run --baseline FILE`."""

    file: Annotated[Path, Positional] = Field(description="The JSON file to write.")
    suite: str | None = Field(None, description=f"{SUITE} Needed if several have a baseline.")
    run: str | None = Field(None, description=f"Export this, pinned or not. {RUN}")
    allow_errors: bool = Field(False, description=ALLOW_ERRORS)
    force: bool = Field(False, description=FORCE)


class Exported(Struct, frozen=True):
    file: str
    runs: list[str]


def nightly_now(workspace: Workspace, request: RunNightly) -> Outcome:
    request.check_paths()
    if not use_prefect(workspace, temporary_server=request.prefect):
        outcome = local.nightly(workspace, request.suite, deliver, renew=request.renew)
        return request.export(workspace, outcome)
    from seatrial.flows.nightly import nightly
    from seatrial.tasks.support.states import outcome_of

    return request.export(workspace, outcome_of(nightly, request.suite, request.renew))


def pin(workspace: Workspace, request: PinRuns) -> list[PinnedRun]:
    runs = runs_named(workspace, request.run)
    present = pinned_runs(workspace, runs[0].suite)
    refuse_unfit(workspace, runs, present, allow_errors=request.allow_errors, force=request.force)
    return save_pins(workspace, runs, "seatrial baseline pin")


def pins(workspace: Workspace, request: ShowPins) -> list[PinnedRun]:
    return list_pins(workspace, request.suite and suite_name(workspace, request.suite))


def extend_pins(workspace: Workspace, request: ExtendPins) -> list[PinnedRun]:
    return extend(workspace, the_pins(workspace, request.suite), force=request.force)


def export_pins(workspace: Workspace, request: ExportPins) -> Exported:
    if request.run is None:
        runs = [pin.run for pin in the_pins(workspace, request.suite)]
    else:
        runs = runs_named(workspace, request.run)
        refuse_unfit(workspace, runs, {}, allow_errors=request.allow_errors, force=request.force)
    export_baseline(workspace, runs, request.file)
    return Exported(str(request.file), [run.id for run in runs])


def show_pins(console: Console, pins: list[PinnedRun]) -> None:
    if not pins:
        line(console, "No baseline is pinned. Run the suite, then: seatrial baseline pin")
        return
    rows = (
        (
            pin.suite,
            pin.target,
            pin.run_id,
            f"{pin.run.passed:,} / {pin.run.cases:,}",
            pin.run.repeats,
            moment(pin.pinned_at),
            pin.how,
        )
        for pin in pins
    )
    table(console, ("suite", "target", "run", "passed", "repeats", "pinned", "from"), rows)


def show_extended(console: Console, pins: list[PinnedRun]) -> None:
    if pins:
        show_pins(console, pins)
    else:
        line(
            console, "Nothing to extend: no later run has new or edited cases. Run the suite first."
        )


def show_exported(console: Console, exported: Exported) -> None:
    line(console, f"Wrote {counted(len(exported.runs), 'run')} to {exported.file}.")
    line(console, "It holds the cases and the answers. Next: seatrial run SUITE --baseline FILE")


OPERATIONS = [
    Operation("nightly", RunNightly, nightly_now, show_outcome),
    Operation("baseline pin", PinRuns, pin, show_pins),
    Operation("baseline show", ShowPins, pins, show_pins),
    Operation("baseline extend", ExtendPins, extend_pins, show_extended),
    Operation("baseline export", ExportPins, export_pins, show_exported),
]
