"""Imports and cases make many objects and almost no cycles, so most collections find nothing."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

COLLECT_AFTER_OBJECTS = 100_000


@contextmanager
def collecting_seldom() -> Iterator[None]:
    """The process may be the user's, so its own setting comes back afterwards."""
    usual = gc.get_threshold()[0]
    if is_raised := 0 < usual < COLLECT_AFTER_OBJECTS:  # 0 is off
        gc.set_threshold(COLLECT_AFTER_OBJECTS)
    try:
        yield
    finally:
        if is_raised:
            gc.set_threshold(usual)
