import shutil

import pytest
from playwright.sync_api import expect

from support.browser import chromium
from support.project import ROOT, recorded


def test_the_example_does_not_ship_a_lost_class(project):
    shutil.copytree(ROOT / "examples/triage", "triage")
    ran = project.cli("run", "triage/suite.yaml", "--json")
    assert ran.comparison["interval"][0] > 0
    assert [each["condition"] for each in ran.json["withheld"]] == ["collapsed_slice"]


@pytest.mark.slow
def test_each_cell_of_a_matrix_leads_to_its_cases(project):
    odd = "<b>x&y</b>"
    answers = [(odd, odd)] * 3 + [(odd, "plain")] * 2 + [("plain", "?"), ("plain", None)]
    cases = [
        {"row_key": f"k{i}", "expected": truth, "old": truth, "new": new}
        for i, (truth, new) in enumerate(answers)
    ]
    project.run(cases, recorded("old", "new"), [{"type": "label"}])
    [report] = project.folder.glob(".seatrial/reports/*.html")
    with chromium() as browser:
        page = browser.new_page()
        page.goto(report.as_uri())
        cells = page.locator("a.cell")
        expect(cells).to_have_text(["5", "2", "3", "2", "2"])
        for place, keys in ((2, "012"), (3, "34"), (4, "56")):
            cells.nth(place).click()
            expect(page.locator("#grid tbody th button")).to_have_text([f"k{n}" for n in keys])
        page.locator("#choices button").click()
        expect(page.locator("#grid tbody tr")).to_have_count(7)
