"""Walking and reading JSON data."""

import ast
import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from seatrial.core.util.text import composed


def leaves(data: Any) -> Iterator[Any]:
    """Each value that is not a list or an object, at any depth."""
    items = data.values() if isinstance(data, dict) else data if isinstance(data, list) else [data]
    for item in items:
        if isinstance(item, (dict, list)):
            yield from leaves(item)
        else:
            yield item


def with_leaves(data: Any, change: Callable[[Any], Any]) -> Any:
    """A copy in which `change` has replaced each leaf."""
    if isinstance(data, dict):
        return {key: with_leaves(item, change) for key, item in data.items()}
    if isinstance(data, list):
        return [with_leaves(item, change) for item in data]
    return change(data)


def with_texts(data: Any, change: Callable[[str], Any]) -> Any:
    return with_leaves(data, lambda leaf: change(leaf) if isinstance(leaf, str) else leaf)


def first_given(fields: Mapping[str, Any], *keys: str) -> Any:
    """The value of the first of these keys that is there and not null."""
    return next((fields[key] for key in keys if fields.get(key) is not None), None)


def without(fields: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if key not in keys}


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


def decoded(cell: Any) -> Any:
    """A list or an object, also where a CSV cell holds it as JSON. A blank cell is None."""
    if not isinstance(cell, str):
        return cell
    text = cell.strip()
    try:
        return json.loads(text) if text.startswith(("[", "{")) else cell if text else None
    except (ValueError, RecursionError):
        return cell


_PYTHON_TEXT = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")


def listed(cell: Any) -> Any:
    """As `decoded`, and a list as Python or NumPy prints it, which pandas and Ragas write."""
    value = decoded(cell)
    if isinstance(value, str) and (text := value.strip()).startswith("["):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            if re.fullmatch(r"\[[\s,]*\]", _PYTHON_TEXT.sub("", text)):  # NumPy writes no commas
                return [ast.literal_eval(each) for each in _PYTHON_TEXT.findall(text)]
            return json.loads(json.dumps(ast.literal_eval(text)))
    return value
