"""A run's totals."""

import pytest

from support.project import recorded


def test_latencies_are_each_runs_own_and_leave_out_the_unknown(project):
    rows = [{"row_key": f"k{n}", "a": "x", "b": "x", "seconds": n or None} for n in range(22)]
    targets = recorded("a", "b")
    targets["a"]["latency"] = "seconds"
    runs = project.run(rows, targets, [{"type": "contains", "text": "x"}]).json["runs"]
    figures = [(run["answers"], run["latency_p50_s"], run["latency_p95_s"]) for run in runs]
    assert figures == [(22, 11, 20), (22, None, None)]


def test_an_exported_run_has_the_totals_that_it_had_at_home(project, monkeypatch):
    rows = [{"row_key": f"k{n}", "out": int(n % 5 > 0), "page": n // 10} for n in range(100)]
    home = project.run(rows, recorded("out"), [{"type": "score"}], gate={"cluster": "page"}).run
    project.ok("baseline", "export", "baseline.json", "--run", home["id"])
    monkeypatch.setenv("SEATRIAL_HOME", "elsewhere")
    away = project.cli("run", "suite.yaml", "--baseline", "baseline.json", "--json").json["runs"][0]
    assert home["interval"] == pytest.approx([0.4902, 0.9433], abs=1e-4)
    assert (away["interval"], away["metrics"]) == (home["interval"], home["metrics"])


@pytest.mark.parametrize("gate", [{}, {"cluster": "row_key"}])
def test_a_runs_interval_holds_whichever_way_its_errors_would_have_gone(project, gate):
    rows = [{"row_key": f"k{n}", "out": 1 if n < 50 else 0 if n < 70 else "?"} for n in range(100)]
    run = project.run(rows, recorded("out"), [{"type": "score"}], gate=gate).run
    assert (run["passed"], run["failed"], run["errors"]) == (50, 20, 30)
    assert run["interval"] == pytest.approx([0.4038, 0.8666], abs=1e-4)  # of 50 and 80 in 100
