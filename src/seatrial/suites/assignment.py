"""Which evaluators grade which case."""

from collections.abc import Iterable, Iterator, Sequence
from operator import is_
from typing import Any

from pydantic import ValidationError
from pydantic_core import PydanticCustomError

from seatrial.clients.component import BindContext
from seatrial.core.case import Case
from seatrial.core.errors import BadInput, NoJudge, Problem
from seatrial.core.run import Run
from seatrial.core.scenario import missing_turn
from seatrial.core.util.fingerprint import fingerprint
from seatrial.core.util.json import without
from seatrial.core.util.text import quoted, to_json
from seatrial.evaluators.base import Evaluator
from seatrial.evaluators.registry import EVALUATORS, assertion_mistakes
from seatrial.suites.suite import Suite

DEFAULT_JUDGE = "default-judge"
_WANTS_TEXT = {"equals", "contains", "contains_any", "contains_all", "regex", "number"}
REVISION = " revision"  # after a type of assertion, in `assertion_versions`
_UNCHECKED = "nothing checks this case. Add an evaluator to the suite, or assertions to the case."
WHY_A_DEFAULT_JUDGE = (
    "A judge grades each case whose `expected` no evaluator reads. To do without it, "
    "add an evaluator that does, such as {type: contains}, or rename that column."
)


def named(evaluators: Sequence[Evaluator]) -> list[Evaluator]:
    """Unnamed evaluators are named by type: contains, contains-2 and so on."""
    names = _numbered(evaluator.type for evaluator in evaluators)
    return [
        e if e.name else e.replace(name=name) for e, name in zip(evaluators, names, strict=True)
    ]


def _numbered(kinds: Iterable[str]) -> Iterator[str]:
    seen: dict[str, int] = {}
    for kind in kinds:
        seen[kind] = seen.get(kind, 0) + 1
        yield kind if seen[kind] == 1 else f"{kind}-{seen[kind]}"


def graded_turns(assertions: Sequence[dict[str, Any]]) -> dict[str, int | str]:
    """By name, for those that grade one turn."""
    names = _numbered(f"case.{spec.get('type')}" for spec in assertions)
    specs = ({"name": name} | spec for spec, name in zip(assertions, names, strict=True))
    return {spec["name"]: spec["turn"] for spec in specs if spec.get("turn")}


def version_at(evaluator: Evaluator, revision: int) -> str:
    """With `when` as it was before its rule was revised, and without the files that it names."""
    revised = {"revision": revision} if revision > 1 else {}
    revised |= {"when": evaluator.spec()["when"]} if evaluator.when else {}
    return fingerprint(without(evaluator.identity(), "revision", "data") | revised)


def _is_or_succeeds(
    evaluator: Evaluator, version: str | None, *, may_read_files: bool = False
) -> bool:
    """A frozen spec cannot change, so only code and files can be the user's doing."""
    if version == evaluator.fingerprint or version is None or evaluator.is_plug_in:
        return version == evaluator.fingerprint
    if not (evaluator.code or (may_read_files and not evaluator.live)):
        return True
    return any(version_at(evaluator, each + 1) == version for each in range(evaluator.revision))


class Assignment:
    """Holds each case's evaluators, and whatever is wrong with them."""

    def __init__(self, suite: Suite, cases: Sequence[Case], bind_context: BindContext) -> None:
        self._bind_context, self.folder = bind_context, bind_context.folder
        self._assertions: dict[tuple[str, bytes], Evaluator] = {}
        self._default_judge: Evaluator | None = None
        self._judges_by_default = any(t.judged_by_default for t in suite.targets.values())
        self._of_suite = suite.evaluators
        self.problems: list[Problem] = []
        self.skipped: dict[str, list[Case]] = {}  # by evaluator: cases it would silently miss
        self.unread_references = 0
        self.assertion_versions: dict[str, str] = {}
        self._versioned: dict[str, Evaluator] = {}
        self._misfits: dict[str, list[Case]] = {}
        chosen = ((case.row_key, self._choose(case)) for case in cases)
        self._unusual = {key: each for key, each in chosen if each is not self._of_suite}
        for problem, affected in self._misfits.items():
            if len(affected) == len(cases) > 1:
                self.problems.append(Problem("", f"On every case, {problem}"))
            else:
                self.problems += [Problem(case.source, problem) for case in affected]

    @property
    def shared(self) -> tuple[Evaluator, ...]:
        """The evaluators that are not one case's own."""
        return (*self._of_suite, *filter(None, [self._default_judge]))

    @property
    def evaluators(self) -> tuple[Evaluator, ...]:
        return (*self.shared, *self._assertions.values())

    @property
    def text_checks(self) -> tuple[str, ...]:
        return tuple(sorted({e.metric for e in self.evaluators if e.reads_answer}))

    @property
    def reference_checks(self) -> tuple[str, ...]:
        """Those that an answer passes only by saying what its own case wants said."""
        own = [e for e in self._assertions.values() if e.type in _WANTS_TEXT]
        shared = [e for e in self.evaluators if e.reads_expected and e.reads_answer]
        return tuple(sorted({e.metric for e in (*own, *shared)}))

    def of(self, case: Case) -> tuple[Evaluator, ...]:
        return self._unusual.get(case.row_key, self._of_suite)

    @property
    def first_assertion_versions(self) -> dict[str, str]:
        """As they were before any built-in check was revised."""
        return {key: version_at(own, 1) for key, own in self._versioned.items()}

    def edited_since(self, run: Run) -> list[str]:
        """What the user has changed, of that which graded the run. An upgrade is not an edit."""
        edited = [
            f"the evaluator {quoted(evaluator.metric)}"
            for evaluator in self.shared
            if not _is_or_succeeds(evaluator, run.graders.get(evaluator.metric))
        ]
        for key, own in self._versioned.items():
            version = run.assertion_graders.get(key, own.fingerprint)
            if not _is_or_succeeds(own, version, may_read_files=True):
                return [*edited, "an assertion's code"]
        return edited

    def _choose(self, case: Case) -> tuple[Evaluator, ...]:
        known_problems = len(self.problems)
        chosen, skipping = [], False
        for evaluator in self._of_suite:
            if not evaluator.is_meant_for(case):
                continue
            if case.expected is not None or not evaluator.reads_expected:
                chosen.append(evaluator)
            elif not case.assertions:
                self.skipped.setdefault(evaluator.metric, []).append(case)
                skipping = True
        if case.assertions:
            chosen += self._own(case)
        if case.expected is not None and not any(e.may_read_expected for e in chosen):
            if self._judges_by_default:
                chosen.append(self._judge())
            else:
                self.unread_references += 1
        for evaluator in chosen:
            if problem := evaluator.problem_with(case) or missing_turn(case, evaluator.turn):
                self._misfits.setdefault(f"{evaluator.metric}: {problem}", []).append(case)
        if not chosen and not skipping and len(self.problems) == known_problems:
            self.problems.append(Problem(case.source, _UNCHECKED))
        # Most cases have the suite's evaluators and no others, and then share its tuple.
        is_usual = len(chosen) == len(self._of_suite) and all(map(is_, chosen, self._of_suite))
        return self._of_suite if is_usual else tuple(chosen)

    def _own(self, case: Case) -> list[Evaluator]:
        own = []
        names = _numbered(f"case.{spec.get('type')}" for spec in case.assertions)
        for spec, name in zip(case.assertions, names, strict=True):
            try:
                evaluator = self._assertion(spec, name)
            except (ValidationError, PydanticCustomError, BadInput) as error:
                self.problems += [Problem(case.source, why) for why in assertion_mistakes(error)]
            else:
                own.append(evaluator)
                if problem := self._misfit(evaluator, case, own):
                    self.problems.append(Problem(case.source, problem))
        return own

    def _misfit(self, assertion: Evaluator, case: Case, own: list[Evaluator]) -> str | None:
        if assertion.when is not None:
            return "`when` is for the suite's evaluators; an assertion always applies to its case."
        if case.expected is None and assertion.reads_expected:
            hint = " Or set reference_free: true." if assertion.type == "judge" else ""
            return f"the {assertion.type} assertion needs an `expected` value.{hint}"
        if [e.metric for e in (*self._of_suite, *own)].count(assertion.metric) > 1:
            return f"the name {quoted(assertion.metric)} is used twice."
        return None

    def _assertion(self, spec: dict[str, Any], name: str) -> Evaluator:
        key = (name, to_json(spec))
        if key not in self._assertions:
            written = EVALUATORS.parse({"name": name, **spec})
            bound = self._assertions[key] = written.bind(self._bind_context)
            # The spec alone does not fix the grades of these.
            if bound.live or bound.is_plug_in or bound is not written:
                self._versioned[label := f"{bound.type} {fingerprint(spec)}"] = bound
                self.assertion_versions[label] = bound.fingerprint
            if bound.revision > 1:
                self.assertion_versions[bound.type + REVISION] = str(bound.revision)
        return self._assertions[key]

    def _judge(self) -> Evaluator:
        if self._default_judge is None:
            judge = EVALUATORS.parse({"type": "judge", "name": DEFAULT_JUDGE})
            try:
                self._default_judge = judge.bind(self._bind_context)
            except NoJudge as error:
                raise NoJudge(f"{error}\n{WHY_A_DEFAULT_JUDGE}\nNothing was run.") from None
        return self._default_judge
