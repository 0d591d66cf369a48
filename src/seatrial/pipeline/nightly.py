"""A nightly run against pinned baselines, and telling each channel when its verdict changes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from msgspec.structs import replace

from seatrial.core.errors import Conflict, PrerequisiteFailed
from seatrial.core.outcome import GateCheck, Outcome, Verdict
from seatrial.core.run import Run
from seatrial.core.spec.schedule import BASELINE_REPEATS, Channel, Deliver
from seatrial.core.util.fingerprint import fingerprint
from seatrial.core.util.redaction import secret
from seatrial.core.util.text import quoted
from seatrial.core.workspace import Workspace
from seatrial.pipeline.baselines.pin import PINNED_IF_ANY, UNPINNED, unfit
from seatrial.pipeline.compare.compare import lead_of
from seatrial.pipeline.freeze.load import load
from seatrial.pipeline.publish import news_of
from seatrial.pipeline.request import RunRequest
from seatrial.pipeline.trial import stored_gate
from seatrial.reports.outcome_text import candidates_of, decisions_of
from seatrial.store.baselines import NOTICES, list_pins, pinned_runs, save_pins
from seatrial.store.ledger.ledger import Ledger
from seatrial.suites.catalogue import read_schedule

TURN_WAIT_S = 600
COULD_NOT_RUN = {
    "verdict": Verdict.NEED_MORE_DATA,
    "summary": "Need more data: the night could not run.",
    "next_step": "Its flow run in Prefect, or the output of `seatrial nightly`, gives the cause.",
}
JUST_PINNED, NOT_PINNED = "baseline_pinned", "baseline_missing"
HEADLINES = {Verdict.SHIP: "Pass", Verdict.DONT_SHIP: "Regress"}


@dataclass(frozen=True)
class Recipients:
    """Who hears of a suite. It is known even on a night when the suite's cases cannot be read."""

    suite: str
    channels: tuple[Channel, ...]


@contextmanager
def nightly_turn(workspace: Workspace, reference: str) -> Iterator[Recipients]:
    """A suite's nights take turns. Two at once would both pin, or both tell the same news."""
    name, schedule = read_schedule(workspace, reference)
    with (
        Ledger(workspace) as ledger,
        ledger.lock(f"night-{fingerprint(name)}", TURN_WAIT_S) as held,
    ):
        if not held:
            raise Conflict(f"An earlier night of {quoted(name)} is still running.")
        yield Recipients(name, schedule.notify if schedule else ())


def nightly_request(workspace: Workspace, reference: str, *, renew: bool = False) -> RunRequest:
    request = RunRequest(suite=reference, baseline=UNPINNED if renew else PINNED_IF_ANY)
    suite = load(workspace, request, quietly=True).suite
    for channel in suite.schedule.notify if suite.schedule else ():
        if channel.variable:
            secret(channel.variable)  # found missing now, not on the night when it matters
    if renew or suite.targets.keys() - pinned_runs(workspace, suite.name).keys():
        # With one repeat, a lucky night makes every ordinary night after it look like a drop.
        repeats = suite.schedule.baseline_repeats if suite.schedule else BASELINE_REPEATS
        return request.replace(repeats=max(repeats, suite.settings.repeats))
    return request


def pin_new_baselines(workspace: Workspace, outcome: Outcome) -> Outcome:
    """Pins each run that had no baseline. Such a run has shown nothing yet, so it cannot Ship."""
    firsts = [run for run in candidates_of(outcome) if run.baseline_id is None]
    if not firsts:
        return outcome
    objections = {run.id: unfit(workspace, run) for run in firsts}
    save_pins(workspace, [run for run in firsts if not objections[run.id]], "a first good night")
    checks = [_pinning(run, objections[run.id]) for run in firsts]
    # Unless the suite asks for one, a least pass rate stands in only for a missing baseline.
    has_own_floor = stored_gate(workspace, firsts[0]).min_pass_rate is not None
    checks += [c for c in outcome.checks if has_own_floor or c.gate != "min_pass_rate"]
    outcome = replace(outcome, checks=tuple(checks))
    verdict, reason, next_step = lead_of(decisions_of(outcome))
    summary = f"{verdict.label}: {reason}"
    return replace(outcome, verdict=verdict, summary=summary, next_step=next_step)


def _pinning(run: Run, objection: str | None) -> GateCheck:
    if objection:
        reason = f"no baseline was pinned, because {objection}."
        next_step = "The first complete night with no errors will be pinned."
    else:
        reason = f"this run of {run.target} is now its baseline; there is nothing to compare yet."
        next_step = "Each later night is compared with it."
    return GateCheck(
        gate=NOT_PINNED if objection else JUST_PINNED,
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
    send: Callable[[Channel, Verdict], None],
) -> None:
    """Calls `send` with each channel that last heard another verdict, and with that verdict.

    A channel that has heard nothing assumes Ship. One that fails is tried again next time.
    """
    problems = []
    sent = NOTICES.scan(workspace, suite=suite).sort("sent_at").select("channel", "verdict")
    heard = dict(sent.collect().iter_rows())
    for channel in dict.fromkeys(channels):
        if (previous := Verdict(heard.get(channel.label, Verdict.SHIP))) is verdict:
            continue
        try:
            send(channel, previous)
        except PrerequisiteFailed as error:
            problems.append(str(error))
            continue
        row = {"suite": suite, "channel": channel.label, "verdict": verdict}
        NOTICES.append(workspace, [row | {"sent_at": datetime.now(UTC)}])
    if problems:
        raise PrerequisiteFailed.listing(problems)


@dataclass(frozen=True)
class NightlySteps:
    """Prefect's tasks in a flow run, and plain functions with no server."""

    try_suite: Callable[[RunRequest], Outcome]
    pin: Callable[[Outcome], Outcome]
    publish: Callable[[Outcome], Outcome]
    notify: Callable[[Recipients, Mapping[str, Any]], None]


def run_nightly(
    workspace: Workspace, reference: str, steps: NightlySteps, *, renew: bool
) -> Outcome:
    with nightly_turn(workspace, reference) as recipients:
        try:
            outcome = steps.pin(steps.try_suite(nightly_request(workspace, reference, renew=renew)))
        except Exception:
            # Silence must not look like a pass. The cause may quote a case, so it is not sent.
            if list_pins(workspace, recipients.suite):
                steps.notify(recipients, COULD_NOT_RUN | {"suite": recipients.suite})
            raise
        outcome = steps.publish(outcome)
        if outcome.comparisons and not only_pinned(outcome):  # or else there is no news
            steps.notify(recipients, news_of(workspace, outcome))
    return outcome


def notify(
    workspace: Workspace, recipients: Recipients, news: Mapping[str, Any], deliver: Deliver
) -> str | None:
    """Returns what went wrong, if anything. The verdict stands, and the next run tries again."""
    verdict = news["verdict"]
    subject = f"{HEADLINES.get(verdict, verdict.label)}: {recipients.suite}"
    body = "\n".join(filter(None, map(news.get, ("summary", "next_step", "report"))))

    def send(channel: Channel, previous: Verdict) -> None:
        deliver(channel, subject, body, {**news, "previous_verdict": previous})

    try:
        announce(workspace, recipients.suite, recipients.channels, verdict, send)
    except PrerequisiteFailed as error:
        return str(error)
    return None
