"""Who hears of a suite's nights, which is known even when its file can no longer be read."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import polars as pl

from seatrial.core.spec.schedule import Channel, NightlySchedule
from seatrial.core.util.text import as_text
from seatrial.core.workspace import Workspace
from seatrial.store.table import LOG_VERSION, TIMESTAMP, Table, in_order
from seatrial.suites.catalogue import salvaged_schedule

RECIPIENTS = Table(
    "recipients",
    {"reference": pl.String, "record": pl.String, "seen_at": TIMESTAMP, LOG_VERSION: pl.Int64},
    keys=("reference",),
)
_URL = re.compile(r"""https?://[^\s"']+""")


@dataclass(frozen=True)
class Recipients:
    suite: str
    channels: tuple[Channel, ...]


def remember(
    workspace: Workspace, reference: str, name: str, schedule: NightlySchedule | None
) -> Recipients:
    """An address may be a secret, so only its label is stored."""
    channels = schedule.notify if schedule else ()
    record = as_text([name, [c.label if c.webhook else c.spec() for c in channels]])
    earlier = _record(workspace, reference)
    if record != earlier and (channels or earlier):
        row = {"reference": _key(workspace, reference), "record": record}
        RECIPIENTS.append(workspace, [row | {"seen_at": datetime.now(UTC)}])
    return Recipients(name, channels)


def last_known(workspace: Workspace, reference: str) -> Recipients:
    """A webhook that is written out is found by its label, in what is left of the file."""
    name, stored = msgspec.json.decode(_record(workspace, reference) or '["", []]')
    written: dict[str, Channel] = {}
    with suppress(OSError):
        for url in _URL.findall(Path(reference).expanduser().read_text("utf-8", "replace")):
            for channel in (Channel(webhook=text) for text in (url, url.rstrip(",]}"))):
                written[channel.label] = channel
    channels = (written.get(c) if isinstance(c, str) else Channel(**c) for c in stored)
    if not (known := tuple(filter(None, channels))) and (left := salvaged_schedule(reference)):
        return Recipients(left[0], left[1].notify)
    return Recipients(name, known)


def _key(workspace: Workspace, reference: str) -> str:
    return os.path.relpath(Path(reference).expanduser().resolve(), workspace.root)


def _record(workspace: Workspace, reference: str) -> str | None:
    rows = in_order(RECIPIENTS.scan(workspace, reference=_key(workspace, reference)), "seen_at")
    return next(iter(rows.tail(1).collect()["record"]), None)
