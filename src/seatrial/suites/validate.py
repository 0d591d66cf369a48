"""All that can be found wrong with a suite before its first call."""

import difflib
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial

from seatrial.clients.component import BindContext, Component
from seatrial.clients.user_code.call import files_loaded_here
from seatrial.clients.user_code.modules import refuse_shared_names
from seatrial.core.case import Case, column_key, column_names
from seatrial.core.errors import BadInput, CaseError, PrerequisiteFailed, Problem
from seatrial.core.result import evaluator_of
from seatrial.core.spec.base import as_list
from seatrial.core.spec.yaml import YamlFile
from seatrial.core.util.json import decoded
from seatrial.core.util.process import log
from seatrial.core.util.redaction import redact, remember_environment
from seatrial.core.util.text import counted, did_you_mean, quoted
from seatrial.core.workspace import Workspace
from seatrial.evaluators.base import Evaluator
from seatrial.suites.assignment import DEFAULT_JUDGE, WHY_A_DEFAULT_JUDGE, Assignment
from seatrial.suites.collections import read_collections
from seatrial.suites.gate import PASS, gated_slices, selected
from seatrial.suites.imported import overlooked
from seatrial.suites.read import read_suite
from seatrial.suites.suite import Suite
from seatrial.targets.base import Target

# A name that is further from every tool may be one that the model must not make up.
NEARLY_THE_SAME = 0.88
_WORDS_FOR_CHECKS = (
    "assertions", "asserts", "checks", "evaluators", "evals", "expectations", "graders", "metrics",
    "scorers", "validators",
)  # fmt: skip


def misspelt_tools(
    suite: Suite, cases: Sequence[Case], assignment: Assignment, document: YamlFile
) -> Iterator[Problem]:
    if not (offered := _offered(suite)):
        return
    from seatrial.targets.tools.toolbox import canned_results

    @cache
    def is_slip(name: str) -> bool:
        near = difflib.get_close_matches(name.lower(), map(str.lower, offered), 1, NEARLY_THE_SAME)
        return bool(near) and name not in offered and "*" not in name

    def unknown(where: str, names: Collection[str]) -> Iterator[Problem]:
        for name in names:
            hint = did_you_mean(name, offered)
            yield Problem(where, f"no target has a tool {quoted(name)}.{hint}")

    for name, target in suite.targets.items():
        canned = set(target.canned_tools())
        yield from unknown(document.where("targets", name, "tool_results"), canned - offered)
    for index, evaluator in enumerate(suite.evaluators):
        slips = list(filter(is_slip, evaluator.named_tools))
        yield from unknown(document.where("evaluators", index), slips)
    shared = set(map(id, suite.evaluators))
    for case in cases:
        own = (e for e in assignment.of(case) if id(e) not in shared)
        slips = [name for e in own for name in e.named_tools if is_slip(name)]
        with suppress(CaseError):  # the target reports it
            slips += filter(is_slip, canned_results(case))
        yield from unknown(case.source, slips)


def _offered(suite: Suite) -> set[str]:
    """Empty unless every target's tools are known."""
    each = [target.tool_names() for target in suite.targets.values()]
    return set() if None in each else {name for names in each for name in names or ()}


def check_suite(
    suite: Suite, cases: Sequence[Case], assignment: Assignment, document: YamlFile, *, asks: bool
) -> Iterator[Problem]:
    """`asks` is false where stored answers are graded again, and no target is used."""
    components = (*(suite.targets.values() if asks else ()), *assignment.evaluators)
    tools = [tool for p in components for tool in p.components()]
    refuse_shared_names(files_loaded_here([*components, *tools]))
    yield from assignment.problems
    for change in overlooked(suite.imported_from, assignment.folder):
        yield Problem(
            document.where("imported_from"),
            f"{change}, and that would go untested. Import again with --force, or make the same "
            "change in this suite and remove the entry from imported_from.",
        )
    if cases:
        yield from _misplaced_assertions(cases)
        yield from _check_targets(suite, cases, document) if asks else ()
        yield from misspelt_tools(suite, cases, assignment, document) if asks else ()
        yield from _check_evaluators(suite, cases, assignment, document)
        yield from _check_gate(suite, cases, assignment, document)


def check_prerequisites(
    workspace: Workspace, targets: Mapping[str, Target], assignment: Assignment
) -> None:
    problems = []
    # Thousands of assertions may name one judge model, which is checked once.
    callers = {e.calls: e for e in assignment.evaluators if e.live}
    components: list[tuple[str, Component]] = [
        *((f"Target {quoted(name)}", target) for name, target in targets.items()),
        *((f"Evaluator {quoted(e.metric)}", e) for e in callers.values()),
    ]
    for label, component in components:
        try:
            component.check_prerequisites(workspace)
        except PrerequisiteFailed as error:
            problems.append(redact(f"{label}: {error}"))
            if isinstance(component, Evaluator) and component.name == DEFAULT_JUDGE:
                problems.append(WHY_A_DEFAULT_JUDGE)
    if problems:
        raise PrerequisiteFailed.listing(problems, "Nothing was run.")
    for name, target in targets.items():
        if target.warning:
            log.warning(f"Target {quoted(name)}: {target.warning}")


def missing_columns(columns: Iterable[str], cases: Sequence[Case], where: str) -> Iterator[Problem]:
    for column in columns:
        if not any(case.has(column) for case in cases):
            hint = did_you_mean(column, cases[0].names)
            yield Problem(where, f"the cases have no column {quoted(column)}.{hint}")


def _misplaced_assertions(cases: Sequence[Case]) -> Iterator[Problem]:
    """Under any other key they would be an unused column, and the case would pass unchecked."""
    for name in sorted(column_names(cases)):
        if not difflib.get_close_matches(column_key(name), _WORDS_FOR_CHECKS, 1, 0.8):
            continue
        for case in cases:
            specs = as_list(decoded(case.columns.get(name)))
            if any(isinstance(spec, dict) and "type" in spec for spec in specs):
                why = f'the checks under {quoted(name)} would not run. Did you mean "assertions"?'
                yield Problem(case.source, why)
                break


def _check_targets(suite: Suite, cases: Sequence[Case], document: YamlFile) -> Iterator[Problem]:
    for name, target in suite.targets.items():
        where = document.where("targets", name)
        yield from missing_columns(target.output_columns(), cases, where)
        yield from _unused_input(name, target, cases, where)
        found: dict[str, list[Case]] = {}
        for case in cases:
            if problem := target.problem_with(case):
                found.setdefault(problem, []).append(case)
        for problem, affected in found.items():
            others = f" and {len(affected) - 1:,} more" if len(affected) > 1 else ""
            yield Problem(where, f"for the case at {affected[0].source}{others}, {problem}")


def _unused_input(
    name: str, target: Target, cases: Sequence[Case], where: str
) -> Iterator[Problem]:
    """A target that asks every case the same thing is a broken side, which the other would beat."""
    prompt, system = target.templates()
    if not prompt or any("{{" in text or "{%" in text for text in (prompt, system or "")):
        return
    if meant := next((n for n in re.findall(r"\{(\w+)\}", prompt) if cases[0].has(n)), None):
        yield Problem(where, f"{{{meant}}} would be sent as it is. Did you mean {{{{ {meant} }}}}?")
    elif len(cases) > 1:
        warning = f"The prompt of {quoted(name)} has no {{{{ input }}}}: every case sends the same."
        log.warning(warning)


def _check_evaluators(
    suite: Suite, cases: Sequence[Case], assignment: Assignment, document: YamlFile
) -> Iterator[Problem]:
    names = [PASS]
    for index, evaluator in enumerate(suite.evaluators):
        where = document.where("evaluators", index)
        if evaluator.metric in names:
            yield Problem(where, f"the name {quoted(evaluator.metric)} is taken.")
        names.append(evaluator.metric)
        for other in suite.evaluators:
            part = evaluator.metric.removeprefix(f"{other.metric}.")
            if part != evaluator.metric and other.gives(part, cases):
                yield Problem(where, f"{quoted(evaluator.metric)} names a score of {other.metric}.")
        yield from missing_columns(evaluator.output_columns(), cases, where)
        if problem := evaluator.problem_with_targets(list(suite.targets)):
            yield Problem(where, problem)
        if skipped := assignment.skipped.get(evaluator.metric):
            hint = ", or reference_free: true" if evaluator.type == "judge" else ""
            yield Problem(
                where,
                f"{evaluator.metric} would skip {counted(len(skipped), 'case')} with no `expected` "
                f"and no assertions, the first at {skipped[0].source}. "
                f"Fill them in, or say when: expected{hint}.",
            )
        elif not any(map(evaluator.is_meant_for, cases)):
            columns = [n for c in evaluator.when or () for n in ([c] if isinstance(c, str) else c)]
            unknown = list(missing_columns(columns, cases, where))
            why = "`when` matches no case, so this would check nothing."
            yield from unknown or [Problem(where, why)]


def _check_gate(
    suite: Suite, cases: Sequence[Case], assignment: Assignment, document: YamlFile
) -> Iterator[Problem]:
    gate, where = suite.gate, partial(document.where, "gate")
    yield from missing_columns(gate.slices, cases, where("slices"))
    yield from missing_columns(filter(None, [gate.cluster]), cases, where("cluster"))
    for key in ("no_new_failures", "critical"):
        selection = getattr(gate, key)
        if key in gate.model_fields_set and selection and not selected(cases, selection):
            yield Problem(where(key), f"{key}: no case is tagged {quoted(selection)}.")
    for entry in gate.gated_slices:
        slices = gated_slices(cases, gate.replace(gated_slices=[entry]))
        if not (slices and all(slices.values())):
            yield Problem(where("gated_slices"), f"no case is in {quoted(entry)}.")
    for metric in gate.metrics:
        if problem := _unknown_metric(metric, cases, assignment):
            yield Problem(where("metrics"), problem)


def _unknown_metric(metric: str, cases: Sequence[Case], assignment: Assignment) -> str | None:
    by_name = {evaluator.metric: evaluator for evaluator in assignment.evaluators}
    if metric == PASS or metric in by_name:
        return None
    if (evaluator := by_name.get(name := evaluator_of(metric, by_name))) is None:
        return f"no evaluator is named {quoted(metric)}.{did_you_mean(metric, [PASS, *by_name])}"
    cases = list(filter(evaluator.is_meant_for, cases))
    if evaluator.gives(metric.removeprefix(f"{name}."), cases):
        return None
    known = {f"{name}.{part}" for case in cases for part in evaluator.part_names(case)}
    return f"{name} gives no metric {quoted(metric)}.{did_you_mean(metric, sorted(known))}"


def target_problems(
    workspace: Workspace, reference: str
) -> Iterator[tuple[str, Target, str | None]]:
    """Each target by the name of its run, and what stands in its way."""
    remember_environment()
    document, folder = read_suite(workspace, reference)
    suite = document.parse(Suite, document.data)
    collections = read_collections(workspace, folder, suite, document)
    bind_context = BindContext(workspace, folder, suite.judge, collections)
    for name, written in suite.targets.items():
        try:
            variants = written.bind(bind_context).variants(name)
        except (BadInput, PrerequisiteFailed, ValueError) as error:
            yield name, written, redact(str(error))
            continue
        for run_name, target in variants.items():
            try:
                target.check_prerequisites(workspace)
            except (BadInput, PrerequisiteFailed) as error:
                yield run_name, target, redact(str(error))
            else:
                yield run_name, target, None
