"""Which runs may be pinned as a baseline, and which stored run each target is compared with."""

import shlex
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from pathlib import Path

import polars as pl

from seatrial.core.errors import BadInput, PrerequisiteFailed
from seatrial.core.outcome import Comparison, GateCheck, Outcome, Verdict
from seatrial.core.result import Status
from seatrial.core.run import BY_ASSISTANT, LATEST, Lineup, Run, RunStatus
from seatrial.core.util.text import counted, quoted, some
from seatrial.core.workspace import Workspace
from seatrial.pipeline.baselines.regrade import graded_alike, origin
from seatrial.pipeline.compare.new_failures import no_new_failures
from seatrial.pipeline.compare.objections.answers import weakness
from seatrial.pipeline.compare.paired import compare
from seatrial.pipeline.compare.scores import Pair
from seatrial.pipeline.request import RunRequest
from seatrial.pipeline.trial import stored_gate
from seatrial.store.baselines import PinnedRun, list_pins, pinned_runs
from seatrial.store.outcomes import list_outcomes
from seatrial.store.results import RESULTS
from seatrial.store.runs import find_run, list_runs
from seatrial.suites.gate import PASS, Gate
from seatrial.suites.read import read_suite
from seatrial.suites.suite import Suite

PINNED = "pinned"
# A night's own choices. A target that is left with no baseline gets one when the night ends.
PINNED_IF_ANY = "pinned-if-any"
UNPINNED = "unpinned"
FORCE = "Nothing was pinned. If that is to be the standard, add --force."


def suite_name(workspace: Workspace, reference: str) -> str:
    """From the name of a suite that has run, or from its file."""
    if list_runs(workspace, 1, suite=reference):
        return reference
    written = read_suite(workspace, reference)[0].data
    return str(written.get("name", reference)) if isinstance(written, dict) else reference


def runs_named(workspace: Workspace, reference: str | None) -> list[Run]:
    """One run, the runs of a trial, or those of a suite's latest trial. By default, the latest."""
    if reference is None or reference == LATEST:
        latest = list_runs(workspace, 1)
    elif found := list_runs(workspace, id=reference) or list_runs(workspace, trial_id=reference):
        return [run for run in found if not run.git] or found
    else:
        try:
            latest = list_runs(workspace, 1, suite=suite_name(workspace, reference))
        except BadInput:
            return [find_run(workspace, reference)]
    if not latest:
        raise PrerequisiteFailed("There is no run to pin. First: seatrial run SUITE")
    return [run for run in list_runs(workspace, trial_id=latest[0].trial_id) if not run.git]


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


def objection(
    workspace: Workspace,
    run: Run,
    replaced: Run | None = None,
    *,
    allow_errors: bool = False,
    force: bool = False,
) -> str | None:
    """Why the run should not be a baseline, in place of the one that is `replaced`."""
    if run.status is not RunStatus.COMPLETE:
        return f"the run of {run.target} is {run.status.replace('_', ' ')}"
    if run.partial:
        return "it has only part of the suite"
    if run.suite.endswith(BY_ASSISTANT):
        return "an assistant ran it, so name a run of your own"
    if not allow_errors and (unknown := unknown_cases(workspace, run)):
        cases = counted(len(unknown), "case")
        return f"{run.target} has an error or a crash on {cases} ({some(unknown)})"
    if not any(run.metrics.values()):
        return f"{run.target} scores on no case, so anything would beat it"
    if force:
        return None
    return lowers_the_standard(workspace, run, replaced) or _worse(workspace, run, replaced)


def _worse(
    workspace: Workspace, run: Run, replaced: Run | None, *, must_ship: bool = False
) -> str | None:
    """Its own trial may never have met the baseline that it would replace."""
    if replaced is None or replaced.id == run.id:
        return None
    gate = stored_gate(workspace, run)
    sides = graded_alike(workspace, replaced, run)
    pair = Pair(workspace, *sides, gate.replace(goal="no_worse"), 1)
    decisions: list[Comparison | GateCheck] = [*(comparisons := compare(pair))]
    if must_ship and gate.no_new_failures and comparisons[0].compatible:
        decisions = [no_new_failures(pair), *(decisions if gate.is_statistical else ())]
    for found in decisions:
        if found.verdict is Verdict.DONT_SHIP or (must_ship and found.verdict is not Verdict.SHIP):
            return found.reason.removesuffix(".")
    return None


def forerunners(
    workspace: Workspace, newcomers: Sequence[Run], targets: Collection[str]
) -> dict[str, Run]:
    """By new target: the pin of one of those that left the suite last, the best for the best."""
    suite = newcomers[0].suite
    gone = {name: old for name, old in pinned_runs(workspace, suite).items() if name not in targets}
    theirs = list_runs(workspace, suite=suite, target=list(gone)) if gone else []
    last = [gone[run.target] for run in theirs if run.trial_id == theirs[0].trial_id]
    come, left = (
        sorted(runs, key=lambda run: (-(run.metrics.get(PASS) or 0), run.target_fingerprint))
        for runs in (newcomers, last)
    )
    return {run.target: old for run, old in zip(come, left, strict=False)}


def worse_than_its_forerunner(workspace: Workspace, run: Run, old: Run | None) -> str | None:
    """A target that replaces another must not start from a lower standard."""
    if not (reason := _worse(workspace, run, old, must_ship=True)):
        return None
    why = f"it may replace a target that has left the suite, and {reason}"
    return f"{why}. To accept that: seatrial baseline pin {run.id}"


def lowers_the_standard(workspace: Workspace, run: Run, replaced: Run | None) -> str | None:
    gate = stored_gate(workspace, run)
    if replaced and run.cases < replaced.cases:
        return f"it has {counted(run.cases, 'case')}, and the baseline has {replaced.cases:,}"
    for outcome in list_outcomes(workspace, 1, id=run.trial_id):
        if failed := dont_ship(outcome, run, gate):
            return f"its verdict was Don't ship, as {failed.reason.removesuffix('.')}"
    why = None if "weak_baseline" in gate.accept else weakness(workspace, run, gate)
    return why and f"{run.target} {why}"


def dont_ship(outcome: Outcome, run: Run, gate: Gate) -> Comparison | GateCheck | None:
    own: list[Comparison | GateCheck] = [
        *(c for c in outcome.comparisons if c.candidate_id == run.id),
        *(c for c in outcome.checks if c.target == run.target and is_asked_for(c, gate)),
    ]
    return next((decision for decision in own if decision.verdict is Verdict.DONT_SHIP), None)


def is_asked_for(check: GateCheck, gate: Gate) -> bool:
    """Unless the suite sets one, a least pass rate stands in only for a missing baseline."""
    return check.gate != "min_pass_rate" or gate.min_pass_rate is not None


def refuse_unfit(
    workspace: Workspace,
    runs: Sequence[Run],
    replaced: Mapping[str, Run],
    *,
    allow_errors: bool,
    force: bool,
) -> None:
    """`replaced` holds the present baselines, by target."""
    for run in runs:
        why_not = partial(objection, workspace, run, replaced.get(run.target))
        if why := why_not(allow_errors=allow_errors, force=force):
            hint = "Errors would stay unknown in every comparison; --allow-errors accepts that."
            if why_not(allow_errors=True, force=True):
                hint = ""
            elif not why_not(allow_errors=allow_errors, force=True):
                hint = FORCE
            raise BadInput(f"{run.id} cannot be a baseline: {why}. {hint}".strip())


def is_another_suites(request: RunRequest) -> bool:
    """Whether the baseline brings a suite of its own, whose gate a branch must also pass."""
    wanted = request.baseline
    return wanted not in {None, PINNED, PINNED_IF_ANY, UNPINNED} and not _is_run_id(wanted or "")


def _is_run_id(text: str) -> bool:
    return text.replace("-", "").isalnum() and not Path(text).is_file()


def stored_baselines(workspace: Workspace, request: RunRequest, suite: Suite) -> dict[str, Run]:
    """By target. With no `baseline` in the request, the first target is the others' baseline."""
    wanted = request.baseline
    if wanted is None or wanted == UNPINNED or request.git_ref is not None:
        return {}
    if wanted == PINNED_IF_ANY:
        return pinned_runs(workspace, suite.name)
    if wanted == PINNED:
        hint = f"Run the suite, then: seatrial baseline pin {shlex.quote(suite.name)}"
        return _for_each_target(pinned_runs(workspace, suite.name), suite, "is pinned", hint)
    if wanted == LATEST:  # of this suite, and whole
        runs = list_runs(workspace, suite=suite.name)
        # Some other model that was tried in between is no standard for these targets.
        latest = [r for r in runs if r.lineup is Lineup.OWN or r.target in suite.targets] or runs
        if not latest:
            raise PrerequisiteFailed(f"The baseline is missing: {suite.name} has no whole run yet.")
        runs = list_runs(workspace, trial_id=latest[0].trial_id)
        namesakes = {run.target: run for run in runs}
        return {name: _unbroken(workspace, namesakes.get(name, runs[-1])) for name in suite.targets}
    if _is_run_id(wanted):
        try:
            return dict.fromkeys(suite.targets, find_run(workspace, wanted))
        except BadInput as error:
            raise PrerequisiteFailed(f"The baseline is missing. {error}") from None

    from seatrial.pipeline.baselines.file import import_baseline  # most runs never need it

    runs = import_baseline(workspace, Path(wanted).expanduser())
    if len(runs) == 1:
        return dict.fromkeys(suite.targets, runs[0])
    by_target = {run.target: run for run in runs}
    return _for_each_target(by_target, suite, f"is in {wanted}", f"It has {some([*by_target])}.")


def _unbroken(workspace: Workspace, run: Run) -> Run:
    """What the run broke against, if it did. Or else the same command twice would ship a drop."""
    for outcome in list_outcomes(workspace, 1, id=run.trial_id):
        runs = {each.id: each for each in outcome.runs}
        for c in outcome.comparisons:
            before = runs[c.baseline_id]
            is_earlier = before.git or before.trial_id != run.trial_id
            if is_earlier and (c.candidate_id, c.verdict) == (run.id, Verdict.DONT_SHIP):
                return origin(workspace, before)
    return run


def _for_each_target(runs: dict[str, Run], suite: Suite, where: str, hint: str) -> dict[str, Run]:
    if missing := [quoted(name) for name in suite.targets if name not in runs]:
        raise PrerequisiteFailed(f"No baseline {where} for {some(missing)}. {hint}")
    return runs
