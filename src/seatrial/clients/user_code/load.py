"""Finding and loading users' own functions, named as FILE.py:NAME or MODULE:NAME."""

import importlib
import sys
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from seatrial.clients.user_code.in_memory import held_function
from seatrial.clients.user_code.modules import load_file, module_files, sources_version
from seatrial.core.errors import BadInput, PrerequisiteFailed
from seatrial.core.util.fingerprint import fingerprint
from seatrial.core.util.redaction import redact
from seatrial.core.util.text import did_you_mean


def valid_reference(reference: str) -> str:
    place, _, name = reference.rpartition(":")
    if not place or not all(part.isidentifier() for part in name.split(".")):
        raise ValueError('should name a file and a function in it, such as "bot.py:answer".')
    return reference


def locate(reference: str, folder: Path) -> str:
    """The reference with an absolute path, unless it names an installed module."""
    place, _, name = reference.rpartition(":")
    if place.endswith(".py"):
        path = folder / Path(place).expanduser()
        if not path.is_file():
            hint = did_you_mean(path.name, (other.name for other in path.parent.glob("*.py")))
            raise BadInput(f"there is no file {path}.{hint}")
        return f"{path.resolve()}:{name}"
    local = next(module_files(folder, place.split("."), last_only=True), None)
    return f"{local.resolve()}:{name}" if local else reference


def source_fingerprint(reference: str) -> str:
    """Covers the function's file and all that it imports from the user's own folder."""
    if held := held_function(reference):
        return held[1]
    place, _, name = reference.rpartition(":")
    load_function(reference)  # which folders it imports from shows only once it has run
    file = place if place.endswith(".py") else sys.modules[place].__file__ or __file__
    return fingerprint([name, sources_version(Path(file))])


def load_function(reference: str) -> Callable[..., Any]:
    if held := held_function(reference):
        return held[0]
    place, _, name = reference.rpartition(":")
    try:
        found: Any = (
            load_file(Path(place)) if place.endswith(".py") else importlib.import_module(place)
        )
    except ModuleNotFoundError as error:
        raise PrerequisiteFailed(f"{place} needs the module {error.name}. Install it.") from None
    except (Exception, SystemExit) as error:
        raise BadInput(f"{place} cannot be loaded: {describe(error)}") from None
    for part in name.split("."):
        if not hasattr(found, part):
            names = [key for key in dir(found) if key[0] != "_" and callable(getattr(found, key))]
            raise BadInput(f'{place} has no function "{name}".{did_you_mean(part, names)}')
        found = getattr(found, part)
    if not callable(found):
        raise BadInput(f'"{name}" in {place} is not a function.')
    function: Callable[..., Any] = found
    return function


def describe(error: BaseException) -> str:
    frames = [] if isinstance(error, SyntaxError) else traceback.extract_tb(error.__traceback__)
    place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    return redact(f"{type(error).__name__}: {error}{place}")


def files_of(references: Iterable[str]) -> list[Path]:
    return [Path(place) for r in references if (place := r.rpartition(":")[0]).endswith(".py")]
