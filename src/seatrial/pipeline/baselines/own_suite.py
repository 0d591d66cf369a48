"""Holding a candidate to its baseline's own suite, which another branch wrote.

`compare/objections/suites.py` has the conditions that read what is made here.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace
from pydantic import ValidationError

from seatrial.clients.calls import Caller
from seatrial.clients.component import BindContext, refuse_unpriced
from seatrial.clients.llm.model import Model
from seatrial.core.case import Case, column_key
from seatrial.core.errors import BadInput, PrerequisiteFailed
from seatrial.core.run import BaselineSuite, Run, RunStatus
from seatrial.core.util.text import as_text, counted, excerpt, some
from seatrial.core.workspace import Workspace
from seatrial.datasets.revisions import cases_of
from seatrial.pipeline.baselines.git.repository import check_out, root_of
from seatrial.pipeline.baselines.regrade import origin
from seatrial.pipeline.baselines.regrader import Regrader
from seatrial.pipeline.compare.compatibility import changed_cases, graders_differ
from seatrial.pipeline.target_files import edited_in, files_read, folder_of
from seatrial.pipeline.trial import Trial, stored_gate, stored_suite
from seatrial.store.places import moved
from seatrial.store.runs import find_run, list_runs, load_suite_definition
from seatrial.suites.assignment import Assignment
from seatrial.suites.gate import Gate
from seatrial.suites.suite import Suite
from seatrial.suites.validate import check_prerequisites

SUITE_CHANGED = "suite_changed"


def as_committed(run: Run) -> Run:
    """A commit's run has today's cases. This describes it on its own, and holds no results."""
    return msgspec.convert(msgspec.to_builtins(run) | run.git.suite, Run) if run.git else run


def gate_of(workspace: Workspace, stored: Run, margin: float | None) -> dict[str, Any]:
    """A `margin` on the command line is the workflow's, so it holds for both gates."""
    gate = stored_gate(workspace, as_committed(stored))
    return (gate.replace(margin=margin) if margin else gate).spec()


def no_looser(gate: Gate, others: Sequence[dict[str, Any]]) -> Gate:
    """Less what a branch may not grant itself, which no second gate would catch."""
    for other in map(Gate.model_validate, others):
        accept = tuple(name for name in gate.accept if name in other.accept)
        if accept != gate.accept:
            gate = gate.replace(accept=accept)
        if other.judge_controls and not gate.judge_controls:
            gate = gate.replace(judge_controls=True)
        if gate.select and not other.select:  # or any one candidate would ship for them all
            gate = gate.replace(select=None)
    return gate


def is_same_suite(workspace: Workspace, stored: Run, run: Run) -> bool:
    """Whether the run has all the baseline's cases, column for column, and its evaluators."""
    if stored.git and stored.git.problem:
        return False
    if graders_differ(stored, replace(run, judge_models=())):
        return False
    if stored.dataset_fingerprint == run.dataset_fingerprint:
        return True
    outputs = set(map(column_key, (*stored.output_columns, *run.output_columns)))

    def content(case: Case) -> tuple[Any, ...]:
        columns = {column_key(n): as_text(v) for n, v in case.columns.items()}
        named = {n: text for n, text in columns.items() if n not in outputs}
        return as_text(case.input), as_text(case.expected), case.assertions, case.synthetic, named

    now = {case.row_key: content(case) for case in cases_of(workspace, run)}
    return all(now.get(case.row_key) == content(case) for case in cases_of(workspace, stored))


def with_baseline_suite(caller: Caller, trial: Trial, run: Run, runs: Sequence[Run]) -> Run:
    """For one of the trial's runs, once they have all their answers and their totals."""
    workspace = trial.workspace
    if run.baseline_gate is None or run.baseline_id is None:
        return run
    beside = (replace(r, status=RunStatus.COMPLETE) for r in runs if r.id == run.baseline_id)
    answers = next(beside, None) or origin(workspace, find_run(workspace, run.baseline_id))
    stored = as_committed(answers)
    edited = _edited_data(caller, stored, run)
    if not edited and is_same_suite(workspace, stored, run):
        pair = run.baseline_id, run.id
        return replace(run, baseline_suite=BaselineSuite(unchanged=pair, whole=pair))
    done = replace(run, status=RunStatus.COMPLETE)
    unchanged = _unchanged(Regrader(caller, done, trial.assignment), stored, answers)
    try:
        if edited:
            raise BadInput(f"{some(edited)} changed, which an evaluator reads")
        found = BaselineSuite(
            unchanged=unchanged, whole=_whole(caller, trial, stored, answers, done)
        )
    except (BadInput, PrerequisiteFailed, ValidationError, OSError) as error:
        if caller.stopped:
            raise
        found = BaselineSuite(unchanged=unchanged, problem=excerpt(str(error), 300))
    return replace(run, baseline_suite=found)


def _edited_data(caller: Caller, stored: Run, run: Run) -> list[str]:
    """The data files that this suite's evaluators opened, and that the baseline's had otherwise."""
    folder, read = folder_of(caller.workspace, run), stored.graders_read
    if stored.git and (read := files_read(caller.ledger, run)["graders_read"]):
        root = root_of(folder)
        folder = check_out(caller.workspace, root, stored.commit or "") / folder.relative_to(root)
    return [n for n in edited_in(folder, read) if (folder / n).is_file() and not n.endswith(".py")]


def _unchanged(regrader: Regrader, stored: Run, answers: Run) -> tuple[str, str] | None:
    """The shared cases keep the baseline's tags, slices and clusters, which its gate names."""
    workspace, run = regrader.workspace, regrader.like
    changes = changed_cases(workspace, stored, run)
    changed = {*changes.unanswered, *changes.graded}
    now = {case.row_key: case for case in cases_of(workspace, run)}
    outputs = set(map(column_key, (*stored.output_columns, *run.output_columns)))

    def labelled(old: Case) -> Case:
        new, own = now[old.row_key], set(map(column_key, old.columns)) - outputs
        columns = {n: v for n, v in new.columns.items() if column_key(n) not in own}
        columns |= {n: v for n, v in old.columns.items() if column_key(n) in own}
        return replace(new, columns=columns, synthetic=old.synthetic)

    cases = [labelled(case) for case in cases_of(workspace, stored) if case.row_key not in changed]
    return (regrader.run(answers, cases).id, regrader.run(run, cases).id) if cases else None


def _whole(caller: Caller, trial: Trial, stored: Run, answers: Run, run: Run) -> tuple[str, str]:
    """The candidate is asked the cases that its branch removed or reworded."""
    workspace = trial.workspace
    if SUITE_CHANGED in run.accepted:
        raise BadInput("they differ from this suite's, and were left out")
    if stored.git and stored.git.problem:
        raise BadInput(stored.git.problem)
    cases, assignment = cases_of(workspace, stored), _own_evaluators(trial, stored)

    def on_its_cases(side: Run, like: Run) -> Run:
        answered = {case.row_key for case in cases_of(workspace, side)}
        answered -= changed_cases(workspace, side, stored).unanswered
        ask = {case.row_key for case in cases} - answered
        if ask and (side.regraded or not side.live or side.trial_id != trial.id):
            changed = counted(len(ask), "case")
            raise BadInput(f"{side.target} cannot be asked the {changed} that changed")
        target = trial.suite.targets[side.target] if ask else None
        return Regrader(caller, like, assignment).run(side, cases, target, ask)

    like = replace(stored, judge_models=run.judge_models if stored.judges == run.judges else ())
    candidate = on_its_cases(run, like)
    for kept in list_runs(workspace, id=answers.git.kept) if answers.git else ():
        is_whole = kept.status is RunStatus.COMPLETE and not kept.errors
        if is_whole and kept.dataset_fingerprint == stored.dataset_fingerprint:
            answers = kept
            break
    baseline = on_its_cases(answers, replace(stored, judge_models=candidate.judge_models))
    return baseline.id, candidate.id


def _own_evaluators(trial: Trial, stored: Run) -> Assignment:
    """With this project's files, and only the providers that this suite names."""
    workspace = trial.workspace
    definition = load_suite_definition(workspace, stored.suite_fingerprint)
    here = stored_suite(workspace, trial.runs[0])[1].folder
    definition = moved(definition, (Path(definition.pop("folder")), here))
    suite = Suite.model_validate(definition)
    present = {evaluator.fingerprint: evaluator for evaluator in trial.assignment.shared}

    def as_here(evaluator: Any) -> Any:
        twin = present.get(stored.graders.get(evaluator.metric, ""))
        if twin is None or twin.output_columns():
            return evaluator
        return twin.replace(name=evaluator.metric)

    suite = suite.replace(evaluators=list(map(as_here, suite.evaluators)))
    ours, theirs = trial.suite.judge, suite.judge
    judge = ours if ours and theirs and ours.model == theirs.model else theirs
    context = BindContext(workspace, here, judge)
    assignment = Assignment(suite, cases_of(workspace, stored), context)
    if assignment.problems:
        raise BadInput.listing(assignment.problems[:1])
    if edited := assignment.edited_since(stored):
        raise BadInput(f"{' and '.join(edited)} changed")
    components = (*trial.suite.targets.values(), *trial.assignment.evaluators)
    named = [*filter(None, [ours]), *(m for c in components for m in c.models())]
    allowed = set(map(_provider, named))
    for model in (model for evaluator in assignment.evaluators for model in evaluator.models()):
        if _provider(model) not in allowed:
            raise BadInput(f"their judge, {model.model}, is at a provider that this suite lacks")
    check_prerequisites(workspace, {}, assignment)
    refuse_unpriced(trial.suite.settings, assignment.evaluators)
    return assignment


def _provider(model: Model) -> Any:
    """Where its requests go, and with which key."""
    return as_text([model.connection, None if model.endpoint else model.provider])
