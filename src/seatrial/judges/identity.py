"""An evaluator's identity, as a qualification vouches for it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from seatrial.clients.component import BindContext
from seatrial.clients.llm.model import Model
from seatrial.core.case import Case
from seatrial.core.qualification import EvaluatorVersion
from seatrial.core.util.fingerprint import fingerprint
from seatrial.core.util.json import without
from seatrial.core.workspace import Workspace
from seatrial.evaluators.base import Evaluator
from seatrial.evaluators.registry import EVALUATORS
from seatrial.store.library import Saved, load_spec
from seatrial.suites.assignment import Assignment
from seatrial.suites.suite import default_judge


def version_of(evaluator: Evaluator, target: str = "") -> EvaluatorVersion:
    """Unlike a fingerprint, its version covers where grades come from, and not what it is given."""
    identity = without(evaluator.identity(), "when", "turn")
    endpoint = evaluator.endpoint if isinstance(evaluator, Model) else None
    return EvaluatorVersion(
        name=evaluator.metric,
        type=evaluator.type,
        version=fingerprint([identity, evaluator.column_read(target), endpoint]),
        is_model=isinstance(evaluator, Model),
        controls=evaluator.takes_controls,
    )


def versions_of(assignment: Assignment, target: str) -> tuple[EvaluatorVersion, ...]:
    """For a run's `judges`: the suite's evaluators, and the judges among cases' assertions."""
    own = [e for e in assignment.evaluators[len(assignment.shared) :] if isinstance(e, Model)]
    return tuple(dict.fromkeys(version_of(e, target) for e in (*assignment.shared, *own)))


def judges_with_cases(
    assignment: Assignment, cases: Sequence[Case]
) -> Iterator[tuple[Evaluator, list[Case]]]:
    """Each version of a model judge, and the cases that it grades."""
    versions = {id(e): version_of(e).version for e in assignment.evaluators if isinstance(e, Model)}
    judges: dict[str, Evaluator] = {}
    graded: defaultdict[str, dict[str, Case]] = defaultdict(dict)
    for case in cases if versions else ():
        for evaluator in assignment.of(case):
            if version := versions.get(id(evaluator)):
                judges.setdefault(version, evaluator)
                graded[version][case.row_key] = case
    return ((judge, list(graded[version].values())) for version, judge in judges.items())


@dataclass(frozen=True)
class SavedEvaluator:
    saved: Saved
    evaluator: Evaluator
    identity: EvaluatorVersion


def saved_evaluator(workspace: Workspace, reference: str) -> SavedEvaluator:
    saved = load_spec(workspace, "evaluators", reference)
    bind_context = BindContext(workspace, Path(saved.folder), default_judge())
    evaluator = EVALUATORS.parse(saved.spec | {"name": saved.name}).bind(bind_context)
    return SavedEvaluator(saved, evaluator, version_of(evaluator))
