"""The tool that lists suites, and all else that an assistant may name."""

from collections.abc import Iterable
from typing import Any

from pydantic import Field

from seatrial.app.assistant.desk import Desk, Known, Tool
from seatrial.core.definition import Definition
from seatrial.core.errors import BadInput
from seatrial.core.run import Run, RunStatus
from seatrial.core.text import did_you_mean, quoted
from seatrial.datasets.collections import revisions
from seatrial.datasets.library import saved_names
from seatrial.datasets.runs import recent_runs_of
from seatrial.pipeline.liveness import record_deaths
from seatrial.targets.tools.registry import BUILTINS

PAGE = 25
RUNS_SEARCHED = 50


class ListEvals(Definition):
    """List the suites, their targets and latest pass rates, and what a new suite may use."""

    offset: int = Field(0, ge=0, description="How many suites to skip.")


def list_evals(desk: Desk, request: ListEvals) -> dict[str, Any]:
    record_deaths(desk.workspace)
    end = request.offset + PAGE
    known, broken = desk.suites(slice(request.offset, end))
    runs = recent_runs_of(desk.workspace, [each.suite.name for each in known], RUNS_SEARCHED)
    calls, usd = desk.allowance.left()
    return {
        "suites": [
            *(_listed(each, runs) for each in known),
            *({"name": name, "problem": why} for name, why in broken.items()),
        ],
        "next_offset": end if end < len(desk.references()) else None,
        "agents": saved_names(desk.workspace, "agents"),
        "tools": tool_names(desk),
        "collections": collection_names(desk),
        "models": desk.may.models or "any, by name",
        "left_to_spend": {"calls": calls, "usd": round(usd, 6)},
    }


def _listed(known: Known, recent: list[Run]) -> dict[str, Any]:
    name, suite = known.name, known.suite
    runs = [run for run in recent if run.suite == suite.name]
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
