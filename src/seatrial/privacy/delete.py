"""Deleting the text of cases and traces from every place where the workspace holds it."""

from pathlib import Path

import polars as pl
from msgspec import Struct

from seatrial.core.errors import Conflict
from seatrial.core.outcome import Outcome
from seatrial.core.run import Run
from seatrial.core.util.text import as_text, counted, some
from seatrial.core.workspace import Workspace
from seatrial.datasets.edit import drop_erased
from seatrial.datasets.revisions import (
    CASES,
    FROZEN_SUFFIX,
    erased_keys,
    find_revision,
)
from seatrial.judges.tables import CALIBRATIONS, PAIRWISE
from seatrial.monitors.tables import SAMPLES
from seatrial.pipeline.liveness import CANCELLED
from seatrial.privacy import rewrite
from seatrial.privacy.find import (
    Erasure,
    Inline,
    case_rows,
    quotations,
    results_of,
    sample_rows,
    saved_suites,
    suite_rows,
    with_labelled_copies,
)
from seatrial.privacy.rewrite import Keys
from seatrial.reports.html.outcome import report_path, write_report
from seatrial.store.ledger.ledger import Ledger
from seatrial.store.library import LIBRARY
from seatrial.store.outcomes import OUTCOMES, list_outcomes
from seatrial.store.results import RESULTS
from seatrial.store.runs import RUNS, list_runs

HOLDING_TEXT = (CASES, RESULTS, RUNS, OUTCOMES, LIBRARY, SAMPLES)


class Deletion(Struct, kw_only=True):
    deleted: bool = False  # false for a preview
    cases: dict[str, int]  # by dataset
    suite_cases: dict[str, int]  # by saved suite
    traces: dict[str, int]  # by monitor
    results: int
    runs: int
    outcomes: list[str]
    notes: list[str] = []

    @property
    def is_empty(self) -> bool:
        return not (self.cases or self.suite_cases or self.traces)


def delete_payloads(workspace: Workspace, selection: Erasure, *, confirmed: bool) -> Deletion:
    """If it is interrupted, the same call finishes it: the cases that it is found by go last."""
    cases = with_labelled_copies(workspace, selection.of(case_rows(workspace)))
    inline = list(saved_suites(workspace))
    in_suites = selection.of(suite_rows(inline))
    samples = selection.of(sample_rows(workspace))
    all_runs = list_runs(workspace)
    runs = [run for run in all_runs if run.dataset in cases]
    by_run = {run.id: cases[run.dataset] for run in runs}
    results = results_of(workspace, runs, cases)
    outcomes = [o for o in list_outcomes(workspace) if any(run.id in by_run for run in o.runs)]
    deletion = Deletion(
        cases=_sizes(cases),
        suite_cases=_sizes(in_suites),
        traces=_sizes(samples),
        results=sum(map(len, results.values())),
        runs=len(results),
        outcomes=[outcome.id for outcome in outcomes],
    )
    if not confirmed:
        return deletion

    everywhere = {key for keys in (*cases.values(), *samples.values()) for key in keys}
    _erase_ledger(workspace, by_run, {run.id: run.trial_id for run in all_runs}, everywhere)
    rewrite.erase_results(workspace, results)
    rewrite.erase_quotations(workspace, quotations(workspace, by_run), by_run, deletion.outcomes)
    _remove_pages(workspace, runs, outcomes, cases, samples)
    rewrite.erase_samples(workspace, samples)
    _erase_from_suites(workspace, inline, in_suites)
    rewrite.erase_cases(workspace, cases)
    for name in cases:
        found = find_revision(workspace, name)
        if not name.endswith(FROZEN_SUFFIX) and erased_keys(workspace, name, found.revision):
            drop_erased(workspace, found)
    if left := sum(rewrite.purge(workspace, table) for table in HOLDING_TEXT):
        deletion.notes.append(
            f"{counted(left, 'file')} of a write that is unfinished, or died within the hour, may "
            "still hold the text. Run the same command again in an hour."
        )
    for outcome in list_outcomes(workspace, id=deletion.outcomes):
        if outcome.report:
            write_report(workspace, outcome)
    deletion.deleted = True
    return deletion


def _sizes(keys: Keys) -> dict[str, int]:
    return {owner: len(keys[owner]) for owner in sorted(keys)}


def _erase_from_suites(workspace: Workspace, suites: list[Inline], chosen: Keys) -> None:
    specs = {}
    for saved, rows, keys in suites:
        gone = chosen.get(saved.name, ())
        kept = [row for row, (key, _) in zip(rows, keys, strict=True) if key not in gone]
        if len(kept) < len(rows):
            source = saved.spec["cases"]
            cases = source | {"rows": kept} if isinstance(source, dict) else kept
            specs[saved.ref] = as_text(saved.spec | {"cases": cases})
    if specs:
        reference = pl.format("{}@{}", "name", "version")
        spec = reference.replace_strict(specs, default=pl.col("spec"))
        rewrite.rewrite(workspace, LIBRARY, ["suites"], spec=spec)


def _erase_ledger(workspace: Workspace, by_run: Keys, runs: dict[str, str], keys: set[str]) -> None:
    """`runs` gives every run's trial."""
    if not Ledger.exists(workspace):
        return
    with Ledger(workspace) as ledger:
        if live := [trial for trial in ledger.open_trials() if ledger.is_live(trial)]:
            raise Conflict(
                f"A run is going on ({some(live)}), and could store the text again. Nothing was "
                "deleted. Wait for it, or cancel it."
            )
        for trial in {runs[run] for run in by_run}:
            if ledger.entry(trial).stop != CANCELLED:  # any other reason may quote an error
                ledger.note(trial, stop=None)
        held = ledger.execute(
            "SELECT run_id, row_key FROM replies UNION SELECT run_id, row_key FROM grades"
        )
        # Calibrations, controls and monitors keep their calls under names that are no run's.
        ledger.erase(
            (owner, key)
            for owner, key in held
            if key in (by_run.get(owner, ()) if owner in runs else keys)
        )


def _remove_pages(
    workspace: Workspace, runs: list[Run], outcomes: list[Outcome], cases: Keys, samples: Keys
) -> None:
    reports, keys = workspace.root / "reports", {key for ks in cases.values() for key in ks}
    files = [workspace.root / "logs" / f"{run.trial_id}.log" for run in runs]
    files += [report_path(workspace, outcome.id) for outcome in outcomes]
    files += [reports / "index.html"] * bool(outcomes)
    files += reports.glob("monitor-*.html") if samples else ()
    pages = [
        calibration.report
        for calibration in CALIBRATIONS.load(workspace)
        if any(d.row_key in cases.get(calibration.reference, ()) for d in calibration.disagreements)
    ]
    pages += [p.report for p in PAIRWISE.load(workspace) if any(c.row_key in keys for c in p.pairs)]
    for path in (*files, *(reports / Path(page).name for page in pages if page)):
        path.unlink(missing_ok=True)
