"""Rates and differences corrected by the labels of a blind, random sample."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl
from msgspec.structs import replace

from seatrial.core.qualification import Correction
from seatrial.core.result import Status
from seatrial.core.run import Run
from seatrial.core.workspace import Workspace
from seatrial.datasets.since_run import changes_between
from seatrial.judges.labels.sheet import Sheet
from seatrial.judges.tables import SHEETS, labels_on
from seatrial.stats.correction import LEAST_LABELLED_CASES, Estimate, Stratum, corrected_mean
from seatrial.stats.rates import z_for
from seatrial.store.results import scan_judgments
from seatrial.store.runs import list_runs
from seatrial.suites.gate import PASS

OTHER, LIKELY_FAILURE, NOT_JUDGED = range(3)


def likely_failures(workspace: Workspace, run_ids: Sequence[str], judge: str) -> pl.DataFrame:
    """Each case that the judge grades in every run: row_key, and whether it is `likely` to fail."""
    judgments = scan_judgments(workspace, run_ids).filter(criterion=judge, repeat=0)
    cases = judgments.group_by("row_key").agg(
        runs=pl.len(), likely=(pl.col("status") != Status.PASS).any()
    )
    return cases.filter(runs=len(run_ids)).drop("runs").sort("row_key").collect()


@dataclass(frozen=True)
class Corrected:
    """`worst` and `best` fill in missing labels against the last run, and in its favour."""

    correction: Correction
    worst: Estimate
    best: Estimate


@dataclass(frozen=True, eq=False)
class LabelDraw:
    """The sheets drawn from the same runs for the same judge, which together are one draw."""

    workspace: Workspace
    sheets: Sequence[Sheet]
    labels: dict[str, bool]
    source: str

    @property
    def judge(self) -> str:
        return self.sheets[0].judge

    @cached_property
    def drawn(self) -> list[str]:
        """A sheet is in random order, so rows after its last label were never really drawn."""
        row_keys: list[str] = []
        for sheet in self.sheets:
            labelled = {item.row_key for item in sheet.items if item.id in self.labels}
            last = max(place for place, key in enumerate(sheet.row_keys) if key in labelled)
            is_whole = labelled == {item.row_key for item in sheet.items}
            row_keys += sheet.row_keys if is_whole else sheet.row_keys[: last + 1]
        return row_keys

    @cached_property
    def labelled_cases(self) -> int:
        items = [item for sheet in self.sheets for item in sheet.items]
        waiting = {item.row_key for item in items if item.id not in self.labels}
        return len({item.row_key for item in items} - waiting)

    def corrected(
        self, runs: Sequence[Run], metric: str, z_lower: float, z_upper: float
    ) -> Corrected | None:
        """One run's mean, or the second run's less the first's."""
        if metric not in {PASS, self.judge} or self.labelled_cases < LEAST_LABELLED_CASES:
            return None
        cases = self._scores(runs[-1], metric, is_baseline=False)
        if len(runs) == 2:
            before = self._scores(runs[0], metric, is_baseline=True)
            cases = before.join(cases, on="row_key", suffix="_after").select(
                "row_key",
                judged=pl.col("judged_after") - pl.col("judged"),
                low=pl.col("low_after") - pl.col("high"),
                high=pl.col("high_after") - pl.col("low"),
            )
        cases = self._stratified(cases)
        known, drawn = pl.col("low") == pl.col("high"), pl.col("drawn")
        in_draw = cases.filter(drawn & (pl.col("stratum") != NOT_JUDGED))
        labelled = len(in_draw.filter(known))
        least = -1.0 if len(runs) == 2 else 0.0

        def estimate(column: str, is_used: pl.Expr) -> Estimate:
            strata = [
                Stratum(
                    part.filter(is_used)[column].to_numpy(),
                    part.filter(is_used)["judged"].to_numpy(),
                    part.filter(~is_used)["judged"].to_numpy(),
                )
                for part in cases.partition_by("stratum")
            ]
            found = corrected_mean(strata, z_lower, z_upper)
            value, low, high = (
                min(max(x, least), 1.0) for x in (found.value, found.low, found.high)
            )
            return Estimate(value, low, high, found.n)

        complete = estimate("low", drawn & known)
        correction = Correction(
            target=runs[-1].target,
            metric=metric,
            judge=self.judge,
            labelled=labelled,
            unlabelled=len(in_draw) - labelled,
            label_source=self.source,
            judged=float(cases["judged"].to_numpy().mean()),
            value=complete.value,
            interval=(complete.low, complete.high),
        )
        return Corrected(correction, estimate("low", drawn), estimate("high", drawn))

    def _stratified(self, cases: pl.DataFrame) -> pl.DataFrame:
        """A case that the judge does not grade needs no label: its score is what it is."""
        pool = likely_failures(self.workspace, self.sheets[0].run_ids, self.judge)
        likely = pl.col("likely") & any(sheet.enriched for sheet in self.sheets)
        outside = pl.col("likely").is_null()
        return cases.join(pool, on="row_key", how="left").with_columns(
            stratum=pl.when(outside)
            .then(NOT_JUDGED)
            .when(likely)
            .then(LIKELY_FAILURE)
            .otherwise(OTHER),
            drawn=outside | pl.col("row_key").is_in(self.drawn),
        )

    def _scores(self, run: Run, metric: str, *, is_baseline: bool) -> pl.DataFrame:
        """For each case's first answer: its `judged` score, and the `low` and `high` by label."""
        source = next(r for r in _graded_as(self.workspace, run) if r.id in self.sheets[0].run_ids)
        changes = changes_between(self.workspace, source, run)
        stale = {*changes.graded, *changes.unanswered}  # their labels were of another reference
        labels = {
            item.row_key: float(self.labels[item.id])
            for sheet in self.sheets
            for item in sheet.items
            if item.run_id == source.id and item.id in self.labels and item.row_key not in stale
        }
        rows = scan_judgments(self.workspace, [run.id]).filter(repeat=0)
        score = pl.col("score")
        if metric == PASS:
            is_known = pl.col("status") != Status.ERROR
            score = pl.when(is_known).then((pl.col("status") == Status.PASS).cast(pl.Float64))
        else:
            rows = rows.filter(criterion=metric)
        label = pl.col("row_key").replace_strict(labels, default=None, return_dtype=pl.Float64)
        by_label = (
            pl.when("crashed")
            .then(None if is_baseline else 0.0)
            .when(pl.col("criterion") == self.judge)
            .then(label)
            .otherwise(score)
        )
        rows = rows.select("row_key", judged=score, by_label=by_label)
        # Any stand-in for a missing grade keeps the estimate unbiased: labels correct it.
        scores = rows.group_by("row_key").agg(
            pl.col("judged").fill_null(0.0).min(),
            low=pl.col("by_label").fill_null(0.0).min(),
            high=pl.col("by_label").fill_null(1.0).min(),
        )
        return scores.sort("row_key").collect()


def _graded_as(workspace: Workspace, run: Run) -> Iterator[Run]:
    """The run, and those whose answers it kept, with the same judges. Their labels hold."""
    yield run
    if (run.regraded or run.reused) and run.source_id and not run.made_from:
        for source in list_runs(workspace, id=run.source_id):
            if source.judges == run.judges:
                yield from _graded_as(workspace, source)


def draw_of(workspace: Workspace, runs: Sequence[Run]) -> LabelDraw | None:
    """The best labelled draw that covers all these runs, and of equals the latest."""
    latest_first = reversed(draws_of(workspace, runs))
    return max(latest_first, key=lambda draw: draw.labelled_cases, default=None)


def draws_of(workspace: Workspace, runs: Sequence[Run]) -> list[LabelDraw]:
    together: dict[tuple[str, frozenset[str]], list[Sheet]] = {}
    ids = [{each.id for each in _graded_as(workspace, run)} for run in runs]
    for sheet in SHEETS.load(workspace):
        if all(own.intersection(sheet.run_ids) for own in ids):
            together.setdefault((sheet.judge, frozenset(sheet.run_ids)), []).append(sheet)
    draws = []
    for sheets in together.values():
        if given := labels_on(workspace, *(sheet.id for sheet in sheets)):
            labels = {item: made.labels[item] for item, made in given.items()}
            source = " and ".join(sorted({made.source for made in given.values()}))
            begun = {made.sheet for made in given.values()}
            draws.append(LabelDraw(workspace, [s for s in sheets if s.id in begun], labels, source))
    return draws


def corrected_rate(
    workspace: Workspace, run: Run, metric: str, confidence: float = 0.95
) -> Correction | None:
    z, draw = z_for(confidence), draw_of(workspace, [run])
    by_labels = draw and draw.corrected([run], metric, z, z)
    if not by_labels:
        return None
    return replace(by_labels.correction, interval=(by_labels.worst.low, by_labels.best.high))
