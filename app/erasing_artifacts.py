"""Deleting the Prefect artifacts that quote cases."""

import sqlite3
from contextlib import closing

from seatrial.app.orchestration import use_prefect
from seatrial.core.errors import PrerequisiteFailed
from seatrial.core.workspace import Workspace


def erase_artifacts(workspace: Workspace, outcomes: list[str]) -> list[str]:
    """Returns what the user must still see to."""
    try:
        if use_prefect(workspace, temporary_server=False):
            from seatrial.tasks.artifacts import delete_case_artifacts

            delete_case_artifacts(outcomes)
        # `seatrial serve` keeps its database here, whether it is running now or not.
        if (path := workspace.root / "prefect" / "prefect.db").is_file():
            with closing(sqlite3.connect(path, 60, isolation_level=None)) as database:
                keys = [(f"cases-{outcome}",) for outcome in outcomes]
                for table in ("artifact", "artifact_collection"):
                    database.executemany(f'DELETE FROM {table} WHERE "key" = ?', keys)
                database.executemany(
                    "DELETE FROM events WHERE json_extract(payload, '$.key') = ?", keys
                )
                database.execute("VACUUM")
                if database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                    raise PrerequisiteFailed("Its database is busy.")
    except (PrerequisiteFailed, sqlite3.Error) as error:
        return [f"Prefect's artifacts may still quote the text: {error} Run this again later."]
    return []
