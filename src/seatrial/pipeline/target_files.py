"""Files that a user's own code reads, or probably reads, and that its suite does not declare.

They cannot show that a target is unchanged, so they are in no fingerprint. An edit to one does
show that stored answers, or grades, are stale.
"""

import os
import re
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from seatrial.clients.user_code.worker.opened import DATABASE, WRITTEN, Opened, changed_at
from seatrial.core.errors import BadInput, Conflict
from seatrial.core.result import Result, judge_models
from seatrial.core.run import BRANCHS, CHECKOUTS, MIXED, OWN, Run
from seatrial.core.spec.base import as_typed
from seatrial.core.util.fingerprint import fingerprint
from seatrial.core.util.text import printable, quoted, some
from seatrial.core.workspace import Workspace
from seatrial.evaluators.python import WRITES
from seatrial.pipeline.trial import stored_suite
from seatrial.store.ledger.ledger import Ledger, Step
from seatrial.suites.catalogue import SKIPPED_FOLDERS
from seatrial.suites.detect import is_suite_file
from seatrial.suites.read import read_suite
from seatrial.suites.suite import Suite
from seatrial.targets.base import Target

FOLDERS_SEARCHED, MOST_FILES = 500, 200
MOST_IN_A_FOLDER, BYTES_READ = 500, 2**26
# The `repeat` under which the ledger keeps each field of a run.
_ROWS = {"files_read": -1, "graders_read": -2, "answer_files": -3}
_TEXT = re.compile(r"\.(txt|md|prompt|j2|jinja2?|tmpl|ya?ml|json|toml|xml)$", re.IGNORECASE)
PROMPT = re.compile(r"prompt|instruction|template|\bsystem\.|\.(j2|jinja2?|tmpl)$", re.IGNORECASE)
# To mend a key and resume is the usual way out of a run that was refused.
_KEY = re.compile(r"(?i)credential|secret(?!ar)|api.?key|\btoken\b|\.(pem|key)$|\.(git|aws)/")
_CACHE = re.compile(r"(?i)(?<![a-z])caches?(?=[/.]|$)(?!.*\.(py|parquet|faiss|index)$)")
DOWNLOADED = re.compile(r"\b((models|datasets)--|huggingface|tiktoken|(torch|venv|conda|pixi)\b)")
_SOURCE = re.compile(r"\.(py|ya?ml|toml|ini|cfg)$|(config|settings)\.json$|\.env\b")
# Settings, which libraries look for in parent folders.
_HIDDEN = re.compile(r"(^|/)\.\w([^/]*|.*\.(toml|ini|cfg|ya?ml)|.*(config|settings)\.json)$|\.env$")
_BINARY = "parquet|arrow|feather|faiss|index|ann|usearch|duckdb|db|sqlite3?|h5|onnx|gguf|bin"
_NATIVE_TABLES = re.compile(r"\b(polars|pyarrow|duckdb)\b")
_NATIVE_WRITES = re.compile(r"(?i)write|save|sink_|\.to_(parq|feath|csv|hdf)|connect|h5py")
_SECRET_LINE = re.compile(rb"(?m)^[\w ]*(KEY|TOKEN|SECRET|PASS(WORD)?)\s*=.*\n?")


def prompt_files(target: Target, folder: Path, case_file: str | None) -> dict[str, str]:
    """The version of each, by its path from the suite's folder."""
    if not target.is_opaque:
        return {}
    folder, code = folder.resolve(), ""
    roots = _roots(folder)
    if (source := Path((target.code or "").rpartition(":")[0])).suffix == ".py":
        with suppress(OSError):
            code = source.read_text("utf-8", "replace")
            roots.insert(0, source.parent)
    if WRITES.search(code):  # a file that it names may be its own log
        code = ""
    likely = dict.fromkeys(
        path
        for root in dict.fromkeys(roots)
        for path in _files_in(root)
        if _TEXT.search(path.name)
        and (path.name in code or PROMPT.search(os.path.relpath(path, root)))
    )
    likely.pop((folder / (case_file or "")).resolve(), None)
    kept = islice((path for path in likely if not is_suite_file(path)), MOST_FILES)
    return {os.path.relpath(path, folder): _version(path) for path in kept}


class FileLog:
    """Keeps in the ledger the version of each file of the project that a run's code opens."""

    def __init__(self, workspace: Workspace, ledger: Ledger, run: Run, field: str) -> None:
        self._workspace, self._ledger, self._run, self._row = workspace, ledger, run, _ROWS[field]
        self.known, self._since = files_read(ledger, run)[field], time.time_ns()
        self.seen: Opened = set()
        self._checked: set[tuple[str, int]] = set()
        self._databases: dict[Path, str] = {}
        self._named: dict[Path, str] = {}  # and never seen to be opened
        self._may_write = False
        self._in_folder = Counter(map(_top, self.known))

    def add(self, opened: Opened) -> None:
        new = sorted(opened - self.seen, key=lambda found: len(found[0]))
        self.seen |= opened
        for each, stamp in new:
            self._named.pop(path := Path(each), None)
            self._note(path, stamp)
        for source in dict.fromkeys(Path(each) for each, stamp in new if stamp > 0):
            for path in self._named_in(source):
                is_seen = any(each == str(path) for each, _ in self.seen)
                if not is_seen and (name := self._name(path, anywhere=True)):
                    self._named[path] = name
                    self.keep(name, self._as_read(name, 0))
        # No event tells of a write to these.
        for path, name in self._databases.items():
            if self.has_changed(path):
                self.keep(name, OWN)
        for path, name in self._named.items():
            if self.has_changed(path) and self.known[name] != OWN:
                is_own = self._may_write or path.suffix.endswith(("db", "sqlite", "sqlite3"))
                self.keep(name, OWN if is_own else MIXED)

    def _note(self, path: Path, stamp: int) -> None:
        if not (name := self._name(path, anywhere=stamp == DATABASE)):
            return
        if stamp == DATABASE:
            self._databases[path] = name
        elif name not in self.known and name != (top := _top(name)):
            self._in_folder[top] += 1
            if self._in_folder[top] > MOST_IN_A_FOLDER and not PROMPT.search(name):
                name = top
        if stamp == WRITTEN:
            self.keep(name, OWN)
        elif (check := (name, max(stamp, self._since))) not in self._checked:
            self._checked.add(check)
            self.keep(name, self._as_read(name, stamp))

    def has_changed(self, path: Path) -> bool:
        return any(changed_at(part) > self._since for part in (path, *journal(path)))

    def _named_in(self, source: Path) -> set[Path]:
        """The data files that code or its settings name. No event tells that C code opens one."""
        found: set[Path] = set()
        if not (_SOURCE.search(source.name) and self.in_project(source)) or is_suite_file(source):
            return found
        with suppress(OSError, RuntimeError):
            text = source.read_text("utf-8", "replace")
            self._may_write |= bool(_NATIVE_WRITES.search(text))
            suffixes = _BINARY + "|csv|tsv|jsonl" * bool(_NATIVE_TABLES.search(text))
            for name in set(re.findall(rf"(?<![\w./~-])[\w./~-]*\w\.(?:{suffixes})\b", text)):
                places = (up / Path(name).expanduser() for up in (source.parent, self.folder))
                exact = [path.resolve() for path in places if path.is_file()]
                for path in exact or self._by_name.get(Path(name).name, []):
                    own = self._commits_copy(path)
                    if name[0] in "/~" or not (own and own.is_file()):
                        found.add(path)
        return found

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        """For a path that the code puts together."""
        found: dict[str, list[Path]] = {}
        for path in (path for root in _roots(self.folder) for path in _files_in(root)):
            found.setdefault(path.name, []).append(path)
        return found

    def _as_read(self, name: str, stamp: int) -> str:
        path, known = self.folder / name, self.known.get(name)
        if known in {OWN, MIXED}:
            return known
        if not known and changed_at(path) > self._since:  # since it was read, or for it to read
            return MIXED if 0 < stamp <= self._since else OWN
        version, own = _version(path), self._commits_copy(path.resolve())
        is_shared = _HIDDEN.search(name) or DOWNLOADED.search(name)
        if own and _version(own) != version and (own.is_file() or not is_shared):
            return BRANCHS
        return version if known in {None, version} else MIXED

    def _commits_copy(self, path: Path) -> Path | None:
        """Where a git baseline should have read a file of the working tree, unless it is linked."""
        if not (self._run.git and self._run.commit) or self._row != _ROWS["files_read"]:
            return None
        if not ((root := repository_of(self.folder)) and path.is_relative_to(root)):
            return None
        own = self._workspace.root / CHECKOUTS / self._run.commit / path.relative_to(root)
        return (
            own if own.resolve() != path and not path.is_relative_to(self._workspace.root) else None
        )

    def keep(self, name: str, version: str) -> None:
        if self.known.get(name) != version:
            self.known[name] = version
            self._ledger.keep_reply(Step(self._run.id, "", self._row, name), version)

    @cached_property
    def folder(self) -> Path:
        return folder_of(self._workspace, self._run)

    def in_project(self, path: Path) -> Path | None:
        """Its path below the folder that it shares with the suite."""
        shared = next((up for up in path.parents if self.folder.is_relative_to(up)), None)
        too_wide = {Path(path.anchor), Path.home(), Path(tempfile.gettempdir())} - {self.folder}
        return None if shared is None or shared in too_wide else path.relative_to(shared)

    def _name(self, path: Path, *, anywhere: bool) -> str | None:
        """Its path from the suite's folder, or its whole path if it is outside the project."""
        inside = self.in_project(path)
        if not (inside or anywhere) or path.is_relative_to(self._workspace.root):
            return None
        below = (inside or path).as_posix()
        is_key = _KEY.search(below) and not PROMPT.search(below)
        is_prose = _TEXT.search(below) and path.suffix != ".json"
        is_cache = _CACHE.search(below) and not (is_prose or self._commits_copy(path.resolve()))
        if is_key or is_cache or path.is_dir():
            return None
        return printable(os.path.relpath(path, self.folder) if inside else below)


def files_read(ledger: Ledger, run: Run) -> dict[str, dict[str, str]]:
    """By field of the run, with those of a process that died before it could store them."""
    noted = "SELECT step, reply FROM replies WHERE run_id = ? AND row_key = '' AND repeat = ?"
    return {f: getattr(run, f) | dict(ledger.execute(noted, run.id, n)) for f, n in _ROWS.items()}


def with_files_read(ledger: Ledger, runs: Sequence[Run]) -> list[Run]:
    """What one side of a trial writes, the other may read."""
    found = [files_read(ledger, run) for run in runs]
    own = {n for each in found for files in each.values() for n, v in files.items() if v == OWN}
    for files in (files for each in found for files in each.values()):
        files |= dict.fromkeys(own & files.keys(), OWN)
    return [replace(run, **fields) for run, fields in zip(runs, found, strict=True)]


def edited_files(workspace: Workspace, run: Run, *, graders_too: bool = False) -> list[str]:
    with Ledger(workspace) as ledger:
        target, graders, _ = files_read(ledger, run).values()
    files = ({} if run.git else run.prompt_files) | target | (graders if graders_too else {})
    return edited_in(folder_of(workspace, run), files) if files else []


def edited_in(folder: Path, files: Mapping[str, str]) -> list[str]:
    return [name for name, v in files.items() if v != OWN and v != _version(folder / name)]


def folder_of(workspace: Workspace, run: Run) -> Path:
    return stored_suite(workspace, run)[1].folder.resolve()


def repository_of(folder: Path) -> Path | None:
    return next((up for up in (folder, *folder.parents) if (up / ".git").exists()), None)


def has_stale_grades(workspace: Workspace, run: Run, like: Run) -> bool:
    """Whether its evaluators read a file that is now another, where the run `like` has it."""
    return bool(run.graders_read and edited_in(folder_of(workspace, like), run.graders_read))


def judges_only(result: Result) -> Result:
    """With the judgments that no file can have outdated."""
    return replace(result, judgments=tuple(j for j in result.judgments if judge_models([j.grader])))


def refuse_edited_prompts(workspace: Workspace, runs: Sequence[Run]) -> None:
    for run in (run for run in runs if not run.regraded):
        if edited := edited_files(workspace, run, graders_too=True):
            hint = " To say which files it reads, give it `depends_on`." * bool(run.prompt_files)
            raise Conflict(
                f"Since {run.trial_id} started, {some(edited)} changed, which the target "
                f"{quoted(run.target)} or its evaluators may read, so its results are stale. Undo "
                "the edit, or run the suite afresh. If the edit changes no result, resume it with "
                f"--accept mixed_versions.{hint}"
            )


def refuse_new_versions(workspace: Workspace, runs: Sequence[Run], suite: Suite) -> None:
    """A frozen suite would not notice that its file now gives a service another `version`."""
    for run in (run for run in runs if not (run.regraded or run.git)):
        target = suite.targets[run.target]
        with suppress(BadInput, LookupError, TypeError):
            now = read_suite(workspace, run.suite_source)[0].data["targets"][run.target]["version"]
            if target.version and not target.code and as_typed(now) != target.version:
                raise Conflict(
                    f"Since {run.trial_id} started, the `version` of {quoted(run.target)} changed, "
                    "so its answers are stale. Run the suite afresh."
                )


def _roots(folder: Path) -> list[Path]:
    return [folder, *([here] if (here := Path.cwd()) in folder.parents else [])]


def _files_in(root: Path) -> Iterator[Path]:
    for parent, children, names in islice(os.walk(root), FOLDERS_SEARCHED):
        children[:] = sorted(n for n in children if n[0] != "." and n not in SKIPPED_FOLDERS)
        yield from (Path(parent, name) for name in sorted(names))


def _top(name: str) -> str:
    """The outermost folder in a path, or the file itself if it is in none."""
    return re.sub(r"^((?:\.\.[/\\])*+[^/\\]+).*", r"\1", name)


def journal(path: Path) -> list[Path]:
    """Where SQLite keeps the latest writes. Merely reading makes an empty one."""
    with suppress(OSError):
        return [log] if (log := Path(f"{path}-wal")).stat().st_size else []
    return []


def _version(path: Path) -> str:
    """A folder, or the rest of a large file, goes by its dates: reading it would stall the run."""
    with suppress(OSError):
        if path.is_dir():
            files = (p for p in path.rglob("*") if "__pycache__" not in p.parts and p.is_file())
            return fingerprint(sorted((p.name, p.stat().st_mtime_ns) for p in files))
        if path.is_file():
            with path.open("rb") as file:
                content, rest = file.read(BYTES_READ), [path] * len(file.read(1)) + journal(path)
            content = _SECRET_LINE.sub(b"", content) if ".env" in path.name else content
            return fingerprint(
                [content, *(p.stat().st_mtime_ns for p in rest)] if rest else content
            )
    return ""
