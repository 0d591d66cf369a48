"""An outcome as Markdown. Case and model text goes only in fences that it cannot close."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import BinaryIO

import polars as pl

from seatrial.core.outcome import Comparison, Outcome, Verdict
from seatrial.core.result import Status
from seatrial.core.run import Run
from seatrial.core.util.text import counted, cut, excerpt, printable
from seatrial.core.workspace import Workspace
from seatrial.reports import cause_text
from seatrial.reports.csv import scan_inputs, scan_results
from seatrial.reports.format import SCORECARD_COLUMNS, dialogue, mishaps, passes, scorecard_row
from seatrial.reports.outcome_text import (
    EVIDENCE_ONLY,
    candidates_of,
    decisions_of,
    details,
    is_restated,
    reason_of,
    run_names,
)

CASES_SHOWN = 10
LONGEST_DIFF = 5000
MOST_CHARACTERS = 60_000  # a GitHub comment holds 65,536
SIGNS = {Verdict.SHIP: "✅", Verdict.DONT_SHIP: "❌", Verdict.NEED_MORE_DATA: "⚠️"}


def escaped(text: str) -> str:
    """One line in which nothing is markup."""
    return re.sub(r"([\\`*_\[\]<>|!&~#$@])", r"\\\1", " ".join(printable(text).split()))


def fenced(text: str, language: str = "text") -> str:
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", text))])
    return f"{fence}{language}\n{printable(text)}\n{fence}"


def table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [map(escaped, columns), ["---"] * len(columns), *(map(escaped, row) for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def blocks(*parts: str | None) -> str:
    return "\n\n".join(filter(None, parts))


def headline(outcome: Outcome) -> str:
    title = f"## {SIGNS[outcome.verdict]} {outcome.verdict.label}: {escaped(outcome.suite)}"
    return blocks(title, f"**{escaped(reason_of(outcome))}**", escaped(outcome.next_step))


def scorecard(outcome: Outcome) -> str:
    names = run_names(outcome)
    columns = (*SCORECARD_COLUMNS, *["answers"] * any(map(mishaps, outcome.runs)))
    rows = ((*scorecard_row(run, names[run.id]), mishaps(run)) for run in outcome.scorecard)
    axes = table(cause_text.AXIS_COLUMNS, cause_text.axis_rows(outcome)) if outcome.axes else ""
    return blocks(table(columns, (row[: len(columns)] for row in rows)), axes)


def criteria(outcome: Outcome) -> str:
    tallies = [{c.name: passes(c) for c in run.criteria} for run in outcome.runs]
    names = dict.fromkeys(name for tally in tallies for name in tally)
    rows = [(name, *(tally.get(name, "") for tally in tallies)) for name in names]
    return table(("passed", *run_names(outcome).values()), rows) if len(rows) > 1 else ""


def findings(outcome: Outcome) -> str:
    """Each gate, what changed under it, and the notes."""
    parts, lines = decisions_of(outcome), []
    for part in parts:
        if len(parts) > 1 and not is_restated(part, outcome):
            lines.append(
                f"- {SIGNS[part.verdict]} **{part.verdict.label}**: {escaped(part.reason)}"
            )
        if isinstance(part, Comparison):
            lines += [f"{'  ' * (len(parts) > 1)}- {escaped(line)}" for line in details(part)]
    return "\n".join([*lines, *(f"- {escaped(note)}" for note in outcome.notes)])


def causes(outcome: Outcome) -> str:
    """Why cases broke, and what changed. It quotes them, so it goes only where they may."""
    parts = []
    for comparison in cause_text.to_explain(outcome):
        lines = []
        for group in comparison.failure_groups[: cause_text.GROUPS_SHOWN]:
            lines.append(f"{counted(len(group.cases), 'case')}: {group.title}")
            if case := group.example:
                facts = [("such as", case.row_key), *cause_text.facts_of(case)]
                lines += [f"    {label:7} {excerpt(text, 160)}" for label, text in facts]
        if lines:
            text = "\n".join([*lines, cause_text.other_groups(comparison)]).rstrip()
            parts += [f"**{escaped(cause_text.why_title(comparison))}**", fenced(text)]
        if comparison.diff:
            diff = cut("\n".join(comparison.diff), LONGEST_DIFF)
            parts += [f"**What changed in {escaped(comparison.candidate)}**", fenced(diff, "diff")]
    return blocks(*parts)


def worst_cases(workspace: Workspace, outcome: Outcome) -> tuple[str, list[str]]:
    """A title, and a block for each of the first cases that broke, or else did not pass."""
    broke = {(c.candidate_id, key) for c in outcome.comparisons for key in c.broke}
    runs = candidates_of(outcome)
    total = len(broke) or sum(run.failed + run.errors for run in runs)
    shown: list[str] = []
    for run in runs:
        keys = [key for run_id, key in broke if run_id == run.id]
        wanted = pl.col("row_key").is_in(keys) if broke else pl.col("status") != Status.PASS
        if (keys or not broke) and len(shown) < CASES_SHOWN:
            shown += _cases(workspace, outcome, run, wanted, CASES_SHOWN - len(shown))
    title = f"{counted(total, 'case')} {'broke' if broke else 'did not pass'}"
    return title + (f" (the first {len(shown)})" if len(shown) < total else ""), shown


def _cases(
    workspace: Workspace, outcome: Outcome, run: Run, wanted: pl.Expr, most: int
) -> Iterator[str]:
    def answers(of: Run, status_first: Status) -> pl.LazyFrame:
        rows = scan_results(workspace, outcome, of).filter(chosen)
        telling = rows.sort(pl.col("status") != status_first).unique("row_key", keep="first")
        return telling.select("row_key", "output", "reason")

    keys = scan_results(workspace, outcome, run).filter(wanted).select("row_key")
    chosen = pl.col("row_key").is_in(
        keys.unique().sort("row_key").head(most).collect()["row_key"].to_list()
    )
    names, labels = run_names(outcome), {"input": "Input", "expected": "Expected"}
    rows = scan_inputs(workspace, run).filter(chosen).join(answers(run, Status.FAIL), on="row_key")
    baseline_id = next((c.baseline_id for c in outcome.comparisons if c.candidate_id == run.id), "")
    for baseline in (other for other in outcome.runs if other.id == baseline_id):
        before = answers(baseline, Status.PASS).select("row_key", before="output")
        rows = rows.join(before, on="row_key", how="left")
        labels["before"] = f"Before ({names[baseline.id]})"
    labels |= {"output": f"Answer ({names[run.id]})", "reason": "Why"}
    for row in rows.sort("row_key").collect().iter_rows(named=True):
        row["input"] = dialogue(row["input"])
        lines = (f"{label}: {_shortened(row[name])}" for name, label in labels.items() if row[name])
        yield blocks(f"**{escaped(excerpt(row['row_key']))}**", fenced("\n".join(lines)))


def _shortened(text: str) -> str:
    return cause_text.shortened(text).replace("\r\n", "\n").replace("\n", "\n    ")


def first_errors(outcome: Outcome) -> str:
    names = run_names(outcome)
    lines = [f"{names[run.id]}, {run.first_error}" for run in outcome.runs if run.first_error]
    return blocks("First errors:", fenced("\n".join(lines))) if lines else ""


def outcome_markdown(workspace: Workspace, outcome: Outcome) -> str:
    title, cases = worst_cases(workspace, outcome)
    folded = blocks(f"<details><summary>{title}</summary>", *cases, "</details>") if cases else ""
    ending = f"<sub>{EVIDENCE_ONLY} Seatrial {outcome.id}</sub>\n"
    parts = [
        causes(outcome),
        scorecard(outcome),
        findings(outcome),
        criteria(outcome),
        first_errors(outcome),
        folded,
    ]
    while len(text := blocks(headline(outcome), *parts, ending)) > MOST_CHARACTERS and parts:
        parts.pop()
    return text


def write_markdown(workspace: Workspace, outcome: Outcome, file: BinaryIO) -> None:
    file.write(outcome_markdown(workspace, outcome).encode(errors="replace"))
