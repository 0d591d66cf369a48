"""Cases: search, edit and import them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from markupsafe import Markup

from seatrial.app.assistant.permissions import check_hosts
from seatrial.app.web.forms import Form, button, link
from seatrial.app.web.frame import LIMITS, Done, Pages, Visit, heading, layout, suite_heading, url
from seatrial.app.web.uploads import cell, check_limits, preview, read_upload, upload_fields
from seatrial.core.errors import BadInput
from seatrial.core.util.fingerprint import fingerprint
from seatrial.core.util.text import counted, cut, quoted
from seatrial.datasets import drafts
from seatrial.datasets.diff import Pushed
from seatrial.datasets.drafts import Edit, Edits, version_of
from seatrial.datasets.revisions import (
    Revision,
    content_fingerprint,
    find_revision,
    keyed_cases,
    search_cases,
)
from seatrial.datasets.transfer import latest
from seatrial.pipeline.rehearse import followed_by, followers, rehearsal
from seatrial.reports.format import moment
from seatrial.reports.html.page import badge, join, section, table, tag
from seatrial.store.library import check_name
from seatrial.store.runs import list_runs
from seatrial.suites.read import read_suite
from seatrial.suites.suite import Suite

pages = Pages()
PAGE = 50
LABELS = {"input": "Input", "expected": "Reference", "assertions": "Assertions"}
HINTS = {"assertions": 'Checks of its own, such as [{"type": "contains", "text": "refund"}]'}
TONES = {"added": "pass", "removed": "fail"}


@dataclass(frozen=True)
class Cases:
    """Those that a visit is about: a suite's or a dataset's."""

    visit: Visit
    dataset: str
    stored: Revision | None
    elsewhere: str = ""  # where they live, if they are read-only here

    @classmethod
    def of(cls, visit: Visit, *, to_change: bool = False) -> "Cases":
        workspace = visit.workspace
        if not visit["suite"]:
            check_name(visit["dataset"])
            return cls(visit, visit["dataset"], latest(workspace, visit["dataset"]))
        listed = visit.suite(visit["suite"])
        document = read_suite(workspace, listed.reference)[0]
        if dataset := followed_by(document):
            return cls(visit, dataset, latest(workspace, dataset))
        source = document.parse(Suite, document.data).cases
        home = listed.reference if Path(listed.reference).is_file() else "the saved suite"
        where = f"{source.file or source.dataset}, which {home} names" if not source.rows else home
        elsewhere = f"These cases are read-only here. They live in {where}."
        if to_change:
            raise BadInput(elsewhere)
        for run in list_runs(workspace, 1, suite=listed.name):
            last = find_revision(workspace, run.dataset, run.revision)
            return cls(visit, "", last, f"{elsewhere} They are shown as they were last run.")
        return cls(visit, "", None, elsewhere)

    @property
    def draft(self) -> Path:
        return drafts.draft_path(self.visit.workspace, self.dataset, self.visit.visitor)

    def url(self, *parts: str, **query: object) -> str:
        return url(
            "cases", *parts, suite=self.visit["suite"], dataset=self.visit["dataset"], **query
        )

    def as_seen(self, revision: str) -> Revision | None:
        number = int(revision) if revision.isdecimal() else 0
        return find_revision(self.visit.workspace, self.dataset, number) if number else None

    def page(self, *body: Any) -> Markup:
        suite = self.visit["suite"]
        top = (
            suite_heading(suite, "Cases") if suite else heading(link(self.dataset, self.url(), ""))
        )
        notice = self.elsewhere and tag("p.notice.plain", self.elsewhere)
        title = f"Cases of {suite or self.dataset}"
        return layout(self.visit, title, top, notice, body, section="Cases", styles=["editing.css"])

    def save(self, edits: Edits) -> Done:
        workspace = self.visit.workspace
        for reference in followers(workspace, self.dataset):
            document = read_suite(workspace, reference)[0]
            check_hosts(LIMITS, document.parse(Suite, document.data).targets)
        rehearse = rehearsal(workspace, self.dataset)
        return self.saved(drafts.save_edits(workspace, self.dataset, edits, rehearse))

    def saved(self, pushed: Pushed) -> Done:
        said = f"Saved as revision {pushed.revision}: {tally(pushed)}."
        return Done(self.url(), said if pushed.written else "Nothing changed.")


def tally(counts: object) -> str:
    kinds = ("added", "changed", "removed")
    return ", ".join(f"{n:,} {k}" for k in kinds if (n := getattr(counts, k))) or "no case changed"


def _everyones(visit: Visit) -> Markup:
    suites = [link(name, url("cases", suite=name)) for name in visit.site.suites()]
    rows = [
        (
            link(r.name, url("cases", dataset=r.name), ""),
            f"{r.cases:,}",
            r.revision,
            moment(r.created_at),
        )
        for r in visit.perform("datasets list")
    ]
    name = tag(
        "input",
        name="dataset",
        required=True,
        aria_label="Name of a new dataset",
        placeholder="Name",
    )
    new = tag("form.row", name, button("New dataset", "plain"), action="/cases/import")
    about = tag("p.muted", "A dataset holds a suite's cases, or labelled answers for a judge.")
    return layout(
        visit,
        "Cases",
        heading("Cases", new),
        section("By suite", tag("div.row", suites)) if suites else None,
        section(
            "Datasets", table(("Dataset", "Cases", "Revision", "Saved"), rows) if rows else about
        ),
        section="Cases",
        styles=["editing.css"],
    )


@pages.get("/cases")
def listing(visit: Visit) -> Markup:
    if not (visit["suite"] or visit["dataset"]):
        return _everyones(visit)
    cases, text, offset = Cases.of(visit), visit["q"], visit.number("offset")
    if (stored := cases.stored) is None:
        begin = link("Import cases", cases.url("import"), ".button.primary")
        return cases.page(None if cases.elsewhere else section("No cases yet", begin))
    count, found = search_cases(visit.workspace, stored, text, offset, PAGE)
    edits = drafts.read_draft(cases.draft)
    added = [e.case for e in edits.values() if e.case and not (e.seen or text or offset)]
    rows = []
    for case in {case.row_key: case for case in (*added, *found)}.values():
        edit = edits.get(case.row_key)
        case = (edit and edit.case) or case
        key = link(cut(case.row_key, 40), cases.url("edit", key=case.row_key), "")
        state = edit and badge(TONES.get(edit.change, ""), edit.change)
        rows.append(((key, " ", state), cell(case.input), cell(case.expected)))
    search = tag(
        "form.row",
        (
            tag("input", type="hidden", name=n, value=visit[n])
            for n in ("suite", "dataset")
            if visit[n]
        ),
        tag(
            "input", type="search", name="q", value=text, aria_label="Search", placeholder="Search"
        ),
        role="search",
        action="/cases",
    )
    actions = {"Add a case": "edit", "Import": "import", "History": "history"}
    buttons = [] if cases.elsewhere else [link(a, cases.url(to)) for a, to in actions.items()]
    turns = {"Previous": offset - PAGE, "Next": offset + PAGE}
    pager = (link(a, cases.url(q=text, offset=at)) for a, at in turns.items() if 0 <= at < count)
    place = (
        f"{offset + 1:,} to {offset + len(found):,} of {count:,}" if found else "No case matches"
    )
    review = link("Review and save", cases.url("draft"), ".button.primary")
    return cases.page(
        tag("div.notice.unsure.heading", counted(len(edits), "unsaved change"), review)
        if edits
        else None,
        tag(
            "section.card.cases",
            tag("div.heading", search, tag("div.row", buttons)),
            table(("Case", "Input", "Reference"), rows) if rows else None,
            tag(
                "div.heading",
                tag("span.muted", f"{place} · revision {stored.revision}"),
                tag("div.row", pager),
            ),
        ),
    )


@pages.get("/cases/edit")
def one_case(visit: Visit) -> Markup:
    cases, key = Cases.of(visit), visit["key"]
    edit = drafts.read_draft(cases.draft).get(key)
    case = (edit and edit.case) or keyed_cases(visit.workspace, cases.stored, [key]).get(key)
    if cases.stored is None or (key and not case):
        return cases.page(
            section(f"There is no case {quoted(key)} now", link("All cases", cases.url()))
        )
    form = Form(visit, cases.url("edit", key=key))
    fields = [
        form.area(
            fingerprint(name),
            LABELS.get(name) or name.removeprefix("columns."),
            text,
            HINTS.get(name, ""),
            readonly=bool(cases.elsewhere),
        )
        for name, text in drafts.cells_of(case, cases.stored).items()
    ]
    naming = (
        None
        if key
        else form.text("key", "Key", hint="A short name, such as refund-late. Optional.")
    )
    remove = key and button("Remove", "danger", name="remove", value=1)
    buttons = None if cases.elsewhere else (button("Add to changes"), remove)
    body = form(
        naming, fields, buttons=(buttons, link("Back", cases.url())), revision=cases.stored.revision
    )
    return cases.page(section(key or "A new case", body))


@pages.post("/cases/edit")
def change(visit: Visit) -> Done:
    cases, key = Cases.of(visit, to_change=True), visit["key"]
    seen = cases.as_seen(visit.form.get("revision", "")) or find_revision(
        visit.workspace, cases.dataset
    )
    with drafts.changing_draft(visit.workspace, cases.draft) as edits:
        stored, earlier = keyed_cases(visit.workspace, seen, [key]).get(key), edits.get(key)
        old, case = (earlier and earlier.case) or stored, None
        if "remove" not in visit.form:
            sent = {name: fingerprint(name) for name in drafts.cells_of(old, seen)}
            cells = {name: visit.form[field] for name, field in sent.items() if field in visit.form}
            case = drafts.from_cells(key or visit.form.get("key", ""), cells, old, seen)
            check_limits([case], {key: old} if old else {})
            if not key and (
                case.row_key in edits or keyed_cases(visit.workspace, seen, [case.row_key])
            ):
                raise BadInput("There is already a case with this key or this input.")
            key = case.row_key
        edits[key] = Edit(earlier.seen if earlier else version_of(stored), case)
        if edits[key].seen == version_of(case):
            del edits[key]
    return Done(cases.url("draft") if edits else cases.url(), repeatable=bool(visit["key"]))


@pages.get("/cases/import")
def importing(visit: Visit) -> Markup:
    cases = Cases.of(visit, to_change=True)
    form = Form(visit, cases.url("import"))
    about = tag("p.muted", "A row with the key of a stored case replaces it.")
    buttons = button("Preview", "plain" if form.kept and not form.kept.is_error else "primary")
    body = form(about, upload_fields(form), buttons=(buttons, link("Back", cases.url())))
    return cases.page(section("Import cases", body))


@pages.post("/cases/import")
def take_in(visit: Visit) -> Done | Markup:
    cases = Cases.of(visit, to_change=True)
    imported = read_upload(visit, cases.dataset).imported
    revision, _, previewed = visit.form.get("seen", "").partition(" ")
    if previewed == (content := content_fingerprint(imported.cases)):
        return cases.save(drafts.edits_from(visit.workspace, cases.as_seen(revision), imported))
    edits = drafts.edits_from(visit.workspace, base := cases.stored, imported)
    new = sum(not edit.seen for edit in edits.values())
    label = f"Save {new:,} new and {len(edits) - new:,} changed"
    save = button(label, name="seen", value=f"{base.revision if base else 0} {content}")
    return join(preview(imported), tag("p", save if edits else "They are all there already."))
