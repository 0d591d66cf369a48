import math
import shutil
from pathlib import Path

import psycopg
import pytest

from seatrial.retrieval import index
from seatrial.retrieval.embeddings import onnx
from seatrial.retrieval.settings import DEFAULT_EMBEDDING
from support.collections import write_documents
from support.embeddings import embedded, flag
from support.project import ROOT


def search(project, server, *args):
    return project.ok("collections", "search", *args, *flag(server))


def save(project, name, texts):
    rows = [{"id": key, "text": text} for key, text in texts.items()]
    project.cli("collections", "push", project.write_rows(f"{name}.jsonl", rows), "--no-index")


def test_the_example_runs_with_no_set_up_and_embeds_once(project):
    first, second = (project.cli("run", ROOT / "examples/handbook/suite.yaml") for _ in range(2))
    assert "Indexing handbook: 12 / 12" in first.err and "Indexing" not in second.err
    assert first.out.splitlines()[0] == second.out.splitlines()[0]
    runs = project.sql("select * from runs")
    assert {run["target"] for run in runs} == {"search/vector", "search/hybrid"}
    assert all(run["errors"] == 0 and run["passed"] > 0.7 * run["cases"] for run in runs)
    assert not list(project.workspace.root.glob("postgres/*/postmaster.pid"))


def test_hybrid_is_proved_against_vector_with_no_model_call(project, database, embedder):
    codes = range(100, 130)
    corpus = project.write_rows(
        "corpus.jsonl", [{"_id": f"d{n}", "text": f"fault E-{n}"} for n in codes]
    )
    project.write_rows("queries.jsonl", [{"_id": n, "text": f"E-{n}"} for n in codes])
    project.write("qrels.tsv", "".join(f"{n}\td{n}\t1\n" for n in codes))
    ran = project.run(
        {"file": "queries.jsonl", "qrels": "qrels.tsv"},
        {"T": {"type": "retrieval", "k": 3, "embedding": embedder.chat(price=1)}},
        [{"type": "ndcg", "k": 3}],
        collections={"faults": {"path": str(corpus)}},
        gate={"metrics": ["ndcg"]},
    )
    assert (ran.code, ran.comparison["baseline"], ran.run["target"]) == (0, "T/vector", "T/hybrid")
    assert "T: hybrid 30/30, vector 3/30." in ran.json["notes"]
    assert (ran.run["metrics"]["ndcg"], ran.run["cost_usd"]) == (1, pytest.approx(30 * 10 / 1e6))
    assert len(embedded(embedder)) == 60  # both runs share each query's vector
    [miss] = project.sql("select reason from judgments where status = 'fail' and row_key = '116'")
    assert miss["reason"].startswith('"d116" ranked 17, below the top 3.')


def test_settings_are_compared_as_targets_and_k_counts_documents(project, database, embedder):
    documents = {
        "long.txt": "The bell rings. " * 900,
        "short.txt": "A bell, lamp and pump.",
        "x.png": "",
    }
    common = {"type": "retrieval", "mode": "hybrid", "embedding": embedder.chat()}
    ran = project.run(
        [{"input": "the bell rings", "expected": "short.txt"}],
        {"one": common | {"k": 1}, "two": common | {"k": 2, "chunk_size": 50}},
        [{"type": "recall"}, {"type": "contains", "text": "bell rings"}],
        collections=write_documents(project, documents),
    )
    assert [(run["target"], run["passed"]) for run in ran.json["runs"]] == [("one", 0), ("two", 1)]
    assert any("could not be read (x.png)" in note for note in ran.json["notes"])


def test_keyword_scores_are_bm25_over_all_the_collections_searched(project, database, embedder):
    save(project, "a", {"twice": "bells bell lamp", "none": "pump"})
    save(project, "b", {"once": "bell pump", "other": "lamp pump"})
    found = search(project, embedder, "a", "b", "the bell", "--mode", "keyword")

    def bm25(count, length):
        return math.log(2) * 2.2 * count / (count + 1.2 * (0.25 + 0.75 * length / 2))

    assert [(p["collection"], p["document"], p["score"]) for p in found] == [
        ("a", "twice", pytest.approx(bm25(2, 3), abs=1e-6)),
        ("b", "once", pytest.approx(bm25(1, 2), abs=1e-6)),
    ]


def test_awkward_queries_and_documents(project, database, embedder):
    texts = {
        "o'brien\"": "O'Brien said \"100%\" \\ {passages} %s'); SELECT --",
        "nul": "alpha\0omega",
        "empty": "",
        "signs": "!!! ???",
        "中文": "退货政策是三十天内可以退款",
        "ru": "Доставка занимает ЧЕТЫРЕ дня",
        "de": "Hauptstraße <kept> 5",
        "long": "x" * 5000,
    }
    wanted = {
        "\"o'brien\" & !(% \\": "o'brien\"", "omega\0": "nul", "退款": "中文", "четыре": "ru",
        "HAUPTSTRASSE": "de", "kept " * 9000: "de",
    }  # fmt: skip
    save(project, "odd", texts)
    cases = [{"id": n, "input": q, "expected": [doc]} for n, (q, doc) in enumerate(wanted.items())]
    common = {"type": "retrieval", "collections": "odd", "embedding": embedder.chat(), "k": 1}
    targets = {mode: common | {"mode": mode} for mode in ("keyword", "hybrid")}
    ran = project.run(cases, targets, [{"type": "retrieves"}])
    assert [run["passed"] for run in ran.json["runs"]] == [6, 6], ran.err
    assert search(project, embedder, "odd", "the", "--mode", "keyword") == []
    assert search(project, embedder, "odd", "\0") == []
    assert all(p["score"] is not None for p in search(project, embedder, "odd", "?"))
    assert project.cli("collections", "search", "odd", " ").code == 2


def test_a_graph_index_finds_only_the_pinned_revision(project, database, embedder, monkeypatch):
    monkeypatch.setattr(index, "EXACT_UP_TO", 10)
    letters = [a + b for a in "bcdfghjklmnpqrstv" for b in "bcdfghjklmnpqrstv"]
    save(project, "c", {word: f"old bell {word}" for word in letters})
    assert search(project, embedder, "c", "bell cd", "--k", "1")[0]["document"] == "cd"
    save(project, "c", {word: f"new lamp {word}" for word in letters[:20]})
    found = search(project, embedder, "c", "old bell", "--k", "50", "--mode", "vector")
    assert len(found) == 20 and all(p["text"].startswith("new") for p in found)
    with psycopg.connect(database) as server:
        assert server.execute("SELECT 1 FROM pg_indexes WHERE indexdef ~ 'hnsw'").fetchone()


def test_a_model_in_a_folder_shares_the_hubs_index_and_reranks(project, database):
    write_documents(project)
    project.cli("collections", "push", "docs")
    Path("model").mkdir()
    assert project.cli("collections", "index", "docs", "--embedding", "./model").code == 3
    for name in ("onnx/model_quantized.onnx", "tokenizer.json"):
        shutil.copy(onnx._find(DEFAULT_EMBEDDING, (name,)), "model")
    query = ("docs", "refund", "--embedding", "./model", "--rerank", "2", "--json")
    ran = project.cli("collections", "search", *query)
    assert (ran.json[0]["document"], "Indexing" in ran.err) == ("returns.md", False)
    assert [passage["score"] >= 1 for passage in ran.json] == [True, True, False]


def test_resume_and_regrade_keep_to_the_documents_that_the_run_pinned(project, database, embedder):
    def suite(evaluator):
        cases = [
            {"id": n, "input": f"parcels {'x' * n}", "expected": "delivery.md"} for n in range(6)
        ]
        targets = {"T": {"type": "retrieval", "embedding": embedder.chat()}}
        return project.suite(cases, targets, [evaluator], collections={"docs": "docs"})

    write_documents(project)
    capped = project.cli("run", suite({"type": "mrr"}), "--max-calls", "2", "--json")
    assert capped.run["status"] == "capped"
    shutil.rmtree(project.folder / "docs")
    with psycopg.connect(database) as server:
        server.execute("DROP SCHEMA seatrial CASCADE")
    resumed = project.cli("resume", capped.json["id"], "--max-calls", "100", "--json")
    assert (resumed.counts, resumed.run["metrics"]["mrr"]) == ((6, 0, 0), 1)
    embedder.seen.clear()
    suite({"type": "precision", "k": 2})
    regraded = project.cli("regrade", capped.json["id"], "--json")
    assert (regraded.run["metrics"]["precision"], embedder.seen) == (0.5, [])
