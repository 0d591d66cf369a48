"""An append-only Delta table in the workspace, of plain rows or of structs."""

import os
import re
from bisect import bisect_left
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec
import polars as pl
from deltalake import CommitProperties, DeltaTable, Transaction, WriterProperties, write_deltalake
from deltalake.exceptions import CommitFailedError, DeltaError, TableNotFoundError

from seatrial.core.errors import PrerequisiteFailed
from seatrial.core.util.redaction import redact
from seatrial.core.util.text import as_text, excerpt, to_json
from seatrial.core.workspace import Workspace
from seatrial.store.damage import KNOWN_TABLES, MEND, note_tables

FORMAT_VERSION = 2
TIMESTAMP = pl.Datetime("us", "UTC")
LOG_VERSION = "log_version"  # in a table that has it, the commit that wrote the row
ROWS_PER_CHUNK = 20_000
CHUNKS_IN_MEMORY = 4
COMMIT_RETRIES = 1000
COMPACT_EVERY = 40
SMALL_FILE_BYTES = 2**19
UNFIT_FOR_DELTA = re.compile(r"[][|]")  # delta-rs panics on them, also behind a link
_FILES = WriterProperties(max_row_group_size=ROWS_PER_CHUNK, compression="SNAPPY")
T = TypeVar("T", bound=msgspec.Struct)


@dataclass(frozen=True)
class _Snapshot:
    """A local table, for as long as its log has not moved: a run reads one dozens of times."""

    table: DeltaTable
    state: tuple[int, int] | None
    answers: dict[Hashable, Any] = field(default_factory=dict)

    def is_current(self, location: str) -> bool:
        return self.state is not None and self.state == _log_state(location, self.table)

    def files_with(self, choices: Mapping[str, Sequence[str | int]]) -> list[str]:
        """Those whose statistics allow for the values. Delta would replay its log for each ask."""
        files = self._files
        for column, values in choices.items():
            wanted, ends = sorted(values), (f"min.{column}", f"max.{column}")
            files = [file for file in files if _may_hold(wanted, *map(file.get, ends))]
        return [file["path"] for file in files]

    @cached_property
    def _files(self) -> list[dict[str, Any]]:
        actions = pl.DataFrame(self.table.get_add_actions(flatten=True))
        return actions.select(r"^(path|min\..*|max\..*)$").to_dicts()


def _may_hold(ordered: Sequence[Any], least: Any, most: Any) -> bool:
    if least is None or most is None:
        return True
    return (first := bisect_left(ordered, least)) < len(ordered) and ordered[first] <= most


_snapshots: dict[str, _Snapshot] = {}


class Overtaken(Exception):
    """Another writer took this step of the stream first. Nothing was written."""


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    schema: Mapping[str, Any]
    keys: tuple[str, ...]  # the only columns whose values reach the Delta log, as file statistics
    compacted: bool = False  # for a table that every run or tick adds to; its readers must sort

    def location(self, workspace: Workspace) -> str:
        return f"{workspace.home}/tables/{self.name}"

    def open(self, workspace: Workspace) -> DeltaTable | None:
        if found := UNFIT_FOR_DELTA.search(workspace.home):
            raise PrerequisiteFailed(
                f'Delta tables cannot be kept in {workspace.home}, as its path holds "{found[0]}". '
                "Set SEATRIAL_HOME to a folder whose path has none of [ ] |, and move there any "
                "workspace that you have."
            )
        note = workspace.root / KNOWN_TABLES / self.name
        was_made = os.access(note, os.F_OK)  # asked first: a note is written after its table
        try:
            table = DeltaTable(self.location(workspace))
        except TableNotFoundError:
            folder = Path(self.location(workspace))
            # In this order, since another process may be making the table just now.
            if any(folder.glob("*.parquet")) and not any(folder.glob("_delta_log/*.json")):
                raise PrerequisiteFailed(f"{folder} has lost its _delta_log. {MEND}") from None
            if was_made:
                raise PrerequisiteFailed(
                    f"The workspace {workspace.home} is damaged: tables/{self.name} is missing. "
                    f"Restore it from a backup. To go on without its rows, delete {note}."
                ) from None
            return None
        except (OSError, DeltaError) as error:
            cause = excerpt(redact(str(error)), 400)
            where, mend = self.location(workspace), "" if workspace.storage else f"\n{MEND}"
            raise PrerequisiteFailed(f"Cannot read {where}: {cause}{mend}") from None
        last = Path(self.location(workspace), "_delta_log", f"{table.version():020}.json")
        if last.is_file() and not last.stat().st_size:  # as after a power cut; Delta ignores it
            raise PrerequisiteFailed(f"{last} is empty, so a write is lost. {MEND}")
        if _format_of(table) > FORMAT_VERSION:
            raise PrerequisiteFailed(f"A newer Seatrial wrote {workspace.home}. Upgrade to use it.")
        return table

    def _snapshot(self, workspace: Workspace) -> _Snapshot | None:
        location = self.location(workspace)
        if (kept := _snapshots.get(location)) and kept.is_current(location):
            return kept
        table = self.open(workspace)
        return None if table is None else _keep(location, table)

    def open_or_create(self, workspace: Workspace) -> DeltaTable:
        if (table := self.open(workspace)) is not None:
            return table
        workspace.folder("tables")
        configuration = {
            # Delta's defaults make versions older than 30 days unreadable.
            "delta.enableExpiredLogCleanup": "false",
            "delta.deletedFileRetentionDuration": "interval 36500 days",
            "delta.dataSkippingStatsColumns": ",".join(self.keys),
        }
        try:
            write_deltalake(
                self.location(workspace),
                pl.DataFrame(schema=self.schema),
                description=f"Seatrial format {FORMAT_VERSION}",
                configuration=configuration,
                commit_properties=CommitProperties(max_commit_retries=0),
            )
        except (OSError, DeltaError) as error:
            if self.open(workspace) is None:  # or else another process has just created it
                raise _unwritable(workspace.home, error) from None
        return DeltaTable(self.location(workspace))

    def frames(self, rows: Iterable[Any]) -> Iterator[pl.DataFrame]:
        """Rows are dicts or structs, for which JSON is the quickest way to columns, or frames."""
        remaining = iter(rows)
        for first in remaining:
            if isinstance(first, pl.DataFrame):
                yield first
            else:
                lines = map(to_json, chain([first], islice(remaining, ROWS_PER_CHUNK - 1)))
                yield pl.read_ndjson(b"\n".join(lines), schema=self.schema)

    def frame(self, rows: Iterable[Any]) -> pl.DataFrame:
        return pl.concat([pl.DataFrame(schema=self.schema), *self.frames(rows)], rechunk=False)

    def append(self, workspace: Workspace, rows: Iterable[Any]) -> None:
        self._write(workspace, self.open_to_write(workspace), rows, [])

    def replace_rows(
        self, workspace: Workspace, rows: Iterable[Any], key: str, values: Sequence[str]
    ) -> None:
        """In one commit. Earlier versions keep the rows that held these IDs."""
        predicate = f"{key} IN ({', '.join(map(repr, values))})"
        _commit(self.open_to_write(workspace), self.frame(rows), [], predicate)

    def open_to_write(self, workspace: Workspace) -> DeltaTable:
        """In today's format, with any column that it has gained since an earlier release."""
        # Taken out, since a commit moves it on, and would hide a conflict from another writer.
        kept = _snapshots.pop(location := self.location(workspace), None)
        table = kept.table if kept and kept.is_current(location) else self.open_or_create(workspace)
        note_tables(workspace, self.name)
        if _format_of(table) < FORMAT_VERSION:  # first, so that no earlier release misreads it
            try:
                table.alter.set_table_description(f"Seatrial format {FORMAT_VERSION}")
            except (OSError, DeltaError) as error:
                if _format_of(table := self.open_or_create(workspace)) < FORMAT_VERSION:
                    raise _unwritable(workspace.home, error) from None
        if self.schema.keys() - {column.name for column in table.schema().fields}:
            with suppress(DeltaError, OSError):  # another process did it, or the write will say
                write_deltalake(table, self.frame([]), mode="append", schema_mode="merge")
            return self.open_or_create(workspace)
        return table

    def steps_taken(self, workspace: Workspace, stream: str) -> int:
        snapshot = self._snapshot(workspace)
        return (snapshot.table.transaction_version(stream) or 0) if snapshot else 0

    def append_step(
        self, workspace: Workspace, rows: Iterable[Any], stream: str, step: int
    ) -> None:
        """Commits step 1, 2, 3... of a named stream exactly once, whoever else is trying."""
        table = self.open_to_write(workspace)
        if (table.transaction_version(stream) or 0) != step - 1:
            raise Overtaken(stream)
        try:
            self._write(workspace, table, rows, [Transaction(stream, step)])
        except CommitFailedError:
            if self.steps_taken(workspace, stream) >= step:
                raise Overtaken(stream) from None
            raise

    def _write(
        self, workspace: Workspace, table: DeltaTable, rows: Iterable[Any], steps: list[Transaction]
    ) -> None:
        frames = self.frames(rows)
        if LOG_VERSION in self.schema:
            version = pl.lit(table.version() + 1, pl.Int64).alias(LOG_VERSION)
            frames = (frame.with_columns(version) for frame in frames)
        first = list(islice(frames, CHUNKS_IN_MEMORY))
        data = self.frame(first) if len(first) < CHUNKS_IN_MEMORY else _streamed(first, frames)
        _commit(table, data, steps)
        if self.compacted and table.version() % COMPACT_EVERY == 0:
            # The old files stay, so every earlier version still opens.
            with suppress(DeltaError, OSError):  # the next writer to get here will do it
                table.optimize.compact(target_size=SMALL_FILE_BYTES)
                table.create_checkpoint()
        _keep(self.location(workspace), table)

    def lookup(self, workspace: Workspace, column: str, **wanted: str) -> Any:
        """One value of a row that must be there. It is read once, until the table is written."""
        snapshot, asked = self._snapshot(workspace), (column, *wanted.items())
        answers = snapshot.answers if snapshot else {}
        if asked not in answers:
            answers[asked] = self.scan(workspace, **wanted).select(column).head(1).collect().item()
        return answers[asked]

    def scan(self, workspace: Workspace, **wanted: str | int | Sequence[str | int]) -> pl.LazyFrame:
        """The rows whose key columns hold the wanted value, or one of the wanted values."""
        choices = {k: [v] if isinstance(v, str | int) else list(v) for k, v in wanted.items()}
        snapshot = self._snapshot(workspace)
        if snapshot is None or not all(choices.values()):
            return pl.LazyFrame(schema=self.schema)
        files = snapshot.files_with(choices)
        if not files:
            return pl.LazyFrame(schema=self.schema)
        rows = pl.scan_parquet(
            [f"{self.location(workspace)}/{name}" for name in files],
            schema=dict(self.schema),
            glob=False,
            missing_columns="insert",
            extra_columns="ignore",
        )
        return rows.filter(True, *(pl.col(key).is_in(values) for key, values in choices.items()))


def _format_of(table: DeltaTable) -> int:
    return int((table.metadata().description or "1").split()[-1])


def _keep(location: str, table: DeltaTable) -> _Snapshot:
    snapshot = _snapshots[location] = _Snapshot(table, _log_state(location, table))
    return snapshot


def _log_state(location: str, table: DeltaTable) -> tuple[int, int] | None:
    """Tells its last commit from any other. None if there is a later one, or it is not local."""
    last, later = (f"{location}/_delta_log/{table.version() + n:020}.json" for n in (0, 1))
    with suppress(OSError):
        status = Path(last).stat()
        return None if Path(later).exists() else (status.st_ino, status.st_mtime_ns)
    return None


def in_order(rows: pl.LazyFrame, clock: str) -> pl.LazyFrame:
    """Oldest first, by the log. A clock may be wrong: it orders only what the log does not."""
    return rows.sort(LOG_VERSION, clock, maintain_order=True)


def _streamed(first: list[pl.DataFrame], rest: Iterator[pl.DataFrame]) -> Any:
    import pyarrow as pa  # 0.15 s, which only a large write repays

    batches = (batch for frame in chain(first, rest) for batch in frame.to_arrow().to_batches())
    return pa.RecordBatchReader.from_batches(first[0].to_arrow().schema, batches)


def _commit(
    table: DeltaTable, frame: Any, transactions: list[Transaction], replacing: str | None = None
) -> None:
    mode: Any = {"mode": "overwrite", "predicate": replacing} if replacing else {"mode": "append"}
    properties = CommitProperties(max_commit_retries=COMMIT_RETRIES, app_transactions=transactions)
    try:
        write_deltalake(
            table, frame, commit_properties=properties, writer_properties=_FILES, **mode
        )
    except CommitFailedError:
        raise
    except (OSError, DeltaError) as error:
        raise _unwritable(table.table_uri, error) from None


def _unwritable(place: str, error: Exception) -> PrerequisiteFailed:
    return PrerequisiteFailed(f"Cannot write to {place}: {excerpt(redact(str(error)), 300)}")


class StructTable(Generic[T]):
    def __init__(
        self,
        name: str,
        kind: type[T],
        keys: tuple[str, ...],
        more: Mapping[str, Any] = {},
        *,
        compacted: bool = False,
    ) -> None:
        """`keys` are text fields. `more` are further fields, copied out for SQL."""
        fields = {**dict.fromkeys(keys, pl.String), **more, "created_at": TIMESTAMP}
        schema = {**fields, "record": pl.String, LOG_VERSION: pl.Int64}
        self.table = Table(name, schema, keys, compacted)
        self._fields = list(fields)
        self._decoder = msgspec.json.Decoder(kind)

    def save(self, workspace: Workspace, record: T) -> T:
        row = {name: getattr(record, name) for name in self._fields}
        self.table.append(workspace, [row | {"record": as_text(record)}])
        return record

    def load(self, workspace: Workspace, **wanted: str | Sequence[str]) -> list[T]:
        """Oldest first."""
        rows = in_order(self.table.scan(workspace, **wanted), "created_at").select("record")
        return [self._decoder.decode(text) for text in rows.collect().to_series()]
