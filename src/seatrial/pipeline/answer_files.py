"""Files that a target's code opens and that hold its answers, as an app's own cache does."""

import json
import os
import re
from collections import deque
from contextlib import suppress
from pathlib import Path

from seatrial.clients.user_code.worker.opened import DATABASE, WRITTEN, Opened, changed_at
from seatrial.core.run import READ, READ_CACHE, SHARED, TOPPED_UP, WROTE
from seatrial.core.util.text import printable
from seatrial.pipeline.target_files import BYTES_READ, DOWNLOADED, MOST_FILES, FileLog, journal

ANSWERS_SOUGHT = 16
SCHEMA_BYTES = 4096
_SAYS_CACHE = re.compile(r"(?i)(?<![a-z])cache|(?-i:Cache)")
_INSERTS = re.compile(r"(?i)\b(insert|replace)( or \w+)? into\b")
_LOADED = re.compile(r"(?m)^.*= *[\w.]*load\w*\(.*")  # a file that is only kept in memory
_INDEXES = {".parquet", ".faiss", ".index"}
_WRITES = re.compile(r"""\.write_\w+\(|open\(.*["'][wa]b?["']|shelve\.""")


class AnswerFiles:
    """Looks for the latest answers in what `opened` has seen, whenever their count doubles."""

    def __init__(self, opened: FileLog, found: FileLog) -> None:
        self._opened, self._found, self._count = opened, found, 0
        self._answers: deque[str] = deque(maxlen=ANSWERS_SOUGHT)
        self._searched: Opened = set()

    def add(self, answer: str) -> None:
        self._answers.append(answer)
        self._count += 1
        if self._count.bit_count() > 1:
            return
        if self._count in {ANSWERS_SOUGHT // 4, ANSWERS_SOUGHT}:
            self._searched.clear()  # the first answers may have missed the cache
        files = [each for each in self._opened.seen if not each[0].endswith(".py")]
        read = {path for path, stamp in files if stamp != WRITTEN}
        fresh = {(path, changed_at(path)) for path, _ in files} - self._searched
        self._searched |= fresh
        changing = {path for path, _ in files if self._opened.has_changed(Path(path))}
        for each in sorted(changing | {path for path, _ in fresh})[:MOST_FILES]:
            if self._holds_an_answer(path := Path(each)):
                how = SHARED if each in changing else READ_CACHE if self._is_cache(path) else READ
                before = self._found.known.get(name := printable(each))
                if how == SHARED and before in {READ, READ_CACHE, TOPPED_UP}:
                    how = TOPPED_UP
                self._found.keep(name, how if each in read else WROTE)

    def _is_cache(self, path: Path) -> bool:
        """The hub's, or one outside the project, is more likely to hold a model's labels."""
        name = os.path.relpath(path, self._opened.folder)
        if DOWNLOADED.search(name) or not self._opened.in_project(path):
            return False
        with suppress(OSError), path.open("rb") as file:
            start = file.read(SCHEMA_BYTES)
            if start.startswith(b"SQLite") and b"cache" in start.lower():
                return True
        is_named_so = _SAYS_CACHE.search(name) and path.suffix not in _INDEXES
        return bool(is_named_so or path.name.startswith(".") or self._is_kept_by_the_code(path))

    def _is_kept_by_the_code(self, path: Path) -> bool:
        """Whether the code calls it a cache, or writes it by its name or a constant's."""
        code = ""
        for source in {Path(each) for each, _ in self._opened.seen if each.endswith(".py")}:
            with suppress(OSError):
                if self._opened.in_project(source):
                    code += source.read_text("utf-8", "replace") + "\n"
        lines = code.splitlines()
        naming = "\n".join(line for line in lines if path.name in line)
        if naming and (str(path), DATABASE) in self._opened.seen and _INSERTS.search(code):
            return True
        names = [re.escape(path.name), *re.findall(r"(?m)^\s*([A-Z_]+) *[:=]", naming)]
        uses = filter(re.compile(rf"\b({'|'.join(names)})\b").search, lines)
        return bool(_SAYS_CACHE.search(_LOADED.sub("", naming))) or any(map(_WRITES.search, uses))

    def _holds_an_answer(self, path: Path) -> bool:
        content = b""
        for part in filter(os.path.isfile, (path, *journal(path))):
            with suppress(OSError), part.open("rb") as file:
                content += file.read(BYTES_READ)
        # The longest stretch of each answer that no format needs to escape.
        plain = {max(re.split(r"[\"'\\\x00-\x1f]", a), key=len).strip() for a in self._answers}
        forms = (form for text in plain - {""} for form in (text, json.dumps(text)[1:-1]))
        return any(form.encode(errors="replace") in content for form in forms)
