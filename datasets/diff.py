"""What differs between a stored revision and other cases."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from seatrial.core.case import Case
from seatrial.core.errors import Conflict
from seatrial.core.spec.json import NotJson, parse_json
from seatrial.core.util.fingerprint import fingerprint
from seatrial.core.util.text import as_text, counted, some
from seatrial.core.workspace import Workspace
from seatrial.datasets.columns import ColumnType
from seatrial.datasets.revisions import Revision, differing_keys, keyed_cases
from seatrial.datasets.to_rows import cell_of, unguarded

_PYTHON_TYPES: Mapping[str, tuple[type, ...]] = {
    "integer": (int,), "number": (int, float), "boolean": (bool,), "list": (list,),
    "json": (list, dict),
}  # fmt: skip


class Change(Struct, frozen=True, omit_defaults=True):
    row_key: str
    change: Literal["added", "changed", "removed"]
    before: dict[str, Any] = {}
    after: dict[str, Any] = {}


class Difference(Struct, kw_only=True):
    added: int = 0
    changed: int = 0
    removed: int = 0
    unchanged: int = 0
    changes: list[Change] = []  # the first few of each kind

    def __bool__(self) -> bool:
        return bool(self.added or self.changed or self.removed)


def reconcile(
    stored: Iterable[Case],
    incoming: dict[str, Case],
    *,
    cell_types: Mapping[str, ColumnType] | None = None,
    keep: bool = False,
    shown: int = 20,
) -> Difference:
    """Counts the changes. In `incoming`, an unchanged case takes back its first source.

    With `cell_types`, `incoming` came from cells, and its values take back their stored types.
    With `keep`, a stored case that is not in `incoming` is unchanged, not removed.
    """
    found = Difference()
    new_keys = set(incoming)
    for old in stored:
        key = old.row_key
        if cell_types is not None and key not in incoming and cell_of(key) in new_keys:
            incoming[key] = replace(incoming.pop(cell_of(key)), row_key=key)
            new_keys.remove(cell_of(key))
        if (new := incoming.get(key)) is None:
            if keep:
                found.unchanged += 1
                continue
            found.removed += 1
            if found.removed <= shown:
                found.changes.append(Change(key, "removed", before=_values(old)))
            continue
        new_keys.discard(key)
        if not (same := is_same(old, new)) and cell_types is not None:
            same = is_same(old, new := _from_cells(new, old, cell_types))
        if same:
            found.unchanged += 1
            new = new if new.source == old.source else replace(new, source=old.source)
        else:
            found.changed += 1
            if found.changed <= shown:
                found.changes.append(_change(old, new))
        incoming[key] = new
    for key, new in incoming.items() if new_keys else ():
        if key in new_keys:
            if cell_types and not {"text"}.issuperset(cell_types.values()):
                new = incoming[key] = _from_cells(new, None, cell_types)
            found.added += 1
            if found.added <= shown:
                found.changes.append(Change(key, "added", after=_values(new)))
    return found


def between(workspace: Workspace, before: Revision, after: Revision, most: int) -> list[Change]:
    keys = differing_keys(workspace, before, after).sort().head(most).to_list()
    old, new = (keyed_cases(workspace, revision, keys) for revision in (before, after))
    return reconcile(old.values(), new, shown=most).changes


def is_same(old: Case | None, new: Case) -> bool:
    if old is None or old is new:
        return old is new
    # Python holds 1, 1.0 and true equal, and JSON does not.
    before, after = old.content, new.content
    return before == after and fingerprint(before) == fingerprint(after)


def _values(case: Case) -> dict[str, Any]:
    roles = {"input": case.input, "expected": case.expected}
    roles |= {"assertions": case.assertions or None, "synthetic": case.synthetic or None}
    values = {role: value for role, value in roles.items() if value is not None}
    return values | {f"columns.{n}" if n in roles else n: v for n, v in case.columns.items()}


def _change(old: Case, new: Case) -> Change:
    before, after = _values(old), _values(new)
    for name in before.keys() & after.keys():
        if fingerprint(before[name]) == fingerprint(after[name]):
            del before[name], after[name]
    return Change(old.row_key, "changed", before, after)


def _from_cells(new: Case, old: Case | None, types: Mapping[str, ColumnType]) -> Case:
    before = old.columns if old else {}
    columns = {
        name: _from_cell(value, before[name], types.get(name))
        if name in before
        else _typed(value, types.get(name))
        for name, value in new.columns.items()
        # A table has a cell even where the stored case has no such column.
        if name in before or old is None or value not in ("", None)
    }
    return replace(
        new,
        input=_from_cell(new.input, old and old.input, types.get("input")),
        expected=_from_cell(new.expected, old and old.expected, types.get("expected")),
        columns=columns,
    )


def _from_cell(value: Any, stored: Any, kind: ColumnType | None) -> Any:
    if as_text(value) in {as_text(stored), cell_of(stored)}:
        return stored
    if isinstance(stored, str) and not isinstance(value, str | None) and _spells(stored, value):
        return stored
    if isinstance(value, str) and cell_of(stored) != as_text(stored):
        value = unguarded(value)
    return _typed(value, kind)


def _spells(text: str, value: Any) -> bool:
    try:
        return fingerprint(parse_json(text)) == fingerprint(value)
    except NotJson:
        return False


def _typed(value: Any, kind: ColumnType | None) -> Any:
    """A new cell gets the type of its column, if that loses nothing of how it was typed."""
    if not isinstance(value, str) or kind is None or kind not in _PYTHON_TYPES:
        return value
    try:
        parsed = parse_json(value)
    except NotJson:
        return value or None
    lossless = isinstance(parsed, list | dict) or as_text(parsed) == value
    return parsed if type(parsed) in _PYTHON_TYPES[kind] and lossless else value


def clash(name: str, difference: Difference) -> Conflict:
    keys = [change.row_key for change in difference.changes if change.change == "changed"]
    return Conflict(
        f'"{name}" holds other content for {counted(difference.changed, "case")} ({some(keys)}). '
        "Nothing was written. To overwrite them, add --update."
    )


class Pushed(Difference, kw_only=True):
    name: str
    revision: int
    written: bool  # false if the latest revision already held it all
    cases: int
    notes: list[str] = []


class Compared(Difference, kw_only=True):
    before: str
    after: str
