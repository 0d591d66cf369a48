import pytest

from seatrial.core.case import Case
from seatrial.core.trace import Trace
from seatrial.evaluators.registry import EVALUATORS
from support.project import recorded


@pytest.mark.parametrize(
    ("method", "answer", "expected", "score"),
    [
        ("rouge_l", "The quick brown dog jumps on the log.",
         "The quick brown fox jumps over the lazy dog", 10 / 17),
        ("rouge_l", "кошка спит 5", "собака лает 5", 1 / 3),
        ("rouge_l", "我喜欢猫", "我喜欢狗", 0.75),
        ("rouge_l", "", "?", 0),
        ("token_f1", "It’s the Eiffel Tower, in Paris", ["London", "an Eiffel tower"], 4 / 7),
        ("token_f1", "the", "a", 0),
        ("edit", "kitten", "sitting", 4 / 7),
        ("edit", " “a” ", '"a"', 1),
    ],
)  # fmt: skip
def test_scores(method, answer, expected, score):
    check = EVALUATORS.parse({"type": "similar", "method": method})
    assert check.grade(Case("k", expected=expected), Trace(output=answer)).score == pytest.approx(
        score
    )


def test_embeddings_need_no_database_and_are_priced(project, embedder):
    outputs = ["refunds take five days", "zebra", " "]
    cases = [{"row_key": o + "k", "out": o, "expected": outputs[0]} for o in outputs]
    check = {"type": "similar", "method": "embedding", "embedding": embedder.chat()}
    ran = project.run(cases, recorded("out"), [check], args=["--max-cost", "1"])
    assert (ran.code, len(embedder.seen)) == (2, 0)
    check["embedding"] |= {"price": 1000}
    ran = project.run(cases, recorded("out"), [check], args=["--max-cost", "1"])
    assert (ran.counts, len(embedder.seen)) == ((1, 2, 0), 2)
    assert ran.run["judge_cost_usd"] > 0
    assert not list(project.folder.rglob("PG_VERSION"))


def test_a_dry_run_counts_hosted_embeddings(project, embedder):
    cases = [{"row_key": f"k{i}", "out": "a", "expected": "b"} for i in range(3)]
    model = embedder.chat() | {"price": 1000}
    check = {"type": "similar", "method": "embedding", "embedding": model}
    ran = project.run(cases, recorded("out"), [check], args=["--dry-run"])
    assert (ran.json["calls"], len(embedder.seen)) == (3, 0)
    assert ran.json["cost_usd"] == pytest.approx(0.9, abs=0.01)
