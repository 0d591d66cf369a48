import csv
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from seatrial.core.util.text import printable
from seatrial.reports.markdown import escaped, fenced
from support.hostile import ANSWERS, hostile_suite
from support.project import paired_rows, recorded

FILES = ["--junit", "out/j.xml", "--markdown", "out/m.md", "--csv", "out/r.csv"]
MARKUP = st.text("`~<>![]()*_#&|\\\n\r -:a\x1b", max_size=40)


def rows():
    with Path("out/r.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_every_format_agrees_with_the_verdict(project):
    cases = paired_rows(2, 30, 100)
    cases[-1]["new"] = ""
    args = [*FILES, "--html", "out/r.html"]
    ran = project.run(cases, recorded("old", "new"), [{"type": "score"}], args=args)
    assert (ran.code, ran.counts) == (5, (69, 30, 1))

    root = ElementTree.parse("out/j.xml").getroot()
    for group in (root, *root):
        found = [len(group.findall(f".//{kind}")) for kind in ("testcase", "failure", "error")]
        assert found == [int(group.get(total)) for total in ("tests", "failures", "errors")]
    assert root.find("*/testcase[@name='verdict']/failure").get("message") == ran.json["summary"]
    assert (root[1].get("name"), root[1].get("failures")) == ("demo.new", "30")

    text = Path("out/m.md").read_text()
    assert text.startswith("## ❌ Don't ship: demo") and "30 cases broke (the first 10)" in text
    assert "| new | 69 / 100 | 1 |" in text

    changes = [row["change"] for row in rows() if row["target"] == "new"]
    assert (len(rows()), changes.count("broke"), changes.count("fixed")) == (200, 30, 2)
    [error] = [row for row in rows() if row["status"] == "error"]
    assert (error["score:score"], error["cost_usd"]) == ("", "")  # unknown is not zero
    assert Path("out/r.html").read_bytes() == Path(ran.json["report"]).read_bytes()


def test_hostile_answers_stay_text(project):
    ran = project.cli("run", hostile_suite(project), *FILES)
    shown = project.cli("runs", "show", project.sql("select max(id) id from runs")[0]["id"])
    assert ran.code in {5, 6} and "\x1b" not in ran.out + ran.err + shown.out

    root = ElementTree.parse("out/j.xml").getroot()
    assert ANSWERS["script"] in root.find("*/testcase[@name='<b>script']/failure").text

    html = MarkdownIt("commonmark").enable("table").render(Path("out/m.md").read_text())
    assert not any(mark in html for mark in ("<img", "<script", "<b>", "<i>", "<h1", "\x1b"))
    assert (html.count("<pre>"), html.count("</details>")) == (len(ANSWERS) + 1, 1)  # and why

    answers = {row["row_key"]: row for row in rows() if row["target"] == "new"}
    assert answers["<b>formula"]["output"] == answers["<b>formula"]["input"] == "'=1+1"
    assert answers["<b>fence"]["output"] == ANSWERS["fence"]
    assert "\x1b" not in Path("out/r.csv").read_text()


@given(MARKUP)
def test_no_text_leaves_its_fence_or_its_line(text):
    [block] = MarkdownIt().parse(fenced(text))
    assert (block.type, block.content) == ("fence", printable(text) + "\n")
    [line] = MarkdownIt().parseInline(escaped(text))
    assert {child.type for child in line.children} <= {"text"}


def test_need_more_data_is_never_green_in_junit(project):
    ran = project.run(paired_rows(0, 0, 5), recorded("old", "new"), [{"type": "score"}], args=FILES)
    assert (ran.code, ElementTree.parse("out/j.xml").getroot().get("errors")) == (6, "2")


@pytest.mark.parametrize(
    "args", [["--csv", "."], ["--junit", "suite.yaml/j.xml"], ["--csv", "a", "--junit", "a"]]
)
def test_a_wrong_path_is_refused_before_the_run(project, args):
    ran = project.run(paired_rows(0, 0, 5), recorded("old", "new"), [{"type": "score"}], args=args)
    assert (ran.code, project.sql("select id from runs")) == (2, [])


def test_a_stored_verdict_is_written_again(project):
    assert project.cli("report").code == 2
    ran = project.run(paired_rows(0, 0, 5), recorded("old", "new"), [{"type": "score"}])
    report = Path(ran.json["report"])
    for reference in ([], ["demo"], [ran.json["id"]], [ran.run["id"]]):
        report.unlink()
        assert project.cli("report", *reference, "--csv", "out/r.csv").code == 0
        assert report.exists() and len(rows()) == 10
