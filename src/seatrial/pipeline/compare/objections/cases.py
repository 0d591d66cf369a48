"""Conditions on parts of a suite whose drop the mean would hide."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from statistics import median

import polars as pl

from seatrial.core.case import Case
from seatrial.core.outcome import Comparison, Verdict
from seatrial.core.result import ACCURACY, LABEL, MACRO_F1, RECALL
from seatrial.core.util.text import counted, some
from seatrial.evaluators.base import Evaluator
from seatrial.pipeline.compare.evidence import Evidence, Objection
from seatrial.pipeline.compare.macro_f1 import is_macro_f1
from seatrial.pipeline.compare.scores import Pair, among, in_groups, label_check_of
from seatrial.reports.format import percent
from seatrial.stats.exact import has_collapsed
from seatrial.store.classes import scan_classes
from seatrial.suites.gate import PASS, Gate, declared_slices

LEAST_NET_LOSSES = 3
SLICE_SAMPLE, REAL_SAMPLE = 12, 100
HEAVY = 4  # times the median cluster


def collapsed_slice(evidence: Evidence) -> Iterator[Objection]:
    pair, run = evidence.pair, evidence.candidate
    if pair is None:
        return
    for metric, slices, metrics in _slices(pair):
        collapsed = {
            name: rows
            for name, rows in in_groups(pair.observed(metric), slices).items()
            if has_collapsed(*pair.units(rows).select("before", "after"))
        }
        if collapsed:
            name, rows = max(collapsed.items(), key=lambda item: len(item[1]))
            more = len(collapsed) - 1
            others = f", and so {counted(more, 'other slice does', 'other slices do')}" * bool(more)
            lost = _lost(rows)
            yield Objection(
                f"where {name}, {run.target} {_falls(rows, metric if metrics else PASS)}{others}.",
                f"Read what broke: seatrial runs show {run.id} {lost[0]}",
                metrics,
                lost,
            )


def _slices(pair: Pair) -> Iterator[tuple[str, dict[str, list[str]], set[str] | None]]:
    """A metric, the keys in each of its slices, and the metrics that a collapse would void."""
    if declared := declared_slices(pair.cases, pair.gate):
        yield from ((metric, declared, {metric}) for metric in pair.gate.gated_metrics)
    for check in pair.candidate.label_checks:
        truths = scan_classes(pair.workspace, pair.baseline, check).select("truth", "row_key")
        classes = truths.unique().group_by("truth").agg("row_key").sort("truth").collect()
        yield check, {f"the class is {name}": keys for name, keys in classes.rows()}, None


def untested_class(evidence: Evidence) -> Iterator[Objection]:
    run, seen = evidence.candidate, evidence.runs[0].metrics
    for metric in (c.metric for c in _shipping(evidence) if is_macro_f1(run, c.metric)):
        check = label_check_of(run, metric) or ""
        if absent := [c for c in run.label_checks[check] if f"{check}.{RECALL}{c}" not in seen]:
            yield Objection(
                f"{metric} leaves out every class that has no case to compare: {some(absent)}.",
                "Add cases of each class, or gate on accuracy.",
                {metric},
            )


def real_cases(evidence: Evidence) -> Iterator[Objection]:
    pair, run = evidence.pair, evidence.candidate
    if pair is None or not (real := _real_among_synthetic(pair.cases)):
        return
    for comparison in _shipping(evidence):
        rows = among(pair.observed(comparison.metric), real)
        units = pair.units(rows)
        net_losses = (units["before"] - units["after"]).round(12).sign().sum()
        if net_losses >= LEAST_NET_LOSSES and _misses_bar(units, comparison):
            lost = _lost(rows)
            yield Objection(
                f"without the synthetic cases, {run.target} {_falls(rows, comparison.metric)}.",
                f"Read what broke: seatrial runs show {run.id} {lost[0]}",
                {comparison.metric},
                lost,
            )


def cluster_weight(evidence: Evidence) -> Iterator[Objection]:
    pair, run = evidence.pair, evidence.candidate
    if pair is None or not (pair.joined and pair.gate.is_statistical):
        return
    for comparison in _shipping(evidence):
        if _misses_bar(rows := pair.observed(comparison.metric), comparison):
            yield Objection(
                f"counted by case and not by cluster, {run.target} "
                f"{_falls(rows, comparison.metric)}.",
                f"Read what broke in the large clusters: seatrial runs show {run.id}",
                {comparison.metric},
                _lost(rows),
            )


def unpaired_cases(evidence: Evidence) -> Iterator[Objection]:
    for comparison in evidence.comparisons[:1]:
        if why := too_few_paired(comparison.added, evidence.candidate.cases):
            yield Objection(why, "Run the old version on the suite as it is now.")


def too_few_paired(added: int, cases: int) -> str | None:
    if added * 10 <= cases:
        return None
    return f"{added:,} of the {cases:,} cases have no baseline result."


def before_an_early_ship(order: Sequence[Case], gate: Gate, joined: Mapping[str, str]) -> list[str]:
    """The keys that these conditions need, which the first part of the order may well lack."""
    keys = [key for each in declared_slices(order, gate).values() for key in each[:SLICE_SAMPLE]]
    keys += _real_among_synthetic(order)[:REAL_SAMPLE]
    if joined:
        units = {case.row_key: joined.get(case.row_key, case.row_key) for case in order}
        sizes = Counter(units.values())
        heavy = HEAVY * median(sizes.values())
        keys += (key for key, unit in units.items() if sizes[unit] >= heavy)
    return keys


def some_of_each_class(order: Sequence[Case], evaluators: Sequence[Evaluator]) -> list[str]:
    """A label check's classes are slices too."""
    classes: dict[tuple[str, ...], list[str]] = {}
    for check in (each for each in evaluators if each.type == LABEL):
        for case in filter(check.is_meant_for, order):
            classes.setdefault((check.metric, *check.part_names(case)), []).append(case.row_key)
    return [key for keys in classes.values() for key in keys[:SLICE_SAMPLE]]


def _real_among_synthetic(cases: Sequence[Case]) -> list[str]:
    real = [case.row_key for case in cases if not case.synthetic]
    return real if len(real) < len(cases) else []


def _shipping(evidence: Evidence) -> list[Comparison]:
    return [c for c in evidence.comparisons if c.verdict is Verdict.SHIP and c.slice is None]


def _misses_bar(rows: pl.DataFrame, comparison: Comparison) -> bool:
    bar = 0.0 if comparison.goal == "better" else -comparison.margin
    change = rows.select((pl.col("after") - pl.col("before")).mean()).item()
    return change is not None and round(change - bar, 12) <= 0


def _lost(rows: pl.DataFrame) -> tuple[str, ...]:
    return tuple(rows.filter(pl.col("after") < pl.col("before"))["row_key"].sort())


def _falls(rows: pl.DataFrame, metric: str) -> str:
    before, after = map(percent, rows.select("before", "after").mean().row(0))
    of = "" if metric == "pass" else f" in {metric.replace(MACRO_F1, ACCURACY)}"  # as cases score
    return f"goes from {before} to {after}{of} on {counted(len(rows), 'case')}"
