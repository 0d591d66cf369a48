"""Which columns a target or an evaluator reads, and so which cases ask the same thing.

In doubt, a column counts as read. Cases that share a question or a cluster are one unit.
"""

from collections.abc import Collection, Hashable, Iterable, Sequence
from contextlib import suppress

from seatrial.clients.component import Component
from seatrial.clients.user_code.call import WithCode
from seatrial.core.case import FILES, Case, column_key, column_names
from seatrial.core.spec.templates import template
from seatrial.core.spec.variables import column_of
from seatrial.core.util.json import leaves
from seatrial.core.util.text import as_text, folded, loosely
from seatrial.evaluators.base import Evaluator
from seatrial.suites.suite import Suite

# The columns that are part of a question whatever the target.
_ASKED = {"turns", "simulated_user", "files", "state", "tool_results"}


def columns_read(
    components: Iterable[Component], cases: Sequence[Case], *, load_code: bool = True
) -> tuple[str, ...] | None:
    """Those that the components name, beside `input`. None if they may read any."""
    parts = [part for component in components for part in (component, *component.components())]
    with_code = [part for part in parts if part.code and isinstance(part, WithCode)]
    if any(part.reads_any_column for part in parts) or (with_code and not load_code):
        return None
    evaluators = [part for part in parts if isinstance(part, Evaluator)]
    keys = _texts(evaluators)  # which name columns: `context`, `column`, `when`
    names = {name for part in with_code for name in part.loaded.parameters}
    for text in keys | _texts(part for part in parts if not isinstance(part, Evaluator)):
        if "{{" in text or "{%" in text:
            with suppress(ValueError):  # then it is no template
                names.update(template(text).names, map(column_of, template(text).names))
    if "case" in names:
        return None
    names.update(keys, filter(None, (e.column_read("") for e in evaluators)))
    names.update(*(each for e in evaluators for each in e.when or () if isinstance(each, dict)))
    present = map(column_key, {*cases[0].names, *column_names(cases)} if cases else ())
    return tuple(sorted(set(present).intersection(map(column_key, names)) - {"input"}))


def _texts(parts: Iterable[Component]) -> set[str]:
    specs = (p.model_dump(mode="json", serialize_as_any=True, exclude_none=True) for p in parts)
    return {leaf for spec in specs for leaf in leaves(spec) if isinstance(leaf, str)}


def joined_cases(
    cases: Sequence[Case],
    cluster: str | None,
    sent: Collection[str] | None = (),
    outputs: Collection[str] = (),
    *,
    by_question: bool = True,
) -> dict[str, str]:
    """For each case that joins an earlier one, that one's key. Most suites have none.

    `sent` are the columns that a target reads, or None if it may read any.
    """
    names = set(map(column_key, column_names(cases)))
    wanted = names if sent is None else {*map(column_key, sent), *names & _ASKED}
    columns = sorted(wanted - {"input", *map(column_key, outputs)})
    firsts: dict[Hashable, str] = {}
    joined = {}
    for case in cases:
        unit = _cluster_of(case, cluster) or (by_question and _question_of(case, columns))
        if unit and (first := firsts.setdefault(unit, case.row_key)) != case.row_key:
            joined[case.row_key] = first
    return joined


def count_units(cases: Sequence[Case], suite: Suite) -> int:
    """As a trial of this suite will count them."""
    each = [columns_read([target], cases) for target in suite.targets.values() if target.live]
    joined = joined_cases(cases, suite.gate.cluster, sent_to(each), suite.output_columns)
    return len(cases) - len(joined)


def sent_to(targets: Sequence[Collection[str] | None]) -> frozenset[str] | None:
    """The columns that any of them reads."""
    return None if None in targets else frozenset(name for each in targets for name in each or ())


def _cluster_of(case: Case, cluster: str | None) -> str:
    return folded(as_text(case.get(cluster)).strip()) if cluster else ""


def _question_of(case: Case, columns: Sequence[str]) -> tuple[str, ...]:
    """Empty if the case asks nothing, as a row of stored scores does."""
    text = loosely(as_text(case.input))
    if not columns:
        return (text,) if text else ()
    files = {FILES: sorted(file["sha256"] for file in case.frozen_files)}
    question = (text, *(as_text(files.get(c) or case.get(c)).strip() for c in columns))
    return question if any(question) else ()
