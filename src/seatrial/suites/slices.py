"""Parts of a suite, by tag or column."""

import re
from collections.abc import Sequence

from seatrial.core.case import Case, column_key
from seatrial.core.spec.base import as_list
from seatrial.core.util.text import as_text, folded, yes_or_no
from seatrial.suites.gate import Gate, Selection

TAGS = "tags"
_TAG = re.compile(r"""[^,;|\[\]"'\n]+""")


def values_in(case: Case, column: str) -> list[str]:
    """A list puts its case in one slice for each item. So do tags, however a cell spells them."""
    value = case.get(column)
    if column == "synthetic":
        return ["synthetic" if value else "real"]
    if isinstance(value, str) and column_key(column) == TAGS:
        value = _TAG.findall(value)
    return list(dict.fromkeys(filter(None, (as_text(item).strip() for item in as_list(value)))))


def holds(case: Case, column: str, wanted: Sequence[str]) -> bool:
    return not set(map(folded, values_in(case, column))).isdisjoint(map(folded, wanted))


def selected(cases: Sequence[Case], selection: Selection) -> list[str]:
    """Their keys. A tag may also be a column of its own that says true."""
    if isinstance(selection, bool):
        return [case.row_key for case in cases] if selection else []
    if isinstance(selection, dict):
        return [c.row_key for c in cases if all(holds(c, *test) for test in selection.items())]
    names = {column_key(name) for name in set().union(*(case.columns for case in cases))}
    if names.isdisjoint({TAGS, column_key(selection)}):
        return []
    return [c.row_key for c in cases if holds(c, TAGS, [selection]) or _is_ticked(c, selection)]


def _is_ticked(case: Case, column: str) -> bool:
    return any(yes_or_no(value) or value.lower() == "x" for value in values_in(case, column))


def members(cases: Sequence[Case], column: str) -> dict[str, list[str]]:
    """The keys in each slice of a column. Values that differ only in letter case are one slice."""
    spellings: dict[str, str] = {}
    slices: dict[str, list[str]] = {}
    for case in cases:
        for name in {spellings.setdefault(folded(v), v) for v in values_in(case, column)}:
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
