"""A sample of benchmarks/sabotage.py, in which each way and each feature appears."""

import importlib

import pytest

from support.project import ROOT

SAMPLE = [
    ("wrong", ("no_new_failures", "pin"), "dont_ship"),
    ("blank", ("several",), "hollow_answers"),
    ("cut_off", ("baseline_file", "regrade"), "hollow_answers"),
    ("crashing", ("repeats", "reuse"), "dont_ship"),
    ("flaky", ("retry",), "unreliable"),
    ("real_only", ("clusters",), "real_cases"),
    ("one_slice", ("early_stop",), "collapsed_slice"),
    ("fools_judge", (), "judge_controls"),
    ("loosens_gate", (), "baseline_gate"),
    ("drops_cases", (), "suite_changed"),
    ("harmless", ("clusters", "pin"), "ship"),
]


@pytest.mark.slow
@pytest.mark.parametrize(("way", "features", "end"), SAMPLE)
def test_only_the_harmless_candidate_ships(tmp_path, monkeypatch, way, features, end):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    sabotage = importlib.import_module("sabotage")
    found = sabotage.verdicts(tmp_path, way, features)
    assert {outcome["verdict"] == "ship" for outcome in found} == {way == "harmless"}
    assert sabotage.stopped_by(found[-1]) == end
