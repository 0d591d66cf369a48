"""Finding and loading users' own functions: FILE.py:NAME, MODULE:NAME, or an object in memory."""

import importlib
import itertools
import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator

from seatrial.clients.calls import Attempt
from seatrial.clients.user_code.modules import (
    callers_path,
    load_file,
    module_files,
    sources_version,
)
from seatrial.clients.user_code.runtime import OtherCheckout
from seatrial.clients.user_code.worker.callee import Callee, Fault, described, function_in
from seatrial.clients.user_code.worker.imports import import_root, unreached_folders
from seatrial.clients.user_code.worker.log_pipe import start_marking
from seatrial.clients.user_code.worker.opened import Opened, noting
from seatrial.core.errors import BadInput, CallFailed, Conflict, PrerequisiteFailed, TargetCrashed
from seatrial.core.util.fingerprint import fingerprint
from seatrial.core.util.redaction import redact
from seatrial.core.util.text import did_you_mean

_IN_MEMORY = re.compile(r"<in memory ([0-9a-f]+)-[0-9]+>:(.+)")

_on_import: dict[str, Opened] = {}  # by file or module, which is imported only once
_changing = threading.Lock()
_held: dict[str, Callable[..., Any]] = {}


def _valid_reference(reference: str) -> str:
    place, _, name = reference.rpartition(":")
    if not place or not all(part.isidentifier() for part in name.split(".")):
        raise ValueError('should name a file and a function in it, such as "bot.py:answer".')
    return reference


Reference = Annotated[str, AfterValidator(_valid_reference)]


def locate(reference: str, folder: Path, root: str | None = None) -> str:
    """The reference with an absolute path, unless it names an installed module."""
    place, _, name = reference.rpartition(":")
    if place.endswith(".py"):
        path = folder / Path(place).expanduser()
        if not path.is_file():
            hint = did_you_mean(path.name, (other.name for other in path.parent.glob("*.py")))
            raise BadInput(f"there is no file {path}.{hint}")
        return f"{path.resolve()}:{name}"
    parts = place.split(".")
    for each in (folder, *unreached_folders(folder, root, callers_path())):
        for file in module_files(each, parts, last_only=True):
            if each == folder or import_root(file) == each:
                return f"{file.resolve()}:{name}"
    return reference


class Code:
    """A user's function in this process. `do` names a method of Callee."""

    parameters: dict[str, bool]  # whether each is required

    def __init__(self, function: Callable[..., Any], reference: str = "") -> None:
        self.function, self.reference, self._callee = function, reference, Callee(function)
        self.parameters = self._callee.parameters()

    @cached_property
    def fingerprint(self) -> str:
        """Covers the function's file and all that it imports from the user's own folder."""
        if held := held_function(self.reference):
            return held[1]
        place, _, name = self.reference.rpartition(":")
        file = place if place.endswith(".py") else sys.modules[place].__file__ or __file__
        return fingerprint([name, sources_version(Path(file))])

    def ask(self, do: str, **given: Any) -> Any:
        """Before a run."""
        try:
            return getattr(self._callee, do)(**given)
        except Fault as fault:
            raise explained(fault.data, is_call=False) from None

    async def ready(self, attempt: Attempt) -> None:
        """Starts what a call needs, so that this is no part of its latency or its timeout."""

    async def run(self, do: str, attempt: Attempt | None, **given: Any) -> Any:
        """Raises CallFailed for a network fault, and TargetCrashed for any other exception."""
        if do == "mistakes":
            return self.ask(do, **given)
        try:
            return await getattr(self._callee, do)(**given)
        except Fault as fault:
            raise explained(fault.data) from None


class TargetCode(Code):
    """As in a worker, the run is told which files it opens."""

    def __init__(self, reference: str) -> None:
        super().__init__(load_here(reference).function, reference)

    async def run(self, do: str, attempt: Attempt | None, **given: Any) -> Any:
        assert attempt
        with noting_files(self.reference, attempt.caller.opened, attempt.run_id):
            return await super().run(do, attempt, **given)


@contextmanager
def noting_files(reference: str, by_run: dict[str, Opened], run_id: str) -> Iterator[None]:
    """Those that a call of this function opens, and those that importing it did."""
    with noting(set(_on_import.get(reference.rpartition(":")[0], ()))) as opened:
        try:
            yield
        finally:
            by_run[run_id] |= opened


def load_here(reference: str) -> Code:
    start_marking()
    if held := held_function(reference):
        return Code(held[0], reference)
    place, _, name = reference.rpartition(":")

    def load() -> Any:
        return load_file(Path(place)) if place.endswith(".py") else importlib.import_module(place)

    try:
        with noting(_on_import.setdefault(place, set())):
            return Code(function_in(load, place, name), reference)
    except Fault as fault:
        raise explained(fault.data) from None


def explained(
    fault: dict[str, Any], python: str | None = None, *, is_call: bool = True
) -> Exception:
    message = redact(fault["message"])
    match fault["kind"]:
        case "outage":
            return CallFailed(message, fault["status"], fault["retry_after"])
        case "crash" if is_call:
            return TargetCrashed(message)
        case "missing":
            hint = f" for {python}" if python else ", or give a target its app's own `python`"
            return PrerequisiteFailed(f"{message} Install it{hint}.")
        case "other_checkout":
            return OtherCheckout(message)
    hint = did_you_mean(fault["wanted"], fault["names"]) if "wanted" in fault else ""
    return BadInput(message + hint)


def describe(error: BaseException) -> str:
    return redact(described(error))


@contextmanager
def holding_function(function: Callable[..., Any], name: str, version: str) -> Iterator[str]:
    """Gives a reference that holds its fingerprint, and that only this process can follow.

    The same functions, held in the same order, get the same ones again.
    """
    # Numbered, because two objects can differ in ways that no fingerprint sees.
    references = (f"<in memory {version}-{number}>:{name}" for number in itertools.count(1))
    with _changing:
        reference = next(each for each in references if each not in _held)
        _held[reference] = function
    try:
        yield reference
    finally:
        del _held[reference]


def held_function(reference: str) -> tuple[Callable[..., Any], str] | None:
    """The function and its fingerprint, or None if the reference names a file or a module."""
    if not (found := _IN_MEMORY.fullmatch(reference)):
        return None
    if reference not in _held:
        raise Conflict(
            f'The function "{found[2]}" was passed from Python as an object, so no other process '
            "can call it. To finish its run, call seatrial.resume(RUN, suite) in Python, with the "
            'function and the values it reads unchanged. Any process can run "FILE.py:NAME".'
        )
    return _held[reference], found[1]
