"""How each suite stands, for /api/suites."""

from collections.abc import Iterable

from msgspec import Struct

from seatrial.core.outcome import Verdict
from seatrial.core.workspace import Workspace
from seatrial.pipeline.liveness import record_deaths
from seatrial.store.outcomes import last_of_each_suite
from seatrial.store.runs import RUNS, recent_runs_of

NEVER_RUN = "never_run"


class SuiteStanding(Struct, frozen=True):
    name: str
    verdict: Verdict | None  # its latest
    state: str  # the status of its latest run


def suite_standings(workspace: Workspace, served: Iterable[str]) -> list[SuiteStanding]:
    """The suites that are served, and any other that has run in the workspace."""
    record_deaths(workspace)
    names = sorted({*served, *RUNS.scan(workspace).select("suite").unique().collect()["suite"]})
    verdicts = {outcome.suite: outcome.verdict for outcome in last_of_each_suite(workspace, 1)}
    states = {run.suite: run.status.value for run in recent_runs_of(workspace, names, 1)}
    return [SuiteStanding(name, verdicts.get(name), states.get(name, NEVER_RUN)) for name in names]
