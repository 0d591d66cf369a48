"""The suite as a commit has it. Its targets join the trial, each as its namesake's baseline."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from glob import escape
from os.path import normpath
from pathlib import Path
from typing import Any

from seatrial.clients.component import BindContext
from seatrial.clients.user_code.load import locate
from seatrial.clients.user_code.modules import sources_version
from seatrial.clients.user_code.runtime import Runtime
from seatrial.core.case import Case
from seatrial.core.errors import BadInput, PrerequisiteFailed
from seatrial.core.spec.yaml import YamlFile
from seatrial.core.util.files import matching
from seatrial.core.util.fingerprint import files_fingerprint
from seatrial.core.util.text import as_text, excerpt, quoted, some
from seatrial.evaluators.base import Evaluator
from seatrial.evaluators.registry import EVALUATORS
from seatrial.judges.qualification_file import read_qualifications
from seatrial.pipeline.baselines.git import repository
from seatrial.pipeline.baselines.git.environment import (
    interpreter_at,
    keeping_key,
    refuse_todays_code,
    run_by,
    shared_environment,
)
from seatrial.pipeline.baselines.git.ignored_files import shared_build
from seatrial.pipeline.request import RunRequest
from seatrial.suites.assignment import Assignment, named
from seatrial.suites.collections import read_collections
from seatrial.suites.read import read_suite
from seatrial.suites.suite import Suite
from seatrial.targets.base import Target

Bind = Callable[[Suite, BindContext, YamlFile, RunRequest], Suite]


@dataclass(frozen=True)
class Commit:
    ref: str
    id: str
    suite: Suite
    targets: dict[str, Target]  # those that run, as NAME@REF
    baseline_of: dict[str, str]  # by candidate
    shared: dict[str, str]  # by baseline: what should differ from its candidate's, and does not
    keys: dict[str, str | None]  # by baseline: under which its answers are kept
    collections: dict[str, Any]
    qualifications: dict[str, Any] | None
    cases: Sequence[Case] = ()
    assignment: Assignment | None = None
    problem: str = ""  # why its own cases and evaluators cannot be run


def read_commit(
    request: RunRequest, source: str, today: Suite, here: BindContext, bind: Bind
) -> Commit | None:
    """None unless the baseline is `git:REF`. `bind` readies a suite as the request asks."""
    workspace, ref, file = here.workspace, request.git_ref, Path(source)
    if ref is None:
        if request.baseline_python or request.fresh_baseline:
            raise BadInput("--baseline-python and --fresh-baseline need --baseline git:REF.")
        return None
    if request.regrade or not file.is_file():
        raise BadInput("A git baseline is for a new run of a suite file in the repository.")
    python = request.baseline_python and interpreter_at(request.baseline_python)
    root = repository.root_of(file.parent)
    commit = repository.merge_base(root, ref)
    tree = repository.check_out(workspace, root, commit)
    if not (own_file := tree / file.relative_to(root)).is_file():
        raise PrerequisiteFailed(
            f"{ref} ({commit[:7]}) has no {file.relative_to(root)}, so it has no target to "
            "compare with. Commit the suite there first."
        )

    def link(patterns: Iterable[str]) -> list[Path]:
        paths = (normpath(path) for each in patterns for path in matching(here.folder / each))
        return repository.link_ignored(root, tree, set(map(Path, paths)))

    def link_files(paths: list[Path]) -> None:
        link(escape(_moved(str(path), tree, root)) for path in paths)

    try:
        # A path that is written out in full would lead to today's file.
        document, folder = read_suite(workspace, str(own_file), lambda t: _moved(t, root, tree))
        written = document.parse(Suite, document.data)
        both = (*written.targets.values(), *today.targets.values())
        wanted = [pattern for target in both for pattern in target.depends_on]
        linked = link([_moved(pattern, tree, root) for pattern in wanted])
        link(filter(None, [written.cases.file]))
        collections = read_collections(workspace, folder, written, document)
        runtime = Runtime(root=str(tree), instead_of=str(root), python=python)
        there = BindContext(workspace, folder, written.judge, collections, runtime=runtime)
        chosen = request.replace(targets=request.targets if request.models else ())
        targets = {name: run_by(python, target) for name, target in written.targets.items()}
        suite = bind(written.replace(targets=targets, evaluators=()), there, document, chosen)
        qualifications = read_qualifications(folder, suite.qualifications)
    except (BadInput, PrerequisiteFailed) as error:
        hint = "A checkout has no file that git ignores, unless `depends_on` names it."
        why = str(error).replace(str(tree), ref)
        raise PrerequisiteFailed(f"{ref} ({commit[:7]}) cannot be run: {why}\n{hint}") from None
    namesakes = dict(_namesakes(today, suite, ref))
    baseline_of = {name: f"{own}@{ref}" for name, own in namesakes.items()}
    targets = {baseline_of[name]: suite.targets[own] for name, own in namesakes.items()}
    for target in targets.values():
        refuse_todays_code(root, tree, target)
    pairs = [(own, targets[own], today.targets[name]) for name, own in baseline_of.items()]
    builds = {own: shared_build(root, commit, linked, file, new) for own, _, new in pairs}
    shared = {own: why for own, why in builds.items() if why}
    shared |= shared_environment(root, tree, commit, pairs)
    version = [commit, sorted(files_fingerprint(str(path)) for path in linked)]
    keys = {
        baseline_of[n]: keeping_key([version, own], suite.targets[own])
        for n, own in namesakes.items()
    }
    found = Commit(
        ref, commit, suite, targets, baseline_of, shared, keys, collections, qualifications
    )
    there = replace(there, default_judge=suite.judge)
    try:
        outputs = written.output_columns
        saved = suite.cases.saved(workspace, outputs)
        cases = saved.cases if saved else _own_cases(suite, document, folder, outputs, link_files)
        found = replace(found, cases=cases)
        evaluators = [_here(e, there, here) for e in named(written.evaluators)]
        for spec in {as_text(spec): spec for case in cases for spec in case.assertions}.values():
            if _here(own := EVALUATORS.parse(spec), there, here) != _here(own, there, here, True):
                raise BadInput(f"the file behind a {own.type} assertion changed")
        suite = suite.replace(evaluators=evaluators)
        assignment = Assignment(suite, cases, replace(here, default_judge=suite.judge))
        if assignment.problems or not cases:
            raise BadInput(str(next(iter(assignment.problems), "it has no cases")))
    except (BadInput, PrerequisiteFailed, ValueError) as error:
        return replace(found, problem=excerpt(str(error).replace(str(tree), ref), 300))
    return replace(found, suite=suite, assignment=assignment)


def _own_cases(
    suite: Suite,
    document: YamlFile,
    folder: Path,
    outputs: Sequence[str],
    link: Callable[[list[Path]], None],
) -> Sequence[Case]:
    read = suite.cases.read(document, folder, outputs)
    if read.files and read.files.missing:  # git may ignore them, as it may the file of cases
        link(read.files.missing)
        read = suite.cases.read(document, folder, outputs)
    if read.files and read.files.problems and not read.files.may_be_data:
        raise BadInput(str(read.files.problems[0]))
    return read.cases


def _moved(text: str, old: Path, new: Path) -> str:
    is_inside = text.startswith(f"{old}/") and not (old in new.parents and f"{new}/" in text)
    return f"{new}{text.removeprefix(str(old))}" if is_inside else text


def _namesakes(today: Suite, suite: Suite, ref: str) -> Iterator[tuple[str, str]]:
    """As in a baseline file, a lone target serves every candidate."""
    for name in today.targets:
        own = next(iter(suite.targets)) if len(suite.targets) == 1 else name
        if own not in suite.targets:
            raise PrerequisiteFailed(
                f"{ref} has no target {quoted(name)}. It has {some([*suite.targets])}. "
                "Choose among those with --targets."
            )
        if suite.targets[own].output_columns():
            raise BadInput(
                f"The answers of {quoted(own)} are recorded, so {ref} cannot be asked today's "
                "cases. Compare with a file from: seatrial baseline export"
            )
        if f"{own}@{ref}" in today.targets:
            raise BadInput(f"The name {quoted(f'{own}@{ref}')} is the baseline's. Rename yours.")
        yield name, own


def _here(
    evaluator: Evaluator, there: BindContext, here: BindContext, with_todays_files: bool = False
) -> Evaluator:
    """Evaluators run in this process, which holds one version of the user's code: today's."""
    context = replace(here, default_judge=there.default_judge)
    if not evaluator.code:
        return evaluator.bind(context if with_todays_files else there)
    located = (locate(evaluator.code, each.folder, each.runtime.root) for each in (there, here))
    old, new = (reference.rpartition(":")[0] for reference in located)
    if old != new and (
        not old.endswith(".py") or sources_version(Path(old)) != sources_version(Path(new))
    ):
        raise BadInput(f"the evaluator {quoted(evaluator.metric)} changed")
    return evaluator.bind(context)
