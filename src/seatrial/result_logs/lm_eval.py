"""The samples that lm-evaluation-harness writes with --log_samples, one file for each task."""

import re
from functools import lru_cache
from pathlib import Path
from typing import Any

from seatrial.core.errors import BadInput
from seatrial.core.spec.json_paths import at
from seatrial.core.trace import Trace
from seatrial.core.util.files import MAX_FILE_BYTES, read_text
from seatrial.core.util.text import as_text
from seatrial.result_logs.log import Entry, Log, by_path, decoded
from seatrial.result_logs.scores import unlike_mean

_FILE_NAME = re.compile(r"samples_(?P<task>.+)_(?P<time>\d{4}-\d\d-\d\dT[\d.-]+)")
_NOT_METRICS = re.compile(r"doc(_id)?|target|arguments|(filtered_)?resps|filter|metrics|\w+_hash")


def read(text: bytes, path: Path) -> list[Log]:
    entries: dict[str, Entry] = {}
    for sample in decoded(text, object, str(path)):
        if not isinstance(sample, dict) or "doc_id" not in sample:
            raise BadInput(
                f"{path} is not one result for each case. Run lm_eval with --log_samples, "
                "and compare its samples_TASK files, or the folders that hold them."
            )
        key = str(sample["doc_id"])
        entry = entries.get(key) or entries.setdefault(key, _entry(key, sample))
        if entry.scores.keys() & (scores := _scores(sample)).keys():
            raise BadInput(f"{path} scores the doc_id {key} twice. Give one task's samples.")
        entry.scores |= scores
    log = Log(list(entries.values()))
    if named := _FILE_NAME.fullmatch(path.stem):
        log.task, totals = named["task"], path.with_name(f"results_{named['time']}.json")
        if totals.is_file():
            about = _totals(totals, totals.stat().st_mtime_ns)
            ways = at(about, f'0.higher_is_better["{log.task}"]') or {}
            log.name = as_text(at(about, "0.model_name"))
            log.directions = [way for way in ways.items() if isinstance(way[1], bool)]
            log.other_totals = _other_totals(log, at(about, f'0.results["{log.task}"]') or {})
    return [log]


def _other_totals(log: Log, totals: dict[str, Any]) -> dict[str, str]:
    """A task may aggregate by the median, or by a function of its own."""
    others = {}
    for key, total in totals.items():
        name = key.removesuffix(",none")
        values = ([entry.scores[name][0]] for entry in log.entries if name in entry.scores)
        others[name] = unlike_mean({log.task: total}, values)
    return {name: text for name, text in others.items() if text}


@lru_cache(maxsize=1)  # each of a run's tasks asks
def _totals(path: Path, version: int) -> list[Any]:
    return decoded(read_text(path, MAX_FILE_BYTES).encode(), object, str(path))


def _entry(key: str, sample: dict[str, Any]) -> Entry:
    """The question is the `doc`, since the prompt may be what changed."""
    doc, said = sample.get("doc"), at(sample, "resps[0][0]")
    trace = Trace(said if isinstance(said, str) else sample.get("filtered_resps"))
    return Entry(key, doc, sample.get("target"), doc if isinstance(doc, dict) else {}, trace, {})


def _scores(sample: dict[str, Any]) -> dict[str, tuple[Any, str]]:
    """A line for each filter grades the same answer. They are named as in lm-eval's own totals."""
    metrics = sample.get("metrics") or [key for key in sample if not _NOT_METRICS.fullmatch(key)]
    suffix = "" if sample.get("filter", "none") == "none" else f",{sample['filter']}"
    reason = f"the answer was read as {as_text(sample.get('filtered_resps'))}" if suffix else ""
    found = (pair for metric in metrics for pair in by_path(metric, sample.get(metric)))
    return {name + suffix: (value, reason) for name, value in found}
