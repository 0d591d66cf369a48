"""An outcome as one HTML file. The verdict and its figures need no script; the cases do."""

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from markupsafe import Markup

from seatrial.core.mends import Interface
from seatrial.core.outcome import Outcome
from seatrial.core.util.text import counted, to_json
from seatrial.core.workspace import Workspace
from seatrial.reports.cause_text import heading
from seatrial.reports.html import figures
from seatrial.reports.html.cases import Embedded, embed_cases
from seatrial.reports.html.causes import causes, shown_groups
from seatrial.reports.html.charts import interval_chart
from seatrial.reports.html.classes import matrices
from seatrial.reports.html.files import embed_files
from seatrial.reports.html.links import link, view_link
from seatrial.reports.html.page import badge, banner, join, page, section, tag, write_page
from seatrial.reports.outcome_text import (
    EVIDENCE_ONLY,
    decisions_of,
    first_errors,
    run_names,
    slice_warnings,
)

FILTERS = ("all", "broke", "fixed", "failed", "errors", "differ")


def report_path(workspace: Workspace, outcome_id: str) -> Path:
    return workspace.folder("reports") / f"{outcome_id}.html"


def write_report(workspace: Workspace, outcome: Outcome, embedded: Embedded | None = None) -> Path:
    embedded, names = embedded or embed_cases(workspace, outcome), run_names(outcome)
    markup = page(
        outcome.suite,
        _verdict(outcome),
        causes(outcome),
        figures.scorecard(outcome, names),
        matrices(workspace, outcome, names),
        _figures(outcome, names),
        figures.judges(outcome),
        _cases(embedded, outcome),
        figures.provenance(outcome, names),
        about=f"{outcome.created_at:%Y-%m-%d %H:%M} UTC · {outcome.id}",
        styles=["report.css", "cases.css"],
        scripts=[
            "elements.js",
            "case_data.js",
            "direction.js",
            "diff.js",
            "case_detail.js",
            "case_classes.js",
            "case_grid.js",
        ],
    )
    runs = [{"id": run.id, "name": names[run.id]} for run in outcome.runs]
    groups = [(group.title, group.cases) for group in shown_groups(outcome)]
    about = to_json({"runs": runs, "groups": groups})
    files = embed_files(workspace, embedded.documents["column-data"])
    documents = embedded.documents | {"run-data": about, "file-data": files}
    return write_page(report_path(workspace, outcome.id), markup, **documents)


def stored_report(workspace: Workspace, outcome: Outcome) -> Path:
    """Written again if it is gone, or is kept where a deletion may have missed it."""
    path = report_path(workspace, outcome.id)
    is_current = path.is_file() and not workspace.is_read_only
    return path if is_current else write_report(workspace, outcome)


def copy_report(workspace: Workspace, outcome: Outcome, file: BinaryIO) -> None:
    was_there = report_path(workspace, outcome.id).is_file()
    file.write((path := stored_report(workspace, outcome)).read_bytes())
    if workspace.is_read_only and not was_there:
        path.unlink()


def _verdict(outcome: Outcome) -> Markup:
    parts, mend = decisions_of(outcome), _mends(outcome).pieces
    gates = (
        tag(
            "li",
            badge(part.verdict, part.verdict.label),
            tag(
                "span",
                part.reason,
                " ",
                tag("span.muted", part.next_step != outcome.next_step and mend(part.next_step)),
            ),
        )
        for part in parts
    )
    notes = [
        tag(
            "li", view_link(outcome, c, warning, slice=name), f" ({c.candidate})" * (len(parts) > 1)
        )
        for c in outcome.comparisons
        for name, warning in slice_warnings(c)
    ]
    notes += [tag("li", error) for error in first_errors(outcome)]
    notes += [tag("li", mend(note)) for note in outcome.notes]
    chart = None if outcome.partial else interval_chart(outcome.comparisons)
    word, sentence = heading(outcome)
    return banner(
        outcome.verdict if word == outcome.verdict.label else "",
        word,
        sentence,
        tag("p.next", mend(outcome.next_step)) if outcome.next_step else None,
        tag("div.evidence", chart, tag("div.counts", _counts(outcome))) if chart else None,
        tag("ul.gates", gates) if len(parts) > 1 else None,
        tag("ul.notes", notes) if notes else None,
        tag("p.muted", EVIDENCE_ONLY),
    )


def _mends(outcome: Outcome) -> Interface:
    """What the page can show is a link. The rest is marked, for the console to reword."""
    places = {run.id: place for place, run in enumerate(outcome.runs)}

    def command(words: list[str], options: dict[str, str]) -> Markup | None:
        if words[:2] != ["runs", "show"] or (target := places.get("".join(words[2:3]))) is None:
            return None
        if key := " ".join(words[3:]):
            return link(f"the case {key}", target=target, case=key)
        return link("the cases below", show="broke" if options else "failed", target=target)

    def option(name: str, value: str) -> Markup:
        return tag("code.mend", f"--{name.replace('_', '-')} {value}".strip())

    return Interface(command, option, lambda text: tag("code.mend", text))


def _counts(outcome: Outcome) -> Iterator[Markup]:
    comparisons = outcome.comparisons
    for tone, word, shown, keys in (
        ("bad", "broke", "broke", {key for c in comparisons for key in c.broke}),
        ("good", "fixed", "fixed", {key for c in comparisons for key in c.fixed}),
    ):
        number = tag("b", f"{len(keys):,}")
        yield tag(f"a.count.{tone if keys else 'plain'}", number, f" {word}", href=f"#show={shown}")
    total = max(run.cases for run in outcome.runs)
    yield tag("a.count.plain", tag("b", f"{total:,}"), " cases", href="#show=all")


def _figures(outcome: Outcome, names: dict[str, str]) -> Markup:
    """In two stacks. Slices can be long, so they have one to themselves."""
    criteria, slices = figures.criteria(outcome, names), figures.slices(outcome)
    spending = [figures.cost(outcome, names), figures.latency(outcome, names)]
    wide, narrow = (criteria, None) if len(outcome.runs) > 3 else (None, criteria)
    stacks: list[list[Markup | None]]
    stacks = [[narrow, *spending], [slices]] if slices else [[narrow, spending[1]], spending[:1]]
    return join(wide, tag("div.columns", (tag("div.stack", s) for s in stacks if any(s))))


def _cases(embedded: Embedded, outcome: Outcome) -> Markup:
    buttons = (tag("button", name.title(), type="button", data_show=name) for name in FILTERS)
    controls = tag(
        "div.controls",
        tag("div.filters", buttons, role="group", aria_label="Which cases"),
        tag("span.choices", id="choices"),
        tag("input", type="search", id="search", placeholder="Search ( / )", aria_label="Search"),
    )
    return tag(
        "div",
        section(
            "Cases",
            _left_out(embedded, outcome),
            controls,
            tag("div.scroll", tag("table", id="grid")),
            tag("p.muted", id="shown", role="status"),
            tag("button", "Show more", type="button", id="more", hidden=True),
            tag("noscript", "The cases need JavaScript."),
        ),
        tag("dialog", id="detail", aria_labelledby="detail-title"),
        id="cases",
    )


def _left_out(embedded: Embedded, outcome: Outcome) -> Markup | None:
    if not embedded.left_out:
        return None
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in embedded.left_out.items())
    total = embedded.cases + sum(embedded.left_out.values())
    return tag(
        "p.notice.unsure",
        f"This file holds {embedded.cases:,} of {counted(total, 'case')}, broken ones first. "
        f"Left out: {kinds}. The figures above cover them all. For every case, run ",
        tag("code", f"seatrial report {outcome.id} --csv cases.csv"),
    )
