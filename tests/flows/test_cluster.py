import asyncio
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import mkdtemp
from types import SimpleNamespace

import pytest
from pyarrow import fs

from seatrial.core.workspace import Workspace
from seatrial.retrieval.server.private import private_postgres
from support.cluster import dask_scheduler, dask_worker, s3_server
from support.processes import wait_until
from support.project import questions
from support.server import grade
from support.stored import files_holding, postgres_tables_holding

pytestmark = pytest.mark.cluster

CHECK = [{"type": "regex", "pattern": "[^7]$"}]
RESULTS = "select row_key, results.status, output from results join runs on id = run_id"


@pytest.fixture(scope="module")
def services(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    with ExitStack() as stack:
        shared = stack.enter_context(s3_server(folder / "s3"))
        (folder / "postgres").mkdir()
        shared["SEATRIAL_DATABASE_URL"] = stack.enter_context(private_postgres(folder / "postgres"))
        address = stack.enter_context(dask_scheduler(folder / "scheduler"))
        # Each worker sends its own name as the model's key, which shows who made a call.
        workers = {
            name: stack.enter_context(dask_worker(address, folder / name, WHO=name, **shared))
            for name in ("a", "b")
        }
        yield SimpleNamespace(environment=shared | {"SEATRIAL_DASK": address}, workers=workers)


@pytest.fixture
def model(serve, services, prefect_api, monkeypatch, tmp_path):
    async def reply(seen):
        await asyncio.sleep(0.1)
        return seen.prompt

    own = {"SEATRIAL_HOME": f"s3://evals/{tmp_path.name}", "XDG_CACHE_HOME": str(tmp_path)}
    for name, value in (services.environment | own | {"WHO": "coordinator"}).items():
        monkeypatch.setenv(name, value)
    return serve(reply)


def suite(project, model, cases):
    target = model.targets(api_key_env="WHO")
    return project.suite(questions(cases), target, CHECK, settings={"concurrency": 4})


def callers(model):
    return {seen.headers["Authorization"].split()[1] for seen in model.seen}


def test_caps_hold_and_the_results_equal_a_local_runs(project, model, monkeypatch):
    capped = project.process("run", suite(project, model, 120), "--max-calls", 50, "--json")
    assert (capped.code, capped.run["status"], len(model.seen)) == (6, "capped", 50), capped.err
    finished = project.process("resume", capped.run["id"], "--max-calls", 120, "--json")
    assert (finished.counts, len(model.seen), callers(model)) == ((108, 12, 0), 120, {"a", "b"})
    remote = project.sql(f"{RESULTS} order by 1")
    assert not list(project.folder.rglob("*.parquet"))

    for name in ("SEATRIAL_HOME", "PREFECT_API_URL", "SEATRIAL_DASK"):
        monkeypatch.delenv(name)
    assert project.cli("run", suite(project, model, 120)).code == 5
    assert project.sql(f"{RESULTS} order by 1") == remote


def test_cancelling_stops_every_worker(project, model):
    with project.started("run", suite(project, model, 2000)) as child:
        wait_until(lambda: callers(model) == {"a", "b"}, 120)
        [run] = project.cli("runs", "list", "--json").json
        asked_at = time.time()
        project.cli("cancel", run["id"])
    ended = project.cli("result", run["id"], "--json")
    assert (child.returncode, ended.run["status"]) == (6, "cancelled")
    assert sum(ended.counts) == len(model.seen) < 2000
    assert model.seen[-1].at < asked_at + 5


def test_a_deleted_case_goes_from_every_object_and_table(project, model, serve, services, tmp_path):
    secret, workspace, shared = "Zq7hunter", Workspace.current(), services.environment
    store = fs.S3FileSystem(
        endpoint_override=shared["AWS_ENDPOINT_URL"], region=shared["AWS_REGION"]
    )

    def places():
        copy = mkdtemp(dir=tmp_path)
        fs.copy_files(workspace.home.removeprefix("s3://"), copy, source_filesystem=store)
        files = files_holding(Path(copy), secret) | files_holding(workspace.root, secret)
        return files | postgres_tables_holding(shared["SEATRIAL_DATABASE_URL"], secret)

    judge = {"type": "judge", **serve(lambda seen: grade("fail", seen.prompt)).chat(controls=False)}
    cases = questions(2, expected="e")
    cases[0]["input"] = secret
    ran = project.process("run", project.suite(cases, model.targets(), [judge]), "--json")
    assert places() >= {
        "tables/cases",
        "tables/results",
        "grades",
        f"reports/{ran.json['id']}.html",
    }

    deleted = project.process("privacy", "delete", "--case", "k00", "--yes", "--json")
    assert (deleted.code, deleted.json["notes"], places()) == (0, [], set())
    rows = [tuple(row.values()) for row in project.sql(f"{RESULTS} order by 1")]
    assert rows == [("k00", "fail", None), ("k01", "fail", "q01")]


def test_a_killed_worker_loses_no_result(project, model, services):
    with project.started("run", suite(project, model, 300)) as child:
        wait_until(lambda: len(model.seen) > 60 and callers(model) == {"a", "b"}, 120)
        services.workers["a"].kill()
    rows = project.sql(RESULTS)
    assert (child.returncode, len(rows), len({row["row_key"] for row in rows})) == (5, 300, 300)
    assert 300 <= len(model.seen) <= 304
