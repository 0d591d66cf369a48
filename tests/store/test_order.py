"""Order comes from the log, whatever the clock said."""

import shutil
from datetime import datetime, timedelta

import pytest
from msgspec.structs import replace

from seatrial.core.run import RunStatus
from seatrial.pipeline.compare import compare
from seatrial.pipeline.freeze import new_trial
from seatrial.store import baselines, runs
from support.baselines import YES, cases, pins
from support.project import ROOT, recorded


class Ahead(datetime):
    @classmethod
    def now(cls, tz=None):
        return datetime.now(tz) + timedelta(days=1)


@pytest.mark.parametrize("old", [False, True])
def test_what_was_written_a_day_ahead_does_not_outlast_what_came_later(project, old):
    if old:
        shutil.copytree(ROOT / "tests/fixtures/format-1", project.workspace.root)
    with pytest.MonkeyPatch.context() as clock:
        for module in (baselines, runs, new_trial, compare):
            clock.setattr(module, "datetime", Ahead)
        first = project.run(cases(), recorded("out"), YES).run["id"]
        project.ok("baseline", "pin")
        [killed] = runs.list_runs(project.workspace, id=first)
        runs.save_runs(project.workspace, [replace(killed, status=RunStatus.RUNNING)])
    runs.save_runs(project.workspace, [killed])
    later = project.run(cases(n=81), recorded("out"), YES).json
    project.ok("baseline", "pin")
    assert pins(project)["out"]["id"] == later["runs"][0]["id"]
    assert later["id"] in project.ok("report")["report"]
    assert [run["status"] for run in project.ok("runs", "list")[:2]] == ["complete"] * 2
    assert project.sql(f"select status from runs where id = '{first}'") == [{"status": "complete"}]
