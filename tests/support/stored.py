"""Where a text is still stored: in files, and in the tables of PostgreSQL and of Prefect."""

import sqlite3
from contextlib import closing

import polars as pl
import psycopg


def files_holding(root, text):
    """By the first two parts of their paths. Parquet is compressed, so it is also decoded."""
    found = set()
    for path in filter(lambda path: path.is_file(), root.rglob("*")):
        content = path.read_bytes()
        if path.suffix == ".parquet":
            content += str(pl.read_parquet(path).rows()).encode()
        if text.encode() in content:
            found.add("/".join(path.relative_to(root).parts[:2]))
    return found


def postgres_tables_holding(url, text):
    with psycopg.connect(url) as database:
        return _holding(database, "select schemaname, relname from pg_stat_user_tables", text)


def prefect_tables_holding(api, text):
    with closing(sqlite3.connect(api.home / "prefect.db", 60)) as database:
        return _holding(database, "select 'main', name from sqlite_master where type='table'", text)


def _holding(database, listing, text):
    return {
        table
        for schema, table in database.execute(listing).fetchall()
        if text in str(database.execute(f'select * from "{schema}"."{table}"').fetchall())
    }
