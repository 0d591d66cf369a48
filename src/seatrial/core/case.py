"""A case, and a frozen revision of many."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any
from weakref import WeakKeyDictionary

from msgspec import Struct

from seatrial.core.util.spool import Spool
from seatrial.core.util.text import as_text

ROLES = ("row_key", "input", "expected")
FIELDS = (*ROLES, "assertions", "synthetic")  # the columns that mean something to Seatrial
DELETED = "deleted on request"  # what stands in the place of erased text
FILES = "files"
PDF = "application/pdf"
_FILE = {"name": r"(?s)(?!\.\.?$)[^/\0]+", "type": rf"image/\w+|{PDF}", "sha256": "[0-9a-f]{64}"}
_names_in: WeakKeyDictionary[Any, set[str]] = WeakKeyDictionary()

File = dict[str, Any]  # a frozen image or PDF: its name, type, sha256 and pages


def files_in(cell: Any) -> list[File]:
    """Empty unless the cell lists frozen files. A column of that name may hold other data."""
    is_frozen = type(cell) is list and all(
        isinstance(item, dict)
        and type(item.get("pages")) is int
        and all(re.fullmatch(form, as_text(item.get(key))) for key, form in _FILE.items())
        for item in cell
    )
    return cell if is_frozen else []


@lru_cache(maxsize=4096)
def column_key(name: str) -> str:
    """Column names match whatever their letter case and spacing."""
    return "_".join(name.casefold().replace("-", " ").split())


class Case(Struct, frozen=True, gc=False):
    row_key: str
    input: Any = None
    expected: Any = None  # None is "no reference"; 0, false and [] are references
    assertions: tuple[dict[str, Any], ...] = ()
    columns: dict[str, Any] = {}
    aliases: dict[str, str] = {}  # the file's own name for a role, such as question -> input
    synthetic: bool = False
    source: str = ""  # the file and line, or the trace, that it came from
    erased: bool = False  # its text was deleted, so it can no longer be asked

    def __getitem__(self, name: str) -> Any:
        if name in self.columns:
            return self.columns[name]
        wanted = column_key(name)
        role = self.aliases.get(wanted, wanted)
        if role in ROLES or role == "synthetic":
            return getattr(self, role)
        for column, value in self.columns.items():
            if column_key(column) == wanted:
                return value
        raise KeyError(name)

    def get(self, name: str, default: Any = None) -> Any:
        try:
            return self[name]
        except KeyError:
            return default

    def has(self, name: str) -> bool:
        return self.get(name, ...) is not ...

    @property
    def names(self) -> list[str]:
        return [*ROLES, *self.aliases, *self.columns]

    @property
    def references(self) -> list[Any]:
        """The acceptable answers: `expected`, or each of its items if it is a list."""
        if self.expected is None:
            return []
        return self.expected if isinstance(self.expected, list) else [self.expected]

    @property
    def frozen_files(self) -> list[File]:
        return files_in(self.columns.get(FILES))

    @property
    def is_conversation(self) -> bool:
        turns = self.input if isinstance(self.input, list) else []
        return bool(turns) and all(isinstance(turn, dict) and "role" in turn for turn in turns)

    @property
    def messages(self) -> list[dict[str, Any]]:
        """The input as chat messages."""
        if self.is_conversation:
            return list(self.input)
        return [{"role": "user", "content": as_text(self.input)}]

    @property
    def content(self) -> tuple[Any, ...]:
        """All that makes a revision differ. Where a case came from does not."""
        roles = (self.row_key, self.input, self.expected)
        return (*roles, self.assertions, self.columns, self.synthetic)


def column_names(cases: Iterable[Case]) -> set[str]:
    if isinstance(cases, Spool):  # each pass reads them all again, and many steps ask
        if cases not in _names_in:
            _names_in[cases] = column_names(iter(cases))
        return set(_names_in[cases])
    return set(chain.from_iterable(case.columns for case in cases))


class Dataset(Struct, frozen=True, weakref=True):
    name: str
    revision: int
    fingerprint: str
    cases: Sequence[Case]
