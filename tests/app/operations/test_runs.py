import re

from support.project import paired_rows, recorded

SCORE = [{"type": "score"}]


def listed(project):
    """The status and the passes of each run."""
    rows = (re.split(r"  +", row.strip()) for row in project.cli("runs", "list").out.splitlines())
    return {row[0]: row[4:6] for row in rows}


def test_a_regraded_copy_is_marked(project):
    first = project.run(paired_rows(0, 0, 5), recorded("old"), SCORE).run["id"]
    again = project.cli("regrade", first, "--json").run["id"]
    assert [listed(project)[run][0] for run in (first, again)] == ["complete", "complete, regraded"]


def test_cases_that_were_not_needed_do_not_read_as_failures(project):
    project.write("bot.py", "def old(input): return 'yes'\ndef new(input): return 'no'\n")
    targets = {name: {"type": "python", "function": f"bot.py:{name}"} for name in ("old", "new")}
    rows = [{"input": f"q{number}", "expected": "yes"} for number in range(400)]
    project.run(rows, targets, [{"type": "equals"}], args=["--early-stop"])
    old = project.ok("runs", "list")[0]
    asked = old["passed"]
    assert listed(project)[old["id"]] == [
        f"stopped early, {400 - asked} not run",
        f"{asked} / {asked}",
    ]
    assert "on purpose" in project.cli("runs", "list").out
