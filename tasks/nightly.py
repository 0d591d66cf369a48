"""The steps that a night adds to the pipeline."""

from collections.abc import Mapping
from typing import Any

from prefect import get_run_logger

from seatrial.core.errors import PrerequisiteFailed
from seatrial.core.outcome import Outcome, Verdict
from seatrial.core.spec.schedule import Channel
from seatrial.core.workspace import Workspace
from seatrial.pipeline import nightly
from seatrial.pipeline.nightly import Recipients, announce
from seatrial.store.baselines import list_pins
from seatrial.tasks.steps import step
from seatrial.tasks.support.artifacts import news_of
from seatrial.tasks.support.notify import deliver

HEADLINES = {Verdict.SHIP: "Pass", Verdict.DONT_SHIP: "Regress"}


@step
def pin(outcome: Outcome) -> Outcome:
    return nightly.pin_new_baselines(Workspace.current(), outcome)


@step
def notify(recipients: Recipients, outcome: Outcome) -> None:
    """A night that compared nothing has no news."""
    if outcome.comparisons:
        _tell(recipients, news_of(Workspace.current(), outcome))


@step
def notify_of_failure(recipients: Recipients) -> None:
    """Silence must not look like a pass. The cause may quote a case, so it stays in the run."""
    if list_pins(Workspace.current(), recipients.suite):
        summary = "Need more data: the night could not run."
        news = {"suite": recipients.suite, "verdict": Verdict.NEED_MORE_DATA, "summary": summary}
        _tell(recipients, news | {"next_step": "Its flow run in Prefect gives the cause."})


def _tell(recipients: Recipients, news: Mapping[str, Any]) -> None:
    verdict = news["verdict"]
    subject = f"{HEADLINES.get(verdict, verdict.label)}: {recipients.suite}"
    body = "\n".join(filter(None, map(news.get, ("summary", "next_step", "report"))))

    def send(channel: Channel, previous: Verdict) -> None:
        deliver(channel, subject, body, {**news, "previous_verdict": previous})

    try:
        announce(Workspace.current(), recipients.suite, recipients.channels, verdict, send)
    except PrerequisiteFailed as error:  # the verdict stands, and the next night tries again
        get_run_logger().critical("%s", error)
