import psycopg
import pytest

from support.collections import write_documents
from support.embeddings import embedded, flag


@pytest.fixture
def sql(database):
    with psycopg.connect(database, autocommit=True) as connection:
        yield connection.execute


def test_what_is_not_used_goes_and_comes_back_by_need(project, sql, embedder):
    def collections(*args):
        return project.ok("collections", *args, *flag(embedder))

    def pass_days(days):
        sql(f"UPDATE seatrial.index_uses SET used_at = used_at - interval '{days} days'")

    def revisions_in_each_index():
        tables = sql("SELECT tablename FROM pg_tables WHERE tablename LIKE 'postings%'").fetchall()
        count = "SELECT count(DISTINCT fingerprint) FROM seatrial.{}"
        return sorted(sql(count.format(name)).fetchone()[0] for (name,) in tables)

    write_documents(project)
    collections("push", "docs")
    first = collections("search", "docs", "days")
    collections("index", "docs", "--chunk-size", 500)
    write_documents(project, {"delivery.md": "Parcels take nine days."})
    sql("DROP TABLE seatrial.index_uses")  # as 0.1.0 left it
    collections("push", "docs")
    assert revisions_in_each_index() == [1, 2]

    pass_days(31)
    collections("index", "docs")
    assert revisions_in_each_index() == [0, 1]
    embedder.seen.clear()
    assert collections("search", "docs@1", "days") == first
    assert embedded(embedder) in ([], ["days"])

    pass_days(60)
    assert collections("index", "docs")["embedded_documents"] == 0
    assert revisions_in_each_index() == [1]
    assert collections("index", "docs", "--chunk-size", 500)["embedded_documents"] == 3
