"""What one assistant has to work with: the workspace, its permissions, its suites, its budget."""

import threading
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from seatrial.app.assistant.permissions import DEFAULT_MAX_COST, Permissions, refusal
from seatrial.app.perform import perform
from seatrial.core.errors import BadInput
from seatrial.core.settings import Settings
from seatrial.core.spec.marks import Operation
from seatrial.core.util.text import did_you_mean, quoted
from seatrial.core.workspace import Workspace
from seatrial.pipeline.freeze.forecast import Forecast
from seatrial.store.ledger.ledger import Ledger
from seatrial.store.library import list_specs
from seatrial.suites.catalogue import Catalogue
from seatrial.suites.detect import is_suite_file
from seatrial.suites.read import read_suite
from seatrial.suites.suite import Suite

OWN_DATASET = ".assistant"  # ends the name of the dataset of a suite that an assistant made
_SMALLER = "Use fewer cases or models, or wait for a run to end and give back what it holds."


@dataclass(frozen=True)
class AllowedSuite:
    """A suite that the assistant may use."""

    name: str
    reference: str
    written: dict[str, Any]
    folder: Path
    suite: Suite

    @property
    def is_assistants(self) -> bool:
        is_saved = self.reference.startswith(f"{self.name}@")
        return is_saved and self.suite.cases.dataset == self.name + OWN_DATASET


class AssistantContext:
    def __init__(self, workspace: Workspace, permissions: Permissions) -> None:
        self.workspace, self.permissions = workspace, permissions
        self.budget = AssistantBudget(workspace, permissions)
        self.changing = threading.Lock()
        self.held = ExitStack()  # what stays open until the server ends
        self._has_database = False
        # Listed once: an assistant that can write files must not be able to add a suite later.
        self._named = _suites_at_start(workspace, permissions)

    def perform(self, operation: str, **values: Any) -> Any:
        return perform(self.workspace, operation, values)

    def keep_database_up(self) -> None:
        """Or else a private PostgreSQL starts and stops for each search."""
        from seatrial.retrieval.server.address import database_url  # loads psycopg

        with self.changing:
            if not self._has_database:
                self.held.enter_context(database_url(self.workspace))
                self._has_database = True

    def references(self) -> dict[str, str]:
        """By the name that the assistant uses. A file whose name is taken goes by its path."""
        found = {
            saved.name: saved.ref
            for saved in list_specs(self.workspace, "suites")
            if not self.permissions.suites
            or saved.spec.get("cases") == {"dataset": saved.name + OWN_DATASET}
        }
        for name, reference in self._named:
            found[reference if name in found else name] = reference
        return found

    def suite(self, name: str) -> AllowedSuite:
        """The name is only ever looked up, never opened as a path."""
        references = self.references()
        if name not in references:
            hint = did_you_mean(name, references) or " Make one with create_eval_suite."
            raise BadInput(
                f"There is no suite {quoted(name)}. Give a name from list_evals, not a file.{hint}"
            )
        return self.read(name, references[name])

    def read(self, name: str, reference: str) -> AllowedSuite:
        document, folder = read_suite(self.workspace, reference)
        return AllowedSuite(
            name, reference, document.data, folder, document.parse(Suite, document.data)
        )

    def suites(self, page: slice = slice(None)) -> tuple[list[AllowedSuite], dict[str, str]]:
        """Those that can be read, and what is wrong with each of the others."""
        allowed, broken = [], {}
        for name, reference in list(self.references().items())[page]:
            try:
                allowed.append(self.read(name, reference))
            except BadInput as error:
                broken[name] = str(error)
        return allowed, broken


def _suites_at_start(workspace: Workspace, permissions: Permissions) -> list[tuple[str, str]]:
    if not permissions.suites and Path.cwd() in {Path.home(), Path(Path.cwd().anchor)}:
        return []  # a client's default folder, below which a suite may be anybody's
    listed, problems = Catalogue(workspace, permissions.suites).refresh()
    if permissions.suites and problems:
        raise BadInput.listing(problems)
    return [
        (s.name, s.reference)
        for s in listed
        if permissions.suites or is_suite_file(Path(s.reference))
    ]


AssistantOperation = Operation[AssistantContext, Any, Any]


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
