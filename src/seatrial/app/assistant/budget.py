"""One cap over all the runs that an assistant starts, however many run at once."""

from dataclasses import dataclass
from typing import Any

from seatrial.app.assistant.permissions import DEFAULT_MAX_COST, Permissions, refusal
from seatrial.core.errors import BadInput
from seatrial.core.settings import Settings
from seatrial.core.workspace import Workspace
from seatrial.pipeline.freeze.forecast import Forecast
from seatrial.store.ledger.ledger import Ledger

_SMALLER = "Use fewer cases or models, or wait for a run to end and give back what it holds."


@dataclass(frozen=True)
class RunBudget:
    calls: int
    usd: float
    allow_unpriced: bool

    def limits(self) -> dict[str, Any]:
        return {
            "max_calls": self.calls,
            "max_cost": self.usd,
            "allow_unpriced": self.allow_unpriced,
        }


class AssistantBudget:
    """A run holds its whole cap until it ends, and then only what it spent."""

    def __init__(self, workspace: Workspace, permissions: Permissions) -> None:
        self._workspace, self._permissions = workspace, permissions
        self._granted: dict[str, RunBudget] = {}

    def left(self) -> tuple[int, float]:
        calls = self._permissions.max_calls
        usd = DEFAULT_MAX_COST if self._permissions.max_cost is None else self._permissions.max_cost
        if self._granted:
            with Ledger(self._workspace) as ledger:
                for trial_id, caps in list(self._granted.items()):
                    is_open = ledger.entry(trial_id).is_open
                    used = (caps.calls, caps.usd) if is_open else ledger.spent(trial_id)
                    calls, usd = calls - used[0], usd - used[1]
        return max(calls, 0), max(usd, 0.0)

    def for_run(
        self, forecast: Forecast, own: Settings, max_calls: int | None, max_cost: float | None
    ) -> RunBudget:
        """`own` are the suite's settings, whose caps a request may lower and never raise."""
        calls_left, usd_left = self.left()
        known_usd = sum(line.cost_usd or 0.0 for line in (*forecast.targets, *forecast.judges))
        calls = _share(
            calls_left, forecast.calls, own.max_calls, max_calls, "calls", "{:,.0f} calls"
        )
        usd = _share(usd_left, known_usd, own.max_cost, max_cost, "cost", "${:,.4g}")
        is_promised = any(cap is not None for cap in (self._permissions.max_cost, max_cost))
        is_promised |= own.max_cost is not None and not own.allow_unpriced
        return RunBudget(int(calls), usd, allow_unpriced=not is_promised)

    def grant(self, trial_id: str, caps: RunBudget) -> None:
        self._granted[trial_id] = caps


def _share(
    left: float, needed: float, own: float | None, asked: float | None, kind: str, amount: str
) -> float:
    """By default half of what is left, so that another run can start meanwhile."""
    if asked is not None and own is not None and asked > own:
        raise BadInput(
            f"Refused: an assistant may not pass the suite's own cap of {amount.format(own)}. "
            f"Leave max_{kind} out, or ask for settings.max_{kind} to be raised in the suite."
        )
    if (wanted := needed if asked is None else asked) > left:
        what = f"start a run of {amount.format(wanted)} with {amount.format(left)} left to spend"
        raise refusal(what, _SMALLER, f"--max-{kind}")
    share = min(left, max(left / 2, 2 * needed)) if asked is None else asked
    return share if own is None else min(share, own)
