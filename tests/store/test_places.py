"""A workspace works wherever its project is moved or copied."""

import shutil

import pytest

from seatrial.store.places import PLACES
from support.project import questions

CHECK = [{"type": "python", "function": "check.py:ok"}]


@pytest.fixture
def go(project, monkeypatch):
    def go(folder):
        monkeypatch.chdir(project.folder / folder)
        monkeypatch.setenv("SEATRIAL_HOME", str(project.folder / folder / ".seatrial"))

    project.write("a/check.py", "def ok(output): return output.startswith('ok')\n")
    go("a")
    return go


@pytest.mark.parametrize("is_recorded", [True, False])
def test_a_copy_reads_its_own_files(project, go, is_recorded):
    rows = questions(3, output="ok, but rude")
    project.suite(rows, {"app": {"type": "recorded"}}, CHECK, file="a/suite.yaml")
    shutil.move(project.folder / "suite.jsonl", project.folder / "a")
    first = project.ok("run", "suite.yaml")["id"]
    project.ok("suites", "push", "suite.yaml")
    if not is_recorded:
        (project.folder / "a/.seatrial" / PLACES).unlink()
    shutil.copytree(project.folder / "a", project.folder / "b")
    project.write("b/check.py", "def ok(output): return output == 'ok'\n")
    go("b")
    assert [project.cli(*c).code for c in (("regrade", first), ("run", "demo"))] == [5, 5]
    assert project.ok("result", first)["report"].startswith(str(project.folder / "b"))


@pytest.mark.parametrize("moves", ["project", "workspace"])
def test_a_moved_run_resumes(project, go, serve, monkeypatch, moves):
    server = serve(lambda seen: "ok")
    project.suite({"rows": questions(6)}, server.targets(), CHECK, file="a/suite.yaml")
    capped = project.ok("run", "suite.yaml", "--max-calls", 2, code=6)["id"]
    if moves == "project":
        (project.folder / "a").rename(project.folder / "c")
    else:
        shutil.move(project.folder / "a/.seatrial", project.folder / "c/.seatrial")
    go("c")
    assert (project.cli("resume", capped, "--max-calls", 6).code, len(server.seen)) == (0, 6)
