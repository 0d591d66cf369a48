"""From a request to a suite that is ready to freeze. Nothing is stored or called here."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from seatrial.clients.component import BindContext, Component
from seatrial.clients.llm.model import Model, preload_http
from seatrial.clients.user_code.call import left_in_process
from seatrial.clients.user_code.runtime import Runtime
from seatrial.clients.user_code.workers import forget_workers
from seatrial.core.case import FILES, Case, Dataset
from seatrial.core.errors import BadInput, Problem, SeatrialError
from seatrial.core.run import Run, RunStatus
from seatrial.core.spec.base import Spec
from seatrial.core.spec.yaml import YamlFile
from seatrial.core.util.credentials import refuse_written_secrets
from seatrial.core.util.fingerprint import files_fingerprint
from seatrial.core.util.json import without
from seatrial.core.util.process import log
from seatrial.core.util.text import did_you_mean, quoted
from seatrial.core.workspace import Workspace
from seatrial.datasets.from_rows import Imported
from seatrial.datasets.revisions import cases_of
from seatrial.pipeline.baselines.git.commit import Commit, read_commit
from seatrial.pipeline.freeze.part import chosen_cases
from seatrial.pipeline.request import RunRequest
from seatrial.pipeline.trial import stored_suite
from seatrial.store.places import relocated
from seatrial.store.runs import find_runs
from seatrial.suites.assignment import Assignment, named
from seatrial.suites.collections import check_collections, read_collections
from seatrial.suites.gate import Gate
from seatrial.suites.read import read_suite
from seatrial.suites.reads import columns_read
from seatrial.suites.suite import Suite, default_judge
from seatrial.suites.validate import check_suite
from seatrial.targets.base import Target

P = TypeVar("P", bound=Component)
D = TypeVar("D", bound=Spec)


@dataclass(frozen=True)
class Loaded:
    suite: Suite
    bind_context: BindContext
    cases: Sequence[Case]
    saved: Dataset | None  # where the cases came from, if they are already a revision
    assignment: Assignment
    output_columns: tuple[str, ...]
    source: str  # where the suite can be read again
    regraded: dict[str, Run]  # by target: the runs whose answers are graded again
    left_out: int  # cases that those runs were never asked
    partial: bool = False
    commit: Commit | None = None  # of a git baseline, whose targets are among the suite's


def load(
    workspace: Workspace,
    request: RunRequest,
    *,
    quietly: bool = False,
    cases: Sequence[Case] | None = None,
) -> Loaded:
    """`quietly` is for a look ahead at a suite, and `cases` for one with these as its own."""
    forget_workers()
    regraded = _runs_to_regrade(workspace, request.regrade)
    first = next(iter(regraded.values()), None)
    reference = request.suite or (relocated(workspace, first.suite_source) if first else "")
    document, folder = read_suite(workspace, reference)
    written = document.parse(Suite, document.data)
    outputs = written.output_columns
    if first:
        stored = stored_suite(workspace, first)[0].targets
        written = written.replace(targets={name: stored[name] for name in regraded})
    collections = {} if first else read_collections(workspace, folder, written, document)
    bind_context = BindContext(workspace, folder, written.judge, collections)
    suite = _as_requested(_bound(written, bind_context, document, request, asks=not first), request)
    bind_context = replace(bind_context, default_judge=suite.judge)
    if any(target.models() for target in suite.targets.values()):
        preload_http()
    file = Path(reference).expanduser()
    source = str(file.resolve()) if file.is_file() else reference
    commit = read_commit(request, source, suite, bind_context, _ready)
    if commit:
        suite = suite.replace(targets=commit.targets | suite.targets)
        theirs = {f"{name}@{commit.ref}": each for name, each in commit.collections.items()}
        bind_context = replace(bind_context, collections=collections | theirs)
    refuse_written_secrets(without(suite.spec(), "targets" if first else ""), document.where)
    saved = None if cases else suite.cases.saved(workspace, outputs)
    if cases:
        suite.cases.check_outputs(cases[0], outputs)
    cases = saved.cases if saved else cases
    imported = Imported(cases) if cases else suite.cases.read(document, folder, outputs)
    for note in () if quietly else imported.notes:
        log.warning(note)
    cases = _still_answered(workspace, first, imported.cases) if first else imported.cases
    saved = saved if len(cases) == len(imported.cases) else None
    suite = suite.replace(evaluators=[e.fitted_to(imported.cases) for e in suite.evaluators])
    assignment = Assignment(suite, cases, bind_context)
    problems = [
        *imported.problems,
        *check_suite(suite, cases, assignment, document, asks=not first),
    ]
    problems += check_collections(written, suite, cases, assignment, bind_context, document)
    if (files := imported.files) and not (files.may_be_data and _reads_files(suite, cases)):
        problems = files.listed_problems() + problems
    elif files and not quietly:
        log.warning(f"The column {FILES} is passed on as text, with no file. {files.problems[0]}")
    if not (problems or cases):
        problems = [Problem(document.where("cases"), "there are no cases.")]
    if problems:
        raise BadInput.listing(problems, "Nothing was run.")
    left_out = len(imported.cases) - len(cases)
    partial = bool(request.part or (first and first.partial))
    if request.part:  # only now, as the suite's checks are about all of its cases
        cases, saved = chosen_cases(workspace, request, suite, cases), None
        assignment = Assignment(suite, cases, bind_context)
    if partial:  # with no verdict to reach, no gate may ask for further calls
        gate = Gate(metrics=suite.gate.metrics, critical=False, judge_controls=False)
        suite = suite.replace(gate=gate, settings=suite.settings.replace(early_stop=False))
    return Loaded(
        suite, bind_context, cases, saved, assignment, outputs, source, regraded, left_out, partial,
        commit,
    )  # fmt: skip


def preload_models(workspace: Workspace, request: RunRequest) -> None:
    """For before a wait. Beside other Python code, an import in a thread gains nothing."""
    with suppress(SeatrialError):  # `load` will name the mistake
        if request.suite and not request.models:
            document, _ = read_suite(workspace, request.suite)
            suite = document.parse(Suite, document.data)
            for part in (*suite.targets.values(), *suite.evaluators):
                for model in part.models():
                    model.preload()


def _reads_files(suite: Suite, cases: Sequence[Case]) -> bool:
    """Names that lead to no image or PDF are a mistake, unless the suite has a use for them."""
    parts = [*suite.targets.values(), *suite.evaluators]
    is_sent = any(isinstance(part, Model) or part.type in ("http", "agent") for part in parts)
    return not is_sent or any(FILES in (columns_read([part], cases) or ()) for part in parts)


def _ready(suite: Suite, context: BindContext, document: YamlFile, request: RunRequest) -> Suite:
    return _as_requested(_bound(suite, context, document, request, asks=True), request)


def _runs_to_regrade(workspace: Workspace, reference: str | None) -> dict[str, Run]:
    if reference is None:
        return {}
    runs = find_runs(workspace, reference)
    for run in runs:
        if run.status is not RunStatus.COMPLETE:
            raise BadInput(f"{run.id} did not finish. First run: seatrial resume {run.id}")
    return {run.target: run for run in runs}


def _still_answered(workspace: Workspace, run: Run, cases: Sequence[Case]) -> list[Case]:
    """Less the new ones. An edited case stays, as an error: it may be one that failed."""
    then = {case.row_key for case in cases_of(workspace, run)}
    return [case for case in cases if case.row_key in then]


def _bound(
    suite: Suite, bind_context: BindContext, document: YamlFile, request: RunRequest, *, asks: bool
) -> Suite:
    problems = []
    lone = None if bind_context.runtime.root else left_in_process(suite.targets, request.targets)

    def bind(component: P, *place: str | int) -> P:
        is_here = place == ("targets", lone)
        context = (
            replace(bind_context, runtime=Runtime(in_process=True)) if is_here else bind_context
        )
        try:
            return _with_dependencies(component, context.folder).bind(context)
        except (BadInput, ValueError) as error:
            problems.append(Problem(document.where(*place), str(error)))
            return component

    targets: dict[str, Target] = {}
    for name, target in suite.targets.items():
        targets |= bind(target, "targets", name).variants(name) if asks else {name: target}
    # The suite's own targets come first, so that a run of some of them has the same judge.
    judge = suite.judge or default_judge(targets.values())
    if judge is None and request.models and not problems:
        judge = default_judge(
            _as_requested(suite.replace(targets=targets), request).targets.values()
        )
    bind_context = replace(bind_context, default_judge=judge)
    evaluators = [bind(e, "evaluators", i) for i, e in enumerate(named(suite.evaluators))]
    if problems:
        raise BadInput.listing(problems, "Nothing was run.")
    return suite.replace(targets=targets, evaluators=evaluators, judge=judge)


def _with_dependencies(component: P, folder: Path) -> P:
    if not (isinstance(component, Target) and component.depends_on):
        return component
    paths = [str(folder / Path(pattern).expanduser()) for pattern in component.depends_on]
    for path in paths:
        files_fingerprint(path)  # refuses one that is not there
    return component.replace(depends_on=paths)


def _as_requested(suite: Suite, request: RunRequest) -> Suite:
    targets = suite.targets
    chosen: dict[str, Target] = {}
    for name in request.targets:
        variants = {key: each for key, each in targets.items() if key.startswith(f"{name}/")}
        if not (name in targets or variants):
            raise BadInput(f"The suite has no target {quoted(name)}.{did_you_mean(name, targets)}")
        chosen |= {name: targets[name]} if name in targets else variants
    targets = chosen or targets
    if request.models:
        target = next((target for target in targets.values() if target.takes_model), None)
        if target is None:
            raise BadInput(
                "--models needs a chat target, an http target that uses {{ model }}, "
                "or a python target with a `model` parameter."
            )
        if len(chosen) > 1:
            targets = {
                f"{name}/{model}" if model else name: each.with_model(model) if model else each
                for name, each in targets.items()
                for model in (request.models if each.takes_model else [""])
            }
        else:
            targets = {model: target.with_model(model) for model in request.models}
    gate, settings = _overridden(suite.gate, request), _overridden(suite.settings, request)
    return suite.replace(targets=targets, gate=gate, settings=settings)


def _overridden(section: D, request: RunRequest) -> D:
    given = {name: getattr(request, name, None) for name in type(section).model_fields}
    given.pop("accept", None)  # kept on the runs: a request may grant what a suite may not
    return section.replace(**{k: v for k, v in given.items() if v is not None and v is not False})
