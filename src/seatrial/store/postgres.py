"""A connection to PostgreSQL."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from seatrial.core.errors import BadInput, PrerequisiteFailed
from seatrial.core.util.redaction import redact, remember
from seatrial.core.util.text import excerpt

URL_VARIABLE = "SEATRIAL_DATABASE_URL"
SCHEMA = "seatrial"
CONNECT_TIMEOUT_S = 10

Connection = psycopg.Connection[tuple[Any, ...]]


def configured_url() -> str | None:
    return os.environ.get(URL_VARIABLE, "").strip() or None


def connect(url: str) -> Connection:
    """In autocommit, with Seatrial's own schema made and alone on the search path."""
    try:
        given = conninfo_to_dict(url)
    except psycopg.Error:  # its message would quote the password
        raise BadInput(
            f"{URL_VARIABLE} should look like postgresql://USER:PASSWORD@HOST:5432/DATABASE."
        ) from None
    remember(str(given.get("password", "")))
    timeout = int(given.get("connect_timeout") or CONNECT_TIMEOUT_S)
    with explained():
        connection = psycopg.connect(
            url, autocommit=True, connect_timeout=timeout, client_encoding="utf8"
        )
        try:
            # IF NOT EXISTS alone needs the right to create, even when the schema is there.
            if connection.execute("SELECT to_regnamespace(%s)", [SCHEMA]).fetchone() == (None,):
                with exclusively(connection, "schema"):
                    connection.execute(f"CREATE SCHEMA IF NOT EXISTS {SCHEMA}")
            connection.execute(f"SET search_path = {SCHEMA}")
        except psycopg.Error:
            connection.close()
            raise
    return connection


@contextmanager
def exclusively(connection: Connection, name: str) -> Iterator[None]:
    """One holder at a time on the whole server. The lock ends with a killed process."""
    key = [f"{SCHEMA}:{name}"]
    connection.execute("SELECT pg_advisory_lock(hashtextextended(%s, 0))", key)
    try:
        yield
    finally:
        if not connection.closed:
            connection.execute("SELECT pg_advisory_unlock(hashtextextended(%s, 0))", key)


@contextmanager
def explained() -> Iterator[None]:
    """Turns a database's refusal into a failed prerequisite."""
    try:
        yield
    except psycopg.Error as error:
        server = f"The server at {URL_VARIABLE}" if configured_url() else "The private PostgreSQL"
        cause = excerpt(redact(str(error)), 400).rstrip(".")
        hint = f' Its user needs a schema "{SCHEMA}" of its own, or the right to create it.'
        raise PrerequisiteFailed(
            f"{server} cannot be used: {cause}.{hint * (error.sqlstate == '42501')}"
        ) from None
