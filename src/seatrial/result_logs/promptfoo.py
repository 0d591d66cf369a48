"""The results that `promptfoo eval -o` writes, as JSON or JSON Lines."""

import math
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from msgspec import Struct

from seatrial.clients.llm.reply import reported_cost
from seatrial.core.cost import Usage
from seatrial.core.errors import BadInput
from seatrial.core.spec.base import as_list
from seatrial.core.spec.json_paths import at
from seatrial.core.trace import Trace
from seatrial.core.util.fingerprint import fingerprint
from seatrial.core.util.json import without
from seatrial.core.util.text import as_text, excerpt
from seatrial.result_logs.log import Entry, Log, decoded, without_secrets
from seatrial.traces.envelopes import calls_in

ERRED = 2  # a `failureReason`


class _Named(Struct, frozen=True, gc=False):
    id: str | None = None
    label: str | None = None


class _Tokens(Struct, gc=False):
    prompt: int | None = None
    completion: int | None = None


class _Response(Struct, rename="camel", gc=False):
    output: Any = None
    error: Any = None
    cached: bool | None = None
    finish_reason: str | None = None
    token_usage: _Tokens | None = None
    metadata: Any = None


class _Grade(Struct, rename={"passed": "pass", "parts": "componentResults"}, gc=False):
    passed: bool | None = None
    reason: Any = None
    metadata: dict[str, Any] | None = None
    parts: "list[_Grade | None] | None" = None


class _Result(Struct, rename="camel", gc=False):
    success: bool | None = None
    score: float | None = None
    named_scores: dict[str, Any] | None = None
    error: str | None = None
    failure_reason: int | None = None
    grading_result: _Grade | None = None
    response: _Response | None = None
    latency_ms: float | None = None
    cost: float | None = None
    provider: _Named = _Named()
    prompt: _Named = _Named()
    prompt_idx: int = 0
    test_case: dict[str, Any] = {}
    vars: dict[str, Any] | list[str] = {}  # the whole file lists their names


class _Summary(Struct):
    results: list[_Result]


class _Document(_Result, rename="camel", gc=False):
    """The whole file, or one line of it."""

    results: _Summary | list[_Result] | None = None
    eval_id: str | None = None
    config: dict[str, Any] | None = None


def read(text: bytes, path: Path) -> list[Log]:
    """One for each provider and prompt, in the order of promptfoo's own table."""
    documents = decoded(text, _Document | list[_Document], str(path))
    columns: dict[tuple[int, str, str], list[_Result]] = defaultdict(list)
    for document in documents:
        inner = document.results
        inner = inner.results if isinstance(inner, _Summary) else inner
        for result in [document] if inner is None else inner:
            side = result.provider.label or result.provider.id or "", result.prompt.label or ""
            columns[result.prompt_idx, *side].append(result)
    logs = []
    several_providers, several_prompts = (len({c[i] for c in columns}) > 1 for i in (1, 2))
    for (index, provider, prompt), results in sorted(columns.items(), key=lambda c: c[0][0]):
        log = _log(results, path)
        names = [provider] * (several_providers or not several_prompts)
        log.name = " / ".join(names + [excerpt(without_secrets(prompt), 40)] * several_prompts)
        log.task = as_text(at(documents[0].config, "description"))
        log.identity = f"{documents[0].eval_id} {index}" if documents[0].eval_id else ""
        logs.append(log)
    return logs


def _log(results: list[_Result], path: Path) -> Log:
    entries = list(map(_entry, results))
    if {entry.is_checked for entry in entries if not entry.error} == {False}:
        raise BadInput(f"No test in {path} has an assertion, so it holds no scores.")
    # `--repeat` multiplies every test. One that was also written twice is two cases.
    repeats, seen = math.gcd(*Counter(entry.key for entry in entries).values()), Counter[str]()
    for entry in entries:
        seen[entry.key] += 1
        if copy := (seen[entry.key] - 1) // repeats:
            entry.key += f"-{copy + 1}"
    # An assertion's score is better high, but one of no weight may count anything.
    checks = [check for result in results for check in _assertions(result.test_case)]
    named = {as_text(check.get("metric")) for check in checks}
    named -= {as_text(check.get("metric")) for check in checks if check.get("weight") == 0}
    directions = [(name, True) for name in named]
    return Log(entries, usual_score="success", directions=directions, has_partial_scores=True)


def _assertions(test: dict[str, Any]) -> list[dict[str, Any]]:
    """With those inside an assert-set."""
    own = [check for check in test.get("assert") or () if isinstance(check, dict)]
    return own + [inner for check in own for inner in _assertions(check)]


def _entry(result: _Result) -> Entry:
    test, response = result.test_case, result.response or _Response()
    given: Any = test.get("vars") or result.vars or {}
    variables = {k: v for k, v in given.items() if k[:1] != "_" and k != "sessionId"}  # by the run
    tokens = not response.cached and response.token_usage
    calls = at(response.metadata, "toolCalls")  # of an agent, or of MCP's tools
    trace = Trace(
        response.output,
        None if response.cached or result.latency_ms is None else result.latency_ms / 1000,
        Usage(tokens.prompt, tokens.completion) if tokens else Usage(),
        reported_cost(result.cost or None),  # it writes 0 where it knows no price
        tool_calls=calls_in(as_list(calls)) if calls else None,
    )
    reason = as_text(result.grading_result and result.grading_result.reason)
    named = (result.named_scores or {}) | {"success": result.success, "score": result.score}
    checks = [without(c, "provider") for c in test.get("assert") or () if isinstance(c, dict)]
    return Entry(
        fingerprint([variables, checks]),  # a test has no ID, and its place may move
        next(iter(variables.values())) if len(variables) == 1 else variables or None,
        None,
        variables | (test.get("metadata") or {}),
        trace,
        {name: (value, reason) for name, value in named.items()},
        _error(result, response),
        response.finish_reason,
        is_checked=reason != "No assertions",
    )


def _error(result: _Result, response: _Response) -> str | None:
    """A failed assertion has an `error` too, and a grader that could not grade counts as one."""
    grade = result.grading_result
    if result.failure_reason == ERRED or response.error or (result.error and not grade):
        return result.error or as_text(response.error) or "the provider failed"
    if grade and not result.success:
        for part in grade.parts or [grade]:
            if part and at(part.metadata, "graderError"):
                return f"the grader failed: {as_text(part.reason)}"
    return None
