"""The command's standard streams: they outlast a closed pipe or a full disk, as a run and its exit
code must, and they carry no secret into a log."""

import atexit
import faulthandler
import io
import os
import sys
import threading
from functools import partial
from typing import Any, Literal

from seatrial.clients.user_code.worker import log_pipe

_PROMPTS = (b") ", b"db> ", b">>> ")  # of pdb, ipdb and their `interact`
_log: "_Log | None" = None


class _Outlasting(io.FileIO):
    problem: str | None = None

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if not isinstance(error, BrokenPipeError):  # or else its reader has seen enough
                self.problem = error.strerror
            return memoryview(data).nbytes


def outlast_streams() -> None:
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        if (stream := getattr(sys, name)) is None:
            # It is closed, so the next file to be opened would get its number, and our text.
            os.dup2(os.open(os.devnull, os.O_RDWR), number)
            os.set_inheritable(number, True)
        if number and (stream is None or not stream.isatty()):
            raw = _Outlasting(number, "w", closefd=False)
            encoding = stream.encoding if stream else "utf-8"
            text = io.TextIOWrapper(
                io.BufferedWriter(raw), encoding, "backslashreplace", line_buffering=number == 2
            )
            setattr(sys, name, text)


def output_problem() -> str | None:
    """Why something that was written to standard output did not get there."""
    return getattr(getattr(getattr(sys.stdout, "buffer", None), "raw", None), "problem", None)


class _Log:
    """Takes standard error over, and copies it to where it went, in whole and redacted lines."""

    def __init__(self) -> None:
        self.file = _Outlasting(os.dup(2), "w")
        self._reading, self._writing = os.pipe()
        os.dup2(self._writing, 2)
        self._held: dict[bytes, bytes] = {}  # each writer's half line, which may be half a secret
        self._waiting: dict[bytes, threading.Lock] = {}
        self._copier = threading.Thread(target=self._copy, daemon=True)
        self._copier.start()

    def catch_up(self, kind: Literal["wait", "flush"]) -> None:
        """Waits for a mark, since a child that lives on keeps the pipe open."""
        is_copier = threading.current_thread() is self._copier
        if is_copier or sys.is_finalizing() or not self._copier.is_alive():  # as in a forked child
            return
        (copied := threading.Lock()).acquire()
        self._waiting[name := b"%d" % id(copied)] = copied
        os.write(self._writing, log_pipe.mark(kind, name))
        while self._copier.is_alive() and not copied.acquire(timeout=1):
            continue  # the log's reader is slow

    def _copy(self) -> None:
        from seatrial.core.util.redaction import redact, remember_environment

        rest = b""
        while chunk := os.read(self._reading, 2**16):
            *pieces, rest = log_pipe.MARK.split(rest + chunk)
            ready, reached = [], []
            for text, mark in zip(pieces[::2], pieces[1::2], strict=True):
                ready.append(self._lines(b"", text))
                kind, name, value = log_pipe.unmarked(mark)
                if kind == "print":
                    ready.append(self._lines(name, value))
                elif kind == "set":
                    remember_environment({os.fsdecode(name): os.fsdecode(value)})
                else:
                    reached.append(self._waiting.pop(name))
                if kind == "flush":
                    ready.append(b"\n".join(self._held.values()))
                    self._held.clear()
            text, rest = _cut(rest)  # it may end in half a mark
            ready.append(self._lines(b"", text))
            self.file.write(redact(b"".join(ready).decode(errors="replace")).encode())
            for copied in reached:
                copied.release()

    def _lines(self, writer: bytes, text: bytes) -> bytes:
        lines, rest = _cut(self._held.pop(writer, b"") + text)
        if rest:
            self._held[writer] = rest
        return lines


def _cut(text: bytes) -> tuple[bytes, bytes]:
    """After the last whole line or frame of a progress bar, or after a debugger's prompt."""
    end = len(text) if text.endswith(_PROMPTS) else max(map(text.rfind, b"\r\n")) + 1
    return text[:end], text[end:]


def redact_standard_error() -> None:
    """Unless it is a terminal. Users' code, its children and libraries all write there."""
    from seatrial.core.util.redaction import remember_environment

    global _log
    if _log or os.isatty(2):
        return
    remember_environment()
    _log = _Log()
    os.environ[log_pipe.READ_PIPE] = log_pipe.identity(2)
    # After a crash, no thread is left to copy the last lines or the traceback.
    log_pipe.AFTER_LINE.append(partial(_log.catch_up, "wait"))
    if faulthandler.is_enabled():
        faulthandler.enable(_log.file)
    atexit.register(flush)


def redact_both_streams() -> None:
    """In a process that has no output of its own. One pipe keeps the order of what is printed."""
    redact_standard_error()
    sys.stdout.flush()
    os.dup2(2, 1)
    sys.stdout = sys.stderr


def flush() -> None:
    sys.stdout.flush()
    sys.stderr.flush()
    if _log:
        _log.catch_up("flush")


def say_unredacted(text: str) -> None:
    """For the links that hold a token, and for the last words of a process."""
    flush()
    if _log is None:
        print(text, file=sys.stderr, flush=True)
    else:
        _log.file.write(f"{text}\n".encode(errors="replace"))
