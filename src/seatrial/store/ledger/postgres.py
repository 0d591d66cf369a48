"""The ledger's database for a workspace whose workers share no folder."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from seatrial.core.errors import PrerequisiteFailed
from seatrial.core.util.fingerprint import fingerprint
from seatrial.core.workspace import Workspace
from seatrial.store.postgres import URL_VARIABLE, configured_url, connect, exclusively, explained

LOCK_POLL_S = 0.02


class Postgres:
    """Each workspace has a schema of its own. A lock lasts as long as its connection."""

    def __init__(self, workspace: Workspace, schema: tuple[str, ...]) -> None:
        if (url := configured_url()) is None:
            raise PrerequisiteFailed(
                f"A workspace in object storage keeps its ledger in PostgreSQL. Set {URL_VARIABLE}."
            )
        self._name = f"seatrial_ledger_{fingerprint(workspace.home)}"
        self._connection = connect(url)
        self.execute(f"SET search_path = {self._name}")
        # Making an index, even one that exists, would wait for every writer.
        version = f"schema_{fingerprint(schema)}"
        if self.execute("SELECT to_regclass(?)", version) == [(None,)]:
            with explained(), exclusively(self._connection, self._name):
                self.execute(f"CREATE SCHEMA IF NOT EXISTS {self._name}")
                for statement in (*schema, f"CREATE TABLE IF NOT EXISTS {version} ()"):
                    self.execute(statement)

    def execute(self, sql: str, *values: Any) -> list[Any]:
        with explained():
            cursor = self._connection.execute(sql.replace("?", "%s"), values)
            return cursor.fetchall() if cursor.description else []

    @contextmanager
    def lock(self, name: str, wait_s: float) -> Iterator[bool]:
        key, deadline = f"{self._name}:{name}", time.monotonic() + wait_s
        attempt = "SELECT pg_try_advisory_lock(hashtextextended(?, 0))"
        while not (held := self.execute(attempt, key)[0][0]) and time.monotonic() < deadline:
            time.sleep(LOCK_POLL_S)
        try:
            yield held
        finally:
            if held and not self._connection.closed:
                self.execute("SELECT pg_advisory_unlock(hashtextextended(?, 0))", key)

    def prune_locks(self) -> None:
        """They leave nothing behind."""

    def scrub(self) -> None:
        self.execute("VACUUM FULL replies, grades, trials")

    def close(self) -> None:
        self._connection.close()
