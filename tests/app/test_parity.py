"""One suite, through every interface."""

import subprocess
import sys

import msgspec
import pytest

import seatrial
from support.assistant import over_stdio
from support.project import questions
from support.server import grade
from support.serving import serving

RESULTS = """select target, row_key, output, results.status, results.cost_usd
    from results join runs on id = run_id where trial_id = '{}' order by 1, 2"""
JUDGMENTS = """select target, row_key, criterion, judgments.status, score, reason, version
    from judgments join runs on id = run_id where trial_id = '{}' order by 1, 2, 3"""


def all_that_it_found(trial):
    outcome = msgspec.to_builtins(seatrial.wait(trial).outcome)
    frozen = ("graders", "target_fingerprint", "dataset_fingerprint", "metrics")
    figures = ("verdict", "gains", "losses", "unknown", "difference", "interval", "broke")
    return (
        outcome["summary"],
        [[run[key] for key in frozen] for run in outcome["runs"]],
        [[each[key] for key in figures] for each in outcome["comparisons"]],
        *(seatrial.sql(query.format(trial)).rows() for query in (RESULTS, JUDGMENTS)),
    )


@pytest.mark.slow
def test_cli_python_pytest_mcp_and_a_deployment_agree(project, serve):
    def reply(seen):
        if seen.body["model"] == "grader":
            return grade("fail" if "q07" in seen.prompt else "pass")
        return "yes"

    server = serve(reply)
    project.write("bot.py", "def answer(input):\n    return 'no' if input < 'q12' else 'yes'")
    targets = {
        "model": {"type": "chat", **server.chat(price={"input": 1, "output": 2})},
        "bot": {"type": "python", "function": "bot.py:answer"},
    }
    judge = {"type": "judge", "rubric": "Is polite.", "reference_free": True}
    checks = [{"type": "contains", "text": "yes"}, judge]
    suite = project.suite(questions(30), targets, checks, judge=server.chat(model="grader"))

    assert project.cli("run", suite).code == 5
    assert seatrial.run(suite).verdict == "dont_ship"
    plugin = [sys.executable, "-m", "pytest", "-p", "seatrial.app.pytest_plugin", suite]
    assert "Don't ship" in subprocess.run(plugin, capture_output=True, text=True).stdout
    with over_stdio() as assistant:
        assert (
            assistant.finished(assistant("run_eval", suite="demo")["id"])["verdict"] == "dont_ship"
        )
    with serving(project.folder) as served:
        assert served.api.finish(served.api.start("compare", suite=suite))["name"] == "Don't ship"

    first, *others = map(all_that_it_found, seatrial.sql("select id from outcomes")["id"])
    assert others == [first] * 4
    assert (first[2][0][2], len(first[3]), len(first[4])) == (11, 60, 120)
