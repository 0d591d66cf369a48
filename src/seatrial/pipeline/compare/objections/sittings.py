"""The condition on a run whose answers may come from two versions of its target."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path

import polars as pl

from seatrial.core.run import MIXED, READ, READ_CACHE, SHARED, WROTE, Run
from seatrial.core.util.text import counted, some
from seatrial.pipeline.compare.evidence import Evidence, Objection
from seatrial.pipeline.compare.scores import Pair, among
from seatrial.pipeline.trial import stored_suite
from seatrial.store.results import RESULTS

LAST_SHARE = 0.1


def mixed_versions(evidence: Evidence) -> Iterator[Objection]:
    run, pair = evidence.candidate, evidence.pair
    if pair and (caches := _caches_between(pair.baseline, run)) and _is_word_for_word(pair):
        yield Objection(
            f"{run.target} gave the baseline's answers word for word, and read them from "
            f"{some(caches)}, so they may be another version's.",
            "Turn the app's cache off, or give each version an empty one, and run it afresh.",
        )
    elif why := next(_signs(evidence), None):
        yield Objection(
            why,
            "Run the suite afresh. If you know that it answers as it did, keep these answers "
            f"with: seatrial regrade {run.trial_id} --accept mixed_versions",
        )


def _caches_between(baseline: Run, candidate: Run) -> list[str]:
    """The files from which the candidate may have read the answers of another version."""
    before, together = baseline.answer_files, baseline.trial_id == candidate.trial_id
    return [
        Path(path).name
        for path, how in candidate.answer_files.items()
        if how == READ_CACHE
        or (how == READ and before.get(path) in {WROTE, SHARED})
        or (how == SHARED and together and path in before)
    ]


def _is_word_for_word(pair: Pair) -> bool:
    before, after = (
        RESULTS.scan(pair.workspace, run_id=run.id).select("row_key", "repeat", "output")
        for run in (pair.baseline, pair.candidate)
    )
    both = before.join(after, ["row_key", "repeat"])
    return both.filter(pl.col("output") != pl.col("output_right")).head(1).collect().is_empty()


def _signs(evidence: Evidence) -> Iterator[str]:
    """What no fingerprint covers, such as a deployment, can change in or between sittings."""
    workspace, run, gate = evidence.workspace, evidence.candidate, evidence.gate
    for each in (each for each in evidence.runs if each.trial_id == run.trial_id):
        if files := [name for name, version in each.files_read.items() if version == MIXED]:
            yield f"{some(files)} changed while {each.target} was answering from it."
    if not (run.continued or (run.live and evidence.pair and not evidence.interim)):
        return
    rule, pair = gate.plain_rule, evidence.pair or Pair(workspace, run, run, gate)
    target = stored_suite(workspace, run)[0].targets[run.target]
    parts = {"in a later sitting": list(run.continued.keys)} if run.continued else {}
    if evidence.pair and not evidence.interim and (target.is_users_own or len(run.models) > 1):
        order = RESULTS.scan(workspace, run_id=run.id).select("position", "row_key").unique()
        keys = order.sort("position").collect()["row_key"]
        parts["last"] = keys.tail(int(len(keys) * LAST_SHARE)).to_list()
    for (when, asked), metric in product(parts.items(), gate.gated_metrics):
        rows = pair.observed(metric).filter("known")
        later = among(rows, asked)
        earlier = rows.join(later, on="row_key", how="anti")
        if later.is_empty() or earlier.is_empty():
            continue
        if evidence.pair is None:
            later = later.with_columns(before=earlier["after"].mean())
        changes = pair.changes(later)
        these = f"{run.target} answered {counted(len(later), 'case')} {when}. They"
        after_pause = when != "last" and run.continued and run.continued.after_pause
        if evidence.drops(changes, rule):
            yield f"{these} do worse than the rest, so it may have changed in between."
        elif target.is_unseen and after_pause and rule.allows_large_drop(changes):
            yield f"{these} cannot show that it is still the version that gave the rest."
