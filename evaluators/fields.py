"""A JSON answer against its reference, field by field."""

from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import msgspec
from pydantic import Field, NonNegativeFloat, StringConstraints

from seatrial.core.case import Case
from seatrial.core.result import Judgment, Part, Status
from seatrial.core.spec.base import Texts
from seatrial.core.spec.json_paths import ABSENT, step_to
from seatrial.core.trace import Trace
from seatrial.core.util.json import decoded
from seatrial.core.util.text import folded, plain, quoted, some
from seatrial.evaluators.text import TextCheck, json_in, shown

MOST_PAIRINGS = 40_000  # beyond this, items that have no exact twin are paired in order
MISSING, INVENTED = "missing", "invented"
Tolerance = NonNegativeFloat | Annotated[str, StringConstraints(pattern=r"^\d+(\.\d+)?%$")]
_canonical = msgspec.json.Encoder(order="sorted").encode


class Mark(NamedTuple):
    """One value, at a path such as .items[].sku, and what is wrong with it, if anything."""

    path: str
    fault: str = ""


class Fields(TextCheck):
    """Scores the share of fields that equal those of `expected`. A list counts as one field."""

    type: Literal["fields"]
    threshold: float = Field(1.0, ge=0, le=1, description="The least score that passes.")
    tolerance: Tolerance | dict[str, Tolerance] = Field(
        0.0, description='How far a number may be off, as 0.01 or "1%"; or that for each path.'
    )
    ignore: Texts = Field((), description="Paths that are not compared, such as items[].id.")
    allow_extra: bool = Field(
        False, description="Whether to overlook fields that `expected` lacks."
    )
    ordered: bool = Field(False, description="Whether the order of a list matters.")
    case_sensitive: bool = Field(True, description="Whether letter case matters in values.")

    revision: ClassVar[int] = 1  # not that of TextCheck, which would outdate stored grades
    reads_expected: ClassVar[bool] = True

    def extracts_as_written(self, case: Case) -> bool:
        return True

    def problem_with(self, case: Case) -> str | None:
        if not isinstance(decoded(self.in_focus(case).expected), dict | list):
            return f"expected is {quoted(case.expected)}, which is not a JSON object or list."
        return None

    def part_names(self, case: Case) -> Sequence[str]:
        marks = self._marks(decoded(self.in_focus(case).expected), ABSENT, "")
        return [path.removeprefix(".") for path in _by_path(marks) if path]

    def check(self, text: str, case: Case, trace: Trace) -> Judgment:
        if (given := json_in(text)) is ABSENT:
            return self.failed(f"not JSON: {quoted(text)}")
        if not (marks := self._marks(decoded(case.expected), given, "")):
            return self.errored("every field is ignored")
        parts, scores = [], []
        for path, own in _by_path(marks).items():
            faults = [mark for mark in own if mark.fault]
            score = 1 - len(faults) / len(own)
            if "[]" not in path:
                scores.append(score)
            if path and (not faults or any(mark.fault != INVENTED for mark in own)):
                status = Status.FAIL if faults else Status.PASS
                reason = some([_said(mark, path) for mark in faults]) if faults else ""
                parts.append(Part(path.removeprefix("."), status, score, reason))
        score = round(sum(scores) / len(scores), 12)
        status = Status.PASS if score >= self.threshold else Status.FAIL
        reason = _summary(marks) if score < 1 else ""
        return self.judgment(status, score, reason, parts=tuple(parts))

    def _marks(self, wanted: Any, given: Any, path: str) -> list[Mark]:
        if path in self._ignored:
            return []
        if isinstance(wanted, dict) and (wanted or (given and isinstance(given, dict))):
            have = given if isinstance(given, dict) else {}
            marks = []
            for key, value in wanted.items():
                marks += self._marks(value, have.get(key, ABSENT), path + step_to(key))
            if not (self.allow_extra or have.keys() <= wanted.keys()):
                extra = (path + step_to(key) for key in have if key not in wanted)
                marks += [Mark(each, INVENTED) for each in extra if each not in self._ignored]
            return marks or [Mark(path)] * (not wanted)
        if isinstance(wanted, list) and wanted:
            return self._list_marks(wanted, given if isinstance(given, list) else [], path)
        if given is ABSENT:
            return [Mark(path, MISSING)]
        if self._is_same(wanted, given, path):
            return [Mark(path)]
        return [Mark(path, f"expected {shown(wanted)}, got {shown(given)}")]

    def _list_marks(self, wanted: list[Any], given: list[Any], path: str) -> list[Mark]:
        def compared(item: Any, other: Any) -> list[Mark]:
            return self._marks(item, other, f"{path}[]" if isinstance(item, dict) else path)

        if not (self.ordered or wanted == given):
            given = self._in_order_of(wanted, given, compared)
        padded = [*given, *[ABSENT] * (len(wanted) - len(given))]
        marks = [mark for pair in zip(wanted, padded, strict=False) for mark in compared(*pair)]
        # An item too many weighs as much as one too few.
        weight = max(round(len(marks) / len(wanted)), 1)
        return marks + [Mark(path, INVENTED)] * weight * (len(given) - len(wanted))

    def _in_order_of(self, wanted: list[Any], given: list[Any], compared: Any) -> list[Any]:
        """The given items, each in the place of the wanted one that it is most like."""
        places: dict[int, int] = {}
        if not self.tolerance or len(wanted) * len(given) > MOST_PAIRINGS:
            twins: dict[bytes, list[int]] = {}
            for index, item in enumerate(given):
                twins.setdefault(_canonical(item), []).append(index)
            for at, item in enumerate(wanted):
                if found := twins.get(_canonical(item)):
                    places[at] = found.pop()
        rows = [at for at in range(len(wanted)) if at not in places]
        columns = sorted(set(range(len(given))) - set(places.values()))
        pairs: Iterable[tuple[int, int]] = ((at, at) for at in range(min(len(rows), len(columns))))
        if 1 < len(rows) * len(columns) <= MOST_PAIRINGS:
            from scipy.optimize import linear_sum_assignment  # scipy takes 0.3 s to import

            likeness = [[_share(compared(wanted[r], given[c])) for c in columns] for r in rows]
            pairs = zip(*linear_sum_assignment(likeness, maximize=True), strict=True)
        places |= {rows[row]: columns[column] for row, column in pairs}
        placed = [given[places[at]] if at in places else ABSENT for at in range(len(wanted))]
        return placed + [given[at] for at in set(columns) - set(places.values())]

    def _is_same(self, wanted: Any, given: Any, path: str) -> bool:
        if wanted == given:
            return isinstance(wanted, bool) == isinstance(given, bool)
        if isinstance(wanted, str) and isinstance(given, str):
            one, other = plain(wanted).strip(), plain(given).strip()
            return one == other or (not self.case_sensitive and folded(one) == folded(other))
        allowed = self.tolerance
        if isinstance(allowed, dict):
            allowed = allowed.get(path.removeprefix("."), 0.0)
        if not (allowed and {type(wanted), type(given)} <= {int, float}):
            return False
        exact, limit = Fraction(repr(wanted)), Fraction(str(allowed).removesuffix("%"))
        limit *= abs(exact) / 100 if isinstance(allowed, str) else 1
        return abs(Fraction(repr(given)) - exact) <= limit

    @cached_property
    def _ignored(self) -> set[str]:
        return {path if path.startswith("[") else f".{path}" for path in self.ignore}


def _by_path(marks: Iterable[Mark]) -> dict[str, list[Mark]]:
    """A value in a list's item also counts for the list."""
    found: dict[str, list[Mark]] = {}
    for mark in marks:
        for path in _lists_around(mark.path) if "[]" in mark.path else ():
            found.setdefault(path, []).append(mark)
        found.setdefault(mark.path, []).append(mark)
    return found


def _lists_around(path: str) -> Iterator[str]:
    steps = path.split("[]")
    return ("[]".join(steps[:depth]) for depth in range(1, len(steps)))


def _share(marks: list[Mark]) -> float:
    return sum(not mark.fault for mark in marks) / len(marks) if marks else 1.0


def _said(mark: Mark, within: str) -> str:
    key = mark.path.rpartition("[]")[2][1:]
    return mark.fault if mark.path == within else f"{key} {mark.fault}"


def _summary(marks: list[Mark]) -> str:
    """A run's `field_faults` adds up the counts in this."""
    kinds: dict[str, list[str]] = {}
    for path, fault in marks:
        if fault:
            kind = fault if fault in {MISSING, INVENTED} else "wrong"
            kinds.setdefault(kind, []).append(path.removeprefix(".") or "$")
    return "; ".join(
        f"{len(paths)} {kind} ({some(list(dict.fromkeys(paths)))})" for kind, paths in kinds.items()
    )
