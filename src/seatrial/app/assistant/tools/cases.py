"""The tool that adds cases, and assertions to those that are there."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from msgspec.structs import replace
from pydantic import Field

from seatrial.app.assistant.context import (
    OWN_DATASET,
    AllowedSuite,
    AssistantContext,
    AssistantOperation,
)
from seatrial.app.assistant.permissions import (
    assertion_guide,
    check_assertions,
    check_hosts,
    refusal,
)
from seatrial.app.assistant.tools.suites import CreateSuite, create_eval_suite
from seatrial.core.case import FILES, Case, column_key
from seatrial.core.errors import BadInput, Conflict
from seatrial.core.spec.base import Json, Spec, Text
from seatrial.core.spec.operation import Operation
from seatrial.core.util.fingerprint import fingerprint
from seatrial.core.util.text import did_you_mean, quoted, some
from seatrial.datasets.edit import excerpt, push_dataset
from seatrial.datasets.files import names_files
from seatrial.datasets.formats.row import Row
from seatrial.datasets.from_rows import Imported, import_rows
from seatrial.datasets.transfer import Incoming, checked, latest
from seatrial.evaluators.registry import assertion_problems
from seatrial.judges.tables import CALIBRATIONS
from seatrial.pipeline.rehearse import rehearse_suite
from seatrial.store.library import split_ref

MOST_CASES = 500
Words = Annotated[Text, Field(max_length=50_000)]
Assertions = Annotated[list[dict[str, Any]], Field(max_length=50)]


class Message(Spec):
    role: Literal["system", "user", "assistant"]
    content: Words  # text alone: an image part would name a URL or a file


class NewCase(Spec):
    row_key: Text | None = Field(None, max_length=200, description="A short name, as refund-late.")
    input: Words | list[Message] | None = Field(None, description="What the user says.")
    expected: Json = Field(None, description="The right answer, or a list of acceptable ones.")
    assertions: Assertions = Field([], description=f"Each has a `type`: {assertion_guide()}.")
    turns: list[Words] = Field([], description="What the user says next, turn by turn.")
    tool_results: dict[str, Json] = Field({}, description="What a captured tool returns, by tool.")
    state: dict[str, Json] = Field({}, description="What the tools find in the state.")
    tags: list[Text] = []
    topic: Text | None = None
    columns: dict[str, Json] = Field({}, description="Others, if the server allows them.")


class MoreAssertions(Spec):
    row_key: Text
    assertions: Assertions = Field(min_length=1)


class AddCases(Spec):
    """Add cases to a suite, marked synthetic, or assertions to cases that it has. All or none are
    saved. Give each case an `expected` answer or assertions, unless the suite has a rubric.
    Changes to a person's suite go into a copy, which the reply names: run that one."""

    suite: str = Field(description="Its name, from list_evals.")
    cases: list[NewCase] = Field([], max_length=MOST_CASES)
    add_assertions: list[MoreAssertions] = Field([], max_length=MOST_CASES)


def add_eval_cases(context: AssistantContext, request: AddCases) -> dict[str, Any]:
    if not (request.cases or request.add_assertions):
        raise BadInput('Give "cases", or "add_assertions" for cases that the suite has.')
    suite_used = context.suite(request.suite)
    dataset, rows = _writable_dataset(context, suite_used), _rows(context, request.cases)
    with context.changing:
        copy = None if _may_change(context, suite_used) else _copy_name(suite_used)
        if copy and copy in context.references() and context.suite(copy).is_assistants:
            return add_eval_cases(context, request.replace(suite=copy))
        given = _cases_of(rows)
        keys = {c.row_key for c in given} | {more.row_key for more in request.add_assertions}
        part = excerpt(context.workspace, latest(context.workspace, dataset), keys)
        by_key = {case.row_key: case for case in part.before}
        changes = {case.row_key: case for case in _new_cases(given, by_key)}
        for index, more in enumerate(request.add_assertions):
            check_assertions(context.permissions, more.assertions, f"add_assertions[{index}]")
            if (case := changes.get(more.row_key) or by_key.get(more.row_key)) is None:
                hint = did_you_mean(more.row_key, [c.row_key for c in part.cases[:2000]])
                raise BadInput(f"{suite_used.name} has no case {quoted(more.row_key)}.{hint}")
            added = [spec for spec in more.assertions if spec not in case.assertions]
            changes[case.row_key] = replace(case, assertions=(*case.assertions, *added))
        merged = replace(part, after=list((by_key | changes).values()))
        loaded = rehearse_suite(context.workspace, suite_used.written, suite_used.folder, merged)
        check_hosts(context.permissions, loaded.suite.targets)
        cases = checked(Imported(list(changes.values()) or part.before[:1]), dataset)
        if copy:
            create_eval_suite(context, CreateSuite(name=copy, based_on=suite_used.name))
            dataset = copy + OWN_DATASET
        pushed = push_dataset(context.workspace, Incoming(dataset, cases), "update", part=part)
    return {
        "suite": copy or suite_used.name,
        "added": pushed.added,
        "changed": pushed.changed,
        "cases": pushed.cases,
        "revision": f"{dataset}@{pushed.revision}",
        "row_keys": list(changes),
    }


def _may_change(context: AssistantContext, suite_used: AllowedSuite) -> bool:
    if {"cases", "scheduled"} & set(context.permissions.allow):
        return True
    return suite_used.is_assistants and not context.is_relied_on(suite_used)


def _copy_name(suite_used: AllowedSuite) -> str:
    name = suite_used.suite.name
    plain = re.sub(r"[^A-Za-z0-9]+", "-", name).strip("-")[:40]
    stem = plain if plain == name else f"{plain or 'copy'}-{fingerprint(name)[:6]}"
    return f"{stem}-assistant"


def _writable_dataset(context: AssistantContext, suite_used: AllowedSuite) -> str:
    name, revision = split_ref(suite_used.suite.cases.dataset or "")
    copy = (
        f"Make a copy with create_eval_suite(based_on={quoted(suite_used.name)}), and add to that."
    )
    if not name or revision is not None:
        raise BadInput(f"The cases of {suite_used.name} are in a file, inline or pinned. {copy}")
    if CALIBRATIONS.load(context.workspace, reference=name):
        what = f"change {quoted(name)}, which holds a judge's reference labels"
        raise refusal(what, copy, '--expose "datasets push"')
    for other in context.suites()[0]:
        if other.suite.schedule and split_ref(other.suite.cases.dataset or "")[0] == name:
            what = f"change the cases of {quoted(other.name)}, which runs on a schedule"
            context.permissions.require("scheduled", what, copy)
    return name


def _rows(context: AssistantContext, cases: Sequence[NewCase]) -> list[dict[str, Any]]:
    """A column may be a label, a recorded answer, or a path or address for the target."""
    allowed = set(map(column_key, context.permissions.columns))
    own = {*NewCase.model_fields, "synthetic", "fixture"}
    rows = []
    for index, case in enumerate(cases):
        check_assertions(context.permissions, case.assertions, f"cases[{index}]")
        for column in case.columns:
            if column_key(column) in own:
                raise BadInput(f"cases[{index}]: {quoted(column)} cannot be one of the columns.")
            if column_key(column) == FILES and names_files(case.columns[column]):
                raise BadInput(f"cases[{index}]: only a person can give a case an image or a PDF.")
            if column_key(column) not in allowed:
                instead = (
                    f"The further columns are: {some(context.permissions.columns, 30) or 'none'}."
                )
                what = f"fill in the column {quoted(column)}, which may hold labels, paths or URLs"
                raise refusal(what, instead, "--columns NAME")
        row = case.spec()
        rows.append(row.pop("columns", {}) | row | {"synthetic": True})
    return rows


def _cases_of(rows: list[dict[str, Any]]) -> Sequence[Case]:
    if not rows:
        return []
    roles = dict.fromkeys(("row_key", "input", "expected"))  # so that no column is taken for one
    new_rows = [Row(f"cases[{index}]", roles | row) for index, row in enumerate(rows)]
    return checked(import_rows(new_rows, "cases", {}, (), check=assertion_problems), "cases").cases


def _new_cases(cases: Sequence[Case], stored: dict[str, Case]) -> list[Case]:
    """Those not there yet, so that a call can be repeated. A stored case is never overwritten."""
    clashes = [
        case.row_key
        for case in cases
        if (old := stored.get(case.row_key)) and not _is_part_of(case, old)
    ]
    if clashes:
        raise Conflict(
            f"The suite has other cases under these keys: {some(clashes)}. Nothing was saved. "
            "Give the new ones their own row_key, or use add_assertions."
        )
    aliases = next(iter(stored.values())).aliases if stored else {}
    return [replace(case, aliases=aliases) for case in cases if case.row_key not in stored]


def _is_part_of(case: Case, stored: Case) -> bool:
    kept = stored.assertions[: len(case.assertions)]
    return case.content == replace(stored, assertions=kept).content


OPERATIONS: list[AssistantOperation] = [Operation("add_eval_cases", AddCases, add_eval_cases)]
