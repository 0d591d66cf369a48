"""Matching JSON data: a tool call's arguments, or a scenario's state."""

from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from typing import Any

from seatrial.core.json_data import leaves
from seatrial.core.text import as_text, composed, counted, folded, some


def is_named(tool: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(tool, pattern) for pattern in patterns)


def values_in(data: Any) -> Iterator[str]:
    """Each value at any depth, as text. Keys, quotes and escapes are no part of it."""
    return (as_text(leaf) for leaf in leaves(data) if leaf is not None)


def mentions(data: Any, text: str) -> bool:
    wanted = folded(text)
    return any(wanted in folded(value) for value in values_in(data))


def same(data: Any, wanted: Any, *, more_keys: bool = False) -> bool:
    """True is not 1, and "1" is not 1. With `more_keys`, objects may hold further keys."""
    if isinstance(data, dict) and isinstance(wanted, dict):
        has_keys = data.keys() >= wanted.keys() if more_keys else data.keys() == wanted.keys()
        return has_keys and all(same(data[k], wanted[k], more_keys=more_keys) for k in wanted)
    if isinstance(data, list) and isinstance(wanted, list):
        pairs = zip(data, wanted, strict=False)
        return len(data) == len(wanted) and all(same(*p, more_keys=more_keys) for p in pairs)
    if isinstance(data, str) and isinstance(wanted, str):
        return composed(data) == composed(wanted)
    return isinstance(data, bool) == isinstance(wanted, bool) and bool(data == wanted)


def at_steps(numbers: Iterable[int]) -> str:
    listed = list(map(str, numbers))
    return f"at {counted(len(listed), 'step').partition(' ')[2]} {some(listed)}"
