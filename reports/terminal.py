"""Results on a terminal. Everything goes through `line` or `table`, which keep text as text."""

from collections.abc import Iterable, Sequence
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from seatrial.core.cost import total_usd
from seatrial.core.outcome import Comparison, Outcome
from seatrial.core.text import as_text, printable
from seatrial.reports.figures import SCORECARD_COLUMNS, dollars, scorecard_row
from seatrial.reports.sentences import details, run_names, tally
from seatrial.reports.verdict_parts import parts_of

COLOURS = {
    "ship": "green", "dont_ship": "red", "need_more_data": "yellow",
    "pass": "green", "fail": "red", "error": "yellow",
}  # fmt: skip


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
    line(console, outcome.summary, f"bold {COLOURS[outcome.verdict]}")
    if outcome.next_step:
        line(console, outcome.next_step)
    line(console)
    names = run_names(outcome)
    rows = ((*scorecard_row(run, names[run.id]), run.id) for run in outcome.scorecard)
    table(console, (*SCORECARD_COLUMNS, "run"), rows)
    line(console)
    parts = parts_of(outcome)
    for part in parts:
        if len(parts) > 1:
            line(console, f"  {part.verdict.label}: {part.reason}", COLOURS[part.verdict])
        for detail in details(part) if isinstance(part, Comparison) else ():
            line(console, f"  {'  ' * (len(parts) > 1)}{detail}")
    for run in outcome.runs:
        if run.errors and outcome.comparisons:
            line(console, f"  {names[run.id]}: {tally(run)}", "yellow")
        if run.first_error:
            line(console, f"  First error of {names[run.id]}: {run.first_error}", "yellow")
    if any(run.judge_models for run in outcome.runs):
        total = total_usd(run.judge_cost_usd for run in outcome.runs)
        line(console, f"  Cost of judging: {dollars(total)}")
    for note in outcome.notes:
        line(console, f"  {note}")
    if outcome.report:
        line(console, f"  Report: {outcome.report}")
