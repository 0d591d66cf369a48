"""Where a judge stands: qualified, pending, stale, failed or absent."""

from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from functools import cached_property, partial

from msgspec.structs import replace

from seatrial.core.errors import BadInput
from seatrial.core.qualification import Controls, ControlStatus, Finding, Grader, Standing, State
from seatrial.core.util.text import counted, some
from seatrial.core.workspace import Workspace
from seatrial.judges.tables import ACTIVATIONS, CALIBRATIONS, CONTROLS, Activation, Calibration
from seatrial.judges.text import accuracy, controls_sentence

VALID_DAYS = 90


class Register:
    """All that the workspace knows of its judges, each table read once and only if needed."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace

    @cached_property
    def calibrations(self) -> list[Calibration]:
        return CALIBRATIONS.load(self.workspace)

    @cached_property
    def activations(self) -> list[Activation]:
        return ACTIVATIONS.load(self.workspace)

    @cached_property
    def controls(self) -> list[Controls]:
        return CONTROLS.load(self.workspace)

    def is_judge(self, grader: Grader) -> bool:
        """A model is, and so is any other evaluator once it has been calibrated."""
        return grader.is_model or any(
            c.version == grader.version or (c.evaluator, c.type) == (grader.name, grader.type)
            for c in self.calibrations
        )

    def standing(self, grader: Grader, models: Collection[str] = (), suite: str = "") -> Standing:
        """`models` are those that have replied for it; `suite` is whose controls to look at."""
        standing = self._by_labels(grader, models)
        is_settled = standing.state in {State.QUALIFIED, State.FAILED}
        if is_settled or not grader.controls or not (controls := self._controls(grader, suite)):
            return standing
        if controls.status is ControlStatus.FAILED:
            reason = controls_sentence(controls)
            return replace(
                standing, state=State.FAILED, reason=reason, calibration=None, controls=controls
            )
        reason = f"{standing.reason}; {controls_sentence(controls)}"
        return replace(standing, reason=reason, controls=controls)

    def deciding(self, grader: Grader) -> Calibration | None:
        """The latest calibration that settled anything: a smaller set does not undo a failure."""
        own = [c for c in self.calibrations if c.version == grader.version]
        settled = [c for c in own if c.status is not Finding.NEED_MORE_LABELS]
        return next(reversed(settled or own), None)

    def _by_labels(self, grader: Grader, models: Collection[str]) -> Standing:
        stands = partial(Standing, judge=grader.name, version=grader.version)
        if (latest := self.deciding(grader)) is None:
            if self._was_qualified(grader):
                reason = "its rubric, model or settings have changed since it was qualified"
                return stands(state=State.STALE, reason=reason)
            return stands(state=State.ABSENT, reason="it has not been calibrated against labels")
        if latest.status is Finding.FAILED:
            reason = f"it failed its calibration ({accuracy(latest)})"
            return stands(state=State.FAILED, reason=reason, calibration=latest.id)
        if latest.status is Finding.NEED_MORE_LABELS:
            lacks = "more labels" if latest.independent else "independent labels"
            reason = f"its calibration needs {lacks} ({accuracy(latest)})"
            return stands(state=State.PENDING, reason=reason, calibration=latest.id)
        if (activation := self._activation(grader)) is None:
            reason = f"it passed its calibration but is not active ({accuracy(latest)})"
            return stands(state=State.PENDING, reason=reason, calibration=latest.id)
        relied_on = next(c for c in self.calibrations if c.id == activation.calibration)
        active = stands(
            state=State.QUALIFIED,
            reason=f"{accuracy(relied_on)}; activated by {activation.by} "
            f"on {activation.created_at:%Y-%m-%d}",
            calibration=relied_on.id,
            activated_by=activation.by,
            activated_at=activation.created_at,
            expires_at=activation.expires_at,
            models=relied_on.models,
        )
        if activation.expires_at and activation.expires_at <= datetime.now(UTC):
            reason = f"its qualification expired on {activation.expires_at:%Y-%m-%d}"
            return replace(active, state=State.STALE, reason=reason)
        if strangers := sorted(set(models) - set(relied_on.models)):
            reason = f"it was qualified as {some(relied_on.models)}, not as {some(strangers)}"
            return replace(active, state=State.STALE, reason=reason)
        youden = (relied_on.sensitivity or 0.0) + (relied_on.specificity or 0.0) - 1
        return replace(active, margin_factor=youden)

    def _activation(self, grader: Grader) -> Activation | None:
        """The one in force. A later failure ends it, as a deactivation does."""
        own = [a for a in self.activations if a.version == grader.version]
        if not own or own[-1].expires_at is None:
            return None
        later = (c for c in self.calibrations if c.created_at > own[-1].created_at)
        has_failed = any(c.version == grader.version and c.status is Finding.FAILED for c in later)
        return None if has_failed else own[-1]

    def _was_qualified(self, grader: Grader) -> bool:
        return any(
            (c.evaluator, c.status) == (grader.name, Finding.QUALIFIED) for c in self.calibrations
        )

    def _controls(self, grader: Grader, suite: str) -> Controls | None:
        """One suite's odd references do not condemn a judge in another; a pass counts in all."""
        own = [c for c in self.controls if c.version == grader.version]
        here = [c for c in own if suite in {c.suite, ""}]
        return next(reversed(here or [c for c in own if c.status is ControlStatus.PASSED]), None)


def activate(workspace: Workspace, grader: Grader, by: str, days: int = VALID_DAYS) -> Standing:
    register = Register(workspace)
    calibration = register.deciding(grader)
    if calibration is None or calibration.status is not Finding.QUALIFIED:
        raise BadInput(
            f"{grader.name} cannot be activated: {register.standing(grader).reason}. "
            f"Run: seatrial judges calibrate {grader.name} --reference DATASET --label COLUMN"
        )
    expires_at = calibration.created_at + timedelta(days=days)
    if expires_at <= datetime.now(UTC):
        raise BadInput(
            f"The calibration of {grader.name} is more than {counted(days, 'day')} old. "
            "Calibrate it again."
        )
    return _record(workspace, grader, calibration.id, by, expires_at)


def deactivate(workspace: Workspace, grader: Grader, by: str) -> Standing:
    standing = Register(workspace).standing(grader)
    if standing.calibration is None or standing.activated_at is None:
        raise BadInput(f"{grader.name} is not active: {standing.reason}.")
    return _record(workspace, grader, standing.calibration, by, None)


def _record(
    workspace: Workspace, grader: Grader, calibration: str, by: str, expires_at: datetime | None
) -> Standing:
    activation = Activation(
        evaluator=grader.name,
        version=grader.version,
        calibration=calibration,
        by=by,
        expires_at=expires_at,
        created_at=datetime.now(UTC),
    )
    ACTIVATIONS.save(workspace, activation)
    return Register(workspace).standing(grader)
