"""Each case's score in a run, as the least and the most that it could be."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from seatrial.core.case import Case
from seatrial.core.result import Status
from seatrial.core.run import Run
from seatrial.core.workspace import Workspace
from seatrial.datasets.revisions import CASES, cases_of
from seatrial.store.results import RESULTS, scan_judgments
from seatrial.suites.gate import PASS, Gate, selected, unit_of


def case_scores(
    workspace: Workspace, run: Run, metric: str, *, is_baseline: bool = False
) -> pl.DataFrame:
    """Columns row_key, low and high, which are equal where the score is known.

    A baseline's crash is unknown: as a zero, a broken baseline would let anything ship.
    """
    results = RESULTS.scan(workspace, run_id=run.id)
    if metric == PASS:
        passes = (pl.col("status") == Status.PASS).cast(pl.Float64)
        rows = results.with_columns(score=pl.when(pl.col("status") != Status.ERROR).then(passes))
    else:
        rows = scan_judgments(workspace, [run.id]).filter(criterion=metric)
    score = pl.when(~pl.col("crashed")).then("score") if is_baseline else pl.col("score")
    scores = (
        rows.filter(pl.col("repeat") < run.repeats)
        .group_by("row_key")
        .agg(low=score.fill_null(0.0).mean(), high=score.fill_null(1.0).mean())
    )
    if run.unanswered:
        keys = CASES.scan(workspace, dataset=run.dataset, revision=run.revision).select("row_key")
        absent = keys.join(results.select("row_key"), on="row_key", how="anti")
        scores = pl.concat([scores, absent.with_columns(low=0.0, high=1.0)])
    return scores.collect(engine="streaming")


@dataclass(frozen=True)
class Pair:
    """A candidate beside its baseline, under a gate."""

    workspace: Workspace
    baseline: Run
    candidate: Run
    gate: Gate
    candidates: int = 1  # how many share the risk of a wrong Ship

    @cached_property
    def cases(self) -> Sequence[Case]:
        return cases_of(self.workspace, self.candidate)

    def scores(self, metric: str) -> pl.DataFrame:
        """For each baseline case: the `worst` and `best` difference, and whether it is `known`.

        A candidate that stopped early is read up to its look, whatever else it had finished.
        """
        before = case_scores(self.workspace, self.baseline, metric, is_baseline=True)
        after = case_scores(self.workspace, self.candidate, metric)
        both = self.up_to_look(before.join(after, on="row_key", how="left", suffix="_after"))
        low, high = pl.col("low_after").fill_null(0.0), pl.col("high_after").fill_null(1.0)
        return both.select(
            "row_key",
            before="low",
            after=low,
            worst=(low - pl.col("high")).round(12),
            best=(high - pl.col("low")).round(12),
            known=(low == high) & (pl.col("low") == pl.col("high")),
        ).sort("row_key")

    def counts(self, *, planned_only: bool = False) -> pl.DataFrame:
        """How often each side passed, failed or gave an unknown, where no_new_failures looks."""

        def of(run: Run, unknown: pl.Expr) -> pl.LazyFrame:
            rows = RESULTS.scan(self.workspace, run_id=run.id)
            rows = rows.filter(pl.col("repeat") < run.repeats) if planned_only else rows
            return rows.group_by("row_key").agg(
                passes=(pl.col("status") == Status.PASS).sum(),
                fails=((pl.col("status") == Status.FAIL) & ~unknown).sum(),
                unknown=unknown.sum(),
            )  # fmt: skip

        errs = pl.col("status") == Status.ERROR
        before, after = of(self.baseline, errs | pl.col("crashed")), of(self.candidate, errs)
        both = before.join(after, on="row_key", suffix="_after").sort("row_key").collect()
        return among(both, selected(self.cases, self.gate.no_new_failures))

    def means(self, column: str) -> pl.DataFrame:
        """Each case's mean of a results column, `before` and `after`, and whether it is `known`."""

        def of(run: Run, name: str) -> pl.LazyFrame:
            rows = RESULTS.scan(self.workspace, run_id=run.id).filter(
                pl.col("repeat") < run.repeats
            )
            known = pl.when(pl.col(column).null_count() == 0).then(pl.mean(column))
            return rows.group_by("row_key").agg(known.alias(name))

        both = of(self.baseline, "before").join(of(self.candidate, "after"), on="row_key")
        known = pl.col("before").is_not_null() & pl.col("after").is_not_null()
        return both.with_columns(known=known).collect()

    def up_to_look(self, rows: pl.DataFrame) -> pl.DataFrame:
        if (look := self.candidate.stopped_at) is None:
            return rows
        results = RESULTS.scan(self.workspace, run_id=self.candidate.id)
        prefix = results.filter(pl.col("position") < look.cases).select("row_key").collect()
        return rows.join(prefix, on="row_key", how="semi")

    def units(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Averages within each cluster, which is known only if all its cases are."""
        if self.gate.cluster is None:
            return rows
        averages = pl.exclude("row_key", "unit", "known").mean().round(12)
        return (
            rows.join(self._units, on="row_key")
            .group_by("unit")
            .agg(pl.col("known").all(), averages)
        )

    @cached_property
    def _units(self) -> pl.DataFrame:
        units = [(case.row_key, unit_of(case, self.gate.cluster)) for case in self.cases]
        return pl.DataFrame(units, schema=["row_key", "unit"], orient="row")


def among(rows: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    return rows.filter(pl.col("row_key").is_in(pl.Series(keys, dtype=pl.String).implode()))
