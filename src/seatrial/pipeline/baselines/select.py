"""Which stored run each target is compared with."""

import shlex
from pathlib import Path

from seatrial.core.errors import BadInput, PrerequisiteFailed
from seatrial.core.run import Run
from seatrial.core.util.text import quoted, some
from seatrial.core.workspace import Workspace
from seatrial.pipeline.request import RunRequest
from seatrial.store.baselines import pinned_runs
from seatrial.store.runs import find_run
from seatrial.suites.suite import Suite

PINNED = "pinned"
# A night's own choices. A target that is left with no baseline gets one when the night ends.
PINNED_IF_ANY = "pinned-if-any"
UNPINNED = "unpinned"


def stored_baselines(workspace: Workspace, request: RunRequest, suite: Suite) -> dict[str, Run]:
    """By target. With no `baseline` in the request, the first target is the others' baseline."""
    wanted = request.baseline
    if wanted is None or wanted == UNPINNED:
        return {}
    if wanted == PINNED_IF_ANY:
        return pinned_runs(workspace, suite.name)
    if wanted == PINNED:
        hint = f"Run the suite, then: seatrial baseline pin {shlex.quote(suite.name)}"
        return _for_each_target(pinned_runs(workspace, suite.name), suite, "is pinned", hint)
    if wanted.replace("-", "").isalnum() and not Path(wanted).is_file():
        try:
            return dict.fromkeys(suite.targets, find_run(workspace, wanted))
        except BadInput as error:
            raise PrerequisiteFailed(f"The baseline is missing. {error}") from None

    from seatrial.pipeline.baselines.file import import_baseline  # most runs never need it

    runs = import_baseline(workspace, Path(wanted).expanduser())
    if len(runs) == 1:
        return dict.fromkeys(suite.targets, runs[0])
    by_target = {run.target: run for run in runs}
    return _for_each_target(by_target, suite, f"is in {wanted}", f"It has {some([*by_target])}.")


def _for_each_target(runs: dict[str, Run], suite: Suite, where: str, hint: str) -> dict[str, Run]:
    if missing := [quoted(name) for name in suite.targets if name not in runs]:
        raise PrerequisiteFailed(f"No baseline {where} for {some(missing)}. {hint}")
    return runs
