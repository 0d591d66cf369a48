"""A run, while it goes on and after it; one case across runs; and comparing two runs."""

from collections.abc import Callable, Iterator
from typing import Any

from aiohttp import web
from markupsafe import Markup

from seatrial.analysis.dashboard import badges, look
from seatrial.analysis.doubts import FINISHED
from seatrial.analysis.standing import TRIALS_READ, Entry
from seatrial.app.web.flows import flow_link, start_run
from seatrial.app.web.forms import Form, button, notice
from seatrial.app.web.frame import Done, Pages, Visit, heading, layout, url
from seatrial.app.web.mends import CONSOLE, LABELS, worded
from seatrial.core.cost import Basis, dollars
from seatrial.core.errors import BadInput
from seatrial.core.outcome import Outcome
from seatrial.core.progress import Progress
from seatrial.core.run import BY_ASSISTANT, Run, RunStatus
from seatrial.core.util.fingerprint import fingerprint
from seatrial.core.util.process import warnings_of_this_thread
from seatrial.core.util.text import counted, cut, excerpt, quoted, some
from seatrial.core.workspace import Workspace
from seatrial.pipeline.freeze.forecast import Forecast
from seatrial.pipeline.liveness import progress_of, record_deaths
from seatrial.pipeline.nightly import only_pinned
from seatrial.reports import cause_text
from seatrial.reports.format import dialogue, moment, pass_share
from seatrial.reports.html.causes import causes
from seatrial.reports.html.charts import interval_chart
from seatrial.reports.html.figures import scorecard
from seatrial.reports.html.outcome import report_path, stored_report
from seatrial.reports.html.page import as_served, join, section, table, tag
from seatrial.reports.outcome_text import first_errors, run_names, version_of
from seatrial.store.ledger.ledger import Ledger
from seatrial.store.outcomes import list_outcomes
from seatrial.store.runs import find_run, find_trial, list_runs

pages = Pages()
CAPS = {"max_cost": "In US dollars.", "max_calls": "Counts every call."}


def cap_fields(form: Form) -> Iterator[Markup]:
    for name, hint in CAPS.items():
        yield form.text(name, LABELS[name], hint=hint, inputmode="decimal")


def caps_in(visit: Visit) -> dict[str, Any]:
    return {name: given for name in CAPS if (given := visit.form.get(name, "").strip())}


def estimating(form: Form, ask: Markup, start: str) -> Any:
    """The buttons of a form that spends."""
    again = button("Estimate again", "plain", name="estimate", value=1)
    return (button(start), again) if form.kept and not form.kept.is_error else ask


def unseen_estimate(visit: Visit, values: dict[str, Any]) -> Markup | None:
    """Nothing starts until its user has seen the estimate for this very request."""
    with warnings_of_this_thread() as warnings:
        forecast: Forecast = visit.perform("run", dry_run=True, **values)
    seen = fingerprint([values, forecast.calls])
    if visit.form.get("seen") == seen and "estimate" not in visit.form:
        return None
    proof = tag("input", type="hidden", name="seen", value=seen)
    return tag("div.stack.estimate", _estimate(forecast, warnings, "regrade" in values), proof)


def _estimate(forecast: Forecast, warnings: list[str], is_regrade: bool) -> Iterator[Any]:
    cost = "an unknown cost" if forecast.cost_usd is None else f"about {dollars(forecast.cost_usd)}"
    calls = "Up to " * is_regrade + counted(forecast.calls, "call")  # earlier grades are kept
    yield tag("h2", f"{calls} for {counted(forecast.cases, 'case')}, at {cost}")
    lines = (*forecast.targets, *forecast.judges)
    rows = ((each.name, f"{each.calls:,}", dollars(each.cost_usd), each.basis) for each in lines)
    yield table(("Who", "Calls", "Cost", "Estimated from"), rows)
    yield (notice("unsure", warning) for warning in dict.fromkeys(warnings))
    hosts = f"Cases go to {some([*forecast.hosts], 12)}. " if forecast.hosts else ""
    yield tag("p.muted", hosts, "Retries and an agent's further steps would add calls.")


@pages.get("/runs/{id}")
def run_page(visit: Visit) -> Markup:
    """Of a trial, or of the comparison of two runs."""
    workspace = visit.workspace
    record_deaths(workspace)
    stored = list_outcomes(workspace, 1, id=visit["id"])
    if stored and not list_runs(workspace, trial_id=visit["id"]):
        suite, body, is_live = stored[0].suite, _verdict(stored[0]), False
        title, flow_run = "Comparison", None
    else:
        runs = find_trial(workspace, visit["id"])
        stored = stored or list_outcomes(workspace, 1, id=runs[0].trial_id)
        entry = Entry.of(runs, next(iter(stored), None))
        with Ledger(workspace) as ledger:
            progress = progress_of(ledger, entry.id, with_setbacks=True)
        shown = _verdict(entry.outcome) if entry.outcome else _progress(entry, progress)
        body = [shown[0], tag("section.card.row", _actions(visit, entry), id="actions"), *shown[1:]]
        suite, is_live = runs[0].suite, not entry.outcome
        title = f"Run of {moment(entry.started_at)}"
        flow_run = progress.flow_run and flow_link(visit, progress.flow_run)
    back = tag("a", suite, href=url("suites", suite.removesuffix(BY_ASSISTANT)))
    top = heading([back, " ", tag("span.muted", title)], flow_run)
    live = tag("div.stack", top, body, id="live", data_live=is_live)
    return layout(visit, f"{title} · {suite}", live)


def _case_url(suite: str, key: str) -> str:
    return url("cases", "edit", suite=suite.removesuffix(BY_ASSISTANT), key=key)


def _progress(entry: Entry, progress: Progress) -> list[Markup | None]:
    runs, is_running = entry.runs, entry.state == RunStatus.RUNNING
    total = progress.total or sum(run.cases * run.repeats for run in runs)
    basis = Basis.LOWER_BOUND if progress.unknown_costs else None
    cost = dollars(progress.known_cost_usd or (None if progress.unknown_costs else 0.0), basis)
    counts = [("good", progress.passed, "passed"), ("bad", progress.failed, "failed")]
    counts += [("unsure", progress.errors, "errors"), ("plain", progress.retries, "retries")]
    figures = [(tone if n else "plain", f"{n:,}", word) for tone, n, word in counts]
    colour, word = look(entry.state)
    card = tag(
        f"section.card.banner.{colour}",
        tag("h2.word", word),
        tag(
            "p.text",
            f"{progress.done:,} of {total:,} answers" if is_running else worded(entry.reason),
        ),
        tag("progress", value=progress.done, max=total, aria_label="Answers"),
        tag(
            "div.row",
            (tag(f"span.count.{tone}", tag("b", n), f" {word}") for tone, n, word in figures),
            tag("span.count.plain", tag("b", cost), " cost"),
        ),
        is_running and not progress.total and tag("p.muted", "Its process is starting."),
        tag("p.muted", f"Last retry: {progress.retry_cause}") if progress.retries else None,
    )
    suite = runs[0].suite
    rows = [
        (
            tag("a.text", excerpt(each.input) or each.row_key, href=_case_url(suite, each.row_key)),
            each.target,
            badges(each.status),
            tag("span.text", each.reason),
        )
        for each in reversed(progress.setbacks)
    ]
    failures = section(
        "Latest failures", table(("Case", "Target", "Result", "Why"), rows, stacked=True)
    )
    return [card, failures if rows else None]


def _verdict(outcome: Outcome) -> list[Markup | None]:
    report = f"/{outcome.id}.html"
    open_it = tag("p", tag("a.button.primary", "Open the report", href=report))
    notes = [*first_errors(outcome), *map(worded, outcome.notes)]
    word, sentence = cause_text.heading(outcome)
    colour = look(outcome.verdict)[0] if word == outcome.verdict.label else "plain"
    colour, word = look("pinned") if only_pinned(outcome) else (colour, word)
    card = tag(
        f"section.card.banner.{colour}",
        tag("h2.word", word),
        tag("p.lead.text", sentence),
        tag("p.next.text", worded(outcome.next_step)),
        None if outcome.partial else interval_chart(outcome.comparisons),
        notes and tag("ul.notes", (tag("li.text", note) for note in notes)),
        open_it,
    )
    figures = join(scorecard(outcome, run_names(outcome)), causes(outcome))
    # Their links are to views of the report.
    return [card, Markup(str(figures).replace('href="#', f'href="{report}#'))]


def _actions(visit: Visit, entry: Entry) -> Iterator[Markup]:
    def action(
        name: str, label: str, about: str, fields: Callable[[Form], Any] = lambda _: ""
    ) -> Markup:
        form = Form(visit, url("runs", entry.id, name))
        buttons = estimating(form, button(label, "plain"), label)
        return form(fields(form), buttons=(buttons, tag("span.muted", about)))

    def caps(form: Form) -> Any:
        return status is RunStatus.CAPPED and tag("div.fields", cap_fields(form))

    def pinning(form: Form) -> Any:
        """Most pins need no choice, so the choices come with a refusal."""
        which = {entry.id: "Every target"} | {run.id: run.target for run in entry.runs}
        options = {name: LABELS[name] for name in ("allow_errors", "force")}
        fields = (
            form.select("run", "Pin", which),
            form.choices("options", "If you are sure", options),
        )
        return form.kept and tag("div.fields", fields)

    status, last = entry.runs[0].status, entry.runs[-1]
    if status is RunStatus.RUNNING:
        yield action("cancel", "Cancel", "What was paid for is kept, and it can be resumed.")
    elif status is not RunStatus.COMPLETE:
        yield action(
            "resume", "Resume", "Asks only what is missing. Caps count what was spent.", caps
        )
    if status in FINISHED and not entry.outcome:
        yield action("result", "Give the verdict", "In case the run's own process has ended.")
    if status in FINISHED and any(run.errors for run in entry.runs):
        yield action("retry", LABELS["retry_errors"], "A new run asks again only what erred.")
    if status is RunStatus.COMPLETE and entry.outcome and not last.partial:
        yield action("pin", "Pin as baseline", "Nights and later runs are held to it.", pinning)
        yield action("regrade", "Grade again", "After a correction. Judges grade what changed.")
        other = url("compare", suite=last.suite, candidate=last.id)
        yield tag("div", tag("a.button", "Compare with another run", href=other))


@pages.post("/runs/{id}/{action:cancel|result}")
def end(visit: Visit) -> Done:
    visit.perform(visit["action"], run=visit["id"])
    return Done(url("runs", visit["id"]), repeatable=True)


@pages.post("/runs/{id}/{action:resume|retry|regrade}")
def go_on(visit: Visit) -> Done | Markup:
    run = find_trial(visit.workspace, visit["id"])[0]
    if not (served := visit.site.suites().get(run.suite.removesuffix(BY_ASSISTANT))):
        raise BadInput(f"This would run {quoted(run.suite)}, which is not served here.")
    if visit["action"] == "regrade":
        values = {"suite": served.reference, "regrade": run.trial_id}
        return unseen_estimate(visit, values) or start_run(visit, **values)
    retry = run.trial_id if visit["action"] == "retry" else None
    return start_run(visit, suite="", resume=run.trial_id, retry_errors=retry, **caps_in(visit))


@pages.post("/runs/{id}/pin")
def pin(visit: Visit) -> Done:
    runs = find_trial(visit.workspace, visit["id"])
    chosen = next((run.id for run in runs if run.id == visit.form.get("run")), runs[0].trial_id)
    options = {name: name in visit.form.getall("options", []) for name in ("allow_errors", "force")}
    visit.perform("baseline pin", run=chosen, **options)
    return Done(url("suites", runs[0].suite), "Pinned.", repeatable=True)


def report(workspace: Workspace, name: str) -> bytes:
    """A stored page, with the way back and each case's links."""
    nav, links = [tag("a.brand", "Seatrial", href="/")], Markup()
    path = report_path(workspace, name)
    ids = [name, *(run.trial_id for run in list_runs(workspace, id=name))]
    for outcome in list_outcomes(workspace, 1, id=ids):
        path, suite = stored_report(workspace, outcome), outcome.suite.removesuffix(BY_ASSISTANT)
        nav += [
            tag("a", "Suite", href=url("suites", suite)),
            tag("a", "Run", href=url("runs", outcome.id)),
        ]
        of_a_case = {"History": ("history",), "Correct the reference": ("cases", "edit")}
        links = join(
            (tag("a", text, href=url(*parts, suite=suite) + "&key={case}"), " ")
            for text, parts in of_a_case.items()
        )
    if not path.is_file():
        raise web.HTTPNotFound(text="There is no such report.")
    return as_served(path.read_bytes(), join(nav), links, CONSOLE)


def _title(run: Run) -> str:
    facts = moment(run.started_at), run.suite, run.target, pass_share(run), version_of(run), run.id
    return " · ".join(filter(None, facts))


@pages.get("/compare")
def compare_form(visit: Visit) -> Markup:
    wanted = {"suite": visit["suite"]} if visit["suite"] else {}
    runs = [run for run in list_runs(visit.workspace, None, False, **wanted) if run.finished_at]
    titles = {run.id: _title(run) for run in runs}
    newest = [run.id for run in runs if run.trial_id == runs[0].trial_id]
    candidate = visit["candidate"] or "".join(newest[-1:])
    chosen = next((run for run in runs if run.id == candidate), None)
    own = (r for r in runs if chosen and (r.suite, r.target) == (chosen.suite, chosen.target))
    earlier = (run.id for run in own if chosen and run.started_at < chosen.started_at)
    form = Form(visit, "/compare")
    fields = (
        tag(
            "p.muted",
            "The candidate's gate decides. No model is called, and no suite's state changes.",
        ),
        form.select("baseline", "Baseline", titles, next(earlier, "")),
        form.select("candidate", "Candidate", titles, candidate),
    )
    everything = tag("a.button", "Runs of every suite", href="/compare") if wanted else None
    body = form(fields, buttons=button("Compare")) if len(titles) > 1 else "This takes two runs."
    return layout(
        visit, "Compare", heading("Compare two runs", everything), tag("section.card", body)
    )


@pages.post("/compare")
def compare(visit: Visit) -> Done:
    # By their stored IDs, since the operation also takes files.
    sides = {
        side: find_run(visit.workspace, visit.form.get(side, "")).id
        for side in ("baseline", "candidate")
    }
    return Done(url("runs", visit.perform("compare", **sides).id))


@pages.get("/history")
def history(visit: Visit) -> Markup:
    suite, key, offset = visit["suite"], visit["key"], visit.number("offset")
    found = visit.perform(
        "runs history", suite=suite, row_key=key, offset=offset, limit=TRIALS_READ
    )
    rows = [
        (
            tag("a", moment(each.started_at), href=url("runs", each.run_id)),
            each.target,
            tag("code", (each.commit or "")[:7]),
            badges(each.status),
            tag("div.text", cut(each.output, 400), tag("div.muted", each.reason)),
        )
        for each in found.answers
    ]
    grid = table(("Run", "Target", "Commit", "Result", "Answer"), rows, stacked=True)
    older = url("history", suite=suite, key=key, offset=found.next_offset)
    more = tag("p", tag("a.button", "Older", href=older)) if found.next_offset else None
    title = [tag("a", suite, href=url("suites", suite)), " ", tag("span.muted", f"Case {key}")]
    edit = tag("a.button", "Correct the reference", href=_case_url(suite, key))
    body = tag("section.card.history", grid if rows else "These runs have no such case.", more)
    asked = found.case and section("Input", tag("pre.text", cut(dialogue(found.case.input), 2000)))
    return layout(visit, f"History of {key}", heading(title, edit), asked, body)
