"""Runs, one run, or one of its cases, on a terminal."""

from msgspec import Struct
from rich.console import Console

from seatrial.core.case import Case
from seatrial.core.cost import dollars
from seatrial.core.outcome import Comparison
from seatrial.core.result import Result, flattened
from seatrial.core.run import Run, RunStatus
from seatrial.core.trace import ToolCall
from seatrial.core.util.text import as_text, excerpt
from seatrial.reports.format import mishaps, moment, percent, rate, seconds
from seatrial.reports.outcome_text import tally
from seatrial.reports.terminal.console import COLOURS, line, show_groups, table


class RunDetail(Struct, frozen=True):
    run: Run
    results: list[Result]
    matching_cases: int
    case: Case | None = None
    comparison: Comparison | None = None  # where only what broke was asked for


def show_runs(console: Console, runs: list[Run]) -> None:
    if not runs:
        line(console, "No runs yet. Try: seatrial init")
        return
    columns = ("run", "started", "suite", "target", "status", "passed", "errors", "cost")
    rows = (
        (
            run.id,
            moment(run.started_at),
            run.suite,
            run.target,
            _status(run),
            f"{run.passed:,} / {run.cases - run.unanswered:,}",
            run.errors,
            dollars(run.cost_usd, run.cost_basis),
        )
        for run in runs
    )
    table(console, columns, rows)
    if any(run.status is RunStatus.STOPPED_EARLY for run in runs):
        line(console, "\nA run that stopped early did so on purpose: no more cases were needed.")


def _status(run: Run) -> str:
    marks = {
        run.status.replace("_", " "): True,
        f"{run.unanswered:,} not run": run.unanswered,
        "regraded": run.regraded,
        "extended": run.made_from and not run.regraded,
        "partial": run.partial,
    }
    return ", ".join(mark for mark, applies in marks.items() if applies)


def show_detail(console: Console, detail: RunDetail) -> None:
    run = detail.run
    line(console, f"{run.id}: {run.target} on {run.suite}, {_status(run)}", "bold")
    if detail.case:
        _show_case(console, detail.case, detail.results)
        return
    answers = f" Answers: {mishaps(run)}." if mishaps(run) else ""
    cost = dollars(run.cost_usd, run.cost_basis)
    line(console, f"{tally(run)}. Pass rate {rate(run)}.{answers} Cost {cost}.\n")
    if detail.comparison and detail.comparison.failure_groups:
        show_groups(console, detail.comparison)
    criteria = (
        (c.name, f"{c.cases:,} of {run.cases:,}", c.passed, c.failed, c.errors, percent(c.score))
        for c in run.criteria
    )
    table(console, ("criterion", "judged", "passed", "failed", "errors", "score"), criteria)
    line(console)
    if not detail.matching_cases:
        line(console, "No case matches.")
        return
    rows = ((r.row_key, r.status, excerpt(r.reason or r.trace.text, 120)) for r in detail.results)
    table(console, ("case", "status", "why, or the answer"), rows)
    shown = len({result.row_key for result in detail.results})
    line(console, f"\n{shown:,} of {detail.matching_cases:,} cases. To read one in full:")
    line(console, f"seatrial runs show {run.id} CASE")


def _show_case(console: Console, case: Case, results: list[Result]) -> None:
    line(console, f"Case {case.row_key}, from {case.source}")
    for label, value in (("Input", case.input), ("Expected", case.expected)):
        if value is not None:
            line(console, f"\n{label}", "bold")
            line(console, as_text(value))
    for result in results:
        trace = result.trace
        facts = (
            f"latency {seconds(trace.latency_s)}, cost {dollars(trace.cost.usd, trace.cost.basis)}"
        )
        line(console, f"\nAnswer {result.repeat + 1}: {result.status} ({facts})", "bold")
        steps = trace.steps if trace.tool_calls else {}
        for number, turn in enumerate(trace.turns or (), 1):
            line(console, f"Turn {number}, user: {turn.user}")
            _show_steps(console, {n: call for n, call in steps.items() if call.turn == number})
            line(console, f"Turn {number}, answer: {as_text(turn.output)}")
        _show_steps(console, {n: c for n, c in steps.items() if not (trace.turns and c.turn)})
        if result.error or not trace.turns:
            line(console, result.error or trace.text)
        for rank, passage in enumerate(trace.passages or (), 1):
            name = f"{passage.document}: " * (passage.document != passage.text)
            line(console, f"  passage {rank}: {name}{excerpt(passage.text)}")
        for judgment in flattened(result.judgments):
            reason = f": {judgment.reason}" if judgment.reason else ""
            text = f"  {judgment.status:5} {judgment.criterion}{reason}"
            line(console, text, COLOURS[judgment.status])


def _show_steps(console: Console, steps: dict[int, ToolCall]) -> None:
    for number, call in steps.items():
        how = "error" if call.error else "captured" if call.executed is False else "result"
        outcome = excerpt(call.error or as_text(call.result), 200)
        line(console, f"  step {number}: {call.tool} {as_text(call.arguments)} -> {how}: {outcome}")
