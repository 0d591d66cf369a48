"""A dataset's cases, changes and revisions, and a pulled manifest, on a terminal."""

from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import Struct
from rich.console import Console

from seatrial.core.case import Case
from seatrial.core.spec.yaml import to_yaml
from seatrial.core.util.text import as_text, counted, excerpt, to_json
from seatrial.datasets.columns import ColumnType
from seatrial.datasets.diff import Change, Compared, Pushed
from seatrial.datasets.revisions import Revision
from seatrial.reports.format import moment
from seatrial.reports.terminal.console import line, table


class Contents(Struct, frozen=True):
    name: str
    cases: int
    columns: dict[str, ColumnType]
    aliases: dict[str, str]
    rows: list[Case]
    notes: list[str] = []
    matching_cases: int | None = None  # after a search


def show_contents(console: Console, contents: Contents) -> None:
    size, matching = counted(contents.cases, "case"), contents.matching_cases
    found = "" if matching is None else f", {matching:,} with that text"
    line(console, f"{contents.name or 'Read'}: {size}{found}.", "bold")
    roles = [f"{alias} is the {role}" for alias, role in contents.aliases.items()]
    types = ", ".join(f"{column} ({kind})" for column, kind in contents.columns.items())
    for text in (*contents.notes, "; ".join([f"Columns: {types}", *roles]) + ".\n"):
        line(console, text)
    show_cases(console, contents.rows)


def show_revisions(console: Console, revisions: list[Revision]) -> None:
    if not revisions:
        line(console, "No datasets yet. Try: seatrial datasets push FILE --name NAME")
        return
    counts = ("cases", "synthetic", "added", "changed", "removed")
    rows = (
        (
            f"{found.name}@{found.revision}",
            moment(found.created_at),
            *(as_text(getattr(found, count)) for count in counts),
            excerpt(found.description),
        )
        for found in revisions
    )
    table(console, ("dataset", "saved", *counts, "description"), rows)


def show_pushed(console: Console, pushed: Pushed) -> None:
    name = f"{pushed.name}@{pushed.revision}, {counted(pushed.cases, 'case')}"
    if not pushed.written:
        line(console, f"Nothing changed: the latest is still {name}.")
    else:
        line(console, f"Saved {name}: {tally_of(pushed)}.")
    if pushed.removed:
        earlier = f"{pushed.name}@{pushed.revision - 1}"
        line(console, f"The {counted(pushed.removed, 'case')} that went can be read in {earlier}.")
    for note in pushed.notes[:20]:
        line(console, note, "yellow")


def show_compared(console: Console, compared: Compared) -> None:
    summary = tally_of(compared) if compared else "no differences"
    line(console, f"From {compared.before} to {compared.after}: {summary}.", "bold")
    show_changes(console, compared.changes)


COLUMNS_SHOWN = 4
_MARKS = {"added": ("+", "green"), "changed": ("~", "yellow"), "removed": ("-", "red")}


def tally_of(difference: object) -> str:
    kinds = ("added", "changed", "removed", "unchanged")
    return ", ".join(f"{getattr(difference, kind):,} {kind}" for kind in kinds)


def show_changes(console: Console, changes: Iterable[Change]) -> None:
    def spelled(values: dict[str, Any], name: str) -> str:
        return excerpt(to_json(values[name]).decode()) if name in values else "(none)"

    for change in changes:
        mark, colour = _MARKS[change.change]
        if change.change != "changed":
            values = excerpt(as_text(change.before or change.after), 120)
            line(console, f"{mark} {change.row_key}  {values}", colour)
            continue
        line(console, f"{mark} {change.row_key}", colour)
        for name in change.before | change.after:
            before, after = spelled(change.before, name), spelled(change.after, name)
            line(console, f"    {name}: {before} -> {after}")


def show_cases(console: Console, cases: Sequence[Case], columns: Sequence[str] = ()) -> None:
    if not cases:
        line(console, "No cases.")
        return
    used = [name for name in ("input", "expected") if any(c.get(name) is not None for c in cases)]
    used += ["assertions"] * any(case.assertions for case in cases)
    names = [*dict.fromkeys([*used, *(name for case in cases for name in case.columns)])]
    names = [*columns] or names[:COLUMNS_SHOWN]
    rows = (
        (
            excerpt(case.row_key, 40),
            *(
                excerpt(
                    as_text(case.get(name, (name == "assertions" and case.assertions) or None)), 40
                )
                for name in names
            ),
            case.source + " (synthetic)" * case.synthetic,
        )
        for case in cases
    )
    table(console, ("row_key", *names, "from"), rows)


def show_pulled(console: Console, pulled: dict[str, Any]) -> None:
    """A manifest is printed exactly, so that it can be sent to a file."""
    if "spec" in pulled:
        console.file.write(to_yaml(pulled))
    else:
        version = pulled.get("revision") or pulled["version"]
        line(console, f"Wrote {pulled['name']}@{version} to {' and '.join(pulled['files'])}.")
