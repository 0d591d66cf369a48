"""Changing a dataset: each change is checked against the latest revision, and makes the next."""

from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Literal

import polars as pl
from msgspec import Struct
from msgspec.structs import asdict, replace

from seatrial.core.case import Case, Dataset, column_key, column_names
from seatrial.core.errors import BadInput, Problem
from seatrial.core.util.fingerprint import fingerprint
from seatrial.core.util.text import some
from seatrial.core.workspace import Workspace
from seatrial.datasets.columns import ColumnType, converted
from seatrial.datasets.diff import Difference, Pushed, clash, is_same, reconcile
from seatrial.datasets.from_rows import Imported
from seatrial.datasets.revisions import (
    FROZEN_SUFFIX,
    About,
    Revision,
    cases_at,
    content_fingerprint,
    described,
    erased_keys,
    find_revision,
    locate_cases,
    stored_cases,
    write_revision,
)
from seatrial.datasets.to_rows import unguarded
from seatrial.datasets.transfer import Incoming, checked, latest
from seatrial.store.library import check_name, stale
from seatrial.store.table import Overtaken

# For a stored key with other content, "add" is a Conflict, and "add new" keeps the stored case.
Mode = Literal["replace", "add", "add new", "update"]
SAMPLE = 200  # the first cases, which stand for the others in checks of the dataset as a whole
ROWS_PER_COMMIT = 100  # about what a commit costs to store and to read, even if it holds one row


class Patch(Struct, frozen=True, dict=True):
    """`after` takes the place of `before`. The `others`, which are not in memory, stay."""

    after: Sequence[Case]
    before: Sequence[Case] = ()
    others: int = 0
    stored: Revision | None = None
    places: pl.DataFrame = pl.DataFrame()  # the position of each stored key
    read_stored: Callable[[], Iterable[Case]] = tuple

    @cached_property
    def changes(self) -> dict[str, Case | None]:
        """By key. None removes a case."""
        old = {case.row_key: case for case in self.before}
        new = {c.row_key: c for c in self.after if not is_same(old.pop(c.row_key, None), c)}
        return {**new, **dict.fromkeys(old)}

    @cached_property
    def cases(self) -> Sequence[Case]:
        """All that it leaves."""
        if not self.others:
            return self.after
        stored = {case.row_key: case for case in self.read_stored()}
        return [case for case in (stored | self.changes).values() if case]


Rehearse = Callable[[Patch], None]


def excerpt(workspace: Workspace, stored: Revision | None, keys: Collection[str]) -> Patch:
    """A patch that changes nothing yet, of the cases with these keys and a sample."""
    if stored is None:
        return Patch([])
    places = locate_cases(workspace, stored)
    if places["erased"].any():  # the next revision is to be without them
        return Patch(cases := list(stored_cases(workspace, stored)), cases)
    is_named = pl.col("row_key").is_in(list(keys))
    last = places.filter(~is_named)["position"].bottom_k(SAMPLE).max() or 0
    cases = cases_at(workspace, stored, places.filter(is_named | pl.col("position").le(last)))
    read = partial(stored_cases, workspace, stored)
    return Patch(cases, cases, len(places) - len(cases), stored, places, read)


def add_cases(
    workspace: Workspace,
    name: str,
    cases: Sequence[Case],
    mode: Mode = "add",
    rehearse: Rehearse | None = None,
) -> Pushed:
    """Creates the dataset if need be."""
    incoming = Incoming(name, checked(Imported(list(cases)), name))
    return push_dataset(workspace, incoming, mode, rehearse)


def compare_with(
    workspace: Workspace,
    stored: Revision | None,
    incoming: Incoming,
    mode: Mode = "replace",
    shown: int = 20,
    part: Patch | None = None,
) -> tuple[Difference, Patch]:
    """What the change would do, and the cases that it would leave."""
    imported = incoming.imported
    by_key = {case.row_key: case for case in imported.cases}
    if mode != "replace" and not (part and part.stored == stored):
        part = excerpt(workspace, stored, {*by_key, *map(unguarded, by_key)})
    for case in part.before if part and mode == "add new" else ():
        by_key.pop(case.row_key, None)
    difference = reconcile(
        part.before if part else stored_cases(workspace, stored) if stored else (),
        by_key,
        cell_types=stored.columns if stored and imported.cells else None,
        keep=mode != "replace",
        shown=shown,
    )
    if part and mode != "replace":
        by_key = {case.row_key: case for case in part.before} | by_key
    patch = replace(part or Patch([]), after=list(by_key.values()))
    difference.unchanged += patch.others
    return difference, patch


def push_dataset(
    workspace: Workspace,
    incoming: Incoming,
    mode: Mode = "replace",
    rehearse: Rehearse | None = None,
    part: Patch | None = None,
) -> Pushed:
    """Raises Conflict, with nothing written, if the change starts from an older revision.

    With `part`, an excerpt that has the incoming keys, "replace" replaces only the cases in it.
    """
    name = incoming.name
    _check_writable(name)
    while True:
        stored = latest(workspace, name)
        number = stored.revision if stored else 0
        difference, patch = compare_with(workspace, stored, incoming, mode, part=part)
        about, aliases = _about(stored, incoming, mode), _aliases(stored, incoming)
        same_rules = stored and (about.declared, aliases) == (stored.declared, stored.aliases)
        same = stored and same_rules and about.description == stored.description
        if written := bool(difference) or not same:
            if stored and mode == "replace" and incoming.base not in {None, number}:
                raise stale("revision", name, incoming.base or 0, number)
            if mode == "add" and difference.changed:
                raise clash(name, difference)
            if not same_rules:
                patch = Patch(patch.cases)  # they bear on every case
            if mode != "replace":
                check_header(stored, incoming.imported)
                check_types(patch.after, about.declared)
            left = [c if c.aliases == aliases else replace(c, aliases=aliases) for c in patch.after]
            patch = replace(patch, after=left)
            if rehearse:
                rehearse(patch)
            number += 1
            counts = {kind: getattr(difference, kind) for kind in ("added", "changed", "removed")}
            about = replace(about, **counts)
            try:
                if not _write_changes(workspace, patch, about):
                    dataset = Dataset(name, number, content_fingerprint(patch.cases), patch.cases)
                    write_revision(workspace, dataset, about, aliases)
            except Overtaken:
                continue
        if incoming.copy and mode == "replace":
            incoming.copy.note(f"datasets:{name}", number, pulled=False)
        return Pushed(
            **asdict(difference),
            name=name,
            revision=number,
            written=written,
            cases=len(patch.after) + patch.others,
            notes=incoming.imported.notes,
        )


def _write_changes(workspace: Workspace, patch: Patch, about: About) -> bool:
    """False, with nothing written, once the changes are as large as the last whole revision."""
    if not ((stored := patch.stored) and patch.others and patch.changes):
        return False
    if (room := (stored.room or stored.cases) - len(patch.changes) - ROWS_PER_COMMIT) <= 0:
        return False
    cases = [case or Case(key) for key, case in patch.changes.items()]
    removed = pl.Series([case is None for case in patch.changes.values()])
    mark = fingerprint([stored.fingerprint, content_fingerprint(cases), removed.to_list()])
    keys, positions = patch.places.select("row_key", "position")
    slot = pl.col("row_key").replace_strict(keys, positions, default=None)
    write_revision(
        workspace,
        Dataset(stored.name, stored.revision + 1, mark, cases),
        replace(_described(stored, patch, about), room=room),
        stored.aliases,
        changes_to=pl.lit(stored.changes_to or stored.revision, pl.Int64),
        slot=slot.fill_null(slot.is_null().cum_sum() + pl.lit(positions).max()),
        removed=removed,
        erased=removed,  # it has no text, so no deletion may take it for a copy of another case
    )
    return True


def _described(stored: Revision, patch: Patch, about: About) -> About:
    """Only a kind of value that comes or goes can change the columns, and then all are read."""

    def kinds(cases: Sequence[Case]) -> set[tuple[object, type]]:
        rows = ([*enumerate((c.input, c.expected)), *c.columns.items()] for c in cases)
        return {(name, type(value)) for row in rows for name, value in row}

    if kinds(patch.before) != kinds(patch.after):
        return described(about, patch.cases)
    old, new = described(about, patch.before), described(about, patch.after)
    names = ("cases", "synthetic", "with_assertions")
    counts = {n: getattr(stored, n) + getattr(new, n) - getattr(old, n) for n in names}
    return replace(about, columns=stored.columns, shadowed=stored.shadowed, **counts)


def go_back(workspace: Workspace, earlier: Revision, base: int | None) -> Pushed:
    """Its cases become the next revision, so what came between can still be read."""
    cases = checked(Imported(list(stored_cases(workspace, earlier))), earlier.name)
    incoming = Incoming(earlier.name, cases, earlier.description, earlier.declared, base)
    return push_dataset(workspace, incoming)


def drop_erased(workspace: Workspace, name: str) -> None:
    """Makes a revision of the cases that still have their text, so that the dataset can be run."""
    while erased_keys(workspace, name, (stored := find_revision(workspace, name)).revision):
        if not (cases := list(stored_cases(workspace, stored))):
            return
        dataset = Dataset(name, stored.revision + 1, content_fingerprint(cases), cases)
        counts = {"added": 0, "changed": 0, "removed": stored.cases - len(cases)}
        about = About(description=stored.description, declared=stored.declared)
        with suppress(Overtaken):  # that change may have kept the deleted ones
            write_revision(workspace, dataset, replace(about, **counts), stored.aliases)


def _check_writable(name: str) -> None:
    if not name:
        raise BadInput("Name the dataset with --name.")
    check_name(name)
    if name.endswith(FROZEN_SUFFIX):
        raise BadInput(
            f'Names that end in "{FROZEN_SUFFIX}" hold the cases that a suite froze when it ran, '
            f'so "{name}" cannot be changed. Choose another with --name.'
        )


def _about(stored: Revision | None, incoming: Incoming, mode: Mode) -> About:
    before = stored or About()
    declared = incoming.declared
    if declared is None or mode != "replace":
        declared = before.declared | (declared or {})
    description = before.description if incoming.description is None else incoming.description
    return About(description=description, declared=declared)


def _aliases(stored: Revision | None, incoming: Incoming) -> dict[str, str]:
    """A template's {{ question }} still works after a pull and a push, which call it `input`."""
    own = incoming.imported.cases[0].aliases
    if stored is None or not stored.aliases:
        return own
    columns = set(map(column_key, column_names(incoming.imported.cases)))
    return {alias: role for alias, role in stored.aliases.items() if alias not in columns} | own


def check_header(stored: Revision | None, imported: Imported) -> None:
    """Rows that come with no header have their first row taken for one."""
    first = imported.cases[0]
    known = set(map(column_key, stored.columns)) if stored else set()
    is_bare = first.input is None and first.expected is None and not first.assertions
    if stored and imported.cells and is_bare and known.isdisjoint(map(column_key, first.columns)):
        raise BadInput(
            f"The first row was read as the columns' names ({some(list(first.columns))}), and "
            f'"{stored.name}" has none of them. Start with a header, from: '
            f"{some(list(stored.columns), 12)}. Nothing was saved."
        )


def check_types(cases: Sequence[Case], declared: dict[str, ColumnType]) -> None:
    problems = []
    for case in cases if declared else ():
        for column, kind in declared.items():
            try:
                converted(case.get(column), kind, column, cell=False)
            except ValueError as error:
                problems.append(Problem(case.source, str(error)))
    if problems:
        raise BadInput.listing(problems, "Nothing was imported.")
