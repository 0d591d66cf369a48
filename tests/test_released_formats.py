"""A workspace that a release wrote must open, whole, in every later one. Never rewrite one."""

import shutil

import pytest

from seatrial.store import table
from support.project import ROOT


@pytest.fixture
def old(project):
    shutil.copytree(ROOT / "tests/fixtures/format-1", project.workspace.root)
    return project


def test_format_1_reads_as_it_was_written(old):
    sizes = {"cases": 159, "runs": 3, "results": 163, "judgments": 166, "comparisons": 1}
    sizes |= {"library": 2, "calibrations": 1, "baselines": 1}
    assert {name: len(old.sql(f"select * from {name}")) for name in sizes} == sizes
    live, baseline, candidate = old.cli("runs", "list", "--json").json
    assert (live["status"], live["cost_usd"], baseline["errors"]) == ("capped", 0.75, 1)

    first = old.cli("runs", "show", candidate["id"], "000", "--json").json
    assert (first["case"]["input"], first["results"][0]["trace"]["output"]) == (
        {"n": 0},
        "Svaret är 1",
    )
    [call] = old.cli("runs", "show", live["id"], "--json").json["results"][0]["trace"]["tool_calls"]
    assert (call["tool"], call["arguments"]) == ("add", {"a": 1})

    stored = old.cli("result", candidate["id"], "--json")
    again = old.cli("compare", baseline["id"], candidate["id"], "--json")
    for ran in (stored, again):
        assert (ran.code, ran.comparison["gains"], ran.comparison["losses"]) == (0, 20, 1)
    for command in (["datasets", "history", "sums"], ["judges", "list"], ["dashboard"]):
        assert old.cli(*command).code == 0


def test_format_1_takes_new_runs_against_its_pinned_baseline(old):
    ran = old.cli("run", "sums", "--targets", "new", "--baseline", "pinned", "--json")
    assert (ran.code, ran.comparison["pairs"], ran.comparison["compatible"]) == (0, 80, True)


def test_a_newer_format_is_refused(old, monkeypatch):
    monkeypatch.setattr(table, "FORMAT_VERSION", 0)
    assert "A newer Seatrial" in old.cli("runs", "list").err
