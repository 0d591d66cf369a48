"""Where a text is still stored: in files, and in a database's tables."""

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


def _holding(database, listing, text):
    return {
        table
        for schema, table in database.execute(listing).fetchall()
        if text in str(database.execute(f'select * from "{schema}"."{table}"').fetchall())
    }
