"""What one assistant has to work with: the workspace, its permissions, its suites, its budget."""

import threading
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from seatrial.app.assistant.budget import AssistantBudget
from seatrial.app.assistant.permissions import Permissions
from seatrial.app.perform import perform
from seatrial.core.errors import BadInput
from seatrial.core.spec.operation import Operation
from seatrial.core.util.text import did_you_mean, quoted
from seatrial.core.workspace import Workspace
from seatrial.store.baselines import list_pins
from seatrial.store.library import list_specs
from seatrial.suites.catalogue import Catalogue
from seatrial.suites.detect import is_suite_file
from seatrial.suites.read import read_suite
from seatrial.suites.suite import Suite

OWN_DATASET = ".assistant"  # ends the name of the dataset of a suite that an assistant made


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
        self.changing = threading.RLock()
        self.held = ExitStack()  # what stays open until the server ends
        self._has_database = False
        # Listed once: an assistant that can write files must not be able to add a suite later.
        self._named = _suites_at_start(workspace, permissions)

    def perform(self, operation: str, **values: Any) -> Any:
        return perform(self.workspace, operation, values)

    def keep_database_up(self) -> None:
        """Or else a private PostgreSQL starts and stops for each search."""
        from seatrial.retrieval.indexer import database_url  # loads psycopg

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

    def is_relied_on(self, own: AllowedSuite) -> bool:
        """Whether a person has made an assistant's suite a gate: pinned it, or used its cases."""
        dataset = own.suite.cases.dataset
        return bool(list_pins(self.workspace, own.name)) or any(
            other.suite.cases.dataset == dataset and not other.is_assistants
            for other in self.suites()[0]
        )

    def owns(self, name: str) -> bool:
        """Whether the suite is an assistant's, and no person's gate."""
        suite = self.suite(name) if name in self.references() else None
        return suite is not None and suite.is_assistants and not self.is_relied_on(suite)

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
