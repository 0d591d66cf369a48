"""Changes to cases: a draft under review, and the revisions before it."""

from collections.abc import Iterator
from typing import Any

from markupsafe import Markup

from seatrial.app.web.cases import LABELS, PAGE, TONES, Cases, tally
from seatrial.app.web.forms import Form, button, link
from seatrial.app.web.frame import Done, Pages, Visit
from seatrial.app.web.uploads import cell
from seatrial.core.case import Case
from seatrial.core.errors import Conflict
from seatrial.core.util.text import as_text, cut
from seatrial.datasets import drafts
from seatrial.datasets.diff import Change, between, reconcile
from seatrial.datasets.drafts import Edit, version_of
from seatrial.datasets.revisions import find_revision, keyed_cases, list_revisions
from seatrial.reports.format import moment
from seatrial.reports.html.page import badge, section, table, tag

pages = Pages()
LONGEST_TEXT = 2000


def _change(
    found: Change, now: Case | None, *more: Any, sides: tuple[str, str] = ("Before", "After")
) -> Markup:
    def texts(name: str) -> Iterator[Markup]:
        for side, tone, values in zip(
            sides, ("bad", "good"), (found.before, found.after), strict=True
        ):
            if name in values:
                label = tag(
                    "h3", LABELS.get(name, name), f", {side.lower()}" * (found.change == "changed")
                )
                yield tag(
                    "div", label, tag(f"pre.text.{tone}", cut(as_text(values[name]), LONGEST_TEXT))
                )

    title = tag(
        "div.row", tag("b", found.row_key), badge(TONES.get(found.change, ""), found.change)
    )
    pairs = [texts(name) for name in found.before | found.after]
    fields = (tag("div.fields", each) for each in (pairs if found.change == "changed" else [pairs]))
    # A key is often a hash, which tells nobody what was asked.
    asked = now and "input" not in found.before | found.after and tag("div", cell(now.input))
    return tag("div.change", tag("div.heading", title, tag("div.row", more)), asked or None, fields)


@pages.get("/cases/draft")
def review(visit: Visit) -> Markup:
    cases = Cases.of(visit, to_change=True)
    edits = drafts.read_draft(cases.draft)
    stored = keyed_cases(visit.workspace, cases.stored, edits)
    mine = {key: edit.case for key, edit in edits.items() if edit.case}
    difference, shown = reconcile(stored.values(), mine, shown=len(edits)), []
    for found in difference.changes:
        key, now = found.row_key, stored.get(found.row_key)
        form, undo = Form(visit, cases.url("undo", key=key)), button("Undo", "plain")
        again = link("Edit", cases.url("edit", key=key))
        if not edits[key].clashes_with(now):
            case = edits[key].case
            is_bare = case and case.expected is None and not case.assertions
            lack = is_bare and badge("", "no reference")
            shown.append(_change(found, now, lack, again, form(buttons=undo)))
            continue
        keep = button("Keep mine", "plain", name="over", value=version_of(now))
        choice = form(buttons=(keep, button("Keep theirs", "plain")))
        why = badge("fail", f"someone else has {'changed' if now else 'removed'} it")
        shown.insert(0, _change(found, now, why, again, choice, sides=("Theirs", "Yours")))
    more = link("Keep editing", cases.url())
    if not edits:
        return cases.page(section("You have no unsaved changes", more))
    buttons = (
        button("Save as one revision"),
        more,
        button("Discard all", "danger", name="discard", value=1),
    )
    save = Form(visit, cases.url("draft"))(buttons=buttons)
    return cases.page(section(f"Unsaved: {tally(difference)}", save, shown))


@pages.post("/cases/undo")
def undo(visit: Visit) -> Done:
    """Or, with `over`, settles a conflict in the visitor's favour."""
    cases = Cases.of(visit, to_change=True)
    with drafts.changing_draft(visit.workspace, cases.draft) as edits:
        if (edit := edits.pop(visit["key"], None)) and "over" in visit.form:
            edits[visit["key"]] = Edit(visit.form["over"], edit.case)
    return Done(cases.url("draft"), repeatable=True)


@pages.post("/cases/draft")
def save(visit: Visit) -> Done:
    cases = Cases.of(visit, to_change=True)
    with drafts.changing_draft(visit.workspace, cases.draft) as edits:
        done = Done(cases.url(), "Discarded.") if "discard" in visit.form else cases.save(edits)
        edits.clear()
    return done


@pages.get("/cases/history")
def history(visit: Visit) -> Markup:
    cases = Cases.of(visit, to_change=True)
    chosen = find_revision(visit.workspace, cases.dataset, visit.number("revision") or None)
    revisions = list_revisions(visit.workspace, dataset=cases.dataset)
    rows = (
        (
            link(f"Revision {r.revision}", cases.url("history", revision=r.revision), ""),
            moment(r.created_at),
            f"{r.cases:,}",
            tally(r),
        )
        for r in revisions
    )
    before = cases.as_seen(str(chosen.revision - 1))
    changes = between(visit.workspace, before, chosen, PAGE) if before else []
    then = keyed_cases(visit.workspace, chosen, [each.row_key for each in changes])
    form = Form(visit, cases.url("history", revision=chosen.revision))
    label = f"Go back to revision {chosen.revision}"
    back = form(buttons=button(label, name="seen", value=revisions[0].revision))
    return cases.page(
        section("History", table(("Revision", "Saved", "Cases", "Changes"), rows)),
        section(
            f"Revision {chosen.revision}: {tally(chosen)}",
            back if chosen != revisions[0] else None,
            (_change(each, then.get(each.row_key)) for each in changes),
            tag("p.muted", f"The first {PAGE} are shown.") if len(changes) == PAGE else None,
        ),
    )


@pages.post("/cases/history")
def go_back(visit: Visit) -> Done:
    cases = Cases.of(visit, to_change=True)
    name, seen = f"{cases.dataset}@{visit.number('revision')}", visit.form.get("seen")
    try:
        return cases.saved(visit.perform("datasets revert", name=name, base_revision=seen))
    except Conflict:
        raise Conflict("Someone has just saved another revision. Look at it first.") from None
