"""promptfoo's assertions as Seatrial's."""

import re
from collections.abc import Iterator
from typing import Any

from seatrial.core.spec.base import as_list, as_typed
from seatrial.core.spec.json import json_or_text
from seatrial.core.util.text import as_text

SpecData = dict[str, Any]

# What may come before the colon in an __expected cell. Any other cell is the exact answer.
_CELL_TYPES = (
    "i?contains(?:-all|-any)?|equals|starts-with|regex|cost|latency|javascript|python|ruby|webhook"
    "|(?:is|contains)-(?:json|sql|xml|html|refusal)|is-valid-[a-z-]+|llm-rubric|g-eval|factuality"
    "|model-graded-[a-z]+|similar(?::(?:cosine|dot|euclidean))?|levenshtein|rouge-n|bleu|gleu"
    "|meteor|perplexity(?:-score)?|classifier|moderation|guardrails|answer-relevance|select-best"
    "|context-[a-z]+|conversation-relevance|finish-reason|word-count|tool-call-f1|search-rubric"
    "|max-score|pi|trace-[a-z-]+|trajectory:[a-z-]+|skill-used|grade|fn|eval"
)
_CELL = re.compile(rf"(not-)?({_CELL_TYPES})(?:\(([0-9]*\.?[0-9]+)\))?(?::(.*))?", re.DOTALL)
_SYNONYMS = {"grade": "llm-rubric", "fn": "javascript", "eval": "javascript"}
_RUBRICS = {
    "llm-rubric": "{}",
    "g-eval": "{}",
    "model-graded-closedqa": "{}",
    "factuality": "The answer does not disagree with these facts: {}",
    "model-graded-factuality": "The answer does not disagree with these facts: {}",
}
_SEARCH = re.compile(r"(i?)contains(-all|-any)?")
_LIST_ITEM = re.compile(r'\s*"((?:[^"\\]|\\.)*)"\s*(?:,|$)|([^,]+)')
_FIRST_JSON = r"(?s)(\{.*\}|\[.*\])"
_BEYOND_THE_ENGINE = re.compile(
    r"(?m)\b(require|import|fetch|setTimeout|structuredClone|toLocale\w*String|localeCompare)\("
    r"|^import\b|\bprocess\.env|\b(Intl|Buffer)\.|new (URL|TextEncoder)\b"
)
BEYOND_THE_CONTEXT = re.compile(
    r"\b(context|ctx)(\??\.(get\(.)?|\[.)"
    r"(prompt|provider\w*|logProbs|trace|metadata|test(?!\W+vars))\b"
)
ANYWHERE = r"[\s\S]*?"


class NotCarried(Exception):
    """Seatrial has no such check. The message says why."""


def cell_assertion(cell: str) -> SpecData:
    if cell.startswith("file://") and re.search(r"\.(py|[cm]?[jt]s)(:|$)", cell):
        return {"type": "python" if ".py" in cell else "javascript", "value": cell}
    if not (found := _CELL.fullmatch(cell)):
        return {"type": "equals", "value": cell}
    negated, kind, threshold, value = found.groups()
    written: SpecData = {"type": (negated or "") + _SYNONYMS.get(kind, kind)}
    if value is not None:
        written["value"] = value.strip()
    if threshold is not None:
        written["threshold"] = float(threshold)
    return written


def flattened(assertions: Any) -> Iterator[SpecData]:
    """A set with no threshold of its own is just its members."""
    for written in as_list(assertions or []):
        if not isinstance(written, dict):
            raise ValueError(f"an assertion has a type and a value; got {as_text(written)}.")
        whole = written.get("threshold") is not None or written.get("weight") == 0
        if written.get("type") == "assert-set" and not whole:
            yield from flattened(written.get("assert"))
        else:
            yield written


def native(written: SpecData, notes: list[str], left: list[str]) -> SpecData:
    """Raises NotCarried. `notes` gets whatever is checked a little differently, `left` the rest."""
    kind = as_text(written.get("type"))
    plain, negated = kind.removeprefix("not-"), kind.startswith("not-")
    value = written.get("value")
    if written.get("transform"):
        raise NotCarried(f"{kind} checks the output of a transform, which is JavaScript")
    if as_text(value).startswith("file://") and plain not in {"python", "javascript"}:
        raise NotCarried(f"{kind} takes its value from code")
    if plain in {"cost", "latency"} and not negated:
        try:
            ceiling = float(as_text(as_typed(written.get("threshold", value))))
        except ValueError:
            raise NotCarried(f"{kind} has no threshold") from None
        return {"type": plain, "max": ceiling / 1000 if plain == "latency" else ceiling}
    if plain in {"is-json", "contains-json"} and not negated:
        schema = {"schema": json_or_text(value)} if value else {}
        if plain == "contains-json":
            notes.append("contains-json reads from the first bracket to the last as one value.")
            schema["extract"] = _FIRST_JSON
        return {"type": "json_schema", **schema}
    if plain in _RUBRICS and value:
        if written.get("threshold") is not None:
            left.append(f"The threshold of {kind} is not used: the judge says pass or fail.")
        if written.get("rubricPrompt"):
            left.append(f"The rubricPrompt of {kind} is not used: the judge has its own.")
        rubric = _RUBRICS[plain].format("\n".join(map(_text, as_list(value))))
        return {"type": "judge", "rubric": rubric, "reference_free": True} | _negation(written)
    if plain in {"equals", "starts-with", "regex"} or _SEARCH.fullmatch(plain):
        if value is None:
            raise NotCarried(f"{kind} has no value")
        return _text_check(plain, value, negated=negated)
    if plain == "javascript" and value and not as_text(value).startswith("file://"):
        return javascript(written, _text(value)) | {"script": _text(value)}
    language = {"javascript": "JavaScript", "python": "Python", "ruby": "Ruby"}.get(plain)
    raise NotCarried(
        f"{kind} runs {language} code" if language else f"Seatrial has no check like {kind}"
    )


def javascript(written: SpecData, code: str) -> SpecData:
    """All of the check but its script. Raises NotCarried."""
    if found := _BEYOND_THE_ENGINE.search(code) or BEYOND_THE_CONTEXT.search(code):
        raise NotCarried(f"its JavaScript uses {found[0].strip(' (.')}, which a check is not given")
    spec: SpecData = {"type": "javascript"}
    spec |= {key: written[key] for key in ("threshold", "config") if written.get(key) is not None}
    return spec | _negation(written)


def _negation(written: SpecData) -> SpecData:
    return {"negate": True} if written["type"].startswith("not-") else {}


def _text_check(kind: str, value: Any, *, negated: bool) -> SpecData:
    if search := _SEARCH.fullmatch(kind):
        texts = _texts(value) if search[2] else [_text(value)]
        sensitive = {} if search[1] else {"case_sensitive": True}
        if not (negated and search[2] == "-all"):
            ours = "not_contains" if negated else "contains" + (search[2] or "").replace("-", "_")
            return {"type": ours, "text": texts if search[2] else texts[0], **sensitive}
        every = "".join(f"(?={ANYWHERE}{re.escape(text)})" for text in texts)
        return {"type": "regex", "pattern": rf"\A(?!{every})", **sensitive}
    if kind == "equals" and not negated:
        if isinstance(value, list):  # which `equals` would take for a choice of answers
            return {"type": "json_schema", "schema": {"const": value}}
        return {"type": "equals", "text": as_typed(value)}
    if kind == "equals" and isinstance(value, dict | list):
        raise NotCarried("not-equals compares JSON")
    pattern = {
        "regex": _text(value),
        "starts-with": rf"\A{re.escape(_text(value))}",
        "equals": rf"\A{re.escape(_text(value))}\Z",
    }[kind]
    pattern = rf"\A(?!{ANYWHERE}(?:{pattern}))" if negated else pattern
    return {"type": "regex", "pattern": pattern, "case_sensitive": True}


def _text(value: Any) -> str:
    return as_text(as_typed(value))


def _texts(value: Any) -> list[str]:
    """A list, or one text with commas between its items."""
    if isinstance(value, list):
        return [_text(item) for item in value]
    items = (
        re.sub(r"\\(.)", r"\1", q) or bare.strip() for q, bare in _LIST_ITEM.findall(_text(value))
    )
    return [item for item in items if item]
