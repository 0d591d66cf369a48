"""Labelling a sheet of blind answers, and what the labels say about the judge."""

from typing import Any

from markupsafe import Markup

from seatrial.app.web.forms import Form, button, link
from seatrial.app.web.frame import Done, Pages, Visit, heading, layout, url
from seatrial.clients.llm.parts import data_url, encoded
from seatrial.core.case import FILES, PDF, File
from seatrial.core.errors import BadInput
from seatrial.core.util.text import as_text
from seatrial.judges import text as words
from seatrial.judges.html import disagreement_list
from seatrial.judges.labels import queue
from seatrial.judges.labels.correction import corrected_rate
from seatrial.judges.labels.sheet import Sheet
from seatrial.judges.tables import labels_on
from seatrial.pipeline.status import heed_labels
from seatrial.reports.format import dialogue
from seatrial.reports.html.page import ASSETS, section, tag
from seatrial.stats.correction import LEAST_LABELLED_CASES
from seatrial.store.runs import find_run

pages = Pages()
STYLES = str(ASSETS / "judges.css"), "editing.css"
SHOWN = {"rubric": "What counts as a pass", "expected": "Reference", "output": "Answer to label"}


def judges_page(visit: Visit, title: str, *body: Any) -> Markup:
    return layout(visit, title, body, section="Judges", styles=STYLES)


def signer(visit: Visit) -> str:
    if not (by := visit.form.get("by", "").strip()):
        raise BadInput("Give your name. It is recorded with what you decide.")
    return by


def progress_bar(done: int, sheet: Sheet) -> Markup:
    said = f"{done:,} of {len(sheet.ids):,} labelled"
    return tag("label.row.muted", tag("progress", value=done, max=len(sheet.ids)), said)


@pages.get("/judges/sheet")
def sheet_page(visit: Visit) -> Markup:
    workspace, sheet = visit.workspace, queue.find_sheet(visit.workspace, visit["id"])
    done = len(labels_on(workspace, sheet.id))
    runs = [find_run(workspace, run) for run in sheet.run_ids]
    name = next((q.judge for q in visit.perform("judges list") if q.version == sheet.version), "")
    onward = name and link("Calibrate the judge", url("judges", "judge", name=name))
    form = Form(visit, url("judges", "sheet", id=sheet.id))
    about = "You see no target and no grade. Several people can label at once: send them this page."
    start = form(
        tag("p", about),
        tag("div.fields", form.text("by", "Your name", required=True)),
        buttons=button("Label answers"),
    )
    rates = [rate for run in runs if (rate := corrected_rate(workspace, run, sheet.judge))]
    verdicts = [
        Form(visit, url("judges", "verdict", baseline=runs[0].id, candidate=run.id))(
            buttons=button(f"See the corrected verdict on {run.target}")
        )
        for run in runs[1:]
    ]
    corrected = [tag("p", words.corrected_rate_sentence(rate)) for rate in rates]
    return judges_page(
        visit,
        "Labels",
        heading(f"Labels for {name or sheet.judge}", onward),
        tag("section.card", progress_bar(done, sheet), start if done < len(sheet.ids) else None),
        section(
            "Corrected by your labels",
            (corrected, verdicts)
            if rates
            else tag("p.muted", f"That takes labels on {LEAST_LABELLED_CASES} cases."),
        ),
        disagreement_list("Where the judge disagrees", queue.disagreements(workspace, sheet))
        if done
        else None,
    )


@pages.post("/judges/verdict")
def verdict(visit: Visit) -> Done:
    # Looked up first: `compare` would take any other name for a file's.
    before, after = (find_run(visit.workspace, visit[side]) for side in ("baseline", "candidate"))
    outcome = visit.perform("compare", baseline=before.id, candidate=after.id)
    heed_labels(visit.workspace, after.id)
    return Done(url(f"{outcome.id}.html"), repeatable=True)


@pages.post("/judges/sheet")
def label(visit: Visit) -> Done:
    """Stores the label, if one is given, and goes on to the next answer."""
    who = {"sheet": visit["id"], "by": signer(visit)}
    if visit["answer"]:
        now = visit.perform(
            "labels give", **who, answer=visit["answer"], label=visit.form.get("label")
        )
    else:
        now = visit.perform("labels next", **who)
    if now.id:
        onward = url("judges", "label", id=now.sheet, by=who["by"], answer=now.id)
        return Done(onward, repeatable=True)
    said = (
        "Every answer is labelled."
        if now.labelled == now.answers
        else "Others have the rest just now."
    )
    return Done(url("judges", "sheet", id=now.sheet), said, repeatable=True)


def _file(visit: Visit, file: File) -> Markup:
    address = data_url(encoded(visit.workspace, file))
    if file["type"] == PDF:
        return link(file["name"], address, download=file["name"])
    return tag("img", src=address, alt=file["name"])


@pages.get("/judges/label")
def answer(visit: Visit) -> Markup:
    workspace, item, by = visit.workspace, visit["answer"], visit["by"]
    sheet = queue.find_sheet(workspace, visit["id"])
    shown, labelled = queue.blind_answer(workspace, sheet, item), labels_on(workspace, sheet.id)
    files = [_file(visit, file) for file in shown.pop(FILES, ())]
    shown["output"] = shown.pop("output")  # last, above the buttons
    texts = (
        (
            tag("h2", SHOWN.get(name, name.replace("_", " ").capitalize())),
            tag("pre.text", dialogue(value)),
        )
        for name, value in shown.items()
        if name == "output" or as_text(value) not in {"", "[]"}
    )
    earlier = (made := labelled.get(item)) and tag(
        "p.notice.plain", f"{made.by} labelled this one {'pass' if made.labels[item] else 'fail'}."
    )
    recent = queue.mendable(workspace, sheet, by)
    previous = recent[recent.index(item) + 1 :] if item in recent else recent
    back = [
        link(
            ["Previous ", tag("kbd", "U")],
            url("judges", "label", id=sheet.id, by=by, answer=p),
            data_key="u",
        )
        for p in previous[:1]
    ]
    choices = (
        button(
            [f"{word.title()} ", tag("kbd", word[0].upper())],
            f"choice.{tone}",
            name="label",
            value=word,
            data_key=word[0],
        )
        for word, tone in (("pass", "good"), ("fail", "bad"))
    )
    form = Form(visit, url("judges", "sheet", id=sheet.id, answer=item))
    onward = link("Stop for now", url("judges", "sheet", id=sheet.id))
    top = heading("Does this answer pass?", progress_bar(len(labelled), sheet))
    choosing = form(buttons=(choices, back, onward), by=by)
    body = tag("section.card.blind", files, texts, earlier, choosing)
    return judges_page(visit, "Label", top, body)
