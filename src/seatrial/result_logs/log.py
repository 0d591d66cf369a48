"""What each reader makes of its format, and the decoding that they share."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

import msgspec
from msgspec import Struct

from seatrial.core.errors import BadInput
from seatrial.core.spec.base import as_list
from seatrial.core.spec.json import JsonFile
from seatrial.core.trace import Trace
from seatrial.core.util.credentials import is_written_secret, secrets_in
from seatrial.core.util.files import MAX_FILE_BYTES
from seatrial.core.util.redaction import redact, remember

_decoder = cache(msgspec.json.Decoder)


class Entry(Struct, gc=False):
    """One answer to one case. The entries of one key are its repeats."""

    key: str
    input: Any
    expected: Any
    facts: dict[str, Any]  # what the case can be sliced by
    trace: Trace
    scores: dict[str, tuple[Any, str]]  # by name: the value as it was logged, and its reason
    error: str | None = None
    finish_reason: str | None = None
    is_checked: bool = True  # promptfoo passes a test that has no assertion


@dataclass
class Log:
    """One side of a comparison."""

    entries: list[Entry]
    name: str = ""  # its model, provider or prompt
    task: str = ""
    identity: str = ""  # which a copy of the file shares
    file: str = ""
    planned: Collection[str] = ()  # keys that it should have, though it may have been stopped
    repeats: int = 1  # as planned
    usual_score: str | None = None
    directions: Collection[tuple[str, bool]] = ()  # whether a higher score is better, by the tool
    reduction: str = "mean"  # how a case's repeats become its score
    other_totals: dict[str, str] = field(default_factory=dict)  # by score, where none is its mean
    has_partial_scores: bool = False  # whether a score may be meant for only some of the cases
    slices: Sequence[str] = ()
    notes: list[str] = field(default_factory=list)

    @cached_property
    def by_key(self) -> dict[str, list[Entry]]:
        entries: dict[str, list[Entry]] = {key: [] for key in self.planned}
        for entry in self.entries:
            entries.setdefault(entry.key, []).append(entry)
        return entries


def without_secrets(text: str) -> str:
    """An error may echo a key, and a provider may go by its address."""
    for name, value in secrets_in(text):
        if is_written_secret(name, value):
            remember(value)
    return redact(text)


def decoded(text: bytes, kind: Any, name: str) -> list[Any]:
    """Each JSON value, or item of a list. Keys that `kind` lacks, most of a log, are skipped."""
    try:
        try:
            values = _decoder(kind).decode_lines(text)
        except (msgspec.DecodeError, RecursionError):  # this reads NaN, and names a fault's line
            found = JsonFile(text.decode(), name, MAX_FILE_BYTES).values()
            values = [msgspec.convert(value, kind) for value in found]
    except msgspec.ValidationError as error:
        raise BadInput(f"{name} is not as its tool writes it: {error}.") from None
    return [item for value in values for item in as_list(value)]


def by_path(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """The value, or each one inside it if it is an object, as NAME.KEY."""
    if not isinstance(value, dict):
        yield name, value
        return
    for key, item in value.items():
        yield from by_path(f"{name}.{key}", item)
