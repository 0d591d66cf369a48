"""Datasets and saved definitions on a terminal."""

from collections.abc import Iterable, Sequence
from typing import Any

from rich.console import Console

from seatrial.core.case import Case
from seatrial.core.text import as_text, excerpt, to_json
from seatrial.core.yaml_writing import to_yaml
from seatrial.datasets.differences import Change
from seatrial.reports.terminal import line, table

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
