"""Why it broke, from the command to every format, and after a deletion."""

import json
from pathlib import Path

import pytest

from seatrial.pipeline.publish import news_of
from seatrial.reports import markdown
from seatrial.reports.diff import changes
from seatrial.store.outcomes import list_outcomes
from support.assistant import in_process
from support.browser import Tab, chromium
from support.repository import branch_off

OLD, NEW = "You help customers. Answer in full.", "You help customers. Never give dates. ```"
TEAM = "<img src=x onerror=f()> ``` [a](b) @all"
CASES = [
    {
        "row_key": f"k{i:02}",
        "input": f"q{i:02}",
        "expected": "5 days",
        "team": TEAM * (i < 8) or "b",
    }
    for i in range(40)
]


def reply(seen):
    number = int(seen.prompt[1:])
    if seen.body["messages"][0]["content"] == OLD or number >= 14:
        return "In 5 days"
    return f"In {number + 6} days" if number < 8 else "Ask the zebrafinch desk\x1b[2J"


@pytest.fixture
def suite(project, serve):
    model = {"type": "chat", **serve(reply).chat()}
    targets = {
        "old": model | {"system": OLD},
        "new": model | {"system": NEW, "params": {"temperature": 0}},
    }
    return project.suite(CASES, targets, [{"type": "contains"}])


def test_every_format_leads_with_the_groups_and_the_diff(project, suite):
    ran = project.cli("run", suite, "--markdown", "comment.md")
    [outcome] = list_outcomes(project.workspace)
    [comparison] = outcome.comparisons
    assert [(len(group.cases), group.title[:30]) for group in comparison.failure_groups] == [
        (8, f'team is "{TEAM}"'[:30]),
        (6, 'The answer says "ask the zebra'),
    ]
    assert comparison.diff == (
        "system:", "  You help customers.", "- Answer in full.", "+ Never give dates.", "+ ```",
        "params.temperature:", "+ 0",
    )  # fmt: skip
    comment, page = Path("comment.md").read_text(), Path(outcome.report).read_text()
    for text, scorecard in ((ran.out, "rate (95%)"), (comment, "rate (95%)"), (page, ">Scorecard")):
        assert text.index("zebrafinch") < text.index("Never give dates") < text.index(scorecard)
        assert "\x1b" not in text
    assert f'````text\n8 cases: team is "{TEAM}"' in comment
    assert "<img" not in page
    told = (
        news_of(project.workspace, outcome),
        markdown.headline(outcome),
        markdown.findings(outcome),
    )
    assert not any(word in str(told) for word in ("zebrafinch", "onerror", "Never give"))

    shown = project.ok("runs", "show", "latest", "--broke")
    assert [result["row_key"] for result in shown["results"]] == [f"k{i:02}" for i in range(14)]
    assert "Why new broke 14 cases" in project.cli("runs", "show", "latest", "--broke").out
    with in_process() as assistant:
        [why] = assistant("get_eval_run", run="latest")["why_it_broke"]
        assert [group["count"] for group in why["failure_groups"]] == [8, 6]
        forecast = assistant("run_eval", suite="demo", broke=True, dry_run=True)["forecast"]
        assert forecast["cases"] == 14


@pytest.mark.slow
def test_a_deletion_blanks_titles_examples_and_tried_cases(project, suite):
    project.cli("run", suite)
    part = project.cli("run", suite, "--case", "k09").out
    assert part.startswith("Partial run: ")
    assert "k09: pass -> fail\n    input   q09\n    before  In 5 days\n    after   Ask the" in part
    keys = [word for i in range(8, 14) for word in ("--case", f"k{i:02}")]
    project.ok("privacy", "delete", *keys, "--dataset", "demo", "--yes")
    project.cli("compare", *(run["id"] for run in project.ok("runs", "list")[2:]))
    assert "zebrafinch" not in json.dumps(project.sql("select * from outcomes"))
    assert not [f for f in project.workspace.root.rglob("*.*") if b"zebrafinch" in f.read_bytes()]
    groups = list_outcomes(project.workspace)[-1].comparisons[0].failure_groups
    assert [(g.title, len(g.cases)) for g in groups] == [("deleted on request", n) for n in (8, 6)]


@pytest.mark.slow
def test_a_groups_count_leads_to_its_cases(project, suite):
    with chromium() as browser:
        tab = Tab(browser, project.ok("run", suite, code=5)["report"])
        tab.page.locator(".causes a.count").nth(1).click()
        tab.page.wait_for_selector("text=Showing 6 of 6")
        assert (tab.keys, tab.errors) == ([f"k{i:02}" for i in range(8, 14)], [])


@pytest.mark.slow
def test_a_matrix_is_summed_up_by_axis(project, serve):
    matrix = {"system": [OLD, NEW], "params.temperature": [0, 1]}
    targets = serve(reply).targets(matrix=matrix)
    ran = project.run(CASES[10:18], targets, [{"type": "contains"}], args=["--markdown", "c.md"])
    assert {c["baseline"] for c in ran.json["comparisons"]} == {"m/system=#1+temperature=0"}
    assert [(each["value"], each["runs"], each["pass_rate"]) for each in ran.json["axes"]] == [
        ("#1", 2, 1.0), ("#2", 2, 0.5), ("0", 2, 0.75), ("1", 2, 0.75),
    ]  # fmt: skip
    assert "| params.temperature | 1 | 2 | 75.0% |" in Path("c.md").read_text()


def test_a_diff_shows_no_key_and_no_folder():
    before = {"headers": {"X-Api-Key": "made-up-0123456789"}, "function": "/a/app.py:f"}
    after = {"headers": {"X-Api-Key": "{{ env.KEY }}"}, "function": "/b/c/app.py:f"}
    assert list(changes(before, after)) == ["headers: changed"]


@pytest.mark.slow
def test_against_a_commit_the_diff_has_the_prompt_that_code_reads(project):
    code = "def f(input): return (Path(__file__).parent / 'prompts/a.md').read_text()"
    project.write("app.py", f"from pathlib import Path\n{code}")
    project.write("prompts/a.md", "In 5 days")
    app = {"type": "python", "function": "app.py:f"}
    project.suite(
        CASES[:2], {"a": app, "b": app | {"depends_on": "prompts"}}, [{"type": "contains"}]
    )
    branch_off()
    project.write("prompts/a.md", "Soon")
    found = project.cli("run", "suite.yaml", "--baseline", "git:main", "--json").json
    diffs = [comparison["diff"] for comparison in found["comparisons"]]
    assert diffs == [["prompts/a.md:", "- In 5 days", "+ Soon"]] * 2
