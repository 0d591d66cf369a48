"""Ignored files, such as an index, that both sides share or that only the branch has."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from seatrial.clients.user_code.modules import sources_of
from seatrial.core.run import CHECKOUTS, OWN, Run
from seatrial.core.util.text import some
from seatrial.core.workspace import Workspace
from seatrial.pipeline.baselines.git.environment import code_of
from seatrial.pipeline.baselines.git.repository import (
    edited_keys,
    edited_since,
    file_names,
    ignored,
    is_made_since,
)
from seatrial.pipeline.target_files import PROMPT, folder_of, repository_of
from seatrial.pipeline.trial import stored_suite
from seatrial.targets.base import Target
from seatrial.targets.command import SCRIPTS

_SETTINGS = re.compile(r"(?i)^\.|\.(env|pem|key)$|secret|credential")
_SETTINGS_FILES = (".toml", ".yaml", ".yml", ".ini", ".cfg", "config.json", "settings.json")
_BUILDS_NOTHING = re.compile(r"(?i)^(\.|tests?/|readme|changelog)|(^|/)test_[^/]*$")
_STORES = re.compile(
    r"\.(write_\w+|writeFile\w*|save\w*|dump|persist|upsert|to_parquet|(from|add)_(documents|texts))\("
    r"""|open\(.*["']wb?["']|\.add\(\s*(ids|documents|embeddings)=|INSERT INTO"""
)


def shared_build(
    root: Path, commit: str, linked: Sequence[Path], suite_file: Path, target: Target
) -> str | None:
    """An index that was built on the branch brings the branch's documents to both sides."""
    if not (built := [path for path in linked if not _SETTINGS.search(path.name)]):
        return None
    is_new = is_made_since(root, commit, built)
    code, builders = set(code_of(target)), set(_builders(root, commit, built))
    suite_text, code_text, builders_text = map(_text, ([suite_file], code, builders))
    folders = set(re.findall(r"""(?<=["'/])[\w-]+(?=["'/])""", builders_text))
    builders_words = _words(builders - code)
    read_text = " ".join([code_text, *target.depends_on])

    def may_build(name: str) -> bool:
        file = root / name
        is_input = file in builders or file.name in builders_text
        is_source = file.suffix not in SCRIPTS and not folders.isdisjoint(Path(name).parts[:-1])
        # Code that names a script, as in "run ingest.py first", does not read it.
        is_named = file.name in suite_text + code_text * (file.suffix not in SCRIPTS)
        if file == suite_file or file in code or is_named:
            is_document = file.suffix not in SCRIPTS and file.name in read_text
            if "prompt" in name.lower():
                return False
            if is_new:
                return is_input or (is_document and (is_source or not PROMPT.search(name)))
            return is_input and bool(edited_keys(root, commit, name) & builders_words)
        # An index that was not built again leaves the edit untested.
        return is_new or is_input or is_source

    edited = (name for name in edited_since(root, commit) if not _BUILDS_NOTHING.search(name))
    unseen = list(filter(may_build, edited))
    names = some([str(path.relative_to(root)) for path in built], 3)
    why = f"{some(unseen, 3)} changed, but both sides read {names}, which may be built from that."
    return why if unseen else None


def with_lacking_files(workspace: Workspace, runs: Sequence[Run]) -> Iterator[Run]:
    """An app that does without its index, and says nothing, is too easy a baseline."""
    for run in runs:
        files = (each.files_read for each in runs if each.baseline_id == run.id)
        read = {name for each in files for name, version in each.items() if version != OWN}
        if run.git and read:
            yield replace(run, git=replace(run.git, lacks=_lacking(workspace, run, read)))
        else:
            yield run


def _lacking(workspace: Workspace, run: Run, read: Iterable[str]) -> tuple[str, ...]:
    folder, tree = folder_of(workspace, run), workspace.root / CHECKOUTS / (run.commit or "")
    if not ((root := repository_of(folder)) and tree.is_dir()):
        return ()
    paths = (Path(os.path.normpath(folder / name)) for name in read)
    inside = (path.relative_to(root) for path in paths if path.is_relative_to(root))
    absent = [p for p in inside if not (_SETTINGS.search(p.name) or (tree / p).exists())]
    code = code_of(stored_suite(workspace, run)[0].targets[run.target]) if absent else ()
    words = _words(code)
    return tuple(map(str, ignored(root, (p for p in absent if words.intersection(p.parts)))))


def _builders(root: Path, commit: str, built: Sequence[Path]) -> Iterator[Path]:
    """The scripts that seem to write one of these files, with what they import."""
    parts = {part for path in built for part in path.relative_to(root).parts}
    names = file_names(root, commit)
    settings = [root / n for n in names if n.endswith(_SETTINGS_FILES) and (root / n).is_file()]
    for name in names:
        file = root / name
        is_script = file.suffix in SCRIPTS and file.is_file() and not _BUILDS_NOTHING.search(name)
        if is_script and _STORES.search(_text([file])):
            sources = sources_of(file, (), (root, root / "src"))
            words = _words(sources)
            if parts & (words | _words(each for each in settings if each.name in words)):
                yield from sources


def _text(files: Iterable[Path]) -> str:
    return "\n".join(file.read_text("utf-8", "replace") for file in files)


def _words(files: Iterable[Path]) -> set[str]:
    return set(re.findall(r"[\w.-]+", _text(files)))
