"""A run's totals."""

from support.project import recorded


def test_latencies_are_each_runs_own_and_leave_out_the_unknown(project):
    rows = [{"row_key": f"k{n}", "a": "x", "b": "x", "seconds": n or None} for n in range(22)]
    targets = recorded("a", "b")
    targets["a"]["latency"] = "seconds"
    runs = project.run(rows, targets, [{"type": "contains", "text": "x"}]).json["runs"]
    figures = [(run["answers"], run["latency_p50_s"], run["latency_p95_s"]) for run in runs]
    assert figures == [(22, 11, 20), (22, None, None)]
