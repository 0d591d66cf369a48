"""Readying a connection for pgvector."""

import psycopg
from pgvector.psycopg import register_vector

from seatrial.clients.postgres import SCHEMA, URL_VARIABLE, Connection, exclusively
from seatrial.core.errors import PrerequisiteFailed


def enable_pgvector(connection: Connection) -> None:
    find = "SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'vector'"
    if (home := connection.execute(find).fetchone()) is None:
        try:
            with exclusively(connection, "pgvector"):
                # Not in our schema: a database has one copy, which its other users may want.
                connection.execute("CREATE EXTENSION IF NOT EXISTS vector SCHEMA public")
        except psycopg.Error as error:
            causes = {
                "0A000": "does not have pgvector. Install it there",
                "58P01": "does not have pgvector. Install it there",
                "42501": "does not let this user add pgvector. "
                "Have a superuser run CREATE EXTENSION vector",
            }
            if error.sqlstate not in causes:
                raise
            raise PrerequisiteFailed(
                f"The server at {URL_VARIABLE} {causes[error.sqlstate]}, "
                "or unset the variable to use a private server."
            ) from None
        home = ("public",)
    connection.execute("SELECT set_config('search_path', %s, false)", [f"{SCHEMA}, {home[0]}"])
    register_vector(connection)
