"""Importing a target's modules from its own project, whichever checkout of it is installed."""

from __future__ import annotations

import importlib
import json
import os
import re
import sys
from collections.abc import Sequence
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any
from urllib.parse import unquote

_PROJECT_FILES = ("pyproject.toml", "setup.cfg", "setup.py")
_STANDARD_LIBRARY = Path(os.__file__).resolve().parent
_NAME = re.compile(r"""(?:^|setup\()\s*name\s*=\s*["']?([\w.-]+)""", re.MULTILINE)


def is_installed(path: Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(path.parts)


def import_root(path: Path) -> Path:
    """The folder from which the file's imports start: above any package that it is in."""
    return next((p for p in path.parents if not (p / "__init__.py").is_file()), path.parent)


def project_tops(folder: Path, root: str | None = None) -> list[Path]:
    """The top of the nearest Python project, then that of the checkout that holds it."""
    tops: list[Path] = []
    for each in (folder, *folder.parents):
        if str(each) == root or (each / ".git").exists():
            return [*tops, each]
        if not tops and any((each / name).is_file() for name in _PROJECT_FILES):
            tops.append(each)
    return tops


def unreached_folders(folder: Path, root: str | None, path: Sequence[str]) -> list[Path]:
    """Those that hold the project's modules, unless the interpreter knows of them already."""
    tops = project_tops(folder, root)
    if not tops or any(_is_at(url, tops[0]) for url in _local_installs(path).values()):
        return []
    known = {Path(entry).resolve() for entry in path}
    return [each for each in _module_folders(tops) if each not in known]


def _module_folders(tops: list[Path]) -> list[Path]:
    return [each for top in tops[:1] for each in (top, top / "src") if each.is_dir()]


def _local_installs(path: Sequence[str]) -> dict[Path, str]:
    """By its folder of metadata, where each package that no index supplied came from."""
    sites = (site for site in map(Path, path) if is_installed(site))
    files = (file for site in sites for file in site.glob("*.dist-info/direct_url.json"))
    return {file.parent: unquote(json.loads(file.read_bytes())["url"]) for file in files}


def _is_at(url: str, folder: Path) -> bool:
    return url.rstrip("/") == unquote(folder.as_uri())


@cache
def _identities(top: Path) -> set[Any]:
    """What two checkouts of one project share: its name, or a repository."""
    files = (top / name for name in _PROJECT_FILES if (top / name).is_file())
    found: set[Any] = {n for f in files for n in _NAME.findall(f.read_text("utf-8", "replace"))[:1]}
    git = top / ".git"
    if git.is_file():  # a worktree's leads into the repository
        git = top / git.read_text("utf-8")[len("gitdir:") :].strip().partition("/worktrees/")[0]
    return found | {git.resolve()} if git.exists() else found


class _Afresh(SourceFileLoader):
    """Cached bytecode misses an edit of the same size within the same second."""

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)


class Importer:
    """The first of a worker's finders. It asks the others, and corrects what they find."""

    def __init__(self, runtime: dict[str, Any]) -> None:
        self.refusal: str | None = None  # kept, as the app may catch the ImportError
        self._root, self._instead_of = runtime.get("root", ""), runtime.get("instead_of", "")
        self._path = list(sys.path)
        self._tops: list[Path] = []
        self._folders: list[Path] = []
        self._modules: dict[str, ModuleType] = {}
        self._added: dict[str, list[str]] = {}
        self._copied: set[Path] = set()  # files that `pip install .` took from the other checkout
        for info, url in _local_installs(self._path).items() if self._instead_of else ():
            if f"{url}/".startswith(f"{unquote(Path(self._instead_of).as_uri())}/"):
                names = re.findall(r"^[^,]+", (info / "RECORD").read_text("utf-8"), re.MULTILINE)
                if not any(name.endswith(".pth") for name in names):
                    self._copied |= {(info.parent / name).resolve() for name in names}
        sys.meta_path.insert(0, self)

    def load(self, place: str, folder: str | None) -> ModuleType:
        """`folder` says which project a module's name belongs to."""
        if place not in self._modules:
            is_file = place.endswith(".py")
            path = self._own_copy(Path(place)) if is_file and self._instead_of else Path(place)
            self._tops = project_tops(path.parent if is_file else Path(folder or ""), self._root)
            self._folders = list(dict.fromkeys([*_module_folders(self._tops), *self._folders]))
            if is_file:
                sys.path.insert(0, str(import_root(path)))
            before = list(sys.path)
            self._modules[place] = (
                self._execute(path) if is_file else importlib.import_module(place)
            )
            self._added[place] = [entry for entry in sys.path if is_file and entry not in before]
        return self._modules[place]

    def sources(self, place: str) -> dict[str, Any]:
        """Where to look for the files that a loaded one's fingerprint covers."""
        file = Path(self._modules[place].__file__ or __file__)
        added = (Path(entry).resolve() for entry in self._added[place])
        project = (
            [] if is_installed(file) else unreached_folders(file.parent, self._root, self._path)
        )
        return {
            "file": str(file),
            "added": [str(folder) for folder in added if not is_installed(folder)],
            "project": list(map(str, project)),
        }

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        others = (
            f for f in sys.meta_path[sys.meta_path.index(self) + 1 :] if hasattr(f, "find_spec")
        )
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if path is None and not (spec and spec.origin and not is_installed(Path(spec.origin))):
            own = PathFinder.find_spec(name, list(map(str, self._folders)))
            if own and (
                not spec or (own.origin and (own.submodule_search_locations or not spec.origin))
            ):
                spec = own
        if not (spec and spec.origin and spec.has_location):
            return spec
        if is_installed(found := Path(spec.origin)) and not self._copied:
            return spec
        if (file := self._own_copy(found := found.resolve())) != found:
            spec = spec_from_file_location(name, file)
        is_own = any(top in file.parents for top in (*self._tops, *self._put_on_path()))
        if is_own and not is_installed(file) and spec and type(spec.loader) is SourceFileLoader:
            spec.loader = _Afresh(name, str(spec.origin))
        return spec

    def _put_on_path(self) -> list[Path]:
        return [Path(entry).resolve() for entry in sys.path if entry not in self._path]

    def _own_copy(self, file: Path) -> Path:
        if file in self._copied:
            raise self._refuse(file, "was installed from", self._instead_of)
        own, other = (None, None) if is_installed(file) else self._checkouts(file)
        if not (own and other):
            return file
        if not (copy := own / file.relative_to(other)).is_file():
            raise self._refuse(file, f"has no counterpart in {own}, and belongs to", other)
        return copy

    def _checkouts(self, file: Path) -> tuple[Path | None, Path | None]:
        """The target's and another of the same project, if the file is in that other one."""
        if self._instead_of:
            own, other = Path(self._root), Path(self._instead_of)
            if other in file.parents and own not in file.parents and not _is_pythons(file):
                return own, other
        # A folder that the code itself puts on sys.path is the one that it means.
        elif self._tops and not any(folder in file.parents for folder in self._put_on_path()):
            theirs = [] if _is_pythons(file) else project_tops(file.parent)
            for end in (-1, 0) if theirs else ():
                own, other = self._tops[end], theirs[end]
                pairs = ((own / top.relative_to(other), top) for top in (theirs[0], other))
                if own != other and any(_identities(a) & _identities(b) for a, b in pairs):
                    return own, other
        return None, None

    def _refuse(self, file: Path, how: str, other: Any) -> ImportError:
        self.refusal = (
            f"{file} {how} another checkout, {other}, so two versions of the code would mix. If "
            "git ignores the file, name it in `depends_on`. Or install this version in an "
            "interpreter of its own."
        )
        return ImportError(self.refusal)

    def _execute(self, path: Path) -> ModuleType:
        *package, name = path.relative_to(import_root(path)).with_suffix("").parts
        if package:
            return importlib.import_module(".".join([*package, name]).removesuffix(".__init__"))
        if getattr(sys.modules.get(name), "__file__", None) == str(path):
            return sys.modules[name]
        name += f"_{len(sys.modules)}" * (name in sys.modules)
        spec = spec_from_file_location(name, path, loader=_Afresh(name, str(path)))
        assert spec and spec.loader
        module = sys.modules[name] = module_from_spec(spec)
        spec.loader.exec_module(module)
        return module


def _is_pythons(file: Path) -> bool:
    """A conda environment inside a checkout holds a standard library."""
    return _STANDARD_LIBRARY in file.parents
