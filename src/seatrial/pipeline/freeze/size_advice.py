"""Telling a suite that it is too small, before it runs."""

from collections.abc import Sequence

from seatrial.core.case import Case
from seatrial.core.util.text import counted
from seatrial.stats.verdict import FLOOR
from seatrial.suites.gate import Gate
from seatrial.suites.slices import count_units


def too_small(gate: Gate, cases: Sequence[Case], candidates: int) -> str | None:
    if not (candidates and gate.is_statistical):
        return None
    units, rule = count_units(cases, gate.cluster), gate.rule(candidates)
    size, needed = counted(units, "cluster" if gate.cluster else "case"), rule.cases_for_a_tie()
    alone = "gate: {no_new_failures: true}, which passes a suite of any size"
    if units < FLOOR:
        return (
            f"{size} can never reach Ship, which needs at least {FLOOR}. "
            f"Add cases ({needed or FLOOR} or more), or use {alone}."
        )
    if needed and units < needed:
        margin = rule.z_lower**2 / (units + rule.z_lower**2)
        return (
            f"With {size}, only a better candidate can ship: an equal one needs {needed}. "
            f"Add cases, widen gate.margin past {margin:.3f}, or use {alone}."
        )
    return None
