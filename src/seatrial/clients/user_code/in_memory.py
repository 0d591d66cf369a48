"""Functions handed over as objects: lambdas, closures, methods and those of a notebook.

A suite names one by a reference that holds its fingerprint, and that only this process can follow.
"""

import itertools
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from seatrial.core.errors import Conflict

_REFERENCE = re.compile(r"<in memory ([0-9a-f]+)-[0-9]+>:(.+)")

_changing = threading.Lock()
_held: dict[str, Callable[..., Any]] = {}


@contextmanager
def holding_function(function: Callable[..., Any], name: str, version: str) -> Iterator[str]:
    """Gives the reference. The same functions, held in the same order, get the same ones again."""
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
    if not (found := _REFERENCE.fullmatch(reference)):
        return None
    if reference not in _held:
        raise Conflict(
            f'The function "{found[2]}" was passed from Python as an object, so no other process '
            "can call it. To finish its run, call seatrial.resume(RUN, suite) in Python, with the "
            'function and the values it reads unchanged. Any process can run "FILE.py:NAME".'
        )
    return _held[reference], found[1]
