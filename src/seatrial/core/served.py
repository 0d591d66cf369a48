"""Where `seatrial serve` is serving a workspace, for as long as it runs."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout
from msgspec import Struct

from seatrial.core.errors import Conflict
from seatrial.core.util.files import replacing
from seatrial.core.workspace import Workspace

ADDRESSES = "addresses.json"
CLAIM_WAIT_S, LOOK_WAIT_S = 0.5, 0.01  # both outlast another onlooker's look


class Served(Struct, frozen=True, omit_defaults=True):
    api: str
    ui: str
    reports: str
    token: str = ""  # for `api`, unless that is a server which it only joined


@contextmanager
def claim_serving(workspace: Workspace) -> Iterator[Callable[[Served], None]]:
    """Yields the function that makes the addresses known. The lock ends with the process."""
    record = workspace.folder("serve") / ADDRESSES
    with _claimed(record, CLAIM_WAIT_S) as is_ours:
        if not is_ours:
            where = f" at {other.ui}" if (other := served(workspace)) else ""
            raise Conflict(f"`seatrial serve` is already serving this workspace{where}.")

        def make_known(addresses: Served) -> None:
            with replacing(record) as file:
                os.fchmod(file.fileno(), 0o600)
                file.write(msgspec.json.encode(addresses))

        try:
            yield make_known
        finally:
            record.unlink(missing_ok=True)


def served(workspace: Workspace) -> Served | None:
    record = workspace.root / "serve" / ADDRESSES
    with suppress(OSError, msgspec.DecodeError):
        if record.exists():
            with _claimed(record, LOOK_WAIT_S) as is_stale:
                return None if is_stale else msgspec.json.decode(record.read_bytes(), type=Served)
    return None


@contextmanager
def _claimed(record: Path, wait_s: float) -> Iterator[bool]:
    """Whoever gets the lock removes the addresses that a dead server left."""
    lock = FileLock(record.with_name("claim"))
    with suppress(Timeout):
        lock.acquire(wait_s, poll_interval=0.002)
    try:
        if lock.is_locked:
            record.unlink(missing_ok=True)
        yield lock.is_locked
    finally:
        lock.release()


def report_url(workspace: Workspace, report: Path | str | None) -> str | None:
    """The address of a file in the workspace's reports folder, if anything serves it."""
    base = os.environ.get("SEATRIAL_REPORTS_URL") or getattr(served(workspace), "reports", None)
    return f"{base.rstrip('/')}/{Path(report).name}" if base and report else None
