"""Where `seatrial serve` is serving a workspace, for as long as it runs."""

import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from msgspec import Struct

from seatrial.core.errors import Conflict
from seatrial.core.workspace import Workspace


class Served(Struct, frozen=True):
    api: str
    ui: str
    reports: str


@contextmanager
def claim_serving(workspace: Workspace) -> Iterator[Callable[[Served], None]]:
    """Yields the function that makes the addresses known. The locks end with the process."""
    folder = workspace.folder("serve")
    with (folder / "claim").open("a") as claim, (folder / "addresses.json").open("ab") as record:
        try:
            fcntl.flock(claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            where = f" at {other.ui}" if (other := served(workspace)) else ""
            raise Conflict(f"`seatrial serve` is already serving this workspace{where}.") from None

        def make_known(addresses: Served) -> None:
            record.truncate(0)
            record.write(msgspec.json.encode(addresses))
            record.flush()
            fcntl.flock(record, fcntl.LOCK_EX)

        yield make_known


def served(workspace: Workspace) -> Served | None:
    try:
        with (workspace.root / "serve/addresses.json").open("rb") as record:
            try:
                fcntl.flock(record, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return msgspec.json.decode(record.read(), type=Served)
    except OSError:
        pass
    return None


def report_url(workspace: Workspace, report: Path | str | None) -> str | None:
    """The address of a file in the workspace's reports folder, if anything serves it."""
    base = os.environ.get("SEATRIAL_REPORTS_URL") or getattr(served(workspace), "reports", None)
    return f"{base.rstrip('/')}/{Path(report).name}" if base and report else None
