"""A chat model's reply, in one shape for every transport, with the provider's own searches."""

import math
import re
from typing import Any

from msgspec import Struct

from seatrial.clients.retry import FailedMidAnswer
from seatrial.core.cost import UNKNOWN_COST, Basis, Cost, Usage
from seatrial.core.errors import CallFailed, CaseError
from seatrial.core.spec.base import as_list
from seatrial.core.spec.json_paths import at
from seatrial.core.trace import Ending, ToolCall
from seatrial.core.util.fingerprint import fingerprint
from seatrial.core.util.redaction import redacted_excerpt
from seatrial.core.util.text import as_text
from seatrial.traces.messages import decoded_arguments

WEB_SEARCH = "web_search"
_COUNTS = ("server_tool_use.web_search_requests", "prompt_tokens_details.web_search_requests")
_MARKS = {  # around reasoning, where a server leaves it in the text
    **{
        f"<{tag}>": f"</{tag}>"
        for tag in ("think", "thinking", "thought", "reasoning", "seed:think", "budget:thinking")
    },
    "[THINK]": "[/THINK]",  # Mistral
    "◁think▷": "◁/think▷",  # Kimi
    "<|channel>thought": "<channel|>",  # Gemma
    "<|channel|>analysis": "<|channel|>final<|message|>",  # gpt-oss
}
_BLOCK = "|".join(rf"{re.escape(one)}.*?(?:{re.escape(end)}|\Z)" for one, end in _MARKS.items())
_LEADING = re.compile(rf"\A\ufeff?(?:\s*(?:{_BLOCK}))+\s*", re.DOTALL | re.IGNORECASE)
# An agent thinks again after each tool. A tag in code or in a sentence is only being talked about.
_LATER = re.compile(r"(```.*?```)|^<think>.*?(?:</think>\s*|\Z)", re.DOTALL | re.MULTILINE)
# Some chat templates write the opening tag themselves.
_UNOPENED = re.compile(
    r"""\A(?:(?!<(?:seed:)?think>).)*?(?<![`'"])</(?:seed:)?think>\s*""", re.DOTALL
)
_REASONING = (
    "thinking_blocks", "reasoning", "reasoning_content", "reasoning_details", "reasoning_items"
)  # fmt: skip
_SIGNATURES = ("provider_specific_fields", "extra_content")
_CACHED_TOKENS = ("prompt_tokens_details.cached_tokens", "input_tokens_details.cached_tokens")
_REASONING_TOKENS = (
    "completion_tokens_details.reasoning_tokens",
    "output_tokens_details.reasoning_tokens",
)
TICKS_PER_USD = 10**10
PAUSED = "pause_turn"  # in the middle of the provider's own searches
_CONTEXT_IS_FULL = ("model_length", "model_context_window_exceeded")
_FILTERS = (
    "content_filter", "content_filtered", "guardrail_intervened", "sensitive", "safety",
    "recitation", "blocklist", "prohibited_content", "spii",
)  # fmt: skip
_ENDINGS = {
    **dict.fromkeys(("length", "max_tokens", "max_output_tokens"), Ending.CUT_OFF),
    **dict.fromkeys(_CONTEXT_IS_FULL, Ending.CUT_OFF),
    **dict.fromkeys(_FILTERS, Ending.FILTERED),
    "refusal": Ending.REFUSED,
}
_OUTAGES = {"error", "abort", "network_error", "insufficient_system_resource"}


def provider_searches(body: dict[str, Any], message: dict[str, Any]) -> tuple[ToolCall, ...]:
    own = message.get("provider_specific_fields")
    if own and (calls := _listed(own, "server_tool_calls")):  # Anthropic
        found = {at(r, "tool_use_id"): at(r, "content") for r in _listed(own, "web_search_results")}
        return tuple(_server_call(call, found.get(at(call, "id"))) for call in calls)
    if searches := [  # Gemini
        _search({"query": query}, [at(chunk, "web") for chunk in _listed(found, "groundingChunks")])
        for found in _listed(body, "vertex_ai_grounding_metadata")
        for query in _listed(found, "webSearchQueries")
    ]:
        return tuple(searches)
    # OpenAI and Perplexity give the pages but not the queries.
    cited = [at(note, "url_citation") for note in _listed(message, "annotations")]
    pages = list(filter(None, cited)) or _listed(body, "search_results")
    pages = pages or [{"url": url} for url in _listed(body, "citations")]
    counts = [n for path in _COUNTS if type(n := at(body.get("usage"), path)) is int]
    return (_search(None, pages),) * min(max([bool(pages), *counts]), 100)


def _server_call(call: Any, found: Any) -> ToolCall:
    return ToolCall(
        as_text(at(call, "function.name")),
        decoded_arguments(at(call, "function.arguments")),
        _pages(found) if isinstance(found, list) else None,
        as_text(at(found, "error_code")) or None,
        executed=True,
        by_provider=True,
    )


def _search(arguments: Any, pages: list[Any]) -> ToolCall:
    return ToolCall(WEB_SEARCH, arguments, _pages(pages), executed=True, by_provider=True)


def _pages(pages: list[Any]) -> list[dict[str, Any]]:
    return [{"url": at(p, "url") or at(p, "uri"), "title": at(p, "title")} for p in pages if p]


def _listed(holder: Any, key: str) -> list[Any]:
    items = holder.get(key) if isinstance(holder, dict) else None
    return items if isinstance(items, list) else []


class Request(Struct, frozen=True, gc=False):
    """A tool call that the model asks for."""

    id: str
    tool: str
    arguments: Any


class Reply(Struct, frozen=True, omit_defaults=True, gc=False):
    text: str = ""
    finish_reason: str | None = None
    model: str | None = None
    usage: Usage = Usage()
    cost: Cost = UNKNOWN_COST
    latency_s: float | None = None
    requests: tuple[Request, ...] = ()
    provider_calls: tuple[ToolCall, ...] = ()
    message: dict[str, Any] | None = None  # as it is sent back, if more than its text must be
    our_limit: int | None = None  # on its tokens, if Seatrial chose one

    @property
    def ending(self) -> Ending | None:
        return _ENDINGS.get((self.finish_reason or "").lower())  # 0.1.0 stored it as it came

    def check_not_cut_by_us(self) -> None:
        """What a limit of our own did to an answer says nothing about the model."""
        is_at_limit = self.ending is Ending.CUT_OFF and self.finish_reason not in _CONTEXT_IS_FULL
        if self.our_limit and is_at_limit:
            raise CaseError(
                f"the answer was cut off at {self.our_limit:,} tokens, a limit that Seatrial "
                "chose. Set a higher one with params: {max_tokens: N}"
            )


def parse_reply(body: Any) -> Reply:
    """Reads OpenAI's chat completion format, which litellm gives for every provider."""
    if error := _error_inside(body):
        code = at(error, "code")
        status = code if type(code) is int and 400 <= code < 600 else None
        said = redacted_excerpt(error)
        raise FailedMidAnswer(f"the reply holds an error: {said}", status, {}, error)
    match body:
        case {"choices": [{"message": dict(message)} as choice, *_]}:
            finish_reason = _finish_reason(choice, message)
        case _:
            raise CallFailed(f"the reply holds no answer: {redacted_excerpt(body)}")
    ending_of(finish_reason)
    usage = body.get("usage")
    text, provider_calls = _text(message), provider_searches(body, message)
    requests = _requests(message["tool_calls"]) if message.get("tool_calls") else ()
    goes_on = requests or provider_calls or finish_reason == PAUSED
    content = (text or None) if goes_on else text
    return Reply(
        text=text,
        requests=requests,
        provider_calls=provider_calls,
        message=_sent_back(message, content, requests) if goes_on or _reasoning(message) else None,
        finish_reason=finish_reason,
        model=as_text(body.get("model")) or None,
        usage=parse_usage(usage),
        cost=_billed(usage),
    )


def ending_of(finish_reason: Any) -> Ending | None:
    """Raises CallFailed for a reason that means an outage."""
    reason = as_text(finish_reason).lower().replace("-", "_")
    if reason in _OUTAGES:
        raise CallFailed(f"the provider gave up in the middle of its answer ({reason})")
    return _ENDINGS.get(reason)


def _error_inside(body: Any) -> Any:
    paths = ("error", "choices[0].error", "choices[0].provider_specific_fields.error")
    return next(filter(None, (at(body, path) for path in paths)), None)


def _billed(usage: Any) -> Cost:
    if (ticks := measured(at(usage, "cost_in_usd_ticks"))) is not None:  # xAI
        return reported_cost(ticks / TICKS_PER_USD)
    cost = reported_cost(at(usage, "cost.total_cost") or at(usage, "cost"))  # Perplexity nests it
    if at(usage, "is_byok"):  # OpenRouter's own fee, beside what the key's provider bills
        return cost + reported_cost(at(usage, "cost_details.upstream_inference_cost"))
    return cost


def _finish_reason(choice: dict[str, Any], message: dict[str, Any]) -> str | None:
    """The provider's own word where it says more than the one that it was translated to."""
    if (stop := at(message, "provider_specific_fields.stop_reason")) in (PAUSED, "refusal"):
        return as_text(stop)
    if _refusal(message):
        return "refusal"
    nested = at(choice, "provider_specific_fields.native_finish_reason")  # by litellm
    native = as_text(nested or choice.get("native_finish_reason")).lower()
    is_telling = native in {PAUSED, *_ENDINGS, *_OUTAGES}
    return native if is_telling else as_text(choice.get("finish_reason")).lower() or None


def _refusal(message: dict[str, Any]) -> Any:
    return message.get("refusal") or at(message, "provider_specific_fields.refusal")


def _requests(calls: Any) -> tuple[Request, ...]:
    requests: dict[str, Request] = {}
    for number, call in enumerate(as_list(calls)):
        given = as_text(at(call, "id"))
        is_usable = given and given not in requests
        own = given if is_usable else f"call_{number}_{fingerprint(repr(call))}"
        arguments = decoded_arguments(as_text(at(call, "function.arguments")))
        requests[own] = Request(own, as_text(at(call, "function.name")), arguments)
    return tuple(requests.values())


def _reasoning(message: dict[str, Any]) -> dict[str, Any]:
    """As it came, even if empty. litellm nests the keys that it does not know."""
    nested = message.get("provider_specific_fields")
    holders = (nested if isinstance(nested, dict) else {}, message)
    return {key: each[key] for each in holders for key in _REASONING if each.get(key) is not None}


def _sent_back(
    message: dict[str, Any], content: str | None, requests: tuple[Request, ...]
) -> dict[str, Any]:
    """Providers want their signed reasoning back, and refuse a history with malformed calls."""
    kept = {key: message[key] for key in _SIGNATURES if message.get(key)} | _reasoning(message)
    if isinstance(nested := kept.pop("provider_specific_fields", None), dict):
        others = {k: v for k, v in nested.items() if k not in _REASONING and v is not None}
        kept |= {"provider_specific_fields": others} if others else {}
    calls = [
        {key: value for key in _SIGNATURES if (value := at(call, key))}
        | {
            "id": request.id,
            "type": "function",
            "function": {
                "name": legal_name(request.tool) or "unnamed",
                "arguments": as_text(request.arguments if type(request.arguments) is dict else {}),
            },
        }
        for call, request in zip(as_list(message.get("tool_calls")), requests, strict=False)
    ]
    kept |= {"tool_calls": calls} if calls else {}
    return {"role": "assistant", "content": content, **kept}


def legal_name(tool: str) -> str:
    """As providers accept it."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", tool)[:64]


def _text(message: dict[str, Any]) -> str:
    """The answer, without the reasoning before it."""
    content = message.get("content")
    if isinstance(content, list):
        said = [part for part in content if at(part, "type") not in ("thinking", "reasoning")]
        content = "".join(as_text(at(part, "text")) for part in said)
    text = as_text(content or _refusal(message))
    if any(_reasoning(message).values()):  # a server that took it out leaves the gap after it
        text = text.lstrip("\n")
    return without_reasoning(text)


def without_reasoning(text: str) -> str:
    """A block that never closes leaves no answer."""
    if "think>" not in text:
        return text[found.end() :] if (found := _LEADING.match(text)) else text
    return _LATER.sub(r"\1", _LEADING.sub("", _UNOPENED.sub("", text)))


def parse_usage(usage: Any) -> Usage:
    """Token counts under OpenAI's or Anthropic's names."""

    def count(*paths: str) -> int | None:
        for path in paths:
            if type(n := at(usage, path)) is int and 0 <= n < 2**40:
                return n
        return None

    prompt = count("prompt_tokens", "input_tokens")
    output = count("completion_tokens", "output_tokens")
    if not (prompt or output):  # litellm turns missing usage into zeros
        return Usage()
    if prompt is not None and output is not None:  # some count reasoning only in the total
        output = max(output, (count("total_tokens") or 0) - prompt)
    cached = count(*_CACHED_TOKENS, "prompt_cache_hit_tokens")
    return Usage(prompt, output, cached, count(*_REASONING_TOKENS))


def measured(value: Any) -> float | None:
    """A cost or a latency as a file or a server gives it. Anything else is unknown."""
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) and number >= 0 and type(value) is not bool else None


def reported_cost(value: Any) -> Cost:
    usd = measured(value)
    return UNKNOWN_COST if usd is None else Cost(usd, Basis.PROVIDER)
