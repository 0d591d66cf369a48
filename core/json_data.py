"""Walking and reading JSON data."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any


def leaves(data: Any) -> Iterator[Any]:
    """Each value that is not a list or an object, at any depth."""
    if isinstance(data, dict | list):
        for item in data.values() if isinstance(data, dict) else data:
            yield from leaves(item)
    else:
        yield data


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
