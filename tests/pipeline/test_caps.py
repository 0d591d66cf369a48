"""What losing the ledger does to a trial's caps and its status."""

import shutil

import pytest

from seatrial.pipeline.freeze.freeze import freeze
from seatrial.pipeline.request import RunRequest
from support.project import questions

YES = [{"type": "contains", "text": "yes"}]


@pytest.fixture
def model(serve):
    return serve(lambda seen: "yes")


@pytest.fixture
def suite(project, model):
    return project.suite(questions(30), {"bot": {"type": "chat", **model.chat()}}, YES)


def lose_ledger(project):
    shutil.rmtree(project.workspace.root / "ledger")


def test_a_lost_ledger_neither_resets_nor_lifts_a_cap(project, model, suite):
    trial = project.ok("run", suite, "--max-calls", 5, code=6)["id"]
    project.ok("resume", trial, "--max-calls", 10, code=6)
    lose_ledger(project)
    ran = project.cli("resume", trial)
    assert (ran.code, len(model.seen), "counts as used up" in ran.err) == (6, 10, True)
    lose_ledger(project)
    project.ok("resume", trial, "--max-calls", 14, code=6)
    assert len(model.seen) == 14
    assert project.ok("resume", trial, "--max-calls", 30)["runs"][0]["passed"] == 30


def test_a_cap_that_is_not_known_must_be_given_again(project, model, suite):
    trial = freeze(project.workspace, RunRequest(suite=suite)).id
    project.ok("resume", trial, "--max-calls", 5, code=6)
    lose_ledger(project)
    shutil.rmtree(project.workspace.root / "tables/caps")  # 0.1.0 kept none
    (project.workspace.root / "known-tables/caps").unlink()
    assert "--max-calls" in project.ok("resume", trial, code=3)["error"]
    project.ok("resume", trial, "--max-calls", 8, code=6)
    assert len(model.seen) == 8


def test_a_run_that_died_with_its_ledger_is_interrupted_and_can_be_finished(project, suite):
    trial = freeze(project.workspace, RunRequest(suite=suite))
    assert [run["status"] for run in project.ok("runs", "list")] == ["running"]
    lose_ledger(project)
    assert [run["status"] for run in project.ok("runs", "list")] == ["interrupted"]
    assert project.ok("resume", trial.id)["runs"][0]["passed"] == 30
