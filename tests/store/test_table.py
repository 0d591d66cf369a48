import os
import random
import time
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest
from deltalake import DeltaTable

from seatrial.core.case import Case
from seatrial.datasets.revisions import CASES, freeze_cases, load_dataset
from seatrial.pipeline.compare.compare import conclude_trial
from seatrial.pipeline.compare.totals import with_totals
from seatrial.pipeline.execute import dispatch
from seatrial.store.results import RESULTS
from seatrial.store.runs import RUNS, list_runs
from seatrial.store.table import Table
from support.project import paired_rows, recorded


def test_revisions_keep_their_content_and_types(project):
    first = [Case("007", {"a": 1}, "1.10"), Case("7", '{"a":1}', 0, columns={"tags": ["x"]})]
    assert freeze_cases(project.workspace, "d", first).revision == 1
    assert freeze_cases(project.workspace, "d", first).revision == 1
    assert freeze_cases(project.workspace, "d", first[:1]).revision == 2
    assert load_dataset(project.workspace, "d", 1).cases == first


def test_racing_writers_make_one_revision(project):
    with ThreadPoolExecutor(6) as pool:
        frozen = pool.map(lambda _: freeze_cases(project.workspace, "d", [Case("k")]), range(6))
    assert {dataset.revision for dataset in frozen} == {1}
    assert project.sql("select count(*) as n from cases") == [{"n": 1}]


@pytest.mark.slow
def test_old_revisions_and_runs_open_after_a_year_and_200_commits(project):
    run_id = project.run(paired_rows(2, 1, 5), recorded("old", "new"), [{"type": "score"}]).run[
        "id"
    ]
    tables = {table: table.open(project.workspace).version() for table in (CASES, RESULTS, RUNS)}
    a_year_ago = time.time() - 366 * 86400
    for path in (project.workspace.root / "tables").rglob("*"):
        os.utime(path, (a_year_ago, a_year_ago))
    for table, version in tables.items():
        for _ in range(200):
            table.append(project.workspace, [dict.fromkeys(table.keys[:1], "filler")])
        assert DeltaTable(table.location(project.workspace), version=version).file_uris()
    assert len(load_dataset(project.workspace, "demo.cases", 1).cases) == 5
    assert len(project.cli("runs", "show", run_id, "--json").json["results"]) == 5


def test_a_large_run_is_stored_in_batches(project, monkeypatch):
    monkeypatch.setattr(dispatch, "MOST_BYTES", 1_000_000)
    cases = [{"row_key": str(i), "old": "x" * 500, "new": "x" * 500} for i in range(5000)]
    ran = project.run(cases, recorded("old", "new"), [{"type": "contains", "text": "x"}])
    files = RESULTS.open(project.workspace).file_uris()
    assert len(files) >= 3
    runs = with_totals(project.workspace, list_runs(project.workspace))
    assert [run.passed for run in runs] == [5000, 5000]
    assert conclude_trial(project.workspace, ran.json["id"]).verdict == "ship"


def test_a_scan_finds_each_key_among_many_files(project):
    """A file's statistics cut a long key short."""
    rng, table = random.Random(0), Table("keyed", {"key": pl.String, "n": pl.Int64}, ("key", "n"))
    stems = ["", "a", "é", "\U0010ffff" * 40, "z" * 31, "z" * 64, "日本" * 50, "\x7f" * 70]
    rows = [{"key": s + end, "n": rng.randint(-9, 9)} for s in stems for end in ("", "b", "\uffff")]
    rng.shuffle(rows)
    for start in range(0, len(rows), 2):
        table.append(project.workspace, rows[start : start + 2])
    for row in rows:
        assert table.scan(project.workspace, **row).collect().to_dicts() == [row]
    keys = [row["key"] for row in rows[::5]]
    assert sorted(table.scan(project.workspace, key=keys).collect()["key"]) == sorted(keys)
