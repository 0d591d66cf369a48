"""Hosted models whose requests litellm would only pass on, and which are sent without it.

Whatever is not known here to pass unchanged is left to litellm.
"""

import os
import re
from collections.abc import Collection
from typing import Any, NamedTuple

from msgspec.structs import replace

from seatrial.clients.llm.pricing import Row, row_cost, row_prices, table, table_row
from seatrial.clients.llm.reply import Reply, parse_reply
from seatrial.core.util.text import as_text

_COMMON = {"model", "messages", "max_tokens", "temperature", "top_p", "seed", "stop"}
_TOOLS = {"tools", "tool_choice", "parallel_tool_calls"}
_OPENAI = _COMMON | _TOOLS | {
    "max_completion_tokens", "frequency_penalty", "presence_penalty", "logit_bias",
    "response_format",
}  # fmt: skip


class Provider(NamedTuple):
    address: str
    keys: Collection[str] = _COMMON  # of a request, that pass as they are
    adds: tuple[tuple[str, Any], ...] = ()  # to each request


PROVIDERS = {
    "openai": Provider("https://api.openai.com/v1"),
    "openrouter": Provider(
        "https://openrouter.ai/api/v1",
        _OPENAI | {"reasoning_effort"},
        (("usage", {"include": True}),),
    ),
    "cerebras": Provider("https://api.cerebras.ai/v1"),
    "groq": Provider("https://api.groq.com/openai/v1"),
    "xai": Provider("https://api.x.ai/v1", _COMMON - {"stop"}),
    "together_ai": Provider("https://api.together.ai/v1"),
}
# With any of these, the user has asked litellm for something that only it does.
_LITELLM_SETTINGS = (
    "SSL_VERIFY", "SSL_CERTIFICATE", "SSL_SECURITY_LEVEL", "OPENAI_ORGANIZATION", "OPENAI_ORG_ID",
    "OPENAI_PROJECT_ID", "OPENAI_CUSTOM_HEADERS", "OR_SITE_URL", "OR_APP_NAME",
    "LITELLM_ROUTE_ALL_CHAT_OPENAI_TO_RESPONSES", "USE_LITELLM_PROXY",
)  # fmt: skip
_REASONS = re.compile(r"gpt-[5-9][\d.]*(-(mini|nano|sol|terra|luna|astra))?|o\d(-mini)?")
_PLAIN = re.compile(r"(ft:)?gpt-4(o|\.1)(-mini|-nano)?")
_MAY_BE_OPENAIS = re.compile(r"gpt|^o\d|latest|/|:")
_DATE = re.compile(r"-\d{4}-\d\d-\d\d$")
_REWRITTEN_IN_TOOLS = re.compile(r'"(pattern|patternProperties|anyOf|oneOf|allOf|not|\$ref)"')
_MESSAGE_KEYS = {"role", "content", "tool_calls", "tool_call_id", "name"}


def address(model: str, api_base: str | None) -> str | None:
    """Where the model is served, if it may be asked directly."""
    provider = model.partition("/")[0]
    wants_fresh_prices = os.environ.get("LITELLM_LOCAL_MODEL_COST_MAP", "true").lower() != "true"
    if provider not in PROVIDERS or wants_fresh_prices or any(map(os.getenv, _LITELLM_SETTINGS)):
        return None
    named = os.getenv("OPENAI_BASE_URL") if provider == "openai" else None
    found = api_base or named or os.getenv(f"{provider.upper()}_API_BASE")
    if found and ".api.openai.com" in found:  # a region, with prices of its own
        return None
    return found or PROVIDERS[provider].address


def request(body: dict[str, Any]) -> dict[str, Any] | None:
    """What the provider is sent, or None if the request needs translating or checking."""
    provider, _, name = body["model"].partition("/")
    row = table_row(body["model"])
    if not name or row.get("mode", "chat") != "chat" or not all(map(_is_plain, body["messages"])):
        return None
    if None in body.values() or not _tools_pass(body):
        return None
    if provider != "openai":
        passes = body.keys() <= set(PROVIDERS[provider].keys) and name.count("/") < 2
        is_alias = not row and body["model"] in table()
        if not passes or is_alias or name.startswith(provider) or not _effort_passes(body):
            return None
        return body | {"model": name} | dict(PROVIDERS[provider].adds)
    family = _DATE.sub("", name)
    if row and _REASONS.fullmatch(family):
        return _for_reasoning_model(body | {"model": name}, row)
    is_plain = _PLAIN.fullmatch(family) or not (name in table() or _MAY_BE_OPENAIS.search(name))
    return body | {"model": name} if is_plain and body.keys() <= _OPENAI else None


def priced(model: str, body: Any) -> Reply:
    """A snapshot that the reply names may have a price of its own."""
    reply, asked = parse_reply(body), table_row(model)
    if reply.cost.usd is not None or not row_prices(asked):
        return reply
    served = table_row(f"{model.partition('/')[0]}/{reply.model}")
    return replace(reply, cost=row_cost(served if row_prices(served) else asked, reply.usage, body))


def _for_reasoning_model(body: dict[str, Any], row: Row) -> dict[str, Any] | None:
    keys = {"model", "messages", "max_tokens", "max_completion_tokens", "seed", "response_format"}
    if _effort_passes(body) and "reasoning_effort_levels" not in row:
        keys.add("reasoning_effort")
    if row.get("default_reasoning_effort") == "none" and "reasoning_effort" not in body:
        keys |= {"temperature", "top_p", *_TOOLS}  # with reasoning, tools need another API
    has_both_limits = {"max_tokens", "max_completion_tokens"} <= body.keys()
    has_system = any(message.get("role") == "system" for message in body["messages"])
    if not body.keys() <= keys or has_both_limits:
        return None
    if has_system and not row.get("supports_system_messages"):
        return None
    return {"max_completion_tokens" if k == "max_tokens" else k: v for k, v in body.items()}


def _effort_passes(body: dict[str, Any]) -> bool:
    return body.get("reasoning_effort") in (None, "low", "medium", "high")


def _tools_pass(body: dict[str, Any]) -> bool:
    if not body.get("tools"):
        return not body.keys() & _TOOLS
    return not _REWRITTEN_IN_TOOLS.search(as_text(body["tools"]))


def _is_plain(message: dict[str, Any]) -> bool:
    return (
        message.keys() <= _MESSAGE_KEYS
        and isinstance(message.get("content"), str | None)
        and message.get("role") != "developer"
    )
