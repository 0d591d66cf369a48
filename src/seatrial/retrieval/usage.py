"""When each revision of an index was last wanted, and dropping what no one wants any more."""

from contextlib import suppress
from datetime import timedelta

import psycopg

from seatrial.retrieval.index import TABLES, Index
from seatrial.store.postgres import SCHEMA, Connection, exclusively

REVISION_KEPT = timedelta(days=30)  # it is made again from the index, with no call
INDEX_KEPT = timedelta(days=90)  # it would be embedded again, perhaps for money
USES = f"{SCHEMA}.index_uses"
_STALE = f"DELETE FROM {USES} WHERE key = %s AND revision = %s AND used_at < now() - %s RETURNING 1"
WHOLE = ""  # in place of a revision: the index itself


def note_use(index: Index, revision: str) -> None:
    """To be called before looking at the index: it waits for anyone who is dropping it."""
    with suppress(psycopg.errors.InsufficientPrivilege, psycopg.errors.ReadOnlySqlTransaction):
        _create(index.connection)
        for part in (WHOLE, revision):
            index.connection.execute(
                f"""INSERT INTO {USES} VALUES (%s, %s, now())
                ON CONFLICT (key, revision) DO UPDATE SET used_at = now()""",
                [index.key, part],
            )


def prune(connection: Connection) -> None:
    """On a shared server, what belongs to another user stays."""
    with suppress(psycopg.errors.InsufficientPrivilege, psycopg.errors.ReadOnlySqlTransaction):
        _create(connection)
        _adopt(connection)
        stale = connection.execute(
            f"""SELECT key, revision FROM {USES} WHERE key ~ '^[0-9a-z]+$'
            AND used_at < now() - CASE revision WHEN '' THEN %s ELSE %s END""",
            [INDEX_KEPT, REVISION_KEPT],
        )
        for key, revision in stale.fetchall():
            with suppress(psycopg.errors.InsufficientPrivilege), connection.transaction():
                _drop(connection, key, revision)


def _drop(connection: Connection, key: str, revision: str) -> None:
    kept = REVISION_KEPT if revision else INDEX_KEPT
    if not connection.execute(_STALE, [key, revision, kept]).fetchone():
        return  # someone has just used it
    if revision == WHOLE:
        connection.execute(f"DROP TABLE IF EXISTS {', '.join(f'{t}_{key}' for t in TABLES)}")
    elif _exists(connection, f"revisions_{key}"):
        for table in ("revisions", "postings"):
            connection.execute(f"DELETE FROM {table}_{key} WHERE fingerprint = %s", [revision])


def _adopt(connection: Connection) -> None:
    """What was built before uses were noted starts its time now."""
    ours = connection.execute(
        """SELECT key FROM pg_tables, substring(tablename, '^revisions_([0-9a-z]+)$') AS key
        WHERE schemaname = %s AND tableowner = current_user AND key IS NOT NULL""",
        [SCHEMA],
    )
    for (key,) in ours.fetchall():
        connection.execute(
            f"""INSERT INTO {USES} SELECT %s, revision, now() FROM
            (SELECT '' UNION SELECT fingerprint FROM revisions_{key}) AS parts (revision)
            ON CONFLICT DO NOTHING""",
            [key],
        )


def _create(connection: Connection) -> None:
    if not _exists(connection, "index_uses"):
        with exclusively(connection, USES):
            connection.execute(
                f"""CREATE TABLE IF NOT EXISTS {USES} (key text, revision text,
                used_at timestamptz NOT NULL, PRIMARY KEY (key, revision))"""
            )


def _exists(connection: Connection, table: str) -> bool:
    return connection.execute("SELECT to_regclass(%s)", [f"{SCHEMA}.{table}"]).fetchone() != (None,)
