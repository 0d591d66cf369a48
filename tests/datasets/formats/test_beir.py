import pytest

from seatrial.datasets.formats.beir import import_beir


@pytest.mark.parametrize(
    "qrels",
    [
        "query-id\tcorpus-id\tscore\n1\t007\t2\n1\tb\t1\n1\tc\t0\n2\tc\t0\n",
        "Score,Corpus-ID,Query-ID\n2.0,007,1\n1,b,1\n",
        "\ufeff1 0 007 2\r\n1 0 b 1\r\n\r\n1 0 c -1",
    ],
)
def test_beir_and_trec_judgments_become_graded_references(project, qrels):
    queries = project.write_rows("q.jsonl", [{"_id": n, "text": f"q{n}"} for n in (1, 2, 3)])
    imported = import_beir(queries, project.write("qrels.tsv", qrels.encode()))
    assert imported.problems == []
    assert [(c.row_key, c.input, c.expected) for c in imported.cases] == [
        ("1", "q1", {"007": 2, "b": 1})
    ]


def test_bad_judgments_are_named_by_line(project):
    queries = project.write_rows("q.jsonl", [{"_id": "1", "text": "q"}])
    qrels = project.write("qrels.tsv", b"1\ta\t1\n1\ta\t2\n1\tb\thigh\n9\ta\t1\n")
    lines = [problem.place for problem in import_beir(queries, qrels).problems]
    assert lines == [f"qrels.tsv, line {n}" for n in (2, 3, 4)]
