"""Judges: see how each stands, draw answers to label, calibrate it and activate it."""

from pathlib import Path

from aiohttp import web
from markupsafe import Markup

from seatrial.app.web.flows import start_flow
from seatrial.app.web.forms import Form, button, link
from seatrial.app.web.frame import Done, Pages, Visit, heading, url
from seatrial.app.web.labels import judges_page, progress_bar, signer
from seatrial.app.web.mends import worded
from seatrial.core.errors import BadInput
from seatrial.core.qualification import CalibrationStatus, Qualification, QualificationState
from seatrial.core.settings import Limits
from seatrial.core.spec.base import validated
from seatrial.core.util.text import counted, quoted
from seatrial.judges import text as words
from seatrial.judges.in_suites import trials_judged
from seatrial.judges.labels import queue
from seatrial.judges.labels.sheet import Sheet
from seatrial.judges.tables import CALIBRATIONS, SHEETS, Calibration, labels_on
from seatrial.reports.format import moment
from seatrial.reports.html.page import badge, banner, section, table, tag
from seatrial.stats.agreement import LEAST_LABELS
from seatrial.stats.correction import LEAST_LABELLED_CASES

pages = Pages()
STATES = {"absent": "Not calibrated", "pending": "Not yet qualified"}
NONE_YET = "A judge is a model that grades answers. It appears here once its suite has run."


def _judge(visit: Visit) -> Qualification:
    found: dict[str, Qualification] = {q.judge: q for q in visit.perform("judges list")}
    if visit["name"] not in found:
        raise web.HTTPNotFound(text=f"There is no judge {quoted(visit['name'])}.")
    return found[visit["name"]]


def _sheets(visit: Visit, judge: Qualification) -> list[Sheet]:
    return [sheet for sheet in SHEETS.load(visit.workspace) if sheet.version == judge.version]


@pages.get("/judges")
def listing(visit: Visit) -> Markup:
    rows = [
        (
            link(q.judge, url("judges", "judge", name=q.judge), ""),
            badge(q.state, STATES.get(q.state, q.state.title())),
            q.reason,
        )
        for q in visit.perform("judges list")
    ]
    body = tag("section.card.cases", table(("Judge", "Standing", "Why"), rows))
    return judges_page(
        visit,
        "Judges",
        heading("Judges"),
        body if rows else section("None yet", tag("p", NONE_YET)),
    )


@pages.get("/judges/judge")
def judge(visit: Visit) -> Markup:
    found = _judge(visit)
    own = CALIBRATIONS.load(visit.workspace, version=found.version)
    deciding = next((c for c in own if c.id == found.calibration), None)
    form, decision = Form(visit, url("judges", "judge", name=found.judge)), None
    is_active = found.state is QualificationState.QUALIFIED
    has_qualified = deciding and deciding.status is CalibrationStatus.QUALIFIED
    if is_active or (found.state is QualificationState.PENDING and has_qualified):
        act = (
            button("Deactivate", "danger", name="stop", value=1)
            if is_active
            else button("Activate")
        )
        decision = form(tag("div.fields", form.text("by", "Your name", required=True)), buttons=act)
    label = STATES.get(found.state, found.state.title())
    label = "Ready to activate" if decision and not is_active else label
    return judges_page(
        visit,
        found.judge,
        banner(found.state, label, f"{found.judge}: {found.reason}.", decision),
        map(_calibration, own[-1:]),
        tag("div.columns", _labelling(visit, found), _calibrating(visit, found)),
    )


def _calibration(made: Calibration) -> Markup:
    label = f"Open its report, with {counted(len(made.disagreements), 'disagreement')}"
    return section(
        f"Calibration of {moment(made.created_at)}",
        table(*words.agreement_grid([made]), stacked=True),
        tag("ul", (tag("li", fact) for fact in words.calibration_facts(made))),
        made.status is not CalibrationStatus.QUALIFIED and tag("p", worded(made.next_step)),
        tag("p", link(label, url(Path(made.report or "").name))),
    )


def _labelling(visit: Visit, found: Qualification) -> Markup:
    sheets = _sheets(visit, found)
    labelled = labels_on(visit.workspace, *(sheet.id for sheet in sheets))
    rows = [
        (
            link(f"Drawn {moment(sheet.created_at)}", url("judges", "sheet", id=sheet.id), ""),
            progress_bar(len(labelled.keys() & sheet.ids), sheet),
        )
        for sheet in reversed(sheets)
    ]
    trials = {
        trial: f"{runs[0].suite}, {moment(runs[0].started_at)}: {', '.join(r.target for r in runs)}"
        for trial, runs in trials_judged(visit.workspace, found.version).items()
    }
    form = Form(visit, url("judges", "draw", name=found.judge))
    needs = (
        f"A corrected verdict needs {LEAST_LABELLED_CASES}. To qualify it, you need at least "
        f"{LEAST_LABELS} answers that pass and {LEAST_LABELS} that fail."
    )
    size = form.text("size", "Cases", 100, needs, type="number", min=2)
    draw = form(
        form.select("trial", "From the run", trials),
        size,
        buttons=button("Draw answers", "plain" if rows else "primary"),
    )
    return section(
        "1. Label its answers",
        table(("Answers", "Progress"), rows) if rows else None,
        draw
        if trials
        else tag("p.muted", "No recent run that it graded is complete. Run a suite that uses it."),
    )


def _calibrating(visit: Visit, found: Qualification) -> Markup:
    form = Form(visit, url("judges", "calibrate", name=found.judge))
    others = (
        r for r in visit.perform("datasets list") if r.name != queue.reference_name(found.judge)
    )
    sets = {"": "The labels given here"} | {r.name: f"{r.name} ({r.cases:,})" for r in others}
    columns = (
        form.text("label", "Column of labels", "label"),
        form.text("output", "Column of answers", "output"),
    )
    return section(
        "2. Calibrate it",
        form(
            form.select(
                "reference", "Against", sets, hint="It grades each labelled answer: one call each."
            ),
            form.text(
                "max_cost",
                "Most to spend, in US dollars",
                hint="Empty is no cap.",
                inputmode="decimal",
            ),
            tag(
                "details", tag("summary", "Choose a dataset's columns"), tag("div.fields", columns)
            ),
            buttons=button("Calibrate", "plain"),
        ),
    )


@pages.post("/judges/judge")
def decide(visit: Visit) -> Done:
    operation = "judges deactivate" if "stop" in visit.form else "judges activate"
    visit.perform(operation, evaluator=_judge(visit).judge, by=signer(visit))
    return Done(visit.url)


@pages.post("/judges/draw")
def draw(visit: Visit) -> Done:
    found = _judge(visit)
    version = found.version
    if not (runs := trials_judged(visit.workspace, version).get(visit.form.get("trial", ""))):
        raise BadInput("Choose a run that this judge graded.")
    name = next(each.name for each in runs[-1].judges if each.version == version)
    ids, size = [run.id for run in runs], visit.form.get("size")
    for sheet in _sheets(visit, found):
        is_of_these = list(sheet.run_ids) == ids
        if is_of_these and len(labels_on(visit.workspace, sheet.id)) < len(sheet.ids):
            return Done(url("judges", "sheet", id=sheet.id), "Finish these before drawing more.")
    drawn = visit.perform("labels sample", runs=ids, size=size, evaluator=name, output="")
    return Done(url("judges", "sheet", id=drawn.sheet))


@pages.post("/judges/calibrate")
def calibrate(visit: Visit) -> Done:
    found, form = _judge(visit), visit.form
    cap = validated(Limits, {"max_cost": form.get("max_cost", "").strip() or None}).max_cost
    reference, columns = form.get("reference"), {n: form.get(n, n) for n in ("label", "output")}
    if not reference:
        reference, columns = queue.gather(visit.workspace, found.judge, _sheets(visit, found)), {}
    then = url("judges", "judge", name=found.judge)
    request = {"evaluators": [found.judge], "reference": reference, "max_cost": cap or 0}
    return start_flow(visit, "calibrate", then, **request, **columns)
