"""Identity by content."""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec

from seatrial.core.errors import BadInput
from seatrial.core.util.files import matching

_canonical = msgspec.json.Encoder(order="sorted").encode


def fingerprint(value: Any) -> str:
    """Sixteen hex digits that depend on the value alone, not on the order of its keys."""
    return hashlib.blake2b(_canonical(value), digest_size=8).hexdigest()


def fingerprint_all(values: Iterable[Any]) -> str:
    """The fingerprint of a long sequence, without holding its JSON in memory."""
    digest = hashlib.blake2b(digest_size=8)
    for value in values:
        digest.update(_canonical(value) + b"\n")
    return digest.hexdigest()


def files_fingerprint(pattern: str) -> str:
    """Of the files in a path or glob, by their content and their names below it."""
    if not (found := matching(Path(pattern))):
        raise BadInput(f"depends_on: there is no {pattern}.")
    digests = []
    for top in found:
        for file in sorted(top.rglob("*")) if top.is_dir() else [top]:
            name = file.relative_to(top.parent).parts
            if file.is_file() and not {"__pycache__", ".git", ".seatrial"}.intersection(name):
                with file.open("rb") as content:
                    digests.append([name[1:], hashlib.file_digest(content, "sha256").hexdigest()])
    return fingerprint(digests)
