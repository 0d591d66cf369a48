import pytest

from seatrial.stats import rank_metrics

GRADES = {"a": 3, "b": 1, "c": 2, "z": 1}


@pytest.mark.parametrize(
    ("ranked", "k", "from_trec_eval"),
    [
        ("xbyac", 10, [0.51933487, 0.75, 0.3, 0.5]),
        ("xbyac", 3, [0.1324965074, 0.25, 0.3333333333, 0.5]),
        ("ca", 5, [0.7496894026, 0.5, 0.4, 1.0]),
        ("xyw", 2, [0.0, 0.0, 0.0, 0.0]),
        ("zcba", 2, [0.530721274, 0.5, 1.0, 1.0]),
    ],
)
def test_metrics_equal_trec_evals(ranked, k, from_trec_eval):
    metrics = (
        rank_metrics.ndcg,
        rank_metrics.recall,
        rank_metrics.precision,
        rank_metrics.reciprocal_rank,
    )
    assert [metric(ranked, GRADES, k) for metric in metrics] == pytest.approx(
        from_trec_eval, abs=1e-9
    )
