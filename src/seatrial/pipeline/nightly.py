"""A nightly run against pinned baselines, and telling each channel when its verdict changes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from msgspec.structs import replace

from seatrial.core.errors import Conflict, PrerequisiteFailed, SeatrialError
from seatrial.core.outcome import GateCheck, Outcome, Verdict
from seatrial.core.run import Run
from seatrial.core.spec.schedule import BASELINE_REPEATS, Channel, Deliver
from seatrial.core.util.fingerprint import fingerprint
from seatrial.core.util.redaction import redact, secret
from seatrial.core.util.text import quoted, some
from seatrial.core.workspace import Workspace
from seatrial.pipeline.baselines.pin import (
    PINNED_IF_ANY,
    UNPINNED,
    dont_ship,
    forerunners,
    is_asked_for,
    objection,
    worse_than_its_forerunner,
)
from seatrial.pipeline.baselines.recipients import Recipients, last_known, remember
from seatrial.pipeline.baselines.rise import raise_baselines, rise_sentence, risen
from seatrial.pipeline.compare.compare import lead_of
from seatrial.pipeline.freeze.load import load
from seatrial.pipeline.publish import news_of
from seatrial.pipeline.request import RunRequest
from seatrial.pipeline.trial import stored_gate
from seatrial.reports.outcome_text import candidates_of, decisions_of
from seatrial.store.baselines import NOTICES, last_heard, pinned_runs, save_pins
from seatrial.store.ledger.ledger import Ledger
from seatrial.store.runs import list_runs
from seatrial.store.suite_notes import FAILED_NIGHTS, FailedNight
from seatrial.suites.catalogue import read_schedule

TURN_WAIT_S = 600
COULD_NOT_RUN = {
    "verdict": Verdict.NEED_MORE_DATA,
    "summary": "Need more data: the night could not run.",
    "next_step": "Its flow run in Prefect, or the output of `seatrial nightly`, gives the cause.",
}
JUST_PINNED, NOT_PINNED = "baseline_pinned", "baseline_missing"
FIRST_GOOD_NIGHT, RENEWAL = "a first good night", "a renewal"
HEADLINES = {Verdict.SHIP: "Pass", Verdict.DONT_SHIP: "Regress"}


@contextmanager
def nightly_turn(workspace: Workspace, name: str) -> Iterator[None]:
    """A suite's nights take turns. Two at once would both pin, or both tell the same news."""
    with (
        Ledger(workspace) as ledger,
        ledger.lock(f"night-{fingerprint(name)}", TURN_WAIT_S) as held,
    ):
        if not held:
            raise Conflict(f"An earlier night of {quoted(name)} is still running.")
        yield


def nightly_request(
    workspace: Workspace, reference: str, *, renew: bool = False
) -> tuple[RunRequest, int]:
    """With the repeats that a baseline needs."""
    request = RunRequest(suite=reference, baseline=UNPINNED if renew else PINNED_IF_ANY)
    suite = load(workspace, request, quietly=True).suite
    for channel in suite.schedule.notify if suite.schedule else ():
        if channel.variable:
            secret(channel.variable)  # found missing now, not on the night when it matters
    # With one repeat, a lucky night makes every ordinary night after it look like a drop.
    repeats = suite.schedule.baseline_repeats if suite.schedule else BASELINE_REPEATS
    repeats = max(repeats, suite.settings.repeats)
    if renew or suite.targets.keys() - pinned_runs(workspace, suite.name).keys():
        return request.replace(repeats=repeats), repeats
    return request, repeats


def pin_new_baselines(workspace: Workspace, outcome: Outcome, renew: bool) -> Outcome:
    """Pins each run that had no baseline. Such a run has shown nothing yet, so it cannot Ship."""
    firsts = [run for run in candidates_of(outcome) if run.baseline_id is None]
    if not firsts:
        return outcome
    gate = stored_gate(workspace, firsts[0])
    targets = [run.target for run in outcome.runs]
    replaced = {} if renew else forerunners(workspace, firsts, targets)
    objections = {
        run.id: objection(workspace, run)
        or (f"{run.target} does not pass its gate" if dont_ship(outcome, run, gate) else None)
        or worse_than_its_forerunner(workspace, run, replaced.get(run.target))
        for run in firsts
    }
    good = [run for run in firsts if not objections[run.id]]
    pins = save_pins(workspace, good, RENEWAL if renew else FIRST_GOOD_NIGHT)
    checks = [_pinning(run, objections[run.id], [pin.target for pin in pins]) for run in firsts]
    checks += [check for check in outcome.checks if is_asked_for(check, gate)]
    outcome = replace(outcome, checks=tuple(checks))
    verdict, reason, next_step = lead_of(decisions_of(outcome))
    summary = f"{verdict.label}: {reason}"
    return replace(outcome, verdict=verdict, summary=summary, next_step=next_step)


def _pinning(run: Run, why_not: str | None, pinned: Sequence[str]) -> GateCheck:
    if why_not:
        reason = f"no baseline was pinned, because {why_not}."
        next_step = (
            f"The first good night will be pinned. Read this one: seatrial runs show {run.id}"
        )
    else:
        each = f"each of {some(pinned)}" if len(pinned) > 1 else run.target
        reason = f"this run of {each} is now its baseline; there is nothing to compare yet."
        next_step = "Each later night is compared with it."
    return GateCheck(
        gate=NOT_PINNED if why_not else JUST_PINNED,
        target=run.target,
        verdict=Verdict.NEED_MORE_DATA,
        reason=reason,
        next_step=next_step,
    )


def only_pinned(outcome: Outcome) -> bool:
    """Whether the night did all that it could: it pinned, and no other gate objects."""
    doubts = [
        decision for decision in decisions_of(outcome) if decision.verdict is not Verdict.SHIP
    ]
    return bool(doubts) and all(isinstance(p, GateCheck) and p.gate == JUST_PINNED for p in doubts)


def announce(
    workspace: Workspace,
    suite: str,
    channels: Sequence[Channel],
    verdict: Verdict,
    send: Callable[[Channel, Verdict, list[Run]], None],
) -> None:
    """Calls `send` for each channel with news: its last verdict, and baselines that have risen.

    A channel that has heard nothing assumes Ship. One that fails is tried again next time.
    """
    if not channels:
        return
    problems, heard, raised = [], last_heard(workspace, suite), risen(workspace, suite)
    for channel in dict.fromkeys(channels):
        previous, known = heard.get(channel.label, (Verdict.SHIP, None))
        new = [run for run in raised if run.id not in (known or "").split()]
        if previous == verdict and not new:
            continue
        try:
            send(channel, Verdict(previous), new)
        except PrerequisiteFailed as error:
            problems.append(str(error))
            continue
        row = {"suite": suite, "channel": channel.label, "verdict": verdict}
        row["risen"] = " ".join(run.id for run in raised)
        NOTICES.append(workspace, [row | {"sent_at": datetime.now(UTC)}])
    if problems:
        raise PrerequisiteFailed.listing(problems)


@dataclass(frozen=True)
class NightlySteps:
    """Prefect's tasks in a flow run, and plain functions with no server."""

    try_suite: Callable[[RunRequest], Outcome]
    pin: Callable[[Outcome, bool], Outcome]
    publish: Callable[[Outcome], Outcome]
    notify: Callable[[Recipients, Mapping[str, Any]], None]


def run_nightly(
    workspace: Workspace, reference: str, steps: NightlySteps, *, renew: bool
) -> Outcome:
    recipients = None
    with ExitStack() as turn:
        try:
            recipients = remember(workspace, reference, *read_schedule(workspace, reference))
            turn.enter_context(nightly_turn(workspace, recipients.suite))
            request, repeats = nightly_request(workspace, reference, renew=renew)
            outcome = steps.pin(steps.try_suite(request), renew)
            outcome = steps.publish(raise_baselines(workspace, outcome, repeats, steps.try_suite))
        except Exception as error:
            # Silence must not look like a pass. The cause may quote a case, so it is not sent.
            with suppress(SeatrialError):  # the first error is the one to report
                recipients = recipients or last_known(workspace, reference)
                if recipients.suite:
                    _note_failure(workspace, recipients.suite, error)
                steps.notify(recipients, COULD_NOT_RUN | {"suite": recipients.suite})
            raise
        if not only_pinned(outcome):  # or else there is no news
            steps.notify(recipients, news_of(workspace, outcome))
    return outcome


def _note_failure(workspace: Workspace, suite: str, error: Exception) -> None:
    """For the dashboard. Only a missing prerequisite that no run met is sure to quote no case."""
    newest = next(iter(list_runs(workspace, 1, suite=suite)), None)
    is_from_a_run = hasattr(error, "__notes__")  # which says how to resume it
    is_safe = isinstance(error, PrerequisiteFailed) and not is_from_a_run
    cause = redact(str(error)) if is_safe else ""
    night = FailedNight(suite=suite, after=newest.trial_id if newest else None, cause=cause)
    with suppress(SeatrialError):  # the channels must still be told
        FAILED_NIGHTS.save(workspace, night)


def notify(
    workspace: Workspace, recipients: Recipients, news: Mapping[str, Any], deliver: Deliver
) -> str | None:
    """Returns what went wrong, if anything. The verdict stands, and the next run tries again."""
    verdict = news["verdict"]
    subject = f"{HEADLINES.get(verdict, verdict.label)}: {recipients.suite}"
    body = "\n".join(filter(None, map(news.get, ("summary", "next_step", "report"))))

    def send(channel: Channel, previous: Verdict, raised: list[Run]) -> None:
        told = {**news, "previous_verdict": previous}
        if raised:
            told["new_baselines"] = {run.target: run.id for run in raised}
        deliver(channel, subject, f"{rise_sentence(raised)}\n{body}" if raised else body, told)

    try:
        announce(workspace, recipients.suite, recipients.channels, verdict, send)
    except PrerequisiteFailed as error:
        return str(error)
    return None
