"""Verdicts in Delta."""

from seatrial.core.workspace import Workspace
from seatrial.store.outcomes import last_of_each_suite
from support.project import recorded


def test_each_suite_gives_its_newest_verdicts(project):
    def verdict(suite):
        check = {"type": "contains", "text": "x"}
        return project.run([{"row_key": "k", "a": "x"}], recorded("a"), [check], name=suite).json

    ids = [verdict(suite)["id"] for suite in ("rare", "busy", "busy", "busy")]
    shown = last_of_each_suite(Workspace.current(), 2)
    assert [outcome.id for outcome in shown] == [ids[3], ids[2], ids[0]]
