"""Results and progress on a terminal. `line` and `table` keep text as text."""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from seatrial.core.cost import dollars, total_usd, weakest
from seatrial.core.outcome import Comparison, Outcome
from seatrial.core.progress import Progress, watching
from seatrial.core.util.text import as_text, counted, excerpt, printable
from seatrial.reports import cause_text
from seatrial.reports.cause_text import heading
from seatrial.reports.format import SCORECARD_COLUMNS, mishaps, scorecard_row
from seatrial.reports.outcome_text import (
    candidates_of,
    decisions_of,
    details,
    is_restated,
    run_names,
    tally,
)

COLOURS = {
    "ship": "green", "dont_ship": "red", "need_more_data": "yellow",
    "pass": "green", "fail": "red", "error": "yellow",
}  # fmt: skip
SETBACKS_SHOWN = 200


def line(console: Console, text: str = "", style: str = "") -> None:
    console.print(Text(printable(text), style), soft_wrap=True)


def table(console: Console, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    grid = Table(box=None, padding=(0, 0, 0, 2), header_style="bold")
    for column in columns:
        grid.add_column(Text(printable(column)), overflow="fold")
    for row in rows:
        grid.add_row(*(Text(printable(as_text(cell))) for cell in row))
    console.print(grid)


def show_outcome(console: Console, outcome: Outcome) -> None:
    word, sentence = heading(outcome)
    colour = COLOURS[outcome.verdict] if word == outcome.verdict.label else ""
    line(console, f"{word}: {sentence}", f"bold {colour}")
    if outcome.next_step:
        line(console, outcome.next_step)
    line(console)
    _show_causes(console, outcome)
    names = run_names(outcome)
    shown = [run for run in outcome.scorecard if run.partial == outcome.partial]
    rows = ((*scorecard_row(run, names[run.id]), run.id) for run in shown)
    table(console, (*SCORECARD_COLUMNS, "run"), rows)
    line(console)
    if outcome.axes:
        table(console, cause_text.AXIS_COLUMNS, cause_text.axis_rows(outcome))
        line(console)
    parts = [] if outcome.partial else decisions_of(outcome)
    for part in parts:
        if len(parts) > 1 and not is_restated(part, outcome):
            line(console, f"  {part.verdict.label}: {part.reason}", COLOURS[part.verdict])
        for detail in details(part) if isinstance(part, Comparison) else ():
            line(console, f"  {'  ' * (len(parts) > 1)}{detail}")
    for run in outcome.runs:
        if run.errors and outcome.comparisons:
            line(console, f"  {names[run.id]}: {tally(run)}", "yellow")
        if mishaps(run):
            line(console, f"  Answers of {names[run.id]}: {mishaps(run)}", "yellow")
        if run.first_error:
            line(console, f"  First error of {names[run.id]}: {run.first_error}", "yellow")
    # A stored baseline was paid for when it ran.
    paid_now = [run for run in outcome.runs if run.trial_id == outcome.runs[-1].trial_id]
    if any(run.judge_models for run in paid_now):
        total = total_usd(run.judge_cost_usd for run in paid_now)
        basis = weakest(run.judge_cost_basis for run in outcome.runs)
        line(console, f"  Cost of judging: {dollars(total, basis)}")
    for note in outcome.notes:
        line(console, f"  {note}")
    if outcome.report:
        line(console, f"  Report: {outcome.report}")


def _show_causes(console: Console, outcome: Outcome) -> None:
    for comparison in cause_text.to_explain(outcome):
        if not outcome.partial or comparison.losses > cause_text.GROUPS_SHOWN:
            show_groups(console, comparison, cause_text.GROUPS_SHOWN)
        if comparison.diff:
            line(console, f"  What changed in {comparison.candidate}", "bold")
            for text in comparison.diff:
                line(console, f"    {text}", {"+": "green", "-": "red"}.get(text[0], ""))
            line(console)
    candidates = candidates_of(outcome)
    for case in outcome.tried:
        whose = f" ({case.target})" * (len(candidates) > 1)
        change = " -> ".join(filter(None, (case.before_status, case.status)))
        line(console, f"  {case.row_key}{whose}: {change}", f"bold {COLOURS[case.status]}")
        for label, text in cause_text.facts_of(case):
            line(console, f"    {label:7} " + text.replace("\n", "\n" + " " * 12))
        line(console)
    if outcome.tried and (more := sum(run.cases for run in candidates) - len(outcome.tried)):
        line(console, f"  And {more:,} more: seatrial runs show {candidates[-1].id}\n")


def show_groups(console: Console, comparison: Comparison, most: int | None = None) -> None:
    line(console, f"  {cause_text.why_title(comparison)}", "bold")
    for group in comparison.failure_groups[:most]:
        line(console, f"  {len(group.cases):5,}  {group.title}", "red")
        if case := group.example:
            for label, text in [("such as", case.row_key), *cause_text.facts_of(case)]:
                line(console, f"         {label:7} {excerpt(text, 100)}")
    if most and (others := cause_text.other_groups(comparison)):
        line(console, f"  {others}")
    line(console)


def progress_line(progress: Progress) -> str:
    parts = [
        f"{progress.done:,} / {progress.total:,}",
        f"{progress.passed:,} passed",
        f"{progress.failed:,} failed",
        counted(progress.errors, "error"),
    ]
    if progress.retries:
        parts.append(counted(progress.retries, "retry", "retries"))
    if (wait := progress.retry_at - time.time()) > 0:
        parts.append(f"(waiting {math.ceil(wait)} s after {progress.retry_cause})")
    if not progress.unknown_costs:
        parts.append(dollars(progress.known_cost_usd))
    else:
        known = progress.known_cost_usd
        parts.append(f"at least {dollars(known)}" if known else "cost unknown")
    return "  ".join(parts)


@contextmanager
def live_progress(console: Console) -> Iterator[None]:
    if not console.is_terminal:
        yield
        return
    shown = 0
    with Live(console=console, transient=True, redirect_stdout=False) as live:

        def update(progress: Progress) -> None:
            nonlocal shown
            while progress.setbacks and shown < SETBACKS_SHOWN:
                setback, shown = progress.setbacks.popleft(), shown + 1
                text = f"{setback.status} {setback.target} {setback.row_key}: {setback.reason}"
                line(console, excerpt(text, console.width), COLOURS[setback.status])
            live.update(Text(progress_line(progress)))

        with watching(update):
            yield
