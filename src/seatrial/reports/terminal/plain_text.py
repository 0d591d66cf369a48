"""An outcome as plain text, and as the message of a failed test."""

import io
from collections.abc import Iterator

import polars as pl
from rich.console import Console

from seatrial.core.outcome import Outcome, Verdict
from seatrial.core.result import Status
from seatrial.core.run import Run
from seatrial.core.util.text import as_text, excerpt, printable
from seatrial.core.workspace import Workspace
from seatrial.datasets.revisions import cases_by_key
from seatrial.reports.terminal.console import show_outcome
from seatrial.store.results import RESULTS, load_results

CASES_SHOWN = 10
WIDTH = 160


def outcome_text(outcome: Outcome) -> str:
    text = io.StringIO()
    show_outcome(Console(file=text, width=WIDTH, color_system=None, force_jupyter=False), outcome)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def failure_text(workspace: Workspace, outcome: Outcome) -> str:
    """The outcome, then the cases that stand in the way of Ship."""
    lines = [line for run in outcome.runs for line in _cases_of(workspace, outcome, run)]
    return printable("\n".join([outcome_text(outcome), *lines]))


def _cases_of(workspace: Workspace, outcome: Outcome, run: Run) -> Iterator[str]:
    keys = _deciding_keys(workspace, outcome, run)
    shown = keys[:CASES_SHOWN]
    stored = list(load_results(workspace, [run.id], shown))
    cases = cases_by_key(workspace, run, shown)
    for key in shown:
        if not (results := [result for result in stored if result.row_key == key]):
            continue
        result = next((each for each in results if each.status is not Status.PASS), results[0])
        case = cases.get(key)
        facts = {
            "input": case and case.input,
            "expected": case and case.expected,
            "answer": result.trace.output,
            "why": result.reason or None,
        }
        yield f"\n{key} ({run.target}): {result.status}"
        for label, value in facts.items():
            if value is not None:
                yield f"  {label + ':':9} {excerpt(as_text(value), WIDTH)}"
    if len(keys) > CASES_SHOWN:
        yield f"\n... and {len(keys) - CASES_SHOWN:,} more: seatrial runs show {run.id}"


def _deciding_keys(workspace: Workspace, outcome: Outcome, run: Run) -> list[str]:
    compared = [c for c in outcome.comparisons if c.candidate_id == run.id]
    is_baseline = any(c.baseline_id == run.id for c in outcome.comparisons)
    checks = [] if is_baseline else [c for c in outcome.checks if c.target == run.target]
    checks = [check for check in checks if check.verdict is not Verdict.SHIP]
    keys = [key for check in checks for key in check.cases]
    keys += [key for c in compared if c.verdict is not Verdict.SHIP for key in c.broke]
    wanted = [Status.ERROR] * (outcome.verdict is Verdict.NEED_MORE_DATA)
    wanted += [Status.FAIL] * (bool(checks) and not keys)
    if wanted:
        rows = RESULTS.scan(workspace, run_id=run.id).filter(pl.col("status").is_in(wanted))
        keys += rows.select("row_key").sort("row_key").collect().to_series().to_list()
    return list(dict.fromkeys(keys))
