"""Logs as a suite of recorded targets, which then goes through the pipeline like any other."""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from seatrial.clients.llm.reply import ending_of
from seatrial.core.case import Case
from seatrial.core.errors import BadInput, CallFailed
from seatrial.core.outcome import Comparison, Missed, Outcome, Verdict
from seatrial.core.spec.yaml import YamlFile
from seatrial.core.util.json import without
from seatrial.core.util.redaction import redact, redacted_json, remember_environment
from seatrial.core.util.text import counted, excerpt
from seatrial.core.workspace import Workspace
from seatrial.datasets.revisions import FROZEN_SUFFIX, freeze_cases
from seatrial.pipeline.evaluate import try_suite
from seatrial.pipeline.request import RunRequest
from seatrial.result_logs.log import Entry, Log, without_secrets
from seatrial.result_logs.pairing import CHECKED, GRADED_BY, paired_cases
from seatrial.result_logs.read import read_logs, sides_in
from seatrial.result_logs.request import LogOptions
from seatrial.result_logs.scores import Scale, chosen_scores, other_totals
from seatrial.suites.gate import PASS
from seatrial.suites.read import holding_suite

OF_LOGS = " (logs)"  # ends the suite's name, so that the verdict is on no suite of the user's
LONGEST_REASON = 2000
MISSING = {"error": "the log has no result for it"}
_RETRY = re.compile(r"(?i)(to )?retry them.*--retry-errors.*")

Advised = TypeVar("Advised", Outcome, Comparison, Missed)


def compare_logs(
    workspace: Workspace, files: Sequence[str], options: LogOptions, **request: Any
) -> Outcome:
    """The first side is the baseline. `request` has further fields of a RunRequest."""
    remember_environment()
    logs = _sides(files, {str(role): name for role, name in options.columns.items()})
    scales = chosen_scores(logs, options.score)
    options = options.replace(slices=options.slices or logs[0].slices)
    cases, targets = paired_cases(logs, [scale.name for scale in scales], options), {}
    for number, (name, log) in enumerate(zip(_names(logs), logs, strict=True)):
        # The same results twice share a column, by which the verdict knows them.
        twins = (n for n, other in enumerate(logs[:number]) if other.identity == log.identity)
        column = f"results_{next((n for n in twins if logs[n].entries == log.entries), number)}"
        repeats = max(log.repeats, *map(len, log.by_key.values()))
        targets[name] = {"type": "recorded", "logged": column, "repeats": repeats}
        for case in cases:
            results = [_result(log, entry, scales) for entry in log.by_key[case.row_key]]
            case.columns[column] = results + [MISSING] * (repeats - len(results))
    unchecked = sum(CHECKED not in case.columns[GRADED_BY] for case in cases)
    cases = [_to_store(case, is_divided=len(scales) > 1 or unchecked > 0) for case in cases]
    columns = {name: str(target["logged"]) for name, target in targets.items()}
    metrics = {scale.name if scale.name != PASS else f"{PASS} score": scale for scale in scales}
    is_plain = len(scales) == 1 and _is_pass_or_fail(cases, columns.values())
    title = excerpt((logs[-1].task or Path(files[-1]).stem).replace("@", " "), 60) or "results"
    dataset = freeze_cases(workspace, title + OF_LOGS + FROZEN_SUFFIX, cases)
    suite = {
        "name": title + OF_LOGS,
        "cases": {"dataset": f"{dataset.name}@{dataset.revision}"},
        "targets": targets,
        "evaluators": [
            {"type": "score", "name": metric, "column": columns, "logged": scale.name}
            | ({"when": {GRADED_BY: [scale.name]}} if len(scales) > 1 else {})
            for metric, scale in metrics.items()
        ],
        "gate": {"metrics": [] if is_plain else list(metrics)}
        # Tests that check nothing always tie, which would hide a drop in the others.
        | {"gated_slices": [{GRADED_BY: CHECKED}] if unchecked else []}
        | options.model_dump(include={"slices", "cluster"}),
    }
    with holding_suite(YamlFile.of(suite, "compare"), Path.cwd()) as reference:
        outcome = try_suite(workspace, RunRequest(suite=reference, **request))
    notes = [note for log in logs for note in log.notes]
    totals = filter(None, (other_totals(scale.name, logs) for scale in scales))
    notes += (f"{note} This verdict is on the mean." for note in totals)
    if unchecked:
        notes.append(f"Ship must hold without the {counted(unchecked, 'test')} with no assertion.")
    if left_out := len(logs[0].by_key) - len(cases):
        notes.append(f"Left out: {counted(left_out, 'case')} with no {' or '.join(metrics)}.")
    notes += () if is_plain else (_means(scale, cases, columns) for scale in scales)
    notes += (note for note in outcome.notes if not _RETRY.search(note))
    is_unfinished = not all(entries for log in logs for entries in log.by_key.values())
    if is_unfinished and outcome.verdict is Verdict.NEED_MORE_DATA:
        outcome = replace(outcome, next_step="Let that evaluation finish, and compare again.")
    return replace(
        _advised(outcome),
        comparisons=tuple(map(_advised, outcome.comparisons)),
        withheld=tuple(map(_advised, outcome.withheld)),
        notes=tuple(dict.fromkeys(notes)),
    )


def _advised(part: Advised) -> Advised:
    """A log cannot be asked again, and has no gate to edit."""
    step = _RETRY.sub("Run those cases again in the tool, and compare again.", part.next_step)
    step = step.replace(", or say what is enough with gate.min_pass_rate", "")
    return replace(part, next_step=step)


def _sides(files: Sequence[str], columns: Mapping[str, str]) -> list[Log]:
    each = [read_logs(file, columns) for file in files]
    if len(each) == 1 == len(each[0]):
        raise BadInput(f"{files[0]} holds one set of results. Give a second to compare it with.")
    for logs in each if len(each) > 1 else ():
        if len(logs) > 1:
            raise BadInput(f"{logs[0].file} holds several providers or prompts. {sides_in(logs)}")
    return [log for logs in each for log in logs]


def _names(logs: Sequence[Log]) -> list[str]:
    """The first way of naming the sides that tells them apart, and is short."""
    own, paths = [log.name for log in logs], [Path(log.file) for log in logs]
    for names in (own, [path.stem for path in paths], [path.parent.name for path in paths]):
        if all(names) and len({*names}) == len(logs) and (names is own or len("".join(names)) < 60):
            return names
    if len({*paths}) > 1:
        return ["old", "new"]
    return [f"{name or paths[0].stem} #{number}" for number, name in enumerate(own, 1)]


def _result(log: Log, entry: Entry, scales: Sequence[Scale]) -> dict[str, Any]:
    """As a recorded target and the score evaluator read it."""
    try:
        trace = replace(entry.trace, ending=entry.trace.ending or ending_of(entry.finish_reason))
    except CallFailed as outage:
        return {"error": str(outage)}
    if entry.error:
        return {"error": without_secrets(entry.error)[:LONGEST_REASON]}
    scores = {}
    for scale in scales:
        value, reason = entry.scores.get(scale.name, (None, ""))
        if (score := scale.of(log, entry.key, value)) is None:
            reason = f"the log has no {scale.name} for it"
        scores[scale.name] = [score, "" if score == 1 else redact(reason)[:LONGEST_REASON]]
    return {"trace": trace, "scores": scores}


def _to_store(case: Case, *, is_divided: bool) -> Case:
    """The tool may have logged a secret anywhere, above all in what an agent's tool returned."""
    columns = case.columns if is_divided else without(case.columns, GRADED_BY)
    parts = redacted_json([case.row_key, case.input, case.expected, columns])
    key, asked, expected, columns = msgspec.json.decode(parts)
    return Case(key, asked, expected, columns=columns, source=case.source)


def _is_pass_or_fail(cases: Sequence[Case], columns: Collection[str]) -> bool:
    results = (result for case in cases for column in columns for result in case.columns[column])
    return all(s in {0, 1, None} for each in results for s, _ in each.get("scores", {}).values())


def _means(scale: Scale, cases: Sequence[Case], columns: Mapping[str, str]) -> str:
    """As the tool gives them: on its own scale, and over the cases that have a score."""
    name, worst, best = scale
    means = []
    for target, column in columns.items():
        each = ([r["scores"][name][0] for r in c.columns[column] if "scores" in r] for c in cases)
        known = [fmean(own) for scores in each if (own := [s for s in scores if s is not None])]
        means += [f"{target} {worst + fmean(known) * (best - worst):.4g}"] if known else []
    points = "" if (worst, best) == (0, 1) else f", where {worst:g} is 0 points and {best:g} is 100"
    return f"Mean {name}{points}: {', '.join(means)}."
