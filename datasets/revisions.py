"""Datasets in Delta: every change is a new revision, stored whole or as the rows that changed."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any
from weakref import WeakValueDictionary

import msgspec
import polars as pl
from msgspec import Struct

from seatrial.core.case import FIELDS, Case, Dataset, column_key, column_names
from seatrial.core.errors import BadInput
from seatrial.core.run import Run
from seatrial.core.util.fingerprint import fingerprint_all
from seatrial.core.util.spool import spooled
from seatrial.core.util.text import as_text, did_you_mean
from seatrial.core.workspace import Workspace
from seatrial.datasets.columns import ColumnType, observed_types
from seatrial.datasets.files import store_files
from seatrial.store.table import TIMESTAMP, Overtaken, Table

FROZEN_SUFFIX = ".cases"  # ends the name of the dataset in which a suite's own cases are frozen
ROWS_AT_ONCE = 20_000


CASES = Table(
    "cases",
    {
        "dataset": pl.String,
        "revision": pl.Int64,
        "position": pl.Int64,
        "row_key": pl.String,
        "input": pl.String,
        "expected": pl.String,
        "input_is_json": pl.Boolean,
        "expected_is_json": pl.Boolean,
        "assertions": pl.String,
        "columns": pl.String,
        "aliases": pl.String,
        "synthetic": pl.Boolean,
        "source": pl.String,
        "erased": pl.Boolean,  # its text was deleted on request
        "fingerprint": pl.String,
        "about": pl.String,  # on a revision's first row, so that one commit holds it all
        "created_at": TIMESTAMP,
        # Null in a whole revision. In any other, `position` only numbers the rows that it stores.
        "changes_to": pl.Int64,  # the last whole revision
        "slot": pl.Int64,  # the position there that the row takes over, or one after the last
        "removed": pl.Boolean,
    },
    keys=("dataset", "revision"),
    compacted=True,
)
_PARTS = (
    "row_key", "input", "input_is_json", "expected", "expected_is_json", "assertions", "columns",
    "aliases", "synthetic", "source",
)  # fmt: skip
_TEXTS = ("row_key", "input", "expected", "assertions", "columns")


class About(Struct, frozen=True, kw_only=True):
    """What is known of a revision without reading its cases."""

    description: str = ""
    declared: dict[str, ColumnType] = {}  # the types that every later change must keep to
    columns: dict[str, ColumnType] = {}
    cases: int = 0
    synthetic: int = 0
    with_assertions: int = 0
    shadowed: list[str] = []  # roles whose name an ordinary column has
    added: int | None = None
    changed: int | None = None
    removed: int | None = None
    room: int | None = None  # how many more rows may be stored as changes; if None, `cases`


class Revision(About, frozen=True, kw_only=True):
    name: str
    revision: int
    fingerprint: str  # of its content if it is whole, or else of the changes that led to it
    aliases: dict[str, str]
    created_at: datetime
    changes_to: int | None = None


# The steps of one trial ask for the same revision several times.
_in_use: WeakValueDictionary[tuple[Workspace, str, int], Dataset] = WeakValueDictionary()


def latest_revision(workspace: Workspace, name: str) -> int:
    """Zero if there is no such dataset."""
    return CASES.steps_taken(workspace, f"dataset:{name}")


def list_revisions(workspace: Workspace, **wanted: Any) -> list[Revision]:
    """By name, and each dataset's newest first."""
    firsts = CASES.scan(workspace, **wanted).filter(position=0)
    parts = ("revision", "fingerprint", "created_at", "changes_to", "aliases", "about")
    ordered = firsts.sort("dataset", "revision", descending=[False, True])
    rows = ordered.select(*parts, name="dataset").collect().to_dicts()
    decode = msgspec.json.decode
    return [
        Revision(aliases=decode(row.pop("aliases")), **decode(row.pop("about") or "{}"), **row)
        for row in rows
    ]


def find_revision(workspace: Workspace, name: str, revision: int | None = None) -> Revision:
    latest = latest_revision(workspace, name)
    if not latest:
        names = (found.name for found in list_revisions(workspace))
        raise BadInput(f'There is no dataset "{name}".{did_you_mean(name, names)}')
    revision = latest if revision is None else revision
    if not 1 <= revision <= latest:
        raise BadInput(f'The dataset "{name}" has no revision {revision}; its latest is {latest}.')
    return list_revisions(workspace, dataset=name, revision=revision)[0]


def scan_revision(workspace: Workspace, name: str, revision: int) -> pl.LazyFrame:
    """One row for each case, unsorted. `position` orders them, with a gap where one was removed."""
    own = CASES.scan(workspace, dataset=name, revision=revision)
    first = own.filter(position=0).select(pl.col("changes_to").max())
    if name.endswith(FROZEN_SUFFIX) or not (whole := first.collect().item()):
        return own
    changes = CASES.scan(workspace, dataset=name, revision=range(whole + 1, revision + 1))
    return _with_changes(CASES.scan(workspace, dataset=name, revision=whole), changes)


def _with_changes(copy: pl.LazyFrame, changes: pl.LazyFrame) -> pl.LazyFrame:
    # Settled now, so that what is left is plain filters, which a caller's own can pass.
    row_id = pl.col("revision") * 2**32 + pl.col("slot")
    slots, last = changes.group_by("slot").agg(row_id.max().alias("id")).collect()
    kept = copy.filter(~pl.col("position").is_in(slots.implode()))
    newest = changes.filter(row_id.is_in(last.implode()), removed=False)
    return pl.concat([kept, newest.with_columns(position="slot")])


def locate_cases(workspace: Workspace, found: Revision) -> pl.DataFrame:
    """Each case's key and position, and the `revision` and `row` that store it, in one pass."""
    parts = ("row_key", "position", "erased", "revision", "row", "slot", "removed")
    rows = _rows_behind(workspace, found).select(*parts).collect().lazy()
    is_change = pl.col("slot").is_not_null()
    return _with_changes(rows.filter(~is_change), rows.filter(is_change)).collect()


def cases_at(workspace: Workspace, found: Revision, places: pl.DataFrame) -> list[Case]:
    """For some of the places that `locate_cases` gives."""
    may_hold = (pl.col(name).is_in(places[name].unique().to_list()) for name in ("revision", "row"))
    rows = _rows_behind(workspace, found).filter(may_hold).drop("position")
    wanted = places.lazy().select("revision", "row", "position")
    return list(decoded_cases(rows.join(wanted, on=("revision", "row")).sort("position")))


def _rows_behind(workspace: Workspace, found: Revision) -> pl.LazyFrame:
    """Those of the last whole revision, and of each change since."""
    revisions = range(found.changes_to or found.revision, found.revision + 1)
    rows = CASES.scan(workspace, dataset=found.name, revision=revisions)
    return rows.rename({"position": "row"}).with_columns(position="row")


def content_fingerprint(cases: Iterable[Case]) -> str:
    return fingerprint_all(case.content for case in cases)


def described(about: About, cases: Sequence[Case]) -> About:
    return msgspec.structs.replace(
        about,
        columns=observed_types(cases) | about.declared,
        shadowed=sorted(set(map(column_key, column_names(cases))) & set(FIELDS)),
        with_assertions=sum(bool(case.assertions) for case in cases),
        cases=len(cases),
        synthetic=sum(case.synthetic for case in cases),
    )


def write_revision(
    workspace: Workspace, dataset: Dataset, about: About, aliases: dict[str, str], **own: Any
) -> None:
    """Raises Overtaken, with nothing written, unless it follows the latest revision.

    With `own`, the columns that mark rows as changes, the dataset holds only the changed cases.
    """
    store_files(workspace, dataset.cases)
    frames = _frames(dataset, about if own else described(about, dataset.cases), aliases)
    rows = [pl.concat(frames).with_columns(**own)] if own else frames
    CASES.append_step(workspace, rows, f"dataset:{dataset.name}", dataset.revision)


def freeze_cases(workspace: Workspace, name: str, cases: Sequence[Case]) -> Dataset:
    """Stores the cases as the next revision, unless the latest one already holds them."""
    fingerprint = content_fingerprint(cases)
    while True:
        latest = latest_revision(workspace, name)
        unchanged = (
            latest > 0
            and (stored := find_revision(workspace, name, latest)).fingerprint == fingerprint
            and cases[0].aliases.items() <= stored.aliases.items()
            and not erased_keys(workspace, name, latest)
        )
        dataset = Dataset(name, latest if unchanged else latest + 1, fingerprint, cases)
        try:
            if unchanged:
                store_files(workspace, cases)
            else:
                write_revision(workspace, dataset, About(), cases[0].aliases)
        except Overtaken:
            continue
        _in_use[workspace, name, dataset.revision] = dataset
        return dataset


def erased_keys(workspace: Workspace, name: str, revision: int) -> list[str]:
    rows = scan_revision(workspace, name, revision).filter("erased")
    return rows.select("row_key").collect().to_series().to_list()


def load_dataset(workspace: Workspace, name: str, revision: int | None = None) -> Dataset:
    revision = latest_revision(workspace, name) if revision is None else revision
    if (dataset := _in_use.get((workspace, name, revision))) is not None:
        return dataset
    found = find_revision(workspace, name, revision)
    cases = spooled(Case, stored_cases(workspace, found, erased=True))
    content = content_fingerprint(cases) if found.changes_to else found.fingerprint
    dataset = Dataset(name, found.revision, content, cases)
    _in_use[workspace, name, found.revision] = dataset
    return dataset


def forget_loaded() -> None:
    _in_use.clear()


def stored_cases(workspace: Workspace, found: Revision, *, erased: bool = False) -> Iterator[Case]:
    """In their order, a few at a time, so that a large revision need not be in memory."""
    rows = _rows(workspace, found, erased=erased)
    last = rows.select(pl.col("position").max()).collect().item() or 0
    step = max(ROWS_AT_ONCE, last // 10)  # a fixed number of scans keeps the time linear
    for first in range(0, last + 1, step):
        some = rows.filter(pl.col("position").is_between(first, first + step - 1))
        yield from decoded_cases(some.sort("position"))


def cases_by_key(workspace: Workspace, run: Run, row_keys: Sequence[str]) -> dict[str, Case]:
    """A few of a run's cases, without reading the rest."""
    return _keyed(scan_revision(workspace, run.dataset, run.revision), row_keys)


def keyed_cases(
    workspace: Workspace, found: Revision | None, row_keys: Collection[str]
) -> dict[str, Case]:
    return _keyed(_rows(workspace, found), row_keys) if found else {}


def search_cases(
    workspace: Workspace, found: Revision, text: str, offset: int, limit: int
) -> tuple[int, list[Case]]:
    """How many hold the text, in any letter case, and a page of them."""
    rows = scan_revision(workspace, found.name, found.revision)
    holds = pl.col(*_TEXTS).str.contains(f"(?i){pl.escape_regex(text)}")
    matches = rows.filter(pl.any_horizontal(holds)) if text else rows
    places = matches.select("position").collect()["position"].sort()
    page = rows.filter(pl.col("position").is_in(places.slice(offset, limit).to_list()))
    return len(places), list(decoded_cases(page.sort("position")))


def differing_keys(workspace: Workspace, before: Revision, after: Revision) -> pl.Series:
    """Without decoding a case: every key whose case may differ between two revisions."""
    content = pl.struct(*_PARTS[:7], "synthetic").hash()
    both = pl.concat(
        _rows(workspace, r).select("row_key", content=content) for r in (before, after)
    )
    return both.filter(pl.col("content").is_unique()).collect()["row_key"].unique()


def _rows(workspace: Workspace, found: Revision, *, erased: bool = False) -> pl.LazyFrame:
    rows = scan_revision(workspace, found.name, found.revision)
    return rows if erased else rows.filter(pl.col("erased").ne_missing(True))


def _keyed(rows: pl.LazyFrame, row_keys: Collection[str]) -> dict[str, Case]:
    chosen = rows.filter(pl.col("row_key").is_in(list(row_keys)))
    return {case.row_key: case for case in decoded_cases(chosen)}


def _frames(dataset: Dataset, about: About, aliases: dict[str, str]) -> Iterator[pl.DataFrame]:
    same = {
        "dataset": dataset.name,
        "revision": dataset.revision,
        "aliases": as_text(aliases),
        "fingerprint": dataset.fingerprint,
        "created_at": datetime.now(UTC),
        **dict.fromkeys(("changes_to", "slot", "removed")),
    }
    constants = {name: pl.lit(value, CASES.schema[name]) for name, value in same.items()}
    first_row = pl.when(pl.col("position") == 0).then(pl.lit(as_text(about)))
    for start in range(0, len(dataset.cases), ROWS_AT_ONCE):
        cases = list(dataset.cases[start : start + ROWS_AT_ONCE])
        columns: dict[str, Any] = {
            "position": range(start, start + len(cases)),
            "row_key": [case.row_key for case in cases],
            **_text_or_json("input", [case.input for case in cases]),
            **_text_or_json("expected", [case.expected for case in cases]),
            "assertions": [as_text(case.assertions) if case.assertions else "[]" for case in cases],
            "columns": [as_text(case.columns) for case in cases],
            "synthetic": [case.synthetic for case in cases],
            "source": [case.source for case in cases],
            "erased": [case.erased for case in cases],
        }
        frame = pl.DataFrame(columns, schema={name: CASES.schema[name] for name in columns})
        yield frame.with_columns(about=first_row, **constants).select(*CASES.schema)


def _text_or_json(name: str, values: list[Any]) -> dict[str, list[Any]]:
    is_json = [value is not None and type(value) is not str for value in values]
    if any(is_json):
        values = [None if value is None else as_text(value) for value in values]
    return {name: values, f"{name}_is_json": is_json}


def decoded_cases(rows: pl.LazyFrame) -> Iterator[Case]:
    decode = msgspec.json.decode
    frame = rows.select(*_PARTS, pl.col("erased").fill_null(False)).collect()
    known = {text: decode(text) for text in frame["aliases"].unique()}
    for row in frame.iter_rows(buffer_size=2000):
        key, asked, asked_is_json, expected, expected_is_json, checks, columns, aliases = row[:8]
        yield Case(
            key,
            decode(asked) if asked_is_json else asked,
            decode(expected) if expected_is_json else expected,
            () if checks == "[]" else tuple(decode(checks)),
            decode(columns),
            known[aliases],
            *row[8:],
        )


def cases_of(workspace: Workspace, run: Run) -> Sequence[Case]:
    return load_dataset(workspace, run.dataset, run.revision).cases
