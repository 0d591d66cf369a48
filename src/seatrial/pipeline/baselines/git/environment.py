"""What a commit does not decide: the installed libraries, and any service that a target calls."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from seatrial.clients.component import Component
from seatrial.core.errors import PrerequisiteFailed
from seatrial.core.util.fingerprint import fingerprint
from seatrial.core.util.text import some
from seatrial.pipeline.baselines.git.repository import file_names
from seatrial.targets.base import Target

_PYTHON_LOCKS = re.compile(
    r"(^|/)((uv|poetry|pdm|pixi|Pipfile)\.lock|(pylock.*|pyproject)\.toml|requirements/.*\.(txt|in)"
    r"|[^/]*(requirements|constraints)[^/]*\.(txt|in|lock)|(environment|conda-lock)\.ya?ml)$"
)
_OTHER_LOCKS = re.compile(r"(^|/)(package-lock\.json|pnpm-lock\.yaml|(yarn|bun|Gemfile)\.lock)$")
_INSTALLED = (
    "import os, sys; print(sys.version, os.path.realpath(sys.prefix), [sorted(set(os.listdir(p)) "
    "- {'__pycache__'}) for p in sys.path if p.endswith('-packages') and os.path.isdir(p)])"
)


def interpreter_at(path: str) -> str:
    """Not resolved, since a virtual environment's Python is a link to another."""
    if not (found := shutil.which(Path(path).expanduser())):
        raise PrerequisiteFailed(f"--baseline-python names {path}, which is not a program.")
    return str(Path(found).absolute())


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
        elif _starts_a_program(old) and (locks := changed(_OTHER_LOCKS)):
            shared[name] = f"{some(locks)} changed, but both sides ran with the same packages."
        elif (
            (_starts_a_program(old) or any(part.code for part in _parts(old)))
            and (locks := changed(_PYTHON_LOCKS))
            and _installed(old) == _installed(new)
        ):
            shared[name] = f"{some(locks)} changed, but both sides ran in one interpreter."
    return shared


def keeping_key(version: object, target: Target) -> str | None:
    """Of all that decides its answers. None if something else may, such as a deployed service."""
    if any(_is_service(part) or part.is_plug_in for part in _parts(target)):
        return None
    runs_code = _starts_a_program(target) or any(part.code for part in _parts(target))
    # `{{ env.NAME }}` may choose a model or a prompt. A secret's value has no place in a key.
    variables = sorted(set(re.findall(r"\benv\.(\w+)", str(target.spec()))))
    values = [os.environ.get(v) for v in variables if not re.search("KEY|TOKEN|SECRET|PASS", v)]
    installed = _installed(target) if runs_code else None
    return fingerprint([version, target.fingerprint, values, installed])


def _parts(target: Target) -> tuple[Component, ...]:
    return target, *target.components()


def _is_service(part: Component) -> bool:
    return bool(part.spec().get("url"))


def _starts_a_program(target: Target) -> bool:
    return any(part.spec().keys() & {"run", "command"} for part in _parts(target))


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


def _installed(target: Target) -> str:
    """Its interpreter's version, place and packages."""
    python = (target.spec().get("runtime") or {}).get("python") or sys.executable
    try:
        return subprocess.check_output([python, "-c", _INSTALLED], stdin=subprocess.DEVNULL).hex()
    except (OSError, subprocess.CalledProcessError) as error:
        raise PrerequisiteFailed(f"{python} does not run as Python: {error}") from None
