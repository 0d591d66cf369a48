import os
import subprocess
import sys

import pytest

from support.project import paired_rows, recorded

PYTEST = [sys.executable, "-m", "pytest", "-p", "seatrial.app.pytest_plugin", "-rA"]


def run_pytest(*args):
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "COLUMNS": "200"}
    done = subprocess.run([*PYTEST, *args], capture_output=True, text=True, env=environment)
    return done.returncode, done.stdout + done.stderr


@pytest.fixture
def suites(project):
    for name, rows in {
        "test_ships": paired_rows(0, 0, 200),
        "test_breaks": paired_rows(0, 30, 100),
        "test_unsure": paired_rows(0, 1, 10),
        "unasked": paired_rows(0, 0, 200),
    }.items():
        rows = [row | {"input": f"question {row['row_key']}"} for row in rows]
        project.suite(rows, recorded("old", "new"), [{"type": "score"}], file=f"{name}.yaml")
    project.write("test_other_tool.yaml", "name: a\ncases: [{inputs: 1}]\nevaluators: []")


def test_each_verdict_has_its_own_ending(project, suites):
    project.write("test_typo.yaml", "name: a\ncases: a.csv\ntargets: {a: {type: chatt}}")
    code, out = run_pytest("--junitxml=junit.xml")
    assert (code, "3 failed, 1 passed" in out, "Traceback" in out) == (1, True, False), out
    assert "FAILED test_breaks.yaml::verdict - Failed: Don't ship: new is 30.0 points worse" in out
    assert "k0009 (new): fail\n  input:    question k0009\n  answer:   0" in out
    assert "... and 20 more: seatrial runs show" in out
    assert "FAILED test_unsure.yaml::verdict - Failed: Need more data" in out
    assert "more cases would settle it" in out
    assert 'test_typo.yaml, line 3: unknown target type "chatt"' in out
    assert "test_ships.yaml::verdict: Ship: new scores the same as old" in out
    assert 'name="seatrial_verdict" value="dont_ship"' in (project.folder / "junit.xml").read_text()


@pytest.mark.parametrize(
    ("args", "ending"),
    [
        (["-o", "seatrial_need_more_data=skip"], "1 failed, 1 skipped"),
        (["--seatrial-need-more-data=xfail"], "1 failed, 1 xfailed"),
        (["--seatrial-need-more-data=warn"], "1 failed, 1 passed, 1 warning"),
    ],
)
def test_need_more_data_can_be_let_through_and_dont_ship_cannot(suites, args, ending):
    assert ending in run_pytest("test_unsure.yaml", "test_breaks.yaml", *args)[1]


@pytest.mark.parametrize(
    ("args", "count"),
    [([], 3), (["--seatrial"], 4), (["unasked.yaml"], 1), (["-o", "seatrial_suites=un*"], 1)],
)
def test_a_suite_is_collected_only_where_it_is_asked_for(suites, args, count):
    assert run_pytest("--collect-only", "-q", *args)[1].count("::verdict") == count


def test_an_unrelated_session_imports_and_writes_nothing(project):
    project.write("docker-compose.yaml", "services: {}")
    project.write("test_data.yaml", "a: 1")
    test = """
        import sys
        def test_quiet():
            assert not {"pydantic", "polars", "yaml", "rich"} & sys.modules.keys()
    """
    project.write("test_plain.py", test)
    code, out = run_pytest()
    assert (code, "1 passed" in out, "= seatrial =" in out) == (0, True, False), out
    assert not project.workspace.root.exists()


def test_a_suite_leaves_other_tests_their_own_modules(project):
    project.write("bot.py", "import helper\ndef answer(input):\n    return helper.WORD")
    project.write("helper.py", "WORD = 'yes'")
    target = {"type": "python", "function": "bot.py:answer"}
    project.suite(
        [{"input": "q", "expected": "yes"}],
        {"bot": target},
        [{"type": "equals"}],
        file="test_a.yaml",
    )
    project.write(
        "test_b.py",
        "import sys, helper\ndef test_same():\n    assert sys.modules['helper'] is helper",
    )
    assert "2 passed" in run_pytest()[1]
