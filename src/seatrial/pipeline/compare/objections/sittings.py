"""The condition on a run whose answers may come from two versions of its target."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path

import polars as pl

from seatrial.core.run import MIXED, OWN, READ_CACHE, SHARED, TOPPED_UP, WROTE, Run
from seatrial.core.util.text import counted, some
from seatrial.core.workspace import Workspace
from seatrial.pipeline.compare.evidence import Evidence, Objection
from seatrial.pipeline.compare.scores import Pair, among
from seatrial.pipeline.trial import stored_suite
from seatrial.store.results import RESULTS
from seatrial.store.runs import list_runs

LAST_SHARE = 0.1


def mixed_versions(evidence: Evidence) -> Iterator[Objection]:
    if why := next(_cached_answers(evidence), None):
        yield Objection(
            why,
            "Turn the app's cache off, or give each version an empty one, and run it afresh.",
        )
    elif why := next(_signs(evidence), None):
        yield Objection(
            why,
            "Run the suite afresh. If you know that it answers as it did, keep these answers "
            f"with: seatrial regrade {evidence.candidate.trial_id} --accept mixed_versions",
        )


def _cached_answers(evidence: Evidence) -> Iterator[str]:
    """Another version can fill a cache as the baseline, or in any earlier trial."""
    workspace, baseline, run = evidence.workspace, evidence.baseline, evidence.candidate
    if not run.answer_files:
        return
    earlier = (
        each
        for each in list_runs(workspace, with_partial=True, suite=run.suite)
        if each.trial_id != run.trial_id and each.started_at < run.started_at
    )
    for other in filter(None, (baseline, *(e for e in earlier if _is_another_version(e, run)))):
        caches = _caches_between(other, run, is_baseline=other is baseline)
        if caches and _is_word_for_word(workspace, other, run):
            whose = "the baseline's answers" if other is baseline else f"the answers of {other.id}"
            yield (
                f"{run.target} gave {whose} word for word, and may have read them from "
                f"{some(caches)}, so they may be another version's."
            )


def _is_another_version(earlier: Run, run: Run) -> bool:
    """A file that only the earlier run opened counts: a cache can keep code from reading it."""
    before, now = (each.prompt_files | each.files_read for each in (earlier, run))
    is_edited = any(version not in {OWN, now.get(name)} for name, version in before.items())
    return is_edited or earlier.target_fingerprint != run.target_fingerprint


def _caches_between(other: Run, candidate: Run, *, is_baseline: bool) -> list[str]:
    """The files from which the candidate may have read the answers of the other run."""
    before, together = other.answer_files, other.trial_id == candidate.trial_id
    names = {
        Path(path).name
        for path, how in candidate.answer_files.items()
        if (how == READ_CACHE and (is_baseline or before.get(path) == READ_CACHE))
        or (how not in {WROTE, SHARED} and before.get(path) in {WROTE, SHARED, TOPPED_UP})
        or (how == SHARED and together and path in before)
    }
    return sorted(names)


def _is_word_for_word(workspace: Workspace, other: Run, candidate: Run) -> bool:
    """On all the cases that they share, or on over half of them in distinct sentences."""
    before, after = (
        RESULTS.scan(workspace, run_id=run.id).select("row_key", "repeat", "output").collect()
        for run in (other, candidate)
    )
    both = before.join(after, ["row_key", "repeat"])
    is_enough = 2 * both["row_key"].n_unique() >= after["row_key"].n_unique()
    same = both.filter(pl.col("output").eq_missing(pl.col("output_right")))
    sentences = same.filter(pl.col("output").str.count_matches(" ") >= 2)["output"].n_unique()
    return is_enough and (len(same) == len(both) or 2 * sentences > both["row_key"].n_unique())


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
