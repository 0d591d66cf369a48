"""A suite: its state, baseline, schedule and history, and starting a run of it."""

from collections.abc import Sequence

from aiohttp import web
from markupsafe import Markup

from seatrial.analysis.dashboard import badges, states_of, suite_card
from seatrial.analysis.standing import TRIALS_READ, Entry, standings
from seatrial.app.assistant.permissions import check_hosts
from seatrial.app.web.design import archiving
from seatrial.app.web.flows import start_flow, start_run
from seatrial.app.web.forms import Form, button
from seatrial.app.web.frame import LIMITS, Done, Pages, Visit, heading, layout, suite_heading, url
from seatrial.app.web.home import REFRESH_S, link
from seatrial.app.web.mends import LABELS, worded
from seatrial.app.web.runs import cap_fields, caps_in, estimating, unseen_estimate
from seatrial.core.errors import BadInput
from seatrial.core.spec.base import validated
from seatrial.core.util.text import quoted, some
from seatrial.pipeline.baselines.pin import PINNED
from seatrial.pipeline.nightly import nightly_request
from seatrial.pipeline.request import RunRequest
from seatrial.reports.format import moment, pass_share
from seatrial.reports.html.page import section, table, tag
from seatrial.reports.outcome_text import version_of
from seatrial.store.baselines import list_pins
from seatrial.store.runs import list_runs
from seatrial.suites.catalogue import Listed
from seatrial.suites.read import read_suite
from seatrial.suites.suite import Suite

pages = Pages()


@pages.get("/suites/{name}")
def overview(visit: Visit) -> Markup:
    name, known, offset = visit["name"], visit.site.catalogue.known(), visit.number("offset")
    listed = visit.site.suites().get(name)
    [suite] = standings(
        visit.workspace, known, listed.name if listed else name, offset + TRIALS_READ + 1
    )
    if not (suite.name in known or suite.trials or suite.reason):
        raise web.HTTPNotFound(text=f"There is no suite {quoted(name)}.")
    start = tag("p", tag("a.button.primary", "Run it", href=url("suites", name, "run")))
    live = (
        suite_card(suite, link, worded),
        tag("div.columns", _baseline(visit, suite.name), listed and _schedule(visit, name, listed)),
        _history(name, suite.trials, offset) if suite.trials else section("No runs yet", start),
    )
    return layout(
        visit,
        name,
        suite_heading(name, "Overview") if listed else heading(name),
        tag("div.stack", live, id="live", data_live=REFRESH_S),
        None if listed else archiving(visit, name),
    )


def _baseline(visit: Visit, name: str) -> Markup:
    pins = [
        (
            tag("a", pin.target, href=link("run", pin.run_id)),
            pass_share(pin.run),
            moment(pin.pinned_at),
        )
        for pin in list_pins(visit.workspace, name)
    ]
    none = tag("p.muted", "None is pinned. Pin a run from its page, or let a good night do it.")
    form = Form(visit, url("suites", name, "extend"))
    body = form(
        table(("Target", "Passed", "Pinned"), pins),
        form.kept and form.choices("options", "If you are sure", {"force": LABELS["force"]}),
        buttons=button("Pin new cases", "plain"),
    )
    return tag("section.card", tag("h2", "Baseline"), body if pins else none, id="baseline")


def _schedule(visit: Visit, name: str, listed: Listed) -> Markup:
    when = tag("p.muted", "It has no schedule. A night runs each target against its baseline.")
    if schedule := listed.schedule:
        told = some([channel.label for channel in schedule.notify]) or "nobody"
        when = tag("p", tag("code", schedule.cron), f" ({schedule.timezone}). It tells {told}.")
    form = Form(visit, url("suites", name, "night"))
    return section(
        "Schedule",
        form(when, buttons=estimating(form, button("Run a night now", "plain"), "Start the night")),
    )


def _history(name: str, history: Sequence[Entry], offset: int) -> Markup:
    rows = (
        (
            tag("a", moment(entry.started_at), href=link("run", entry.id)),
            [badges(*states_of(entry)), tag("div.muted", "Other targets" * entry.is_aside)],
            [tag("div", f"{run.target} {pass_share(run)}") for run in entry.runs if run.answers],
            tag("code", version_of(entry.runs[-1])),
            tag("span.muted.text", entry.reason),
        )
        for entry in history[offset : offset + TRIALS_READ]
    )
    newer, older = max(offset - TRIALS_READ, 0), offset + TRIALS_READ
    more = (
        tag("a.button", "Compare two runs", href=url("compare", suite=name)),
        tag("a.button", "Newer", href=url("suites", name, offset=newer)) if offset else None,
        tag("a.button", "Older", href=url("suites", name, offset=older))
        if history[older:]
        else None,
    )
    grid = table(("Started", "Verdict", "Passed", "Commit", "Why"), rows, stacked=True)
    return tag("section.card.history", tag("h2", "History"), grid, tag("p.row", more))


@pages.post("/suites/{name}/extend")
def extend(visit: Visit) -> Done:
    force = "force" in visit.form.getall("options", [])
    pins = visit.perform("baseline extend", suite=visit.suite(visit["name"]).name, force=force)
    said = "The new cases are pinned." if pins else "No later run has new or edited cases."
    return Done(url("suites", visit["name"]), said)


@pages.post("/suites/{name}/night")
def night(visit: Visit) -> Done | Markup:
    suite, back = visit.suite(visit["name"]).reference, url("suites", visit["name"])
    estimate = unseen_estimate(visit, nightly_request(visit.workspace, suite)[0].spec())
    return estimate or start_flow(visit, "nightly", back, suite=suite)


def _written(visit: Visit) -> Suite:
    document = read_suite(visit.workspace, visit.suite(visit["name"]).reference)[0]
    return document.parse(Suite, document.data)


@pages.get("/suites/{name}/run")
def run_form(visit: Visit) -> Markup:
    name, suite = visit["name"], _written(visit)
    form, first = Form(visit, url("suites", name, "run")), next(iter(suite.targets))
    baselines = {PINNED: "The pinned baseline"} if list_pins(visit.workspace, suite.name) else {}
    own = {"": f"The first target, {first}" if len(suite.targets) > 1 else "No earlier run"}
    last = {"latest": "The last run"} if list_runs(visit.workspace, 1, suite=suite.name) else {}
    # The last run is never the default, or a suite that fails would ship when it is run again.
    baselines = (own | baselines if len(suite.targets) > 1 else baselines | own) | last
    namesakes = [
        tag("a", key, href=url("suites", key, "run"))
        for key, listed in visit.site.suites().items()
        if listed.name == suite.name and key != name
    ]
    hint = "One a line, each compared with the first. The suite's own verdict stays as it is."
    fields = (
        suite.description and tag("p.text", suite.description),
        tag("p.text", "It runs ", tag("b", some([*suite.targets], 12)), "."),
        namesakes and tag("p.row.muted", "Others of this name, with one history:", namesakes),
        any(target.takes_model for target in suite.targets.values())
        and form.area("models", "Or compare models", hint=hint),
        tag(
            "div.fields",
            form.select("baseline", LABELS["baseline"], baselines, next(iter(baselines))),
            form.text(
                "repeats", LABELS["repeats"], hint="Answers to each case.", inputmode="numeric"
            ),
            cap_fields(form),
        ),
        form.choices("early_stop", LABELS["early_stop"], {"1": "As soon as the verdict is clear"}),
    )
    buttons = estimating(form, button("Estimate calls and cost"), "Start the run")
    body = tag("section.card", form(fields, buttons=buttons))
    return layout(visit, f"Run {name}", suite_heading(name, "Run"), body)


@pages.post("/suites/{name}/run")
def start(visit: Visit) -> Done | Markup:
    form, targets = visit.form, _written(visit).targets
    values = {"suite": visit.suite(visit["name"]).reference, **caps_in(visit)}
    values |= {key: form[key].strip() for key in ("models", "repeats") if form.get(key, "").strip()}
    values["early_stop"] = "early_stop" in form
    if models := validated(RunRequest, values).models:
        check_hosts(LIMITS, targets)
    elif baseline := form.get("baseline"):
        if baseline not in {PINNED, "latest"}:
            raise BadInput("The baseline is the pinned one, or the last run.")
        values["baseline"] = baseline
    taker = next((target for target in targets.values() if target.takes_model), None)
    for model in models:
        LIMITS.check_model_name(model)
        if taker and taker.models() and not any(each.endpoint for each in taker.models()):
            LIMITS.check_provider(model)
    return unseen_estimate(visit, values) or start_run(visit, **values)
