"""A workspace that is damaged, read-only or in an odd place."""

import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from msgspec.structs import replace

from seatrial.pipeline.publish import publish
from seatrial.store.ledger.ledger import Ledger
from seatrial.store.outcomes import list_outcomes
from support.baselines import YES, cases
from support.project import paired_rows, recorded


@pytest.fixture
def outcome(project):
    return project.run(paired_rows(20, 0, 40), recorded("old", "new"), [{"type": "score"}]).json


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda file: file.unlink(), "is missing"),
        (lambda file: file.write_bytes(file.read_bytes()[:200]), "cannot be read"),
        (lambda file: shutil.rmtree(file.with_name("_delta_log")), "has lost its _delta_log"),
        (lambda file: max(file.parent.glob("_delta_log/*.json")).write_text("{"), "Cannot read"),
        (lambda file: max(file.parent.glob("_delta_log/*.json")).write_text(""), "is empty"),
    ],
)
def test_a_damaged_table_is_named_with_the_mend(project, outcome, damage, said):
    damage(min(project.workspace.root.glob("tables/results/*.parquet")))
    ran = project.cli("runs", "show", outcome["runs"][0]["id"])
    assert (ran.code, said in ran.err, "tables/results" in ran.err) == (3, True, True)
    assert "Restore it from a backup" in ran.err
    assert "a backup" in project.ok("sql", "select output from results", code=3)["error"]


def test_a_table_that_is_gone_is_named(project, outcome):
    shutil.rmtree(project.workspace.root / "tables/suites")
    ran = project.cli("compare", *(run["id"] for run in outcome["runs"]))
    assert (ran.code, "tables/suites is missing" in ran.err) == (3, True)


def test_deleted_pins_are_not_taken_for_none(project):
    project.run(cases(), recorded("out"), YES)
    project.ok("baseline", "pin")
    shutil.rmtree(project.workspace.root / "known-tables")  # as 0.1.0 left it
    project.run(cases(wrong=30), recorded("out"), YES)
    shutil.rmtree(project.workspace.root / "tables/baselines")
    for command in (["nightly", "suite.yaml"], ["baseline", "show"]):
        error = project.ok(*command, code=3)["error"]
        assert "tables/baselines is missing" in error
    Path(error.rpartition("delete ")[2].removesuffix(".")).unlink()
    assert project.ok("baseline", "show") == []


def test_a_damaged_ledger_is_named_and_its_mend_works(project, outcome):
    ledger = project.workspace.root / "ledger"
    (ledger / "ledger.db").write_bytes(b"garbage" * 1000)
    ran = project.cli("runs", "list")
    assert (ran.code, f"delete the folder {ledger}" in ran.err) == (3, True)
    shutil.rmtree(ledger)
    assert project.ok("result", outcome["id"])["verdict"] == "ship"


def test_a_path_that_delta_cannot_use_is_refused(project, monkeypatch):
    monkeypatch.setenv("SEATRIAL_HOME", str(project.folder / "a[x]"))
    ran = project.run(paired_rows(1, 0, 2), recorded("new"), [{"type": "score"}])
    assert (ran.code, 'holds "["' in ran.err, "SEATRIAL_HOME" in ran.err) == (3, True, True)


def test_a_read_only_workspace_is_read_and_not_touched(project, outcome, monkeypatch):
    def files():
        return {path: path.stat().st_mtime_ns for path in (root, *root.rglob("*"))}

    root, access = project.workspace.root, os.access
    shutil.rmtree(root / "reports")
    before, runs = files(), [run["id"] for run in outcome["runs"]]
    # Permissions do not bind root, as whom tests often run.
    monkeypatch.setattr(
        os, "access", lambda path, *more, **named: path != root and access(path, *more, **named)
    )
    monkeypatch.setenv("XDG_CACHE_HOME", str(project.folder / "cache"))
    assert len(project.ok("runs", "list")) == len(project.sql("select id from runs")) == 2
    assert project.sql("select * from labels") == []
    for command in (["wait", runs[0]], ["result", runs[0]], ["compare", *runs]):
        assert project.ok(*command)["verdict"] == "ship"
    project.ok("compare", *runs, "--html", "mine.html")
    assert not list(project.folder.glob("cache/**/*.html"))
    for command in (["report", outcome["id"]], ["dashboard"]):
        assert project.ok(*command)["report"].startswith(str(project.folder / "cache"))
    assert files() == before
    monkeypatch.setattr(os, "access", access)
    key = project.sql("select row_key from results")[0]["row_key"]
    project.ok("privacy", "delete", "--case", key, "--yes")
    assert not list(project.folder.glob("cache/**/*.html"))


def test_publishing_twice_at_once_leaves_no_file_that_deletion_must_wait_for(project, outcome):
    (stored,) = list_outcomes(project.workspace)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(publish, [project.workspace] * 4, [replace(stored, id="again")] * 4))
    assert len(list(project.workspace.root.glob("tables/outcomes/*.parquet"))) == 2


def test_lock_files_go_with_their_locks_and_old_ones_are_pruned(project):
    (folder := project.workspace.folder("ledger")).joinpath("old.lock").touch()
    with Ledger(project.workspace) as ledger, ledger.lock("held"):
        project.run(paired_rows(1, 0, 2), recorded("new"), [{"type": "score"}])
        project.ok("runs", "list")
        assert [path.name for path in folder.glob("*.lock")] == ["held.lock"]
    assert not list(folder.glob("*.lock"))


def test_a_lock_has_one_holder_though_its_file_comes_and_goes(project):
    inside = threading.Lock()

    def take_turns(_):
        with Ledger(project.workspace) as ledger:
            for _ in range(25):
                with ledger.lock("one", 60) as held:
                    assert held and inside.acquire(blocking=False)
                    ledger.prune_locks()
                    inside.release()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(take_turns, range(4)))
