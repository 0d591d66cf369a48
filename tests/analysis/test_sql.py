import pytest

from seatrial.analysis.sql import VIEWS
from support.project import paired_rows, recorded


def test_every_table_can_be_queried(project):
    project.run(paired_rows(2, 1, 5), recorded("old", "new"), [{"type": "score"}])
    sizes = {"cases": 5, "suites": 1, "runs": 2, "results": 10, "judgments": 10, "comparisons": 1}
    found = {name: len(project.sql(f"select * from {name}")) for name in VIEWS}
    assert found == dict.fromkeys(VIEWS, 0) | sizes | {"outcomes": 1}
    assert project.sql("select gains, losses from comparisons") == [{"gains": 2, "losses": 1}]
    assert project.sql("select sum(cost_usd) as usd from results") == [{"usd": None}]


@pytest.mark.parametrize(
    "query",
    [
        "delete from results",
        "copy (select 1) to 'leak.csv'",
        "select 1; copy (select 1) to 'leak.csv'",
        "/* select */ copy (select 1) to 'leak.csv'",
        "with x as (select * from runs) insert into stored_runs select * from x",
        "select nothing from nowhere",
    ],
)
def test_sql_is_read_only(project, query):
    project.run(paired_rows(0, 0, 1), recorded("old"), [{"type": "score"}])
    assert project.cli("sql", query).code == 2
    assert [len(project.sql(f"select * from {name}")) for name in ("results", "runs")] == [1, 1]
    assert not (project.folder / "leak.csv").exists()
