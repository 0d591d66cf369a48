"""Files that a user's own target probably reads, where its suite declares none.

They cannot show that a target is unchanged, so they are in no fingerprint. An edit to one does
show that its stored answers are stale.
"""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from seatrial.core.errors import Conflict
from seatrial.core.run import Run
from seatrial.core.util.fingerprint import fingerprint
from seatrial.core.util.text import quoted, some
from seatrial.core.workspace import Workspace
from seatrial.pipeline.trial import stored_suite
from seatrial.suites.catalogue import SKIPPED_FOLDERS
from seatrial.suites.detect import is_suite_file
from seatrial.targets.base import Target

FOLDERS_SEARCHED, MOST_FILES = 500, 200
_TEXT = re.compile(r"\.(txt|md|prompt|j2|jinja2?|tmpl|ya?ml|json|toml|xml)$", re.IGNORECASE)
_PROMPT = re.compile(r"prompt|instruction|template|\bsystem\.|\.(j2|jinja2?|tmpl)$", re.IGNORECASE)
_WRITES = re.compile(r"\.write|\.dump\(|\bfile=")


def prompt_files(target: Target, folder: Path, case_file: str | None) -> dict[str, str]:
    """The version of each, by its path from the suite's folder."""
    if not target.is_opaque:
        return {}
    folder, here, code = folder.resolve(), Path.cwd(), ""
    roots = [folder, *([here] if here in folder.parents else [])]
    if (source := Path((target.code or "").rpartition(":")[0])).suffix == ".py":
        with suppress(OSError):
            code = source.read_text("utf-8", "replace")
            roots.insert(0, source.parent)
    if _WRITES.search(code):  # a file that it names may be its own log
        code = ""
    likely = dict.fromkeys(
        path
        for root in dict.fromkeys(roots)
        for path in _text_files(root)
        if path.name in code or _PROMPT.search(os.path.relpath(path, root))
    )
    likely.pop((folder / (case_file or "")).resolve(), None)
    kept = islice((path for path in likely if not is_suite_file(path)), MOST_FILES)
    return {os.path.relpath(path, folder): _version(path) for path in kept}


def refuse_edited_prompts(workspace: Workspace, runs: Sequence[Run]) -> None:
    for run in (run for run in runs if run.prompt_files and not run.git):
        folder = stored_suite(workspace, run)[1].folder.resolve()
        if edited := [name for name, v in run.prompt_files.items() if _version(folder / name) != v]:
            raise Conflict(
                f"Since {run.trial_id} started, {some(edited)} changed, which the target "
                f"{quoted(run.target)} may read, so its answers are stale. Undo the edit, or run "
                "the suite afresh. To say which files it reads, give it `depends_on`."
            )


def _text_files(root: Path) -> Iterator[Path]:
    for parent, children, names in islice(os.walk(root), FOLDERS_SEARCHED):
        children[:] = sorted(n for n in children if n[0] != "." and n not in SKIPPED_FOLDERS)
        yield from (Path(parent, name) for name in sorted(names) if _TEXT.search(name))


def _version(path: Path) -> str:
    with suppress(OSError):
        return fingerprint(path.read_bytes()) if path.is_file() else ""
    return ""
