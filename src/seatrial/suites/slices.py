"""Parts of a suite, by tag or column."""

from collections.abc import Sequence

from seatrial.core.case import Case, column_key
from seatrial.core.spec.selector import TAGS, holds, values_in
from seatrial.core.util.text import as_text, folded, yes_or_no
from seatrial.suites.gate import Gate, Selection


def selected(cases: Sequence[Case], selection: Selection) -> list[str]:
    """Their keys. A tag may also be a column of its own that says true."""
    if isinstance(selection, bool):
        return [case.row_key for case in cases] if selection else []
    if isinstance(selection, dict):
        return [c.row_key for c in cases if holds(c.get, selection)]
    names = {column_key(name) for name in set().union(*(case.columns for case in cases))}
    if names.isdisjoint({TAGS, column_key(selection)}):
        return []
    return [
        c.row_key for c in cases if holds(c.get, {TAGS: [selection]}) or _is_ticked(c, selection)
    ]


def _is_ticked(case: Case, column: str) -> bool:
    return any(
        yes_or_no(value) or value.lower() == "x" for value in values_in(column, case.get(column))
    )


def members(cases: Sequence[Case], column: str) -> dict[str, list[str]]:
    """The keys in each slice of a column. Values that differ only in letter case are one slice."""
    spellings: dict[str, str] = {}
    slices: dict[str, list[str]] = {}
    for case in cases:
        for name in {
            spellings.setdefault(folded(v), v) for v in values_in(column, case.get(column))
        }:
            slices.setdefault(name, []).append(case.row_key)
    return dict(sorted(slices.items()))


def gated_slices(cases: Sequence[Case], gate: Gate) -> dict[str, list[str]]:
    """The keys in each gated slice, by "column=value"."""
    slices: dict[str, list[str]] = {}
    for entry in gate.gated_slices:
        if isinstance(entry, str):
            slices |= {f"{entry}={value}": keys for value, keys in members(cases, entry).items()}
        else:
            named = ((column, value) for column, values in entry.items() for value in values)
            slices |= {f"{c}={value}": selected(cases, {c: (value,)}) for c, value in named}
    return slices


def unit_of(case: Case, cluster: str | None) -> str:
    """What counts as one independent observation. A case in no cluster is a unit by itself."""
    value = as_text(case.get(cluster)).strip() if cluster else ""
    return f"cluster {folded(value)}" if value else f"case {case.row_key}"


def count_units(cases: Sequence[Case], cluster: str | None) -> int:
    return len({unit_of(case, cluster) for case in cases}) if cluster else len(cases)
