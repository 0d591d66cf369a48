"""What a user asks for when they run a suite."""

from typing import Annotated

from pydantic import Field

from seatrial.core.run import LATEST
from seatrial.core.settings import Limits, Margin, Repeats
from seatrial.core.spec.base import Names, Texts
from seatrial.core.spec.operation import Bare, Hidden, Positional
from seatrial.suites.gate import Accepted


class RunRequest(Limits):
    suite: Annotated[str, Positional] = Field(description="A suite file, or a saved suite's name.")
    models: Names = Field(
        (), description="One run for each of these, by commas or lines. The first is the baseline."
    )
    targets: Names = Field((), description="Run only these targets, in this order.")
    case: Texts = Field((), description="Try only this case, by its key. It gives no verdict.")
    where: Texts = Field((), description="Try only the cases with COLUMN=VALUE.")
    sample: int | None = Field(None, ge=1, description="Try only this many cases, drawn by seed.")
    failed: bool = Field(False, description="Try only what did not pass in the last whole run.")
    broke: bool = Field(False, description="Try only what broke in the last whole run.")
    baseline: str | None = Field(
        None, description="`git:REF`, a run ID, an exported baseline file, or `pinned`."
    )
    baseline_python: str | None = Field(None, description="The interpreter of a git baseline.")
    fresh_baseline: bool = Field(False, description="Ask a git baseline again; use nothing kept.")
    margin: Margin | None = Field(None, description="Overrides gate.margin.")
    accept: Accepted = Field((), description="Set aside this condition of Ship.")
    repeats: Repeats | None = Field(None, description="Overrides settings.repeats.")
    early_stop: bool = Field(False, description="Stop each candidate once its verdict is clear.")
    idempotency_key: str | None = Field(
        None, min_length=1, description="The same key and request give the same run."
    )
    reuse: Annotated[str | None, Bare(LATEST)] = Field(
        None, description="Take this run's answers for unchanged targets and cases."
    )
    retry_errors: Annotated[str | None, Bare(LATEST)] = Field(
        None, description="Redo only the errors of this run, by default the suite's latest."
    )
    resume: Annotated[str | None, Hidden] = Field(None, description="A run to finish.")
    regrade: Annotated[str | None, Hidden] = Field(None, description="A run to grade again.")
    by_assistant: Annotated[bool, Hidden] = False

    @property
    def git_ref(self) -> str | None:
        kind, colon, ref = (self.baseline or "").partition(":")
        return ref if colon and kind == "git" else None

    @property
    def part(self) -> dict[str, object]:
        """The options given that choose part of the suite."""
        names = ("case", "where", "sample", "failed", "broke")
        return {name: value for name in names if (value := getattr(self, name))}
