"""What an outcome shows beside its figures: why cases broke, what changed, and cases in full."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from statistics import fmean
from typing import Any

import polars as pl
from msgspec.structs import replace

from seatrial.core.case import Case, column_key
from seatrial.core.outcome import AxisValue, BeforeAfter, Comparison, FailureGroup, Outcome
from seatrial.core.result import PART, Status
from seatrial.core.run import Run
from seatrial.core.spec.selector import values_in
from seatrial.core.util.text import as_text, excerpt, quoted
from seatrial.core.workspace import Workspace
from seatrial.datasets.revisions import cases_by_key, scan_revision
from seatrial.reports.cause_text import shortened
from seatrial.reports.csv import reason
from seatrial.reports.diff import diff_of
from seatrial.reports.failure_groups import LONGEST_TEXT, Answered, failure_groups, spread
from seatrial.reports.format import dialogue
from seatrial.reports.outcome_text import candidates_of
from seatrial.store.results import RESULTS
from seatrial.store.runs import load_suite_definition

CASES_TRIED = 20
LONGEST_VALUE = 40  # of a column whose value may name a group

Rows = dict[str, dict[str, Any]]


def with_causes(workspace: Workspace, outcome: Outcome) -> Outcome:
    runs = {run.id: run for run in outcome.runs}
    definition = partial(load_suite_definition, workspace)

    def spec_of(run: Run) -> dict[str, Any]:
        return dict(definition(run.suite_fingerprint)["targets"].get(run.target, {}))

    def explained(c: Comparison) -> Comparison:
        before, after = runs[c.baseline_id], runs[c.candidate_id]
        folder = definition(after.suite_fingerprint)["folder"]
        diff = diff_of(before, after, spec_of(before), spec_of(after), Path(folder))
        groups = _groups(workspace, before, after, c.broke) if c.broke else ()
        return replace(c, failure_groups=groups, diff=diff)

    return replace(
        outcome,
        comparisons=tuple(map(explained, outcome.comparisons)),
        tried=tuple(_tried(workspace, outcome)) if outcome.partial else (),
        axes=tuple(_axes([(run, spec_of(run)) for run in outcome.runs])) if len(runs) > 1 else (),
    )


def without_quotations(outcome: Outcome, title: str) -> Outcome:
    """Less all that `with_causes` took from cases and answers."""
    comparisons = (
        replace(c, failure_groups=tuple(FailureGroup(title, g.cases) for g in c.failure_groups))
        for c in outcome.comparisons
    )
    return replace(outcome, comparisons=tuple(comparisons), tried=())


def _answers(workspace: Workspace, run: Run, keys: Sequence[str] | None, first: Status) -> Rows:
    """By key. Of several repeats, one with the status `first`."""
    evidence, output = pl.col("evidence").str, pl.col("output").fill_null("")
    rows = RESULTS.scan(workspace, run_id=run.id).filter(
        keys is None or pl.col("row_key").is_in(list(keys)), pl.col("repeat") < run.repeats
    )
    member, half = pl.element().struct.field, LONGEST_TEXT // 2
    is_failure = (member("status") == Status.FAIL) & (member("grader") != PART)
    failed = pl.concat_list(member("criterion"), member("reason").str.head(200))
    ends = pl.format("{} {}", output.str.head(half), output.str.tail(half - 1))
    rows = rows.select(
        "row_key",
        "repeat",
        "status",
        "error",
        "crashed",
        reason().str.head(LONGEST_TEXT),
        output=pl.when(output.str.len_chars() > LONGEST_TEXT).then(ends).otherwise(output),
        failed=pl.col("judgments").list.eval(failed.filter(is_failure)),
        ending=evidence.extract(r'"ending":"(cut_off|filtered|refused)"'),
        tools=evidence.extract_all(r'\{"tool":"[^"]+').list.eval(pl.element().str.slice(9)),
    )
    telling = rows.sort(pl.col("status") != first, "repeat").unique("row_key", keep="first")
    return {row["row_key"]: row for row in telling.collect().iter_rows(named=True)}


def _before_after(run: Run, case: Case, old: Rows, new: Rows) -> BeforeAfter:
    before, after = old.get(case.row_key), new[case.row_key]
    return BeforeAfter(
        row_key=case.row_key,
        target=run.target,
        input=shortened(dialogue(case.input)),
        before=shortened(before["error"] or before["output"]) if before else None,
        before_status=before["status"] if before else None,
        after=shortened(after["output"]),
        status=after["status"],
        reason=shortened(after["reason"] or ""),
    )


def _tried(workspace: Workspace, outcome: Outcome) -> Iterator[BeforeAfter]:
    runs = {run.id: run for run in outcome.runs}
    # A baseline that cannot be compared may have answered another question.
    baselines = {c.candidate_id: runs[c.baseline_id] for c in outcome.comparisons if c.compatible}
    for run in candidates_of(outcome):
        new, baseline = _answers(workspace, run, None, Status.FAIL), baselines.get(run.id)
        keys = sorted(new, key=lambda key: (new[key]["status"] == Status.PASS, key))[:CASES_TRIED]
        old = _answers(workspace, baseline, keys, Status.PASS) if baseline else {}
        cases = cases_by_key(workspace, run, keys)
        yield from (_before_after(run, cases[key], old, new) for key in keys)


def _groups(
    workspace: Workspace, baseline: Run, run: Run, broke: Sequence[str]
) -> tuple[FailureGroup, ...]:
    every = scan_revision(workspace, run.dataset, run.revision).select("row_key").collect()
    others = spread(sorted(set(every.to_series()) - set(broke)))
    cases = cases_by_key(workspace, run, [*broke, *others])
    old = _answers(workspace, baseline, [*broke, *others], Status.PASS)
    new = _answers(workspace, run, [*broke, *others], Status.FAIL)
    outputs = set(map(column_key, (*baseline.output_columns, *run.output_columns)))

    @cache
    def labels(column: str, cell: str) -> list[str]:
        values = [] if column_key(column) in outputs else values_in(column, cell)
        return [f"{column} is {quoted(value)}" for value in values if len(value) <= LONGEST_VALUE]

    def answered(key: str) -> Answered:
        before, after, case = old[key], new[key], cases[key]
        was, now = set(before["tools"] or ()), set(after["tools"] or ())
        facts = [f"It now calls {excerpt(tool)}" for tool in now - was]
        facts += [f"It no longer calls {excerpt(tool)}" for tool in was - now]
        if after["ending"]:
            facts.append(f"The answer is {after['ending'].replace('_', ' ')}")
        if after["error"]:  # it crashed, or its text was deleted, so there is no answer to read
            crash = f"The target crashes: {excerpt(after['error'].partition(':')[0])}"
            return Answered(key, "-", "", facts=[crash] * after["crashed"])
        cells = {"expected": case.expected, **case.columns}.items()
        columns = [label for name, cell in cells for label in labels(name, as_text(cell)[:200])]
        return Answered(key, after["output"], before["output"], after["failed"], columns, facts)

    known = old.keys() & new.keys() & cases.keys()
    unbroken = [answered(k) for k in others if k in known and new[k]["status"] == Status.PASS]
    groups = failure_groups([answered(key) for key in broke if key in known], unbroken)
    return tuple(
        FailureGroup(title, tuple(keys), _before_after(run, cases[keys[0]], old, new))
        for title, keys in groups
    )


def _axes(runs: Sequence[tuple[Run, dict[str, Any]]]) -> Iterator[AxisValue]:
    def mean(values: list[Any]) -> float | None:
        return None if None in values else fmean(values)

    axes: dict[tuple[str, str], dict[str, list[Run]]] = defaultdict(lambda: defaultdict(list))
    for run, spec in runs:
        # Not a stored baseline, nor one at another commit, which is another version of them all.
        if run.trial_id == runs[-1][0].trial_id and not run.git:
            for axis, value in spec.get("axes", {}).items():
                axes[run.target.partition("/")[0], axis][value].append(run)
    is_one = len({name for name, _ in axes}) == 1
    for (name, axis), values in axes.items():
        for value, group in values.items() if len(values) > 1 else ():
            yield AxisValue(
                axis=axis if is_one else f"{name}: {axis}",
                value=value,
                runs=len(group),
                pass_rate=mean([run.metrics.get("pass") for run in group]),
                error_rate=fmean(run.error_share for run in group),
                cost_usd=mean([run.cost_usd for run in group]),
                latency_p50_s=mean([run.latency_p50_s for run in group]),
            )
