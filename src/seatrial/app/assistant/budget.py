"""What assistants may still spend in a workspace, whichever server they come through."""

from collections.abc import Callable
from operator import sub
from typing import TypedDict

import msgspec
from filelock import FileLock

from seatrial.app.assistant.permissions import DEFAULT_MAX_COST, Permissions, refusal
from seatrial.core.errors import BadInput, PrerequisiteFailed
from seatrial.core.run import new_id
from seatrial.core.settings import Settings
from seatrial.core.util.files import replacing
from seatrial.core.workspace import Workspace
from seatrial.pipeline.freeze.forecast import Forecast
from seatrial.pipeline.status import Underway
from seatrial.store.ledger.ledger import Ledger

_SMALLER = "Use fewer cases or models, or wait for a run to end and give back what it holds."


class RunBudget(TypedDict):
    max_calls: int
    max_cost: float
    allow_unpriced: bool


class _Charge(msgspec.Struct, frozen=True):
    calls: int
    usd: float
    is_final: bool = False


class AssistantBudget:
    """A run holds its whole cap until it ends, and then only what it spent.

    The charges have a file of their own, so that a lost ledger gives nothing back.
    """

    def __init__(self, workspace: Workspace, permissions: Permissions) -> None:
        self._workspace, self._permissions = workspace, permissions
        self._file = workspace.root / "assistant" / "spending.json"
        self._lock = FileLock(self._file.with_suffix(".lock"))

    def left(self) -> tuple[int, float]:
        calls = self._permissions.max_calls
        usd = DEFAULT_MAX_COST if self._permissions.max_cost is None else self._permissions.max_cost
        for charge in self._settled().values():
            calls, usd = calls - charge.calls, usd - charge.usd
        return max(calls, 0), max(usd, 0.0)

    def has_started(self, trial_id: str) -> bool:
        return trial_id in self._read()

    def start(
        self, share: Callable[[], RunBudget], run: Callable[[RunBudget], Underway]
    ) -> tuple[Underway, RunBudget]:
        """The cap is charged first, in case this server is killed while the run starts."""
        self._workspace.folder("assistant")
        with self._lock, Ledger(self._workspace) as ledger:
            caps, before = share(), ledger.spent_on_no_trial()
            charges, charge = self._read(), _Charge(caps["max_calls"], caps["max_cost"])
            self._write(charges | {new_id(): charge})
            try:
                started = run(caps)
                charges[started.id] = charge
            except BaseException:  # it may have paid for part of an index
                calls, usd = map(sub, ledger.spent_on_no_trial(), before)
                if calls > 0:
                    charges[new_id()] = _Charge(int(calls), usd, is_final=True)
                raise
            finally:
                self._write(charges)
        return started, caps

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
        return RunBudget(max_calls=int(calls), max_cost=usd, allow_unpriced=not is_promised)

    def _settled(self) -> dict[str, _Charge]:
        if all(charge.is_final for charge in self._read().values()):
            return self._read()
        with self._lock, Ledger(self._workspace) as ledger:
            charges = self._read()
            for trial_id, charge in charges.items():
                entry = None if charge.is_final else ledger.entry(trial_id)
                if entry and entry.settings is not None and not entry.is_open:
                    calls, usd = ledger.spent(trial_id)  # more, if a person has resumed it
                    calls, usd = min(calls, charge.calls), min(usd, charge.usd)
                    charges[trial_id] = _Charge(calls, usd, is_final=True)
            self._write(charges)
        return charges

    def _read(self) -> dict[str, _Charge]:
        try:
            return msgspec.json.decode(self._file.read_bytes(), type=dict[str, _Charge])
        except FileNotFoundError:
            return {}
        except (OSError, msgspec.DecodeError) as error:
            raise PrerequisiteFailed(
                f"Cannot read what assistants have spent ({error}). To count from nothing, "
                f"a person can delete {self._file}."
            ) from None

    def _write(self, charges: dict[str, _Charge]) -> None:
        with replacing(self._file) as file:
            file.write(msgspec.json.encode(charges))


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
