"""Where the ledger is kept: statements, and locks that die with their process."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, Protocol

from filelock import FileLock, Timeout

from seatrial.core.errors import PrerequisiteFailed
from seatrial.core.workspace import Workspace


class Database(Protocol):
    def execute(self, sql: str, *values: Any) -> list[Any]: ...

    def lock(self, name: str, wait_s: float) -> AbstractContextManager[bool]:
        """Yields whether it got the lock."""

    def scrub(self) -> None:
        """Rewrites the files, in which deleted rows linger."""

    def close(self) -> None: ...


class Sqlite:
    def __init__(self, workspace: Workspace, schema: tuple[str, ...]) -> None:
        self._folder = workspace.folder("ledger")
        self._turn = threading.Lock()
        # SQLite does not wait for its own lock while it switches a new file to WAL.
        with self.lock("setup", 60), _as_prerequisite():
            self._connection = sqlite3.connect(
                self._folder / "ledger.db",
                timeout=60,
                isolation_level=None,
                check_same_thread=False,
            )
            for statement in ("PRAGMA journal_mode=WAL", "PRAGMA synchronous=NORMAL", *schema):
                self.execute(statement)

    def execute(self, sql: str, *values: Any) -> list[Any]:
        with self._turn, _as_prerequisite():
            return self._connection.execute(sql, values).fetchall()

    @contextmanager
    def lock(self, name: str, wait_s: float) -> Iterator[bool]:
        lock = FileLock(self._folder / f"{name}.lock", thread_local=False)
        with _as_prerequisite(), suppress(Timeout):
            lock.acquire(wait_s, poll_interval=0.01)
        try:
            yield lock.is_locked
        finally:
            lock.release()

    def scrub(self) -> None:
        self.execute("VACUUM")
        if self.execute("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
            raise PrerequisiteFailed("Another process is using the ledger. Try again.")

    def close(self) -> None:
        with self._turn:
            self._connection.close()


@contextmanager
def _as_prerequisite() -> Iterator[None]:
    try:
        yield
    except (sqlite3.OperationalError, OSError) as error:
        raise PrerequisiteFailed(f"Cannot write to the workspace's ledger: {error}.") from None
