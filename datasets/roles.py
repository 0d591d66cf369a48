"""Which column of a file plays which role in a case."""

from collections.abc import Collection, Mapping
from typing import Literal

from seatrial.core.case import column_key
from seatrial.core.errors import BadInput
from seatrial.core.text import did_you_mean, quoted

Role = Literal["row_key", "input", "expected", "assertions", "synthetic"]
USUAL_NAMES = {
    "row_key": ("id", "key", "case_id", "test_id"),
    "input": ("question", "prompt", "query", "user_input"),
    "expected": (
        "answer", "ideal", "target", "reference", "expected_output", "expected_answer",
        "ground_truth",
    ),
    "assertions": (),
    "synthetic": (),
}  # fmt: skip


def landmarks(*names: str) -> set[str]:
    usual = (name for role, others in USUAL_NAMES.items() for name in (role, *others))
    return {column_key(name) for name in (*usual, "__expected", "__expected1", *names)}


def roles_of(
    names: list[str], columns: Mapping[str, str], outputs: Collection[str], origin: str
) -> dict[str, str]:
    """Maps the file's own column names to the roles that they play. "" gives a role to none."""
    present = {column_key(name) for name in names}
    given = {column_key(name) for name in columns.values()}
    free = present - given - set(map(column_key, outputs))
    chosen: dict[str, str] = {}
    for role, usual in USUAL_NAMES.items() if names else ():
        if role in columns:
            if not (key := column_key(columns[role])):
                continue
            if key not in present:
                hint = did_you_mean(columns[role], names)
                raise BadInput(f"{origin} has no column {quoted(columns[role])}.{hint}")
            if chosen.setdefault(key, role) != role:
                raise BadInput(f"{origin}: {quoted(key)} cannot be both {chosen[key]} and {role}.")
        elif role in present - given:
            chosen[role] = role
        elif len(found := [name for name in usual if name in free]) == 1:
            chosen[found[0]] = role
        elif found:
            raise BadInput(
                f"{origin}: {' or '.join(map(quoted, found))} could be the {role}. Say which, "
                f"with columns: {{{role}: {found[0]}}} in a suite, or --columns {role}={found[0]}"
            )
    return {name: chosen[column_key(name)] for name in names if column_key(name) in chosen}
