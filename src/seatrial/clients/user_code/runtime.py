"""Where a target's own code runs: in which interpreter, and from which checkout."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from shutil import which

from seatrial.core.errors import PrerequisiteFailed
from seatrial.core.spec.base import Spec

IS_CALLED_FROM_PYTHON = ContextVar("is_called_from_python", default=False)


@contextmanager
def called_from_python() -> Iterator[None]:
    token = IS_CALLED_FROM_PYTHON.set(True)
    try:
        yield
    finally:
        IS_CALLED_FROM_PYTHON.reset(token)


class OtherCheckout(PrerequisiteFailed):
    """A module would come from another version of the project than the target's."""


class Runtime(Spec):
    """By default: a worker in Seatrial's interpreter, and the project around the function."""

    python: str | None = None
    root: str | None = None  # the project's top folder
    instead_of: str | None = None  # the user's own checkout, if `root` is of another commit
    folder: str | None = None  # the suite's, whose project is that of a MODULE:NAME
    in_process: bool = False  # with no worker, so that the caller's patches hold

    def program(self, name: str, folder: Path) -> str:
        """A path from `folder`, or a name on PATH. Links stay: a virtual environment is one."""
        if Path(name).name == name:
            places = [name, str(folder / name)]
        else:
            places = [os.path.normpath(folder / Path(name).expanduser())]
            if self.root and self.instead_of:  # a commit holds no virtual environment
                places.append(places[0].replace(self.root, self.instead_of, 1))
        if found := next(filter(None, map(which, places)), None):
            return str(Path(found).absolute())
        raise PrerequisiteFailed(f'The program "{places[0]}" was not found, or cannot be run.')

    def working_folder(self, here: Path) -> Path:
        """For a checkout of another commit, so that a relative path leads to that commit's file."""
        if not (self.root and self.instead_of):
            return here
        inside = here.relative_to(self.instead_of) if here.is_relative_to(self.instead_of) else ""
        return twin if (twin := Path(self.root, inside)).is_dir() else Path(self.root)

    def environment(self) -> dict[str, str]:
        """To add, so that a Python that another commit's code starts looks in that commit first."""
        if not (self.root and self.instead_of):
            return {}
        folders = [self.root, str(Path(self.root, "src")), os.environ.get("PYTHONPATH")]
        return {"PYTHONPATH": os.pathsep.join(filter(None, folders))}
