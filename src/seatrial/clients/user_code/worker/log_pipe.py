"""What code tells the reader that redacts its log, by marks in the pipe that carries the printing.

Code may set a secret itself, as load_dotenv() does, and print it at once, so each variable is
announced. Calls print at the same time, a token each, so each piece of text names its writer.
"""

from __future__ import annotations

import os
import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from itertools import count
from typing import Any

READ_PIPE = "_SEATRIAL_LOG"  # names the pipe whose reader takes the marks out
MARK = re.compile(rb"\0seatrial ([a-z]+ (?:[0-9a-f]{2})* (?:[0-9a-f]{2})*)\0")
LONGEST_PIECE = 200  # so that its mark fits in 512 bytes, which any pipe takes at once
AFTER_LINE: list[Callable[[], None]] = []
_call: ContextVar[str] = ContextVar("call")
_calls, _unfinished = count(), set[bytes]()


def mark(kind: str, name: bytes = b"", value: bytes = b"") -> bytes:
    return f"\0seatrial {kind} {name.hex()} {value.hex()}\0".encode()


def unmarked(found: bytes) -> tuple[str, bytes, bytes]:
    kind, name, value = found.decode().split(" ")
    return kind, bytes.fromhex(name), bytes.fromhex(value)


def identity(descriptor: int) -> str:
    found = os.fstat(descriptor)
    return f"{found.st_dev}:{found.st_ino}"


@cache
def start_marking() -> None:
    putenv, pipe = os.putenv, os.environ.get(READ_PIPE)

    def announcing(name: Any, value: Any) -> None:
        putenv(name, value)
        _tell(pipe, mark("set", os.fsencode(name), os.fsencode(value)))

    if pipe:
        os.putenv = announcing
        for stream in {sys.stdout, sys.stderr}:
            with suppress(AttributeError, OSError, ValueError):  # it is no file
                _name_writers(stream, stream.fileno(), pipe)


@contextmanager
def own_lines() -> Iterator[None]:
    """For one call, with the tasks and threads that share its context."""
    token = _call.set(f"call {next(_calls)}")
    try:
        yield
    finally:
        if (writer := _writer()) in _unfinished:
            _unfinished.discard(writer)
            _tell(os.environ.get(READ_PIPE), mark("print", writer, b"\n"))
        with suppress(ValueError):  # an abandoned call is collected in another context
            _call.reset(token)


def _name_writers(stream: Any, descriptor: int, pipe: str) -> None:
    """In its buffer, which loggers that hold the stream and code that wraps it anew both reach."""
    if identity(descriptor) != pipe:
        return
    stream.reconfigure(encoding="utf-8", errors="backslashreplace", write_through=True)
    write = stream.buffer.write

    def naming(given: Any) -> Any:
        if not (data := bytes(memoryview(given))) or identity(descriptor) != pipe:
            return write(given)
        writer = _writer()
        for start in range(0, len(data), LONGEST_PIECE):
            os.write(descriptor, mark("print", writer, data[start : start + LONGEST_PIECE]))
        (_unfinished.discard if data.endswith(b"\n") else _unfinished.add)(writer)
        if b"\n" in data:
            for hook in AFTER_LINE:
                hook()
        return len(data)

    stream.buffer.write = naming


def _writer() -> bytes:
    return f"{os.getpid()} {_call.get(threading.get_ident())}".encode()


def _tell(pipe: str | None, marked: bytes) -> None:
    with suppress(OSError):
        if identity(2) == pipe:
            os.write(2, marked)
