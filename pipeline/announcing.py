"""Telling each channel, once, that a suite's verdict has changed."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime

from seatrial.core.errors import PrerequisiteFailed
from seatrial.core.outcome import Verdict
from seatrial.core.schedule import Channel
from seatrial.core.workspace import Workspace
from seatrial.datasets.pins import NOTICES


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
