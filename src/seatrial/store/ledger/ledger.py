"""A trial's live state, above all each paid reply from the moment that it arrives."""

import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Self

from seatrial.core.errors import Conflict
from seatrial.core.workspace import Workspace
from seatrial.store.ledger.sqlite import Database, Sqlite

SCHEMA = (
    """CREATE TABLE IF NOT EXISTS replies (
        run_id TEXT, row_key TEXT, repeat INTEGER, step TEXT, reply TEXT NOT NULL,
        PRIMARY KEY (run_id, row_key, repeat, step))""",
    """CREATE TABLE IF NOT EXISTS grades (
        request TEXT PRIMARY KEY, run_id TEXT, row_key TEXT, repeat INTEGER, step TEXT,
        grade TEXT NOT NULL)""",
    "CREATE INDEX IF NOT EXISTS grades_by_case ON grades (run_id, row_key)",
    """CREATE TABLE IF NOT EXISTS trials (
        id TEXT PRIMARY KEY, is_open INTEGER NOT NULL, expected_until DOUBLE PRECISION NOT NULL,
        stop TEXT, settings TEXT, progress TEXT)""",
    """CREATE TABLE IF NOT EXISTS requests (
        key TEXT PRIMARY KEY, request TEXT NOT NULL, trial_id TEXT NOT NULL)""",
    """CREATE TABLE IF NOT EXISTS spending (
        account TEXT PRIMARY KEY, calls BIGINT NOT NULL, usd DOUBLE PRECISION NOT NULL)""",
    "CREATE TABLE IF NOT EXISTS paces (name TEXT PRIMARY KEY, free_at DOUBLE PRECISION NOT NULL)",
)


class Step(NamedTuple):
    """One paid call."""

    run_id: str
    row_key: str
    repeat: int
    name: str


class Entry(NamedTuple):
    """What the ledger knows of a trial. The last three are JSON."""

    is_open: bool = False
    expected_until: float = 0.0
    stop: str | None = None
    settings: str | None = None
    progress: str | None = None


class Ledger:
    def __init__(self, workspace: Workspace) -> None:
        if workspace.storage:
            from seatrial.store.ledger.postgres import Postgres  # loads psycopg

            self._database: Database = Postgres(workspace, SCHEMA)
        else:
            self._database = Sqlite(workspace, SCHEMA)
        self.execute = self._database.execute

    @staticmethod
    def exists(workspace: Workspace) -> bool:
        return workspace.storage is not None or (workspace.root / "ledger").is_dir()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._database.close()

    def lock(self, name: str, wait_s: float = 0) -> AbstractContextManager[bool]:
        """Yields whether it got the lock. A process that dies lets go of it."""
        return self._database.lock(name, wait_s)

    def prune_locks(self) -> None:
        self._database.prune_locks()

    def reply(self, step: Step) -> str | None:
        rows = self.execute(
            "SELECT reply FROM replies WHERE (run_id, row_key, repeat, step) = (?, ?, ?, ?)", *step
        )
        return rows[0][0] if rows else None

    def keep_reply(self, step: Step, reply: str) -> None:
        self.keep_replies({step: reply})

    def keep_replies(self, replies: Mapping[Step, str]) -> None:
        """In one commit."""
        self.execute(
            f"""INSERT INTO replies VALUES {", ".join(["(?, ?, ?, ?, ?)"] * len(replies))}
            ON CONFLICT (run_id, row_key, repeat, step) DO UPDATE SET reply = excluded.reply""",
            *(value for step, reply in replies.items() for value in (*step, reply)),
        )

    def forget_replies(self, run_ids: Sequence[str]) -> None:
        """For runs whose every result is safely in Delta."""
        for run_id in run_ids:
            self.execute("DELETE FROM replies WHERE run_id = ?", run_id)

    def grade(self, request: str) -> tuple[Step, str] | None:
        """A judge's earlier grade for the same request, and the step that paid for it."""
        rows = self.execute(
            "SELECT run_id, row_key, repeat, step, grade FROM grades WHERE request = ?", request
        )
        return (Step(*rows[0][:4]), rows[0][4]) if rows else None

    def keep_grade(self, request: str, step: Step, grade: str) -> None:
        statement = "INSERT INTO grades VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"
        self.execute(statement, request, *step, grade)

    def erase(self, cases: Iterable[tuple[str, str]]) -> int:
        """Deletes the replies and grades of these run IDs and row keys, leaving no remnant."""
        erased = 0
        for case in cases:
            for table in ("replies", "grades"):
                statement = f"DELETE FROM {table} WHERE run_id = ? AND row_key = ? RETURNING 1"
                erased += len(self.execute(statement, *case))
        self._database.scrub()
        return erased

    def keep_key(self, key: str, request: str, trial_id: str) -> str:
        """Returns the trial that the key was first used for, which may be this one."""
        self.execute(
            "INSERT INTO requests VALUES (?, ?, ?) ON CONFLICT DO NOTHING", key, request, trial_id
        )
        return self.trial_with_key(key, request) or trial_id

    def trial_with_key(self, key: str, request: str) -> str | None:
        """Raises Conflict if the key was used for another request."""
        rows = self.execute("SELECT request, trial_id FROM requests WHERE key = ?", key)
        if rows and rows[0][0] != request:
            raise Conflict(
                f"The idempotency key was used for another request ({rows[0][1]}): the cases, "
                "targets, graders or gate differ. Use a new key."
            )
        return rows[0][1] if rows else None

    def entry(self, trial_id: str) -> Entry:
        rows = self.execute(f"SELECT {', '.join(Entry._fields)} FROM trials WHERE id = ?", trial_id)
        return Entry(*rows[0]) if rows else Entry()

    def note(self, trial_id: str, **fields: str | float | None) -> None:
        """Sets fields of the trial's Entry."""
        self.execute(
            "INSERT INTO trials VALUES (?, 0, 0, NULL, NULL, NULL) ON CONFLICT DO NOTHING", trial_id
        )
        assignments = ", ".join(f"{name} = ?" for name in fields)
        self.execute(f"UPDATE trials SET {assignments} WHERE id = ?", *fields.values(), trial_id)

    def open_trials(self) -> list[str]:
        return [row[0] for row in self.execute("SELECT id FROM trials WHERE is_open = 1")]

    def is_live(self, trial_id: str) -> bool:
        """Whether a process is running the trial, or is about to."""
        if self.entry(trial_id).expected_until > time.time():
            return True
        with self.lock(trial_id, 0.03) as free:  # the wait outlasts another onlooker's look
            return not free

    def reserve(self, budget_id: str, usd: float, max_calls: float, max_usd: float) -> bool:
        """Books one call and the most that it can cost, unless that would pass a cap."""
        self.execute("INSERT INTO spending VALUES (?, 0, 0) ON CONFLICT DO NOTHING", budget_id)
        booked = self.execute(
            """UPDATE spending SET calls = calls + 1, usd = usd + ?
            WHERE account = ? AND calls < ? AND usd + ? <= ? RETURNING calls""",
            *(usd, budget_id, max_calls, usd, max_usd + 1e-12),
        )
        return bool(booked)

    def record(self, budget_id: str, calls: int, usd: float) -> None:
        """Counts calls made with no cap, in case a resume sets one."""
        self.execute(
            """INSERT INTO spending VALUES (?, ?, ?) ON CONFLICT (account) DO UPDATE
            SET calls = spending.calls + excluded.calls, usd = spending.usd + excluded.usd""",
            *(budget_id, calls, usd),
        )

    def restore_spending(self, budget_id: str, calls: int, usd: float) -> None:
        """For an account that was lost with an earlier ledger. One that is here stands."""
        statement = "INSERT INTO spending VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
        self.execute(statement, budget_id, calls, usd)

    def refund(self, budget_id: str, usd: float) -> None:
        self.execute("UPDATE spending SET usd = usd - ? WHERE account = ?", usd, budget_id)

    def spent(self, budget_id: str) -> tuple[int, float]:
        rows = self.execute("SELECT calls, usd FROM spending WHERE account = ?", budget_id)
        return (rows[0][0], rows[0][1]) if rows else (0, 0.0)

    def spent_on_no_trial(self) -> tuple[int, float]:
        """Such as on the index of a run that then did not start."""
        rows = self.execute(
            "SELECT calls, usd FROM spending WHERE account NOT IN (SELECT id FROM trials)"
        )
        return sum(calls for calls, _ in rows), sum(usd for _, usd in rows)

    def take_turn(self, name: str, seconds: float) -> float:
        """Books the next `seconds` of a shared timetable, and says how long until they start."""
        now = time.time()
        booked = self.execute(
            """INSERT INTO paces VALUES (?, ?) ON CONFLICT (name) DO UPDATE
            SET free_at = ? + CASE WHEN paces.free_at > ? THEN paces.free_at ELSE ? END
            RETURNING free_at""",
            *(name, now + seconds, seconds, now, now),
        )
        return max(float(booked[0][0]) - seconds - now, 0.0)
