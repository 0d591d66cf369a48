import json
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from seatrial.reports.html import cases
from support.browser import Tab, chromium
from support.hostile import ANSWERS, hostile_suite
from support.project import ROOT, paired_rows, questions, recorded
from support.server import grade

SCORE = [{"type": "score"}]


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def embedded(ran, name):
    text = Path(ran.json["report"]).read_text()
    return json.loads(re.search(f'id="{name}-data">(.*?)</script>', text, re.DOTALL)[1])


def test_from_the_verdict_to_one_case_by_keyboard(project, browser):
    ran = project.cli("run", ROOT / "examples/durations/suite.yaml", "--json")
    tab = Tab(browser, ran.json["report"])
    page = tab.page
    assert page.locator("h1").text_content() == ran.json["summary"]
    assert "not approval to roll out" in page.locator(".banner").inner_text()
    assert "margin -5" in page.locator(".banner svg").text_content()

    page.get_by_role("link", name="3 broke").press("Enter")
    expect(page.locator("#shown")).to_have_text("Showing 3 of 3.")
    assert tab.keys == ran.comparison["broke"]
    assert tab.show("fixed") == sorted(ran.comparison["fixed"])
    assert (len(tab.show("failed")), tab.show("errors")) == (ran.run["failed"], [])
    tab.show("all")
    page.get_by_label("slice").select_option("kind=decimal")
    assert len(tab.keys) == 8
    page.get_by_label("slice").select_option("")

    page.locator("#more").press("/")
    page.keyboard.type("WORKSHOP 130")
    assert tab.keys == ["distractor-01"]
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert [page.locator(mark).inner_text() for mark in ("del", "ins")] == ["10", "130"]
    assert "expected 10, got 130" in page.locator("dialog").inner_text()
    page.reload()  # the address holds the view
    expect(page.locator("#detail-title")).to_contain_text("distractor-01")
    page.keyboard.press("Escape")
    expect(page.locator("dialog")).to_be_hidden()
    assert tab.errors == [] and all(url.startswith("file:") for url in tab.requests)


def test_hostile_answers_stay_text(project, browser):
    tab = Tab(browser, project.cli("run", hostile_suite(project), "--json").json["report"])
    tab.page.locator("#grid button").first.click()
    seen = ""
    for _ in ANSWERS:
        seen += tab.page.locator("dialog").text_content()
        tab.page.keyboard.press("ArrowRight")
    assert all(ANSWERS[name] in seen for name in ("script", "fence", "formula"))
    assert "\\x1b[2J" in seen and "\x1b" not in seen
    assert tab.page.title() == "<i>a|b</i> · Seatrial"
    assert (tab.page.locator("img").count(), tab.errors, len(tab.requests)) == (0, [], 1)


def test_reasoning_tools_passages_and_costs_on_a_dark_phone(project, serve, browser):
    judge = serve(lambda seen: grade("fail" if "wrong" in seen.prompt else "pass", "it says so"))
    row = {
        "a": "right", "b": "right too", "c": "wrong", "usd": 0.002, "cheap": 0.0005, "s": 1.5,
        "calls": [{"tool": "refund", "arguments": {"order": 12345678901234567890}}],
        "found": [{"document": "policy.md", "text": "Refunds take five days."}],
    }  # fmt: skip
    shared = {"type": "recorded", "latency": "s", "tool_calls": "calls", "passages": "found"}
    targets = {n: shared | {"output": n, "cost": "cheap" if n == "c" else "usd"} for n in "abc"}
    checks = [{"type": "judge", "rubric": "Is it so?", "reference_free": True}]
    ran = project.run(questions(2, **row), targets, checks, judge=judge.chat())
    phone = {"viewport": {"width": 375, "height": 700}, "color_scheme": "dark"}
    tab = Tab(browser, ran.json["report"], **phone)
    page = tab.page
    assert {"Quality against cost", "Latency", "Criteria"} <= {
        *page.locator("h2").all_inner_texts()
    }
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(14, 17, 23)"
    assert tab.show("broke") == ["k00", "k01"]
    page.locator("#grid button").first.click()
    assert page.get_by_label("Right").input_value() == "2"  # the target that broke
    text = page.locator("dialog").inner_text()
    for shown in ("it says so", "1. refund", "12345678901234567890", "Refunds take five days."):
        assert shown in text
    page.get_by_label("Right").select_option("1")
    assert page.locator("ins").inner_text().strip() == "too"
    assert tab.errors == []


def test_a_diff_keeps_every_word_and_marks_the_fewest(project, browser):
    tab = Tab(
        browser, project.run(paired_rows(1, 1, 3), recorded("old", "new"), SCORE).json["report"]
    )
    sides = "([a, b]) => diffWords(a, b).map(([words, only]) => words.map((w, i) => [w, only[i]]))"
    for texts, changed in [
        (["a b c d", "a x c d e"], ["b", "x e"]),
        (["", "new"], ["", "new"]),
        (["今日は晴れ 😀", "今日は雨 😀"], ["晴れ", "雨"]),
    ]:
        found = tab.page.evaluate(sides, texts)
        assert ["".join(word for word, _ in side) for side in found] == texts
        assert ["".join(word for word, only in side if only) for side in found] == changed


def test_a_run_with_no_results_still_has_a_report(project, serve, browser):
    target = {"type": "chat", **serve(lambda seen: "hi").chat()}
    ran = project.run(questions(3), {"bot": target}, SCORE, args=["--max-calls", 0])
    tab = Tab(browser, ran.json["report"])
    assert (ran.code, tab.page.locator("#shown").inner_text()) == (6, "No case matches.")
    assert tab.errors == []


def test_broken_cases_come_first_and_the_rest_are_counted(project, monkeypatch):
    monkeypatch.setattr(cases, "MOST_BYTES", 60_000)
    rows = [
        {"row_key": f"k{i:03}", "old": "good" + "." * 2000, "new": word + "." * 2000}
        for i, word in enumerate(["good"] * 95 + ["bad"] * 5)
    ]
    ran = project.run(rows, recorded("old", "new"), [{"type": "contains", "text": "good"}])
    keys = embedded(ran, "case")["row_key"]
    assert keys[:5] == ran.comparison["broke"] and 10 < len(keys) < 15
    assert embedded(ran, "column") == [{}] * len(keys)  # recorded answers are embedded once
    assert f"Left out: {100 - len(keys)} passing." in Path(ran.json["report"]).read_text()


def test_one_huge_answer_is_cut_short(project):
    rows = [{"row_key": "k", "input": "q" * 10**6, "notes": "n" * 10**6, "out": "a" * 10**6}]
    ran = project.run(rows, recorded("out"), [{"type": "contains", "text": "a"}])
    assert embedded(ran, "result")["output"][0].endswith(cases.CUT)
    assert Path(ran.json["report"]).stat().st_size < 400_000


def test_the_dashboard_puts_trouble_first_and_links_each_verdict(project, browser):
    assert "No verdicts yet" in Path(project.cli("dashboard", "--json").json["report"]).read_text()
    for name, losses in [("shaky", 0), ("shaky", 30), ("<b>steady", 0)]:
        project.run(paired_rows(0, losses, 100), recorded("old", "new"), SCORE, name=name)
    tab = Tab(browser, project.cli("dashboard", "--json").json["report"])
    assert tab.page.locator(".title").all_text_contents() == ["shaky Don't ship", "<b>steady Ship"]
    trend = tab.page.locator(".standing").first.locator("circle")
    rates = [title.rpartition(", ")[2] for title in trend.all_text_contents()]
    assert rates == ["old at 100%", "old at 100%", "new at 100%", "new at 70.0%"]
    trend.last.click()
    expect(tab.page.locator("h1")).to_contain_text("new is 30.0 points worse")
    assert tab.errors == []
