import asyncio
import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from support.collections import HELP, write_documents
from support.embeddings import counted_words, embedded, embeddings_reply, flag
from support.processes import wait_until
from support.server import failure

MANY = [{"id": n, "text": f"document number {n}"} for n in range(320)]


def collections(project, server, *args):
    return project.cli("collections", *args, *flag(server), "--json")


def test_only_changed_documents_are_embedded_and_old_revisions_stay_as_they_were(
    project, database, embedder
):
    def search(reference):
        return collections(project, embedder, "search", reference, "days motor").json

    write_documents(project)
    assert collections(project, embedder, "push", "docs").json["embedded_documents"] == 3
    before = search("docs")
    (project.folder / "docs/faults/motor.txt").unlink()
    write_documents(project, {"delivery.md": "Parcels take nine days."})
    embedder.seen.clear()
    assert collections(project, embedder, "index", "docs", "--refresh").json["revision"] == 2
    assert collections(project, embedder, "push", "docs").json["embedded_documents"] == 0
    assert embedded(embedder) == ["Parcels take nine days."]
    assert {p["text"] for p in search("docs")} == {"Parcels take nine days.", HELP["returns.md"]}
    assert search("docs@1") == before


def test_the_index_is_rebuilt_from_delta_and_keeps_to_its_schema(project, database, embedder):
    write_documents(project)
    collections(project, embedder, "push", "docs")
    found = collections(project, embedder, "search", "docs", "parcels").json
    shutil.rmtree(project.folder / "docs")
    with psycopg.connect(database) as server:
        schemas = "SELECT DISTINCT schemaname FROM pg_stat_user_tables"
        assert server.execute(schemas).fetchall() == [("seatrial",)]
        server.execute("DROP SCHEMA seatrial CASCADE")
    assert collections(project, embedder, "search", "docs", "parcels").json == found
    assert (
        collections(project, embedder, "index", "docs", "--rebuild").json["embedded_documents"] == 3
    )
    assert not (project.workspace.root / "postgres").exists()


def test_indexing_resumes_after_a_kill(project, database, serve):
    async def answer_four_requests(seen):
        if len(server.seen) > 4:
            await asyncio.Event().wait()
        answered.extend(seen.body["input"])
        return embeddings_reply(seen)

    server, answered = serve(answer_four_requests), []
    project.write_rows("corpus.jsonl", MANY)
    with project.started("collections", "push", "corpus.jsonl", *flag(server)) as first:
        wait_until(lambda: len(server.seen) == 8)  # each thread has stored a batch, and asked again
        first.kill()
    server.reply, server.seen = embeddings_reply, []
    assert collections(project, server, "index", "corpus").json["embedded_documents"] == 192
    assert sorted(answered + embedded(server)) == sorted(row["text"] for row in MANY)


def test_two_processes_embed_each_document_once(project, database, embedder):
    project.write_rows("corpus.jsonl", MANY)
    command = ("collections", "push", "corpus.jsonl", *flag(embedder))
    with ThreadPoolExecutor() as pool:
        ran = list(pool.map(lambda _: project.process(*command), range(2)))
    assert [r.code for r in ran] == [0, 0], ran
    assert len(embedded(embedder)) == len(MANY)


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (lambda seen: failure(400, "too long"), "too long"),
        (lambda seen: {"data": [{"embedding": [1.0]}]}, "one vector for each text"),
        (lambda seen: embeddings_reply(seen, lambda _: [None]), "one vector for each text"),
    ],
)
def test_a_bad_reply_stops_indexing_and_the_next_try_asks_again(
    project, database, serve, reply, message
):
    write_documents(project)
    server = serve(reply)
    ran = collections(project, server, "push", "docs")
    assert (ran.code, message in ran.err) == (3, True), ran.err
    server.reply = embeddings_reply
    assert collections(project, server, "push", "docs").json["embedded_documents"] == 3


def test_a_model_that_changes_its_dimensions_is_named(project, database, embedder):
    write_documents(project)
    collections(project, embedder, "push", "docs")
    embedder.reply = lambda seen: embeddings_reply(seen, lambda text: counted_words(text, 3072))
    assert "--rebuild" in collections(project, embedder, "search", "docs", "motor").err
    collections(project, embedder, "index", "docs", "--rebuild")
    found = collections(project, embedder, "search", "docs", "motor").json
    assert found[0]["document"] == "faults/motor.txt"


def test_a_hosted_model_goes_through_litellm_and_is_priced(
    project, database, embedder, monkeypatch
):
    write_documents(project)
    push = ("collections", "push", "docs", "--embedding", "openai/text-embedding-3-small", "--json")
    missing = project.cli(*push)
    assert (missing.code, "OPENAI_API_KEY" in missing.err) == (3, True)
    monkeypatch.setenv("OPENAI_API_KEY", "made-up-key")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{embedder.url}/v1")
    assert project.cli(*push).json["cost_usd"] == pytest.approx(30 * 0.02 / 1e6)


def test_a_user_without_rights_is_told_what_to_ask_for(project, database, embedder, monkeypatch):
    role = "guest_" + database.partition("test_")[2][:8]
    write_documents(project)
    monkeypatch.setenv("SEATRIAL_DATABASE_URL", database.replace("//seatrial@", f"//{role}@"))
    with psycopg.connect(database, autocommit=True) as owner:
        for grant, message in (
            (f"CREATE ROLE {role} LOGIN", 'needs a schema "seatrial"'),
            (f"CREATE SCHEMA seatrial AUTHORIZATION {role}", "run CREATE EXTENSION vector"),
        ):
            owner.execute(grant)
            ran = collections(project, embedder, "push", "docs")
            assert (ran.code, message in ran.err) == (3, True), ran.err
        owner.execute("CREATE EXTENSION vector")
    assert collections(project, embedder, "push", "docs").code == 0


def test_indexing_is_a_flow_with_progress(project, database, embedder, prefect_api):
    write_documents(project, HELP | {"logo.png": b""}, "flowing")
    ran = project.process("collections", "push", "flowing", *flag(embedder), "--json")
    assert (ran.json["is_new"], ran.json["embedded_documents"]) == (True, 3)
    artifacts = prefect_api.call("/artifacts/filter", {})
    ours = {a["type"]: a["data"] for a in artifacts if "flowing" in (a["description"] or "")}
    assert ours["progress"] == 100 and "logo" in ours["markdown"]

    write_documents(project, {"new.txt": "new"}, "flowing")
    form = {"collection": "flowing", "refresh": True, "embedding": json.dumps(embedder.chat())}
    code = f"from seatrial.flows.index import index; print(index(**{form}).sentences()[0])"
    assert "Saved flowing@2 with 4 documents. Embedded 1 of them" in project.python(code)
