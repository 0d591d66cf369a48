"""The tools that list what an assistant may name, and make a suite from it."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import Field

from seatrial.app.assistant.context import (
    OWN_DATASET,
    AllowedSuite,
    AssistantContext,
    AssistantOperation,
)
from seatrial.app.assistant.permissions import PROVIDERS, check_assertions, check_plain
from seatrial.clients.llm.model import ACCESS_KEYS
from seatrial.core.errors import BadInput, Conflict
from seatrial.core.run import BY_ASSISTANT, Run, RunStatus
from seatrial.core.spec.base import Spec, as_plain
from seatrial.core.spec.operation import Operation
from seatrial.core.spec.yaml import YamlFile
from seatrial.core.util.json import without
from seatrial.core.util.text import did_you_mean, quoted
from seatrial.core.workspace import Workspace
from seatrial.datasets.edit import add_cases
from seatrial.datasets.revisions import latest_revision
from seatrial.pipeline.freeze.load import load
from seatrial.pipeline.liveness import record_deaths
from seatrial.pipeline.request import RunRequest
from seatrial.retrieval.collection import revisions
from seatrial.store.library import latest_version, save_spec, saved_names
from seatrial.store.runs import list_runs, recent_runs_of
from seatrial.suites.suite import Suite, default_judge
from seatrial.targets.tools.registry import BUILTINS

PAGE = 25
RUNS_SEARCHED = 50
_NEW_TARGETS = ("chat", "agent", "retrieval")
_OF_A_CHAT = ("model", "system", "agent", "tools", "collections")


class ListEvals(Spec):
    """List the suites, their targets and latest pass rates, and what a new suite may use."""

    offset: int = Field(0, ge=0, description="How many suites to skip.")


def list_evals(context: AssistantContext, request: ListEvals) -> dict[str, Any]:
    record_deaths(context.workspace)
    end = request.offset + PAGE
    allowed, broken = context.suites(slice(request.offset, end))
    names = [each.suite.name + mark for each in allowed for mark in ("", BY_ASSISTANT)]
    runs = recent_runs_of(context.workspace, names, RUNS_SEARCHED)
    calls, usd = context.budget.left()
    return {
        "suites": [
            *(_listed(each, runs) for each in allowed),
            *({"name": name, "problem": why} for name, why in broken.items()),
        ],
        "next_offset": end if end < len(context.references()) else None,
        "agents": saved_names(context.workspace, "agents"),
        "tools": tool_names(context.workspace),
        "collections": collection_names(context.workspace),
        "models": context.permissions.models or "any, by name",
        "left_to_spend": {"calls": calls, "usd": round(usd, 6)},
    }


def _listed(allowed: AllowedSuite, recent: list[Run]) -> dict[str, Any]:
    name, suite = allowed.name, allowed.suite
    runs = [run for run in recent if run.suite in {suite.name, suite.name + BY_ASSISTANT}]
    ended = [run for run in runs if run.status in {RunStatus.COMPLETE, RunStatus.STOPPED_EARLY}]
    latest = {run.target: run for run in reversed(ended)}
    return {
        "name": name,
        "description": suite.description,
        "targets": [
            {"name": key, "type": target.type, "model": target.model_name}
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


def collection_names(workspace: Workspace) -> list[str]:
    return sorted(set(revisions(workspace)["collection"]))


def tool_names(workspace: Workspace) -> list[str]:
    return [*BUILTINS, *saved_names(workspace, "tools")]


class CreateSuite(Spec):
    """Create a suite: what is tested, and how it is graded. Then call add_eval_cases."""

    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9 _-]{0,58}[A-Za-z0-9]$")
    description: str = Field("", max_length=1000)
    target: str | dict[str, Any] | None = Field(
        None,
        description='"chat" (the default), "retrieval", or a target from list_evals as '
        "SUITE/TARGET, which brings its own endpoint, tools, judge and caps.",
    )
    model: str | None = Field(None, max_length=200, description="Such as openai/gpt-5.4-mini.")
    system: str | None = Field(None, max_length=20_000, description="The system message.")
    agent: str | None = Field(None, description="A saved agent, from list_evals.")
    tools: list[str] = Field([], max_length=50, description="Tools from list_evals.")
    collections: list[str] = Field([], max_length=20, description="Documents that it may read.")
    judge_model: str | None = Field(None, max_length=200, description="The model that grades.")
    rubric: str | None = Field(
        None, min_length=1, max_length=20_000, description="What every answer must do to pass."
    )
    assertions: list[dict[str, Any]] = Field(
        [], max_length=20, description="Checks on every case, written as in add_eval_cases."
    )
    sandbox: bool = Field(True, description="Tool calls are recorded, not made. Keep it on.")
    based_on: str | None = Field(
        None,
        description="Copy this suite with its cases. With a model, system, agent, tools or "
        "collections, its first target is the baseline and the changed one the candidate.",
    )
    replace_existing: bool = Field(False, description="Redefine a suite made here. Its cases stay.")


def create_eval_suite(context: AssistantContext, request: CreateSuite) -> dict[str, Any]:
    _check_fields(context, request)
    base = context.suite(request.based_on) if request.based_on is not None else None
    source, name, target = _starting_target(context, request, base)
    dataset = request.name + OWN_DATASET
    kept = ("collections", "judge", "settings", *(("evaluators", "gate") if base else ()))
    spec = {"name": request.name, "description": request.description, "cases": {"dataset": dataset}}
    spec |= {key: source.written[key] for key in kept if source and source.written.get(key)}
    if isinstance(gate := spec.get("gate"), dict):  # what a person accepted was for their targets
        spec["gate"] = without(gate, "accept")
    changed = _changed(context, request, target, source)
    if base is None:
        spec["targets"] = {name: changed}
        if not changed.get("collections"):  # a suite may not define what no target reads
            spec.pop("collections", None)
    else:
        copies = {key: _sandboxed(each, request) for key, each in base.written["targets"].items()}
        first = next(iter(copies))
        is_changed = request.target is not None or changed != copies[first]
        other = "candidate" if first != "candidate" else "changed"
        spec["targets"] = {first: copies[first], other: changed} if is_changed else copies
    spec |= _grading(context, request, spec, changed)
    document = YamlFile.of(as_plain(spec), f"suite {request.name}")
    suite = document.parse(Suite, document.data)
    judge = suite.judge or default_judge(suite.targets.values())
    with context.changing:
        _check_name_is_free(context, request, document.data)
        if base and not latest_revision(context.workspace, dataset):
            cases = load(context.workspace, RunRequest(suite=base.reference)).cases
            add_cases(context.workspace, dataset, cases)
        folder = source.folder if source else Path()
        saved = save_spec(context.workspace, "suites", request.name, document.data, folder)
    return {
        "suite": saved.name,
        "version": saved.version,
        "targets": list(suite.targets),
        "judge_model": judge.model if judge else None,
        "next_step": "Add cases with add_eval_cases, then call run_eval.",
    }


def _check_fields(context: AssistantContext, request: CreateSuite) -> None:
    if not request.sandbox:
        context.permissions.require("no-sandbox", "turn the sandbox off", "Leave sandbox out.")
    if isinstance(request.target, dict):
        instead = 'Give "chat", "retrieval" or SUITE/TARGET from list_evals.'
        context.permissions.require("definitions", "define a target", instead)
    for model in (request.model, request.judge_model):
        if model is not None:
            context.permissions.check_model_name(model)
    check_plain(context.permissions, request.system or "", "system")
    check_assertions(context.permissions, request.assertions, "assertions")
    if request.agent is not None:
        check_defined("agent", [request.agent], saved_names(context.workspace, "agents"))
    check_defined("tool", request.tools, tool_names(context.workspace))


def _starting_target(
    context: AssistantContext, request: CreateSuite, base: AllowedSuite | None
) -> tuple[AllowedSuite | None, str, dict[str, Any]]:
    """The suite that defines it, if any; its name; and its keys."""
    wanted = request.target
    if isinstance(wanted, dict):
        return base, str(wanted.get("type", "target")), wanted
    if wanted is None and base:
        first = next(iter(base.suite.targets))
        return base, first, base.written["targets"][first]
    suites = [base] if base else context.suites()[0]
    defined = {f"{s.name}/{name}": (s, name) for s in suites for name in s.written["targets"]}
    if (wanted := wanted or "chat") in _NEW_TARGETS:
        return base, wanted, {"type": wanted}
    found = [(s, name) for s, name in defined.values() if name == wanted and not s.is_assistants]
    found = [defined[wanted]] if wanted in defined else found
    if len(found) != 1:
        hint = did_you_mean(wanted, [*defined, *_NEW_TARGETS])
        problem = "Several suites have a" if found else "The workspace defines no"
        raise BadInput(f"{problem} target {quoted(wanted)}. Write SUITE/TARGET.{hint}")
    source, name = found[0]
    return source, name, source.written["targets"][name]


def _changed(
    context: AssistantContext,
    request: CreateSuite,
    target: dict[str, Any],
    source: AllowedSuite | None,
) -> dict[str, Any]:
    own = list(source.suite.collections) if source else []
    check_defined("collection", request.collections, [*own, *collection_names(context.workspace)])
    changes = {key: value for key in _OF_A_CHAT if (value := getattr(request, key))}
    kind = target.get("type")
    fitting = {"chat": _OF_A_CHAT, "agent": _OF_A_CHAT, "retrieval": ("collections",)}
    for key in changes.keys() - set(fitting.get(str(kind), ("model",))):
        raise BadInput(f"A {kind} target takes no {key}. Leave it out, or use a chat target.")
    if request.tools:
        changes["tools"] = [
            {"type": "builtin" if name in BUILTINS else "saved", "name": name}
            for name in request.tools
        ]
    if request.agent:
        changes["type"] = "agent"
    if kind in {"chat", "agent"} and not (request.model or target.get("model")):
        raise BadInput('A chat target needs a "model". run_eval can still compare several.')
    if kind == "retrieval" and not (request.collections or target.get("collections")):
        raise BadInput('A retrieval target needs "collections", from list_evals.')
    if request.model and kind in {"chat", "agent"}:
        target = _with_model(context, target, request.model)
    return _sandboxed(target | changes, request)


def _with_model(context: AssistantContext, home: dict[str, Any], model: str) -> dict[str, Any]:
    """An endpoint keeps its key. A price belongs to one model, and a key to one provider."""
    if model == home.get("model"):
        return home
    dropped = {"price", "script"}
    if not home.get("endpoint"):
        context.permissions.check_provider(model)
        if model.split("/")[0] != str(home.get("model")).split("/")[0]:
            dropped.update(ACCESS_KEYS)
    return without(home, *dropped) | {"model": model}


def _sandboxed(target: dict[str, Any], request: CreateSuite) -> dict[str, Any]:
    if target.get("type") not in {"chat", "agent"}:
        return target
    others = without(target, "sandbox")
    return others if request.sandbox else others | {"sandbox": False}


def _grading(
    context: AssistantContext, request: CreateSuite, spec: dict[str, Any], target: dict[str, Any]
) -> dict[str, Any]:
    evaluators = [*spec.get("evaluators", ()), *request.assertions]
    if request.rubric:
        evaluators.append({"type": "judge", "rubric": request.rubric, "reference_free": True})
    elif request.judge_model and not evaluators and target.get("type") not in {"chat", "agent"}:
        evaluators.append({"type": "judge"})  # which only a chat target gets unasked
    if not request.judge_model:
        return {"evaluators": evaluators}
    home = spec.get("judge") or {}
    if not home.get("endpoint") and request.judge_model.partition("/")[0] not in PROVIDERS:
        keys = ("model", "endpoint", "price", *ACCESS_KEYS) if target.get("endpoint") else ()
        home = {key: target[key] for key in keys if key in target} or home
    return {"evaluators": evaluators, "judge": _with_model(context, home, request.judge_model)}


def _check_name_is_free(
    context: AssistantContext, request: CreateSuite, spec: dict[str, Any]
) -> None:
    """Histories and pinned baselines go by a suite's name, so none of a person's may be reused."""
    name, workspace = request.name, context.workspace
    if name in context.references() and (existing := context.suite(name)).is_assistants:
        if not request.replace_existing and existing.written != spec:
            raise Conflict(
                f"The suite {quoted(name)} exists. To redefine it, set replace_existing."
            )
        if existing.written != spec and context.is_relied_on(existing):
            raise Conflict(f"A person now relies on {quoted(name)}. Choose another name.")
    elif (
        name in context.references()
        or latest_version(workspace, "suites", name)
        or list_runs(workspace, 1, suite=name)
    ):
        raise Conflict(f"{quoted(name)} is a suite that a person defined. Choose another name.")


OPERATIONS: list[AssistantOperation] = [
    Operation("list_evals", ListEvals, list_evals, read_only=True),
    Operation("create_eval_suite", CreateSuite, create_eval_suite),
]
