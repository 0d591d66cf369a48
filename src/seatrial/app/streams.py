"""Standard streams that outlast a closed pipe or a full disk, as a run and its exit code must."""

import io
import os
import sys
from typing import Any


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
