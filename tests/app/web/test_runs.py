"""A run's pages, in Chromium."""

import asyncio
import re
import threading
import time

import pytest
from playwright.sync_api import expect

from seatrial.clients.calls import STOP_POLL_S
from seatrial.store.ledger.ledger import Ledger
from seatrial.store.runs import list_runs
from support.browser import Tab
from support.console import TOKEN, check_accessible, local_console
from support.processes import wait_until
from support.project import paired_rows, questions, recorded
from support.server import failure, free_port

pytestmark = pytest.mark.slow
HOSTILE = "<img src=x onerror=alert(1)>"


def press(page, name):
    page.get_by_role("button", name=name).click()


def test_a_run_is_followed_through_a_restart_cancelled_resumed_and_retried(browser, project, serve):
    go_on, mended = threading.Event(), threading.Event()

    async def reply(seen):
        while len(model.seen) > 4 and not go_on.is_set():
            await asyncio.sleep(0.02)
        return HOSTILE if mended.is_set() or len(model.seen) != 8 else failure(400)

    model, port = serve(reply), free_port()
    cases, settings = questions(10, expected="yes"), {"concurrency": 1}
    project.suite(cases, model.targets(), [{"type": "equals"}], settings=settings)
    with local_console(project.workspace, port) as address:
        tab = Tab(browser, f"{address}/suites/demo/run?token={TOKEN}")
        page = tab.page
        page.get_by_label("Call cap").fill("many")
        press(page, "Estimate")
        expect(page.get_by_role("alert")).to_contain_text("many")
        page.get_by_label("Call cap").fill("")
        press(page, "Estimate")
        expect(page.get_by_role("heading", name="10 calls for 10 cases")).to_be_visible()
        page.get_by_label("Repeats").fill("2")
        press(page, "Start the run")  # which is now another run than the one estimated
        expect(page.get_by_role("heading", name="20 calls for 10 cases")).to_be_visible()
        page.get_by_label("Repeats").fill("")
        press(page, "Estimate again")
        expect(page.get_by_role("heading", name="10 calls for 10 cases")).to_be_visible()
        assert not model.seen
        page.get_by_role("button", name="Start the run").dblclick()
        expect(page.get_by_text("4 of 10 answers")).to_be_visible()
        page.go_back()
        press(page, "Start the run")
        expect(page.get_by_role("row").filter(has_text=HOSTILE)).to_have_count(4)
        expect(page.get_by_role("link", name=re.compile(r"^q0\d$"))).to_have_count(4)
        check_accessible(page)
    expect(page.locator("body")).to_have_class("offline")
    with local_console(project.workspace, port):
        expect(page.locator("body")).not_to_have_class("offline")
        [run] = list_runs(project.workspace)
        page.get_by_role("button", name="Cancel").click(no_wait_after=True)
        with Ledger(project.workspace) as ledger:
            wait_until(lambda: ledger.entry(run.trial_id).stop)
            time.sleep(STOP_POLL_S)  # or the last five calls end before the run looks again
            go_on.set()
            press(page, "Resume")
            expect(page.get_by_role("button", name="Retry errors")).to_be_visible()
            assert HOSTILE not in ledger.entry(run.trial_id).progress
        mended.set()
        press(page, "Retry errors")
        page.wait_for_url(lambda url: run.trial_id not in url)
        expect(page.get_by_role("link", name="Open the report")).to_be_visible()
    assert len(model.seen) == 11 and list_runs(project.workspace)[0].errors == 0
    page.close()


def test_from_home_to_a_case_a_pin_and_a_comparison_by_keyboard(tab, project):
    def enter(role, name):
        """Tab until it has the focus."""
        wanted = page.get_by_role(role, name=name).first
        expect(wanted).to_be_visible()
        for _ in range(60):
            page.keyboard.press("Tab")
            if wanted.evaluate("element => element === document.activeElement"):
                return page.keyboard.press("Enter")
        raise AssertionError(f"Tab does not reach {name}")

    page = tab.page
    check_accessible(page)
    for losses in (0, 30):
        rows = paired_rows(0, losses, 100)
        project.run(rows, recorded("old", "new"), [{"type": "score"}], name=HOSTILE)
    page.reload()
    check_accessible(page)
    enter("link", HOSTILE)
    expect(page.get_by_role("heading", name="History")).to_be_visible()
    check_accessible(page)
    enter("link", "Last run")
    enter("button", "Pin as baseline")
    expect(page.get_by_role("alert")).to_contain_text('"Pin anyway"')
    check_accessible(page)
    enter("link", "Open the report")
    page.locator("#grid tbody th button").first.press("Enter")
    page.get_by_role("dialog").get_by_role("link", name="History").press("Enter")
    expect(page.locator("tbody .badge")).to_have_text(["Pass", "Fail", "Pass", "Pass"])
    check_accessible(page)
    page.locator("tbody a").last.press("Enter")
    enter("button", "Pin as baseline")
    expect(page.get_by_role("status")).to_have_text("Pinned.")
    enter("link", "Compare two runs")
    expect(page.get_by_label("Candidate")).to_be_visible()
    check_accessible(page)
    enter("button", "Compare")
    expect(page.locator(".word")).to_have_text("Don't ship")
    assert not tab.errors
