"""Every suite on one page: its latest verdict, and its pass rate over time."""

from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any

from markupsafe import Markup

from seatrial.core.outcome import Outcome, Verdict
from seatrial.core.util.text import counted, excerpt, some
from seatrial.core.workspace import Workspace
from seatrial.reports.format import percent
from seatrial.reports.html.charts import COLOURS, LINE, MUTED, Scale, chart, dot, label, stroke
from seatrial.reports.html.page import badge, page, section, table, tag, tone
from seatrial.reports.outcome_text import candidates_of, reason_of
from seatrial.store.baselines import list_pins
from seatrial.store.outcomes import last_of_each_suite

OUTCOMES_SHOWN = 60
URGENCY = (Verdict.DONT_SHIP, Verdict.NEED_MORE_DATA, Verdict.SHIP)
MOST_NAMED = 4


def recent_outcomes(workspace: Workspace) -> list[list[Outcome]]:
    """Each suite's, newest first. The suites that need attention come first."""
    by_suite: dict[str, list[Outcome]] = {}
    for outcome in last_of_each_suite(workspace, OUTCOMES_SHOWN):
        by_suite.setdefault(outcome.suite, []).append(outcome)
    return sorted(by_suite.values(), key=lambda history: URGENCY.index(history[0].verdict))


def dashboard(
    workspace: Workspace, suites: Sequence[Sequence[Outcome]], prefect: str = ""
) -> Markup:
    pinned: dict[str, datetime] = {pin.suite: pin.pinned_at for pin in list_pins(workspace)}
    latest = [history[0].verdict for history in suites]
    tally = (
        tag(
            f"span.count.{tone(v) if v in latest else 'plain'}",
            tag("b", latest.count(v)),
            " ",
            v.label,
        )
        for v in URGENCY
    )
    link = tag("a.count.plain", "Start a comparison in Prefect", href=prefect) if prefect else None
    empty = section("No verdicts yet", "To get one: ", tag("code", "seatrial init"))
    return page(
        "Suites",
        tag("h1.unseen", "Suites"),
        tag("div.tally", tally, link),
        [_suite(history, pinned.get(history[0].suite)) for history in suites] or empty,
        about=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        styles=["report.css", "dashboard.css"],
    )


def _suite(history: Sequence[Outcome], pinned_at: datetime | None) -> Markup:
    latest = history[0]
    facts = [_when(latest), counted(max(run.cases for run in latest.runs), "case")]
    facts += [f"baseline pinned {pinned_at:%Y-%m-%d}"] if pinned_at else []
    rows = (
        (tag("a", _when(o), href=_link(o)), badge(o.verdict, o.verdict.label), reason_of(o))
        for o in history
    )
    words = tag(
        "div",
        tag(
            "h2",
            tag("a", latest.suite, href=_link(latest)),
            " ",
            badge(latest.verdict, latest.verdict.label),
        ),
        tag("p", reason_of(latest)),
        tag("p.muted", " · ".join(facts)),
    )
    earlier = tag(
        "details",
        tag("summary.muted", f"History: {counted(len(history), 'verdict')}"),
        table(("When", "Verdict", "Why"), rows),
    )
    return tag(f"section.card.suite.{tone(latest.verdict)}", words, _trend(history[::-1]), earlier)


def _trend(history: Sequence[Outcome]) -> Markup:
    """A line for each candidate, and a dot in the verdict's colour that opens each report."""
    lines: dict[str, list[tuple[int, float]]] = {}
    for place, outcome in enumerate(history):
        for run in candidates_of(outcome):
            if (rate := run.metrics.get("pass")) is not None:
                lines.setdefault(run.target, []).append((place, rate))
    rates = [rate for marks in lines.values() for _, rate in marks]
    if not rates:
        return tag("p.muted", "No pass rate yet.")
    across = Scale(0, len(history) - 1, 15, 96)
    up = Scale(max(min(rates) - 0.05, 0), min(max(rates) + 0.05, 1), 98, 22)
    shapes: list[Any] = [
        label("13%", 10, excerpt(f"Pass rate of {some([*lines], MOST_NAMED)}", 48), "start")
    ]
    for tick in up.ticks(3):
        shapes += [stroke("13%", up(tick), "100%", up(tick), LINE)]
        shapes += [label("11%", up(tick) + 4, f"{tick * 100:g}%", "end")]
    for marks in lines.values():
        spots = [(across.across(place), up(rate)) for place, rate in marks]
        shapes += [stroke(*a, *b, MUTED, 1.5) for a, b in pairwise(spots)]
    for target, marks in lines.items():
        for place, rate in marks:
            outcome = history[place]
            verdict = _verdict_on(outcome, target)
            title = f"{_when(outcome)}: {verdict.label}, {target} at {percent(rate)}"
            mark = dot(across.across(place), up(rate), COLOURS[tone(verdict)], title, 4.5)
            shapes.append(tag("a", mark, href=_link(outcome), tabindex=-1))
    first, last = (f"{outcome.created_at:%Y-%m-%d}" for outcome in (history[0], history[-1]))
    shapes += [label("13%", 120, first, "start"), label("100%", 120, last, "end")] * (
        len(history) > 1
    )
    return chart("Pass rate at each verdict", 124, shapes)


def _verdict_on(outcome: Outcome, target: str) -> Verdict:
    compared = (c.verdict for c in outcome.comparisons if c.candidate == target)
    return Verdict.overall([*compared, *(c.verdict for c in outcome.checks if c.target == target)])


def _when(outcome: Outcome) -> str:
    return f"{outcome.created_at:%Y-%m-%d %H:%M}"


def _link(outcome: Outcome) -> str:
    return f"{outcome.id}.html"
