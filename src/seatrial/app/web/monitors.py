"""Monitors: their state, coverage and failing traces."""

import polars as pl
from markupsafe import Markup

from seatrial.app.web.cases import Cases
from seatrial.app.web.flows import start_flow
from seatrial.app.web.forms import Form, button, link
from seatrial.app.web.frame import Done, Pages, Visit, heading, layout, url
from seatrial.app.web.uploads import cell
from seatrial.core.errors import BadInput
from seatrial.core.util.text import counted
from seatrial.datasets.drafts import Edit, changing_draft
from seatrial.datasets.revisions import keyed_cases
from seatrial.monitors import views
from seatrial.monitors.manage import failing_cases
from seatrial.monitors.spec import Health, MonitorStatus
from seatrial.monitors.status import FAILURES_SHOWN
from seatrial.reports.format import percent, with_interval
from seatrial.reports.html.page import badge, section, table, tag

pages = Pages()
NONE_YET = (
    "A monitor grades a sample of live traffic, and alerts when failures rise. It names the place "
    "where your traces are, so it is set up in a terminal: ",
    tag("code", "seatrial monitors push FILE"),
)


def _coverage(status: MonitorStatus) -> str:
    recent = status.recent
    return f"{recent.passed + recent.failed:,} of {counted(recent.population, 'trace')}"


@pages.get("/monitors")
def listing(visit: Visit) -> Markup:
    rows = [
        (
            link(each.name, url("monitors", "monitor", name=each.name), ""),
            badge(views.TONES.get(each.state, ""), views.LABELS[each.state]),
            with_interval(each.recent.failure_rate, each.recent.interval),
            percent(each.threshold),
            f"{_coverage(each)} in {each.recent_hours:g} h",
        )
        for each in visit.perform("monitors list")
    ]
    columns = ("Monitor", "State", "Failure rate (95%)", "Tolerated", "Graded")
    body = (
        tag("section.card", table(columns, rows, stacked=True))
        if rows
        else section("None yet", tag("p", NONE_YET))
    )
    return layout(visit, "Monitors", heading("Monitors"), body, section="Monitors")


@pages.get("/monitors/monitor")
def monitor(visit: Visit) -> Markup:
    status: MonitorStatus = visit.perform("monitors status", name=visit["name"])
    switch = "resume" if status.state is Health.PAUSED else "pause"
    buttons = (
        button(
            switch.title(), "primary" if switch == "resume" else "plain", name="do", value=switch
        ),
        switch == "pause" and button("Grade new traces now", "plain", name="do", value="tick"),
    )
    actions = Form(visit, url("monitors", "monitor", name=status.name))(buttons=buttons)
    headline, *rest = views.monitor_sections(status, actions)
    form = Form(visit, url("monitors", "failures", name=status.name))
    chosen = form.kept.form.getall("trace", []) if form.kept else []

    def box(key: str) -> Markup:
        tick = tag("input", type="checkbox", name="trace", value=key, checked=key in chosen)
        return tag("label", tick, " ", key)

    rows = [
        (box(c.row_key), *map(cell, (c.input, c.get("output"), reason)))
        for c, reason in reversed(failing_cases(visit.workspace, status.name, FAILURES_SHOWN))
    ]
    suites, hint = list(visit.site.suites()), "You then say what each should have answered."
    grid = table(("Trace", "Input", "Answer", "Why it failed"), rows)
    failures = form(
        tag("div.long", grid),
        tag("div.fields", form.select("suite", "Suite", suites, hint=hint)) if suites else None,
        buttons=button("Add the chosen traces as cases") if suites else None,
    )
    failing = tag("div.cases", section("Latest failing traces", failures)) if rows else None
    return layout(
        visit, status.name, headline, failing, rest, section="Monitors", styles=["editing.css"]
    )


@pages.post("/monitors/monitor")
def act(visit: Visit) -> Done:
    if visit.form.get("do") == "tick":
        return start_flow(visit, "monitors", visit.url, monitor=visit["name"])
    operation = "monitors resume" if visit.form.get("do") == "resume" else "monitors pause"
    visit.perform(operation, name=visit["name"])
    return Done(visit.url, repeatable=True)


@pages.post("/monitors/failures")
def add_failures(visit: Visit) -> Done:
    """To the visitor's draft: with no reference yet, they could stop the suite from running."""
    if not (keys := visit.form.getall("trace", [])):
        raise BadInput("Tick the traces to add.")
    visit.values = {"suite": visit.form.get("suite", ""), "name": visit["name"]}
    cases = Cases.of(visit, to_change=True)
    known = keyed_cases(visit.workspace, cases.stored, keys)
    with changing_draft(visit.workspace, cases.draft) as edits:
        for case, _ in failing_cases(
            visit.workspace, visit["name"], len(keys), pl.col("row_key").is_in(keys)
        ):
            if case.row_key not in known:
                edits.setdefault(case.row_key, Edit("", case))
    there = f" {len(known):,} of them were there already." if known else ""
    return Done(cases.url("draft"), f"Edit each to give it a reference, and then save.{there}")
