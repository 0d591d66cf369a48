"""A monitor with its evaluator loaded."""

from dataclasses import dataclass
from pathlib import Path

from seatrial.clients.parts import Scope
from seatrial.core.fingerprint import fingerprint
from seatrial.core.monitor import Monitor, MonitorSpec
from seatrial.core.settings import Settings
from seatrial.core.text import quoted
from seatrial.core.trust import Grader, Standing, State
from seatrial.core.workspace import Workspace
from seatrial.evaluators.base import Evaluator
from seatrial.evaluators.registry import EVALUATORS
from seatrial.pipeline.graders import grader_of, saved_evaluator
from seatrial.pipeline.standing import Register
from seatrial.pipeline.suite import default_judge


@dataclass(frozen=True)
class Watch:
    monitor: Monitor
    spec: MonitorSpec
    evaluator: Evaluator
    grader: Grader
    standing: Standing | None  # if the evaluator is a judge

    @property
    def detector(self) -> str:
        """Evidence does not carry over to another evaluator, threshold or population."""
        watched = [self.spec.source, self.spec.where]
        return fingerprint([self.grader.version, self.monitor.threshold, watched])

    @property
    def settings(self) -> Settings:
        return Settings.model_validate(self.spec.budget.spec())

    @property
    def obstacle(self) -> str | None:
        if self.standing is None or self.standing.state is State.QUALIFIED:
            return None
        return (
            f"A monitor needs a current, active qualification, and that of "
            f"{quoted(self.grader.name)} is {self.standing.state}: {self.standing.reason}."
        )


def load_watch(workspace: Workspace, monitor: Monitor) -> Watch:
    spec = MonitorSpec.model_validate(monitor.spec)
    if isinstance(spec.evaluator, str):
        evaluator = saved_evaluator(workspace, spec.evaluator).evaluator
    else:
        scope = Scope(workspace, Path(monitor.folder), default_judge())
        evaluator = EVALUATORS.parse(spec.evaluator).bind(scope)
    register, grader = Register(workspace), grader_of(evaluator)
    standing = register.standing(grader) if register.is_judge(grader) else None
    return Watch(monitor, spec, evaluator, grader, standing)
