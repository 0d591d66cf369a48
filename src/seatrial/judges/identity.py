"""An evaluator's identity, as a qualification vouches for it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from seatrial.clients.component import Scope
from seatrial.clients.llm.model import Model
from seatrial.core.case import Case
from seatrial.core.qualification import Grader
from seatrial.core.util.fingerprint import fingerprint
from seatrial.core.util.json import without
from seatrial.core.workspace import Workspace
from seatrial.evaluators.base import Evaluator
from seatrial.evaluators.registry import EVALUATORS
from seatrial.store.library import Saved, load_spec
from seatrial.suites.assignment import Grading
from seatrial.suites.suite import default_judge


def grader_of(evaluator: Evaluator, target: str = "") -> Grader:
    """Unlike a fingerprint, its version covers where grades come from, and not what it is given."""
    identity = without(evaluator.identity(), "when", "turn")
    endpoint = evaluator.endpoint if isinstance(evaluator, Model) else None
    return Grader(
        name=evaluator.criterion,
        type=evaluator.type,
        version=fingerprint([identity, evaluator.column_read(target), endpoint]),
        is_model=isinstance(evaluator, Model),
        controls=evaluator.takes_controls,
    )


def graders_of(grading: Grading, target: str) -> tuple[Grader, ...]:
    """For a run's `judges`: the suite's evaluators, and the judges among cases' assertions."""
    own = [e for e in grading.evaluators[len(grading.shared) :] if isinstance(e, Model)]
    return tuple(dict.fromkeys(grader_of(e, target) for e in (*grading.shared, *own)))


def judges_with_cases(
    grading: Grading, cases: Sequence[Case]
) -> Iterator[tuple[Evaluator, list[Case]]]:
    """Each version of a model judge, and the cases that it grades."""
    versions = {id(e): grader_of(e).version for e in grading.evaluators if isinstance(e, Model)}
    judges: dict[str, Evaluator] = {}
    graded: defaultdict[str, dict[str, Case]] = defaultdict(dict)
    for case in cases if versions else ():
        for evaluator in grading.of(case):
            if version := versions.get(id(evaluator)):
                judges.setdefault(version, evaluator)
                graded[version][case.row_key] = case
    return ((judge, list(graded[version].values())) for version, judge in judges.items())


@dataclass(frozen=True)
class SavedEvaluator:
    saved: Saved
    evaluator: Evaluator
    grader: Grader


def saved_evaluator(workspace: Workspace, reference: str) -> SavedEvaluator:
    saved = load_spec(workspace, "evaluators", reference)
    scope = Scope(workspace, Path(saved.folder), default_judge())
    evaluator = EVALUATORS.parse(saved.spec | {"name": saved.name}).bind(scope)
    return SavedEvaluator(saved, evaluator, grader_of(evaluator))
