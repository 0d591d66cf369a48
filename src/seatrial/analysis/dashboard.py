"""Every suite, monitor and judge on one page, with what needs attention first."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from itertools import cycle, pairwise
from typing import Any

from markupsafe import Markup

from seatrial.analysis.doubts import FINISHED, Against
from seatrial.analysis.standing import TRIALS_READ, Entry, Standing
from seatrial.core.outcome import Outcome, Verdict
from seatrial.core.qualification import Qualification
from seatrial.core.util.text import counted, excerpt
from seatrial.monitors.spec import MonitorStatus
from seatrial.reports.format import age, moment, pass_share
from seatrial.reports.html.charts import COLOURS, LINE, Scale, chart, dot, label, stroke
from seatrial.reports.html.page import join, tag, tone
from seatrial.reports.outcome_text import candidates_of, version_of

# The address of a "suite", "run", "monitor" or "judge" by its name, if it has a page.
Link = Callable[[str, str], str | None]
Word = Callable[[str], Any]  # puts a message's commands in the reader's terms

# Other states are named as they are spelt, and are unsure.
STATES = {
    "running": ("busy", "Running"), "pinned": ("plain", "Baseline pinned"),
    "never_run": ("plain", "Never run"), "archived": ("plain", "Archived"),
    "broken": ("bad", "Broken"), "could_not_run": ("bad", "Could not run"),
    "ok": ("good", "No alert"), "alerting": ("bad", "Alerting"), "paused": ("plain", "Paused"),
    "absent": ("plain", "Not calibrated"), "dont_ship": ("bad", "Don't ship"),
}  # fmt: skip
URGENCY = ("bad", "unsure", "busy", "good", "plain")
SERIES = ("#4c78d9", "#b05fc9", "#1b9aa8", "#c9762b", "#d0608f", "#7d8796")  # on light and dark


def look(state: str) -> tuple[str, str]:
    """Its tone and its label."""
    return STATES.get(state, (tone(state), state.replace("_", " ").capitalize()))


def badges(*states: str) -> Markup:
    return join((" ", tag(f"span.badge.{colour}", text)) for colour, text in map(look, states))


def states_of(of: Standing | Entry) -> list[str]:
    """The verdict, and the state unless that goes without saying."""
    states = [of.verdict, None if of.verdict and of.state in FINISHED else of.state]
    return [state for state in states if state]


def _worst(states: Sequence[str]) -> str:
    return min((look(state)[0] for state in states), key=URGENCY.index)


def _to(address: str | None, *content: Any) -> Markup:
    return tag("a", content, href=address) if address else join(content)


def _sentence(text: str, word: Word) -> Markup:
    return tag("p.text", word(excerpt(text.strip(), 600)))


def dashboard(
    suites: Sequence[Standing],
    monitors: Sequence[MonitorStatus],
    judges: Sequence[Qualification],
    link: Link,
    word: Word = str,
) -> Markup:
    def other(kind: str, name: str, state: str, summary: str) -> tuple[str, str, Markup]:
        title = tag("h3", _to(link(kind, name), name), badges(state), " ", tag("span.muted", kind))
        colour = _worst([state])
        # Most judges are never calibrated, and a suite's own verdict says when one should be.
        is_urgent = colour == "bad" or (colour == "unsure" and state != "pending")
        summary = summary.removeprefix(f"{look(state)[1]}: ")
        card = tag(f"section.card.standing.{colour}", tag("div", title, _sentence(summary, word)))
        return "Needs attention" if is_urgent else f"{kind.title()}s", colour, card

    shown = [suite for suite in suites if suite.state != "archived"]
    cards = [
        (
            "Needs attention" if suite.needs_attention else "Suites",
            _worst(states_of(suite)),
            suite_card(suite, link, word, tag("h3", _to(link("suite", suite.name), suite.name))),
        )
        for suite in shown
    ]
    cards += [other("monitor", each.name, each.state, each.summary) for each in monitors]
    cards += [other("judge", each.judge, each.state, each.reason) for each in judges]
    cards.sort(key=lambda card: URGENCY.index(card[1]))
    groups = []
    for title in ("Needs attention", "Suites", "Monitors", "Judges"):
        if own := [card for group, _, card in cards if group == title]:
            groups += [tag("h2.group", title, " ", tag("span.muted", len(own))), *own]
    if archived := [suite.name for suite in suites if suite.state == "archived"]:
        names = (tag("li", _to(link("suite", name), name)) for name in archived)
        groups.append(tag("details", tag("summary.muted", "Archived"), tag("ul", names)))
    return join(groups)


def suite_card(suite: Standing, link: Link, word: Word, title: Markup | None = None) -> Markup:
    decided, states = suite.decided, states_of(suite)
    lines = [_sentence(suite.reason, word)] if suite.reason else []
    if decided and suite.state in {*FINISHED, "pinned"} and suite.is_held_over:
        lines = [_sentence(decided.reason, word), _way_out(suite, decided)]
    elif decided and decided.reason != suite.reason:
        lines.append(
            tag("p.text.muted", f"Verdict of {moment(decided.started_at)}: ", decided.reason)
        )
    if began := suite.regression:
        at = f" at {version_of(began.runs[-1])}" if began.runs[-1].commit else ""
        since = _to(link("run", began.id), moment(began.started_at))
        lines.append(tag("p.toned.bad", "Don't ship since ", since, at, "."))
    for newest in suite.history[:1]:
        when = f"Last run {age(datetime.now(UTC) - newest.started_at)} ago"
        last = _to(link("run", newest.id), when)
        lines.append(tag("p.muted", last, " · ", counted(newest.runs[-1].cases, "case")))
    words = tag("div", tag("div.title", title, badges(*states)), lines)
    return tag(f"section.card.standing.{_worst(states)}", words, _trend(suite, link))


def _way_out(suite: Standing, decided: Entry) -> Markup:
    doubt = suite.doubts.get(decided.id)
    against, run = doubt.against if doubt else None, decided.runs[-1]
    how: Any = "pin a run that you accept, and run the suite against the pinned baseline."
    if against is Against.FIRST_TARGET:
        how = f"run the suite against its first target, {decided.runs[0].target}."
    elif against is Against.COMMIT:
        where = " on the mended branch, or on the main one if that branch was given up."
        how = "run the suite with ", tag("code", "--baseline git:REF"), where
    elif not run.baseline_id:
        how = "mend what fails, and run the suite again. Or ", how
    elif len(decided.runs) == 1:
        how = "run the suite with ", tag("code", f"--baseline {run.baseline_id}"), ". Or ", how
    stands = "Later runs were not held to the same baseline, so this verdict stands. To lift it, "
    return tag("p.text.muted", stands, how)


def _trend(suite: Standing, link: Link) -> Markup | None:
    """A line for each target, and a dot in the verdict's colour that opens each run."""
    history = [e for e in suite.history[:TRIALS_READ] if e.runs[0].status in FINISHED][::-1]
    lines: dict[str, list[tuple[int, float, Markup]]] = {}
    rates = [run.metrics.get("pass") or 0.0 for e in history if e.outcome for run in e.outcome.runs]
    if not rates:
        return None
    across = Scale(0, len(history) - 1, 15, 96)
    up = Scale(max(min(rates) - 0.05, 0), min(max(rates) + 0.05, 1), 90, 18)
    for place, entry in enumerate(history):
        candidates = candidates_of(entry.outcome) if entry.outcome else []
        for run in entry.outcome.runs if entry.outcome else ():
            is_own = run.trial_id == entry.id and not (run.git or run.made_from)
            if entry.outcome and is_own and (rate := run.metrics.get("pass")) is not None:
                state = _verdict_on(entry.outcome, run.target) if entry.verdict else "pinned"
                colour, text = look(state) if run in candidates else ("plain", "Baseline")
                title = f"{moment(entry.started_at)} {version_of(run)}".strip()
                title += f": {text}, {run.target} at {pass_share(run)}"
                mark = dot(across.across(place), up(rate), COLOURS.get(colour, "gray"), title, 4)
                mark = tag("a", mark, href=link("run", entry.id), tabindex=-1, aria_label=title)
                lines.setdefault(run.target, []).append((place, up(rate), mark))
    shapes: list[Any] = []
    for tick in up.ticks(4):
        shapes += [stroke("13%", up(tick), "100%", up(tick), LINE)]
        shapes += [label("11%", up(tick) + 4, f"{tick * 100:g}%", "end")]
    for place, entry in enumerate(history):
        if place and entry is suite.regression:
            x, side = across.across(place), "end" if place > len(history) / 2 else "start"
            shapes += [stroke(x, 14, x, 94, COLOURS["bad"], stroke_dasharray="3 3")]
            shapes += [label(x, 10, (entry.runs[-1].commit or "began")[:7], side, COLOURS["bad"])]
    legend = []
    for layer, ((target, marks), colour) in enumerate(zip(lines.items(), cycle(SERIES))):
        dashes = f"6 {6 * layer}"  # so that a line hides none of the same rate
        spots = [(across.across(place), y) for place, y, _ in marks]
        shapes += [stroke(*a, *b, colour, 2, stroke_dasharray=dashes) for a, b in pairwise(spots)]
        legend.append(tag("span", tag("i", style=f"background:{colour}"), excerpt(target, 40)))
    shapes += [mark for marks in lines.values() for *_, mark in marks]
    if len(history) > 1:
        first, last = (moment(entry.started_at)[:10] for entry in (history[0], history[-1]))
        shapes += [label("13%", 110, first, "start"), label("100%", 110, last, "end")]
    key = tag("div.legend.muted", tag("span", "Pass rate"), legend)
    return tag("div", key, chart("Pass rate at each verdict", 114, shapes, role="group"))


def _verdict_on(outcome: Outcome, target: str) -> Verdict:
    compared = (c.verdict for c in outcome.comparisons if c.candidate == target)
    checked = (c.verdict for c in outcome.checks if c.target == target)
    withheld = (Verdict.NEED_MORE_DATA for each in outcome.withheld if each.target == target)
    return Verdict.overall([*compared, *checked, *withheld])
