"""Results on their way to Delta. Any that a crash drops are rebuilt from the ledger, unpaid."""

import time
from typing import Any

from seatrial.core.result import Result, Status
from seatrial.pipeline.trial import Trial
from seatrial.store.results import RESULTS, result_row

MOST_RESULTS = 20_000
MOST_CHARACTERS = 32_000_000
SOONEST_S, LATEST_S = 2.0, 60.0


class ResultWriter:
    def __init__(self, trial: Trial) -> None:
        self._workspace, self._stream = trial.workspace, f"trial:{trial.id}"
        self._rows: list[dict[str, Any]] = []
        self._characters = 0
        self._started = self._stored_at = time.monotonic()
        self._step: int | None = RESULTS.steps_taken(self._workspace, self._stream)

    def add(self, results: list[Result]) -> None:
        rows = list(map(result_row, results))
        self._rows += rows
        self._characters += sum(len(r["output"] or "") + len(r["evidence"] or "") for r in rows)

    def store_if_due(self) -> None:
        """A long run stores less and less often, so that it does not leave thousands of files."""
        now = time.monotonic()
        patience = min(max((now - self._started) / 4, SOONEST_S), LATEST_S)
        is_full = len(self._rows) >= MOST_RESULTS or self._characters >= MOST_CHARACTERS
        if is_full or now - self._stored_at >= patience:
            self.store()

    def drop_errors(self) -> None:
        """Leaves their cases unanswered, so that a resumed run asks again."""
        erring = {(r["run_id"], r["position"]) for r in self._rows if r["status"] is Status.ERROR}
        self._rows = [row for row in self._rows if (row["run_id"], row["position"]) not in erring]

    def store(self) -> None:
        # Taken out first: if the commit is interrupted, nobody knows whether it happened.
        rows, self._rows, self._characters = self._rows, [], 0
        if rows:
            step, self._step = self._step, None
            if step is None:
                step = RESULTS.steps_taken(self._workspace, self._stream)
            RESULTS.append_step(self._workspace, rows, self._stream, step + 1)
            self._step = step + 1
        self._stored_at = time.monotonic()
