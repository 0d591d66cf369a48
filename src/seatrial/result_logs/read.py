"""From what a user names to the logs in it: a file of any format, a folder, or FILE#SIDE."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from seatrial.core.errors import BadInput
from seatrial.core.util.files import MAX_FILE_BYTES, reading
from seatrial.core.util.text import quoted
from seatrial.datasets.formats.row import INSPECT, LM_EVAL, PROMPTFOO, tool_that_logged
from seatrial.result_logs import inspect_ai, lm_eval, promptfoo, table
from seatrial.result_logs.log import Log, without_secrets

READERS = {INSPECT: inspect_ai.read, LM_EVAL: lm_eval.read, PROMPTFOO: promptfoo.read}
# How Inspect writes "no score". Left in, it sends the whole log to a far slower parser.
_UNSCORED = re.compile(rb'NaN(?<=[^\\]": NaN)(?=\s*[,}])')
_PROMPTFOO_EXPORT = re.compile(rb"evalId: |.*,Status,Score,Named Scores,")  # as YAML, or as CSV
_Keys = dict[str, msgspec.Raw]


def read_logs(reference: str, columns: Mapping[str, str]) -> list[Log]:
    path = Path(reference).expanduser()
    file, mark, side = reference.rpartition("#")
    if mark and not path.exists() and Path(file).suffix.startswith(".json"):
        return [_side(read_logs(file, columns), side)]
    logs = [_folder(path)] if path.is_dir() else _file(path, columns)
    if not logs or not all(log.entries for log in logs):
        raise BadInput(f"{reference} holds no results.")
    for number, log in enumerate(logs):
        log.name = without_secrets(log.name)
        log.file, log.identity = reference, log.identity or f"{path.resolve()} {number}"
    return logs


def sides_in(logs: list[Log]) -> str:
    listed = "; ".join(f"{number} is {log.name}" for number, log in enumerate(logs, 1))
    return f'Name one, as in "{logs[0].file}#1": {listed}.'


def _side(logs: list[Log], side: str) -> Log:
    found = [log for number, log in enumerate(logs, 1) if side in {log.name, str(number)}]
    if len(found) != 1:
        raise BadInput(f"{quoted(side)} is not one side of {logs[0].file}. {sides_in(logs)}")
    return found[0]


def _file(path: Path, columns: Mapping[str, str]) -> list[Log]:
    suffix = path.suffix.lower()
    with reading(path, MAX_FILE_BYTES):
        if suffix == ".eval":
            tool, logs = INSPECT, inspect_ai.read_archive(path)
        elif suffix.startswith((".json", ".ndjson")):
            text = path.read_bytes()  # which is parsed as it is: decoding would take as long again
            if (encoding := json.detect_encoding(text)) != "utf-8":
                text = text.decode(encoding).encode()
            text = _UNSCORED.sub(b"null", text)
            if not (tool := tool_that_logged(_first_keys(text)) or ""):
                return table.read(path, columns)
            logs = READERS[tool](text, path)
        elif suffix in {".csv", ".yaml", ".yml"} and _PROMPTFOO_EXPORT.match(path.read_bytes()):
            raise BadInput(
                f"{path} is promptfoo's, but only its JSON can be compared. To write that with no "
                "new calls: promptfoo export eval latest -o results.json"
            )
        else:
            return table.read(path, columns)
    if any(columns.values()):
        raise BadInput(f"--columns names the columns of a table, and {path} is a log of {tool}.")
    return logs


def _first_keys(text: bytes) -> list[str]:
    """Of the first line, or the whole. Empty if it is not JSON, which the table's reader says."""
    # As the tools indent a log, its first keys show without parsing it all.
    keys = re.findall(r'\n  "(\w+)":', text[:1000].decode(errors="ignore"))
    if text[:1] == b"{" and tool_that_logged(keys):
        return keys
    line = next(re.finditer(rb"\s*.*", text))[0]
    for part in (line, text):
        with suppress(msgspec.DecodeError, RecursionError, IndexError, UnicodeDecodeError):
            plain = part.replace(b"NaN", b"0").replace(b"Infinity", b"0")  # as Python writes them
            found = msgspec.json.decode(plain, type=_Keys | list[_Keys])
            return list(found[0] if isinstance(found, list) else found)
    return []


def _folder(path: Path) -> Log:
    """One run of lm-evaluation-harness, whose tasks each number their cases from 0."""
    tasks: dict[str, Log] = {}
    for file in sorted(path.rglob("samples_*.jsonl")):
        log = read_logs(str(file), {})[0]
        if tasks.setdefault(task := log.task or file.stem, log) is not log:
            raise BadInput(f"{path} holds several runs of {task}. Name one, such as {file}")
        for entry in log.entries:
            entry.key, entry.facts = f"{task}/{entry.key}", entry.facts | {"task": task}
    if not tasks:
        raise BadInput(f"{path} is a folder with no samples of {LM_EVAL}. Name a file in it.")
    return Log(
        [entry for log in tasks.values() for entry in log.entries],
        name=next(iter(tasks.values())).name,
        directions={way for log in tasks.values() for way in log.directions},
        other_totals=dict(pair for log in tasks.values() for pair in log.other_totals.items()),
        has_partial_scores=len(tasks) > 1,
        slices=["task"] * (len(tasks) > 1),
    )
