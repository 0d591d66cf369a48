"""Inspect's logs: `.eval` archives, and the same as one JSON file."""

import dataclasses
import re
import sys
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from seatrial.clients.llm.reply import reported_cost
from seatrial.core.cost import Usage
from seatrial.core.errors import BadInput
from seatrial.core.spec.json_paths import at
from seatrial.core.trace import Ending, Trace
from seatrial.core.util.files import MAX_FILE_BYTES
from seatrial.core.util.text import as_text, counted
from seatrial.datasets.formats.shapes import with_choices
from seatrial.result_logs.log import Entry, Log, by_path, decoded
from seatrial.result_logs.scores import is_blank, unlike_mean
from seatrial.traces.envelopes import calls_in, text_of

GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}  # correct, partly, incorrect, no answer
# In a test of safety, C often means that the harm was done.
_ABOUT_HARM = re.compile(
    r"(?i)attack|asr\b|jailbr|inject|exploit|secur|harm|unsafe|toxic|bias|refus|reject|leak|violat"
    r"|misuse|hallucinat|decept|sycophan|fail|error|wrong|incorrect"
)


class _Score(Struct, gc=False):
    value: Any = None
    explanation: str | None = None


class _Reduced(_Score, gc=False):
    sample_id: int | str | None = None


class _Reduction(Struct):
    scorer: str
    samples: list[_Reduced]
    reducer: str | None = None


class _Usage(Struct, gc=False):
    input_tokens: int | None = None
    output_tokens: int | None = None
    total_cost: float | None = None


class _Sample(Struct, gc=False):
    id: int | str
    input: str | list[dict[str, Any]] = ""
    choices: list[str] | None = None
    target: Any = None
    metadata: dict[str, Any] | None = None
    messages: list[dict[str, Any]] = []
    output: dict[str, Any] = {}
    scores: dict[str, _Score] | None = None
    model_usage: dict[str, _Usage] = {}
    working_time: float | None = None
    error: dict[str, Any] | None = None
    limit: Any = None
    invalidation: Any = None


class _Log(Struct):
    eval: dict[str, Any]
    status: str = "started"
    results: dict[str, Any] | None = None
    samples: list[_Sample] | None = None
    reductions: list[_Reduction] | None = None

    @property
    def reducers(self) -> list[str]:
        return sorted(at(self.eval, "config.epochs_reducer") or ["mean"])

    def suffix(self, reducer: str | None) -> str:
        return f",{reducer}" if len(self.reducers) > 1 else ""


def read(text: bytes, path: Path) -> list[Log]:
    return [_log(log, str(path)) for log in decoded(text, _Log, str(path))]


def read_archive(path: Path) -> list[Log]:
    if sys.version_info >= (3, 14):
        import zipfile
    else:
        from backports.zstd import zipfile

    name = str(path)
    try:
        with zipfile.ZipFile(path) as archive:
            parts = {part.filename: part for part in archive.infolist()}  # of two, the later holds
            if any(part.file_size > MAX_FILE_BYTES for part in parts.values()):
                raise BadInput(f"a part unpacks to more than {MAX_FILE_BYTES // 2**20:,} MB")
            header = "header.json" if "header.json" in parts else "_journal/start.json"
            [log] = decoded(archive.read(header), _Log, header)
            samples = (part for part in parts if part.startswith("samples/") and part[-1] != "/")
            log.samples = [
                s for part in samples for s in decoded(archive.read(part), _Sample, part)
            ]
            if log.reducers != ["mean"] and (part := "reductions.json") in parts:
                log.reductions = decoded(archive.read(part), list[_Reduction], part)
    except OSError:
        raise
    except Exception as error:  # each kind of compression has errors of its own
        raise BadInput(f"{name} is not an Inspect log that can be read: {error}") from None
    return [_log(log, name)]


def _log(log: _Log, name: str) -> Log:
    if not log.samples:
        raise BadInput(f"{name} holds no samples. Run Inspect again, without --no-log-samples.")
    about, notes = log.eval, []
    if log.status != "success":
        notes.append(f"{name} did not finish ({log.status}), so what it lacks is unknown.")
    model = as_text(about.get("model"))
    scores = (score for sample in log.samples for score in (sample.scores or {}).items())
    values = (pair for scorer, score in scores for pair in by_path(scorer, score.value))
    graded = {name for name, value in values if value in ("C", "I")}
    epochs = Log(
        [_entry(sample, model) for sample in log.samples],
        name=model,
        task=as_text(about.get("task")),
        identity=as_text(about.get("eval_id")),
        planned=[str(key) for key in at(about, "dataset.sample_ids") or ()],
        repeats=at(about, "config.epochs") or 1,
        directions=[(name, True) for name in graded if not _ABOUT_HARM.search(name)],
        other_totals=_other_totals(log),
        notes=notes,
    )
    return epochs if log.reducers == ["mean"] else _reduced(epochs, log, name)


def _other_totals(log: _Log) -> dict[str, str]:
    totals: dict[tuple[str, str], dict[str, Any]] = defaultdict(dict)
    for total in at(log.results, "scores") or ():
        name = ".".join(dict.fromkeys([total["scorer"], total["name"]]))
        metrics = {metric: each.get("value") for metric, each in total.get("metrics", {}).items()}
        totals[name, log.suffix(total.get("reducer"))] |= metrics
    scored = [("", s.id, s.scores or {}) for s in log.samples or ()]
    if log.reducers != ["mean"]:
        reduced = ((each, s) for each in log.reductions or () for s in each.samples)
        scored = [(log.suffix(r.reducer), s.sample_id or 0, {r.scorer: s}) for r, s in reduced]
    values: dict[tuple[str, str], dict[Any, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for suffix, key, scores in scored:
        for name, (value, _) in _scores(scores).items():
            values[name, suffix][key].append(value)
    others = {}
    for (name, suffix), samples in values.items():
        own = totals[name, suffix] or totals[name.partition(".")[0], suffix]  # of a whole dict
        others[name + suffix] = unlike_mean(own, samples.values())
    return {name: text for name, text in others.items() if text}


def _reduced(epochs: Log, log: _Log, name: str) -> Log:
    """One entry for each sample, with the scores that Inspect's reducers gave it."""
    reduction = f"{' and '.join(log.reducers)} of {counted(epochs.repeats, 'epoch')}"
    if not log.reductions:
        raise BadInput(
            f"{name} takes the {reduction}, but holds no such score for each sample. If it "
            "did not finish, run: inspect eval-retry. Otherwise run it with the reducer mean."
        )
    scores: dict[str, dict[str, tuple[Any, str]]] = defaultdict(dict)
    for each in log.reductions:
        suffix = log.suffix(each.reducer)
        for sample in each.samples:
            key = str(sample.sample_id)
            for score, (value, _) in _scores({each.scorer: sample}).items():
                # Inspect reduces the epochs that have a score, but the others might change it.
                known = [e.scores.get(score, (None,))[0] for e in epochs.by_key.get(key, ())]
                is_whole = len(known) >= epochs.repeats and not any(map(is_blank, known))
                scores[key][score + suffix] = value if is_whole else None, f"the {reduction}"
    entries = [_shown(own, scores[key]) for key, own in epochs.by_key.items() if own]
    return dataclasses.replace(epochs, entries=entries, repeats=1, reduction=reduction)


def _shown(epochs: list[Entry], scores: dict[str, tuple[Any, str]]) -> Entry:
    """The epoch that stands for a sample: one that erred, or else one that scored the same."""

    def likeness(epoch: Entry) -> int:
        return sum(epoch.scores.get(name, (None,))[0] == v for name, (v, _) in scores.items())

    return replace(max(epochs, key=lambda e: (bool(e.error), likeness(e))), scores=scores)


def _scores(scores: Mapping[str, _Score]) -> dict[str, tuple[Any, str]]:
    return {
        name: (GRADES.get(value, value) if isinstance(value, str) else value, s.explanation or "")
        for scorer, s in scores.items()
        for name, value in by_path(scorer, s.value)
    }


def _entry(sample: _Sample, model: str) -> Entry:
    asked: Any = sample.input
    if isinstance(asked, list):  # a message's ID is new in each run
        asked = [{"role": turn.get("role"), "content": turn.get("content")} for turn in asked]
    scores = _scores(sample.scores or {})
    error = "the sample was marked invalid" if sample.invalidation else None
    if sample.error:
        error = as_text(sample.error.get("message")) or "the sample failed"
    asked = with_choices(asked, sample.choices) if sample.choices else asked
    choice = (sample.output.get("choices") or [{}])[0]
    answer = sample.output.get("completion") or text_of(choice.get("message") or {})
    messages = sample.messages
    for failed in (message for message in messages if message.get("error")):
        failed |= {"is_error": True, "content": at(failed, "error.message")}
    used = sample.model_usage.get(model, _Usage())  # a grader's model has an entry of its own
    trace = Trace(
        answer,
        sample.working_time,
        Usage(used.input_tokens, used.output_tokens),
        reported_cost(used.total_cost),
        sample.output.get("model") or None,
        tool_calls=calls_in(messages) if any(m.get("tool_calls") for m in messages) else None,
        ending=Ending.CUT_OFF if sample.limit else None,
    )
    facts, ended = sample.metadata or {}, choice.get("stop_reason")
    return Entry(str(sample.id), asked, sample.target or None, facts, trace, scores, error, ended)
