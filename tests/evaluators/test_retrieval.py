"""A user's own retriever gets the same checks, with no database."""

import subprocess
import sys

import pytest

from support.collections import write_documents
from support.project import recorded

GRADES = {"a": 3, "b": 1, "c": 2, "z": 1}


def test_a_perfect_ranking_scores_exactly_one(project):
    check = {"type": "ndcg", "threshold": 1}
    assert project.statuses(check, list("aczb"), list("cabz"), expected=GRADES) == ["pass", "fail"]


def test_k_counts_distinct_documents(project):
    check = {"type": "recall_at_k", "doc": 7, "k": 5}
    fifth, sixth = [*"aabbccd", 7], [*"abcde", "7"]
    assert project.statuses(check, fifth, sixth, "prose") == ["pass", "fail", "error"]


def test_a_miss_gives_the_rank(project):
    checks = [
        {"type": "retrieves", "doc": ["c", "q"], "k": 2},
        {"type": "not_retrieves", "doc": "b"},
    ]
    project.run([{"input": "?", "output": ["a", "b", "c"]}], recorded("output"), checks)
    assert [row["reason"] for row in project.sql("select reason from judgments order by 1")] == [
        '"b" ranked 2. First: a, b, c',
        '"c" ranked 3, below the top 2; "q" is not in the top 3. First: a, b, c',
    ]


def test_text_checks_read_passages_and_never_pass_without_them(project):
    found = [{"metadata": {"source": "a"}, "page_content": "within 30\nDAYS"}]
    contain, lack = ({"type": t, "text": "30 days"} for t in ("passages_contain", "passages_lack"))
    assert project.statuses(contain, found, [{"doc": "a", "text": "x"}]) == ["pass", "fail"]
    assert project.statuses(lack, found, ["a"], "prose") == ["fail", "error", "error"]


def test_python_and_http_retrievers_are_compared_without_postgres(project, serve):
    project.write("rag.py", "def find(q): return {'output': 'x', 'passages': ['delivery.md']}")
    service = serve(lambda seen: {"hits": [{"id": "delivery.md"}, {"id": "returns.md"}]})
    targets = {
        "old": {"type": "python", "function": "rag.py:find"},
        "new": {"type": "http", "url": service.url, "passages": "hits"},
    }
    cases = [{"input": "refund?", "expected": '["returns.md"]'}]
    ran = project.run(cases, targets, [{"type": "mrr"}], collections=write_documents(project))
    assert [run["metrics"]["mrr"] for run in ran.json["runs"]] == [0, 0.5]
    assert not (project.workspace.root / "postgres").exists()


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ({"expected": "return.md"}, 'no document "return.md" in docs. Did you mean "returns.md"?'),
        ({"assertions": [{"type": "retrieves", "doc": "x.png"}]}, "The file was left out"),
        ({"expected": "returns.md, delivery.md"}, "Write several names as a list"),
        ({"expected": {"returns.md": 0}}, "names no relevant document"),
        ({"expected": {"returns.md": "high"}}, "should be a number"),
        ({"expected": "returns.md", "input": " ", "id": "k"}, "no input to search for"),
    ],
)
def test_a_case_that_cannot_pass_is_refused_before_anything_is_stored(project, case, message):
    project.write("docs/x.png", b"")
    ran = project.run(
        [{"input": "q", **case}],
        {"search": {"type": "retrieval"}},
        [{"type": "ndcg"}],
        collections=write_documents(project),
    )
    assert (ran.code, message in ran.err) == (2, True), ran.err
    assert not list(project.workspace.root.glob("*/documents"))


def test_a_suite_that_retrieves_nothing_loads_none_of_this(project, serve):
    chat = {"type": "chat", **serve(lambda seen: "yes").chat()}
    suite = project.suite([{"input": "q"}], {"chat": chat}, [{"type": "contains", "text": "yes"}])
    command = [sys.executable, "-X", "importtime", "-m", "seatrial", "run", suite]
    done = subprocess.run(command, capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "polars" in imported
    assert not imported & {"psycopg", "onnxruntime", "rattler", "pypdf", "huggingface_hub"}
