import os
import pty
import subprocess
from contextlib import suppress

import pytest

from support.project import COMMAND, paired_rows, recorded

SCORE = [{"type": "score"}]


def test_init_writes_a_suite_that_ships_and_overwrites_nothing(project):
    assert project.cli("init").code == 0
    [suite] = project.folder.glob("*.yaml")
    assert project.cli("run", suite).code == 0
    suite.write_text("mine")
    assert (project.cli("init").code, suite.read_text()) == (4, "mine")


def test_runs_can_be_read_down_to_one_case(project):
    run_id = project.run(paired_rows(0, 1, 30), recorded("old", "new"), SCORE).run["id"]
    assert [run["target"] for run in project.cli("runs", "list", "--json").json] == ["old", "new"]
    assert run_id in project.cli("runs", "list").out
    detail = project.cli("runs", "show", run_id, "--json").json
    assert (detail["results"][0]["row_key"], len(detail["results"])) == ("k0000", 20)
    assert "fail  score: 0 is below 0.5" in project.cli("runs", "show", run_id, "k0000").out


@pytest.mark.parametrize(
    "args",
    [
        ["run"],
        ["run", "none.yaml"],
        ["nope"],
        ["runs", "show", "x"],
        ["runs", "list", "--limit", "x"],
    ],
)
def test_bad_commands_exit_2_with_json(project, args):
    ran = project.cli(*args, "--json")
    assert (ran.code, ran.json["error"]) == (2, ran.err.strip())


def test_model_text_cannot_drive_the_terminal(project):
    cases = [{"row_key": "k", "out": "\x1b[2J[bold]x"}]
    run_id = project.run(cases, recorded("out"), [{"type": "equals", "text": "y"}]).run["id"]
    shown = project.cli("runs", "show", run_id, "k").out
    assert "\x1b" not in shown and "\\x1b[2J[bold]x" in shown


def test_a_terminal_shows_progress_and_each_failure(project):
    suite = project.suite(paired_rows(0, 1, 30), recorded("old", "new"), SCORE)
    reader, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(
        [*COMMAND, "run", suite], stdout=terminal, stderr=terminal, env=environment
    ):
        os.close(terminal)
        screen = b""
        with suppress(OSError):
            while chunk := os.read(reader, 4096):
                screen += chunk
    assert b"fail new k0000: score" in screen
    assert b"60 / 60  59 passed  1 failed  0 errors  cost unknown" in screen


def test_a_recorded_run_imports_nothing_slow(project):
    suite = project.suite(paired_rows(0, 0, 5), recorded("old", "new"), SCORE)
    script = (
        f"import sys; from seatrial.app.cli import main; main(['run', '{suite}']);"
        "print({'litellm', 'prefect', 'scipy', 'psycopg', 'onnxruntime'} & set(sys.modules))"
    )
    assert project.python(script).endswith("set()\n")


def test_an_unknown_option_points_to_its_commands_help(project):
    refused = project.cli("runs", "list", "--newest")
    assert (refused.code, "See: seatrial runs list --help" in refused.err) == (2, True)
