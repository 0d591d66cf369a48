"""What an import took from other files, so that a run does not overlook a later change there."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from seatrial.core.util.files import matching
from seatrial.core.util.fingerprint import fingerprint


def name_from(folder: Path, path: Path) -> str:
    return Path(os.path.relpath(path, folder)).as_posix()


def content_fingerprint(path: Path) -> str:
    """The same whichever line ends a checkout gives it."""
    return fingerprint(path.read_bytes().replace(b"\r\n", b"\n"))


def overlooked(imported_from: Mapping[str, str | list[str]], folder: Path) -> Iterator[str]:
    """A file that is gone holds nothing to test: the suite may have taken its place."""
    for name, then in imported_from.items():
        for path in filter(Path.is_file, matching(folder / name)):
            if isinstance(then, str) and content_fingerprint(path) != then:
                yield f"{name} has changed since the import"
            elif isinstance(then, list) and name_from(folder, path) not in then:
                yield f"{name_from(folder, path)} has come to match {name} since the import"
