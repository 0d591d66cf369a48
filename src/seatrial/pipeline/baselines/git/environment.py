"""What a commit does not decide: the installed libraries, and any service that a target calls."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from seatrial.clients.component import Component
from seatrial.clients.user_code.modules import sources_of
from seatrial.clients.user_code.runtime import Runtime
from seatrial.core.errors import PrerequisiteFailed
from seatrial.core.util.fingerprint import fingerprint
from seatrial.core.util.text import some
from seatrial.pipeline.baselines.git.repository import (
    file_names,
)
from seatrial.targets.base import Target
from seatrial.targets.command import SCRIPTS

_PYTHON_LOCKS = re.compile(
    r"(^|/)((uv|poetry|pdm|pixi|Pipfile)\.lock|(pylock.*|pyproject)\.toml|requirements/.*\.(txt|in)"
    r"|[^/]*(requirements|constraints)[^/]*\.(txt|in|lock)|(environment|conda-lock)\.ya?ml)$"
)
_OTHER_LOCKS = re.compile(r"(^|/)(package-lock\.json|pnpm-lock\.yaml|(yarn|bun|Gemfile)\.lock)$")
_VARIABLE = re.compile(r"""(?:\benv\.|(?:environ(?:\.get)?|[gG]etenv|ENV)[(\[]\s*["'])(\w+)""")
_INSTALLED = (
    "import os, sys; print(sys.version, os.path.realpath(sys.prefix), [sorted(set(os.listdir(p)) "
    "- {'__pycache__'}) for p in sys.path if p.endswith('-packages') and os.path.isdir(p)])"
)
# Where it imports from, outside its own environment: by a .pth file, or by setuptools' finder.
_EDITABLE = (
    "import os, sys; found = [os.path.dirname(p) for n, m in list(sys.modules.items()) if "
    "n.startswith('__editable__') for p in getattr(m, 'MAPPING', {}).values()]; "
    "[print(p) for p in sys.path[1:] + found if not p.startswith((sys.prefix, sys.base_prefix))]"
)
_NODE = {"node", "npm", "npx", "pnpm", "yarn", "bun", "tsx"}


def interpreter_at(path: str) -> str:
    """Not resolved, since a virtual environment's Python is a link to another."""
    if not (found := shutil.which(Path(path).expanduser())):
        raise PrerequisiteFailed(f"--baseline-python names {path}, which is not a program.")
    return str(Path(found).absolute())


def run_by(python: str | None, target: Target) -> Target:
    """A command that is Python, or one of its scripts, comes from that environment too."""
    if python and (run := target.spec().get("run")):
        name = Path(run[0]).name
        twin = Path(python) if name.startswith("python") else Path(python).with_name(name)
        return target.replace(run=[str(twin), *run[1:]]) if twin.is_file() else target
    return target


def refuse_todays_code(root: Path, tree: Path, target: Target) -> None:
    """A worker sees to its own imports. A program may find the working tree by other ways."""
    for part in _parts(target):
        if not (program := _program(part)):
            continue
        links = (link for glob in ("*", "@*/*") for link in root.glob(f"node_modules/{glob}"))
        ways = [program, *(links if program.name in _NODE else ())]
        if program.name.startswith("python") or (program.parent.parent / "pyvenv.cfg").is_file():
            places = _ask(next(_pythons(part)), _EDITABLE).splitlines()
            is_redirected = part is target and {"-I", "-E"}.isdisjoint(_command(part))
            ways = [
                p for p in map(Path, places) if not (is_redirected and p in {root, root / "src"})
            ]
        for way in map(Path.resolve, ways):
            is_todays = way.is_relative_to(root) and not way.is_relative_to(tree)
            if is_todays and "node_modules" not in way.parts:
                raise PrerequisiteFailed(
                    f"The baseline's command would run {way}, which is your branch's. Name a "
                    "script that builds or installs the app where it stands, and then runs it."
                )


def shared_environment(
    root: Path, tree: Path, commit: str, pairs: Sequence[tuple[str, Target, Target]]
) -> dict[str, str]:
    """By the baseline's name: why a comparison with its candidate may miss the change."""

    @cache
    def changed(locks: re.Pattern[str]) -> list[str]:
        names = sorted(filter(locks.search, file_names(root, commit)))
        return [name for name in names if _needs(root / name) != _needs(tree / name)]

    shared = {}
    for name, old, new in pairs:
        if _is_service(old) and old.fingerprint == new.fingerprint:
            shared[name] = "both sides asked the same service, which no commit decides."
        elif any(map(_command, _parts(old))) and (locks := changed(_OTHER_LOCKS)):
            shared[name] = f"{some(locks)} changed, but both sides ran with the same packages."
        elif (
            any(_pythons(old))
            and (locks := changed(_PYTHON_LOCKS))
            and _installed(old) & _installed(new)
        ):
            shared[name] = f"{some(locks)} changed, but both sides ran in one interpreter."
    return shared


def keeping_key(version: object, target: Target) -> str | None:
    """Of all that decides its answers. None if something else may, such as a deployed service."""
    if any(_is_service(part) or part.is_plug_in for part in _parts(target)):
        return None
    # A variable may choose a model or a prompt. A secret's value has no place in a key.
    texts = [str(target.spec()), *(file.read_text("utf-8", "replace") for file in code_of(target))]
    variables = sorted({name for text in texts for name in _VARIABLE.findall(text)})
    values = [os.environ.get(v) for v in variables if not re.search("KEY|TOKEN|SECRET|PASS", v)]
    return fingerprint([version, target.fingerprint, values, sorted(_installed(target))])


def _parts(target: Component) -> tuple[Component, ...]:
    return target, *target.components()


def code_of(target: Target) -> Iterator[Path]:
    """Its scripts and Python files, with what those import from the checkout."""
    for part in _parts(target):
        root, folder = Path(_runtime(part).root or ""), Path(part.spec().get("folder") or "")
        for word in ((part.code or "").rpartition(":")[0], *_command(part)):
            if (file := folder / word).suffix in SCRIPTS and file.is_file():
                yield from sources_of(file, (), (root, root / "src"))


def _is_service(part: Component) -> bool:
    return bool(part.spec().get("url")) or any("://" in word for word in _command(part))


def _command(part: Component) -> Sequence[str]:
    spec = part.spec()
    return spec.get("run") or spec.get("command") or ()


def _runtime(part: Component) -> Runtime:
    return Runtime.model_validate(part.spec().get("runtime", {}))


def _program(part: Component) -> Path | None:
    folder, words = Path(part.spec().get("folder") or ""), _command(part)
    return Path(_runtime(part).program(words[0], folder)) if words else None


def _needs(file: Path) -> object:
    """Less comments and line endings, and all in a pyproject.toml that names no library."""
    with suppress(OSError, ValueError):
        text = file.read_text("utf-8-sig", "replace")
        if file.name != "pyproject.toml":
            return [line.strip() for line in text.splitlines() if line.strip()[:1] not in {"", "#"}]
        data = tomllib.loads(text)
        project, poetry = data.get("project", {}), data.get("tool", {}).get("poetry", {})
        lists = (project.get("dependencies"), project.get("optional-dependencies"))
        return list(filter(None, [*lists, poetry.get("dependencies")]))
    return []


def _pythons(target: Component) -> Iterator[str]:
    """The interpreters of its code and its programs, as far as can be told."""
    for part in _parts(target):
        if program := _program(part):
            is_installed = (program.parent.parent / "pyvenv.cfg").is_file()
            beside = program.with_name("python") if is_installed else sys.executable
            yield str(program if program.name.startswith("python") else beside)
        elif part.code:
            yield _runtime(part).python or sys.executable


def _installed(target: Target) -> set[str]:
    return {_ask(python, _INSTALLED) for python in set(_pythons(target))}


def _ask(python: str, script: str) -> str:
    try:
        printed = subprocess.check_output([python, "-c", script], stdin=subprocess.DEVNULL)
    except (OSError, subprocess.CalledProcessError) as error:
        raise PrerequisiteFailed(f"{python} does not run as Python: {error}") from None
    return printed.decode(errors="replace")
