"""The tool that lists suites, and all else that an assistant may name."""

from collections.abc import Iterable
from typing import Any

from pydantic import Field

from seatrial.app.assistant.desk import Desk, Tool
from seatrial.core.definition import Definition
from seatrial.core.errors import BadInput
from seatrial.core.run import RunStatus
from seatrial.core.text import did_you_mean, quoted
from seatrial.datasets.collections import revisions
from seatrial.datasets.library import saved_names
from seatrial.datasets.runs import list_runs
from seatrial.targets.tools.registry import BUILTINS

PAGE = 25
RUNS_SEARCHED = 50


class ListEvals(Definition):
    """List the suites, their targets and latest pass rates, and what a new suite may use."""

    offset: int = Field(0, ge=0, description="How many suites to skip.")


def list_evals(desk: Desk, request: ListEvals) -> dict[str, Any]:
    desk.perform("runs list", limit=1)  # records the runs whose process has died
    references, end = list(desk.references().items()), request.offset + PAGE
    calls, usd = desk.allowance.left()
    return {
        "suites": [_listed(desk, *each) for each in references[request.offset : end]],
        "next_offset": end if end < len(references) else None,
        "agents": saved_names(desk.workspace, "agents"),
        "tools": tool_names(desk),
        "collections": collection_names(desk),
        "models": desk.may.models or "any, by name",
        "left_to_spend": {"calls": calls, "usd": round(usd, 6)},
    }


def _listed(desk: Desk, name: str, reference: str) -> dict[str, Any]:
    try:
        suite = desk.read(name, reference).suite
    except BadInput as error:
        return {"name": name, "problem": str(error)}
    runs = list_runs(desk.workspace, RUNS_SEARCHED, suite=suite.name)
    ended = [run for run in runs if run.status in {RunStatus.COMPLETE, RunStatus.STOPPED_EARLY}]
    latest = {run.target: run for run in reversed(ended)}
    return {
        "name": name,
        "description": suite.description,
        "targets": [
            {"name": key, "type": target.type, "model": getattr(target, "model", None)}
            for key, target in suite.targets.items()
        ],
        "latest": [
            {"target": run.target, "run": run.id, "pass_rate": run.metrics.get("pass")}
            | {key: getattr(run, key) for key in ("passed", "errors", "cases", "interval")}
            for run in latest.values()
        ],
        "running": list({run.trial_id for run in runs if run.status is RunStatus.RUNNING}),
    }


def check_defined(noun: str, names: Iterable[str], defined: list[str]) -> None:
    for name in names:
        if name not in defined:
            hint = did_you_mean(name, defined) or " It has none."
            raise BadInput(f"The workspace defines no {noun} {quoted(name)}.{hint}")


def collection_names(desk: Desk) -> list[str]:
    return sorted(set(revisions(desk.workspace)["collection"]))


def tool_names(desk: Desk) -> list[str]:
    return [*BUILTINS, *saved_names(desk.workspace, "tools")]


TOOLS: list[Tool[Any]] = [Tool("list_evals", ListEvals, list_evals, read_only=True)]
