"""What git knows of the user's project. Nothing here writes to their tree, index or .git."""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from seatrial.core.errors import BadInput, PrerequisiteFailed
from seatrial.core.run import CHECKOUTS
from seatrial.core.util.redaction import redact
from seatrial.core.util.text import quoted
from seatrial.core.workspace import Workspace
from seatrial.pipeline.target_files import repository_of

UNUSED_FOR_S = 7 * 24 * 3600
# A hook is given these, and they would point each command at the repository that ran it.
_OF_A_HOOK = {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX"}
_OPTIONS = (
    "--no-optional-locks", "--literal-pathspecs", "-c", "core.hooksPath=/dev/null",
    "-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false",
)  # fmt: skip


def git(folder: Path, *arguments: str, **variables: str) -> str:
    environment = {name: value for name, value in os.environ.items() if name not in _OF_A_HOOK}
    try:
        done = subprocess.run(
            ["git", *_OPTIONS, *arguments],
            cwd=folder,
            env=environment | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
    except (OSError, ValueError) as error:
        raise PrerequisiteFailed(f"git cannot be run: {error}") from None
    if done.returncode:
        raise PrerequisiteFailed(redact(f"In {folder}, git says: {os.fsdecode(done.stderr)}"))
    return os.fsdecode(done.stdout).removesuffix("\n")


def _if_known(folder: Path, *arguments: str) -> str:
    try:
        return git(folder, *arguments)
    except PrerequisiteFailed:
        return ""


def state_of(folder: Path) -> dict[str, Any]:
    """A run's `commit`, `branch` and `dirty`. As for `git describe`, new files are not dirt."""
    if not repository_of(folder):
        return {}
    status = _if_known(folder, "status", "--porcelain=v2", "-b", "-uno", "--no-ahead-behind")
    lines = status.encode(errors="replace").decode().splitlines()
    head = dict(line.split(" ", 2)[1:] for line in lines if line.startswith("# branch."))
    if head.get("branch.oid", "(initial)") == "(initial)":
        return {}
    branch: str | None = head["branch.head"]
    if branch == "(detached)":  # as in CI
        branch = os.environ.get("GITHUB_HEAD_REF") or os.environ.get("CI_COMMIT_REF_NAME") or None
    dirty = any(not line.startswith("#") for line in lines)
    return {"commit": head["branch.oid"], "branch": branch, "dirty": dirty}


def root_of(folder: Path) -> Path:
    return Path(git(folder, "rev-parse", "--show-toplevel")).resolve()


def merge_base(root: Path, ref: str) -> str:
    """A clone that never had the branch checked out knows it as origin's."""
    if not ref or ref.startswith("-"):
        raise BadInput("After git: comes a branch, a tag or a commit, as in --baseline git:main")
    names = (f"{name}^{{commit}}" for name in (ref, f"origin/{ref}"))
    tips = (_if_known(root, "rev-parse", "--verify", "--quiet", name) for name in names)
    tip = next(filter(None, tips), None)
    if tip and (base := _if_known(root, "merge-base", "--end-of-options", tip, "HEAD")):
        return base
    is_shallow = git(root, "rev-parse", "--is-shallow-repository") == "true"
    if tip and not is_shallow:
        raise PrerequisiteFailed(f"{quoted(ref)} and HEAD have no commit in common.")
    branch = ref.removeprefix("origin/")
    fetch = ["git", "fetch", *["--unshallow"] * is_shallow, "origin"]
    if _if_known(root, "check-ref-format", "--normalize", f"refs/heads/{branch}"):
        fetch.append(f"+{branch}:refs/remotes/origin/{branch}")
    lack = f"too little history to show where it left {ref}" if tip else f"no {quoted(ref)}"
    hint = " On GitHub Actions, give the checkout `fetch-depth: 0`." * is_shallow
    raise PrerequisiteFailed(f"This clone has {lack}.{hint} Fetch it with: {shlex.join(fetch)}")


def check_out(workspace: Workspace, root: Path, commit: str) -> Path:
    """The commit's files, in a folder that stays for a resume and for the next try."""
    checkouts = workspace.folder(CHECKOUTS)
    if not (tree := checkouts / commit).is_dir():
        for old in checkouts.iterdir():
            with suppress(OSError):
                if old.stat().st_mtime < time.time() - UNUSED_FOR_S:
                    _remove(old)
        with tempfile.TemporaryDirectory(dir=checkouts) as draft:
            _write_files(root, commit, Path(draft, "tree"), Path(draft, "index"))
            with suppress(OSError):  # a run beside this one was first
                Path(draft, "tree").rename(tree)
    tree.touch()
    return tree


def remove_checkouts(workspace: Workspace) -> None:
    for tree in list((workspace.root / CHECKOUTS).glob("*")):
        _remove(tree)


def _remove(tree: Path) -> None:
    """Under another name, so that half a tree is never taken for the commit."""
    shutil.rmtree(tree.rename(tree.with_suffix(f".{os.getpid()}")))


def _write_files(repository: Path, commit: str, tree: Path, index: Path) -> None:
    tree.mkdir(exist_ok=True)
    read = ("read-tree", "--reset", "-u", "--no-recurse-submodules", commit)
    git(repository, f"--work-tree={tree}", *read, GIT_INDEX_FILE=str(index))
    index.unlink()
    for entry in _entries(repository, "ls-tree", "-rz", "--full-tree", commit):
        facts, path = entry.split("\t", 1)
        _, kind, name = facts.split()
        if kind == "commit":
            module = repository / path
            if not ((module / ".git").exists() and _if_known(module, "cat-file", "-t", name)):
                raise PrerequisiteFailed(
                    f"The baseline needs commit {name[:7]} of the submodule {module}. Fetch it, or "
                    "if the submodule is not there: git submodule update --init --recursive"
                )
            _write_files(module, name, tree / path, index)
        elif (link := tree / path).is_symlink() and link.readlink().is_relative_to(repository):
            inside = link.readlink().relative_to(repository)  # or it would lead to today's file
            link.unlink()
            link.symlink_to(os.path.relpath(tree / inside, link.parent))


def ignored(root: Path, names: Iterable[Path]) -> list[Path]:
    """The ignored files that are among these, or in these folders."""
    if not (wanted := set(map(str, names))):
        return []
    # Chosen here, as a glob may match more paths than a command can take.
    tops = {name.partition("/")[0] for name in wanted}
    found = map(Path, _entries(root, "ls-files", "-zoi", "--exclude-standard", "--", *tops))
    return [name for name in found if wanted.intersection(map(str, (name, *name.parents)))]


def link_ignored(root: Path, tree: Path, paths: Iterable[Path]) -> list[Path]:
    """Files that git ignores, such as an index or .env, are in no commit: both sides share them."""
    names = [
        name
        for name in ignored(root, (p.relative_to(root) for p in paths if p.is_relative_to(root)))
        if "__pycache__" not in name.parts
        and not (root / name).is_relative_to(tree.parent.parent)
        and (root / name).exists()
    ]
    for name in names:
        with suppress(FileExistsError):
            (tree / name).parent.mkdir(parents=True, exist_ok=True)
            (tree / name).symlink_to(root / name)
    return [root / name for name in names]


def file_names(root: Path, commit: str) -> set[str]:
    """Of the files that the commit has, or that a commit made now could have."""
    then = _entries(root, "ls-tree", "-rz", "--name-only", commit)
    return {*then, *_entries(root, "ls-files", "-zco", "--exclude-standard")}


def edited_since(root: Path, commit: str) -> list[str]:
    """The tracked files that differ from the commit's."""
    return list(_entries(root, "diff", "-z", "--name-only", "--no-renames", commit, "--"))


def edited_keys(root: Path, commit: str, name: str) -> set[str]:
    """The settings or variables that are set on the lines which differ from the commit's."""
    diff = git(root, "diff", "--no-ext-diff", "--no-color", "--unified=0", commit, "--", name)
    return set(re.findall(r'(?m)^[-+]\s*"?(\w+)"? *[=:]', diff))


def is_made_since(root: Path, commit: str, paths: Iterable[Path]) -> bool:
    """Whether any is newer than the commit where the branch began, before any rebase or merge."""
    log = ("log", "--no-show-signature", "--first-parent")
    authored = sorted(git(root, *log, "--format=%at", f"{commit}..HEAD", "--").split(), key=int)
    before = [f"--before=@{first}" for first in authored[:1]]
    began = int(git(root, *log, "-1", "--format=%ct", *before, commit, "--").strip() or 0)
    return any(int(path.stat().st_mtime) > began for path in paths)


def _entries(folder: Path, *arguments: str) -> Iterator[str]:
    return filter(None, git(folder, *arguments).split("\0"))
