"""Hosted providers. This is the only module that imports litellm, and no type of its leaves."""

import logging
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from copy import deepcopy
from functools import cache
from typing import Any

from msgspec.structs import replace

from seatrial.clients.calls import Caller
from seatrial.clients.llm.reply import Reply, parse_reply
from seatrial.core.cost import Basis, Cost
from seatrial.core.errors import BadInput, CallFailed, PrerequisiteFailed
from seatrial.core.util.redaction import redact, remember_environment, secret
from seatrial.core.util.text import did_you_mean, excerpt

# Without these, litellm fetches price tables and tokenizers, and loads any .env that it finds.
OFFLINE = {
    "LITELLM_OFFLINE_MODE": "true",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_MODE": "PRODUCTION",
}
# Spares litellm a fruitless search of its table on every call. The cost that it gives is ignored.
STAND_IN_PRICE = {"input_cost_per_token": 1e-9, "output_cost_per_token": 1e-9}


@cache
def litellm() -> Any:
    for name, value in OFFLINE.items():
        os.environ.setdefault(name, value)
    import litellm as library

    library.suppress_debug_info = True
    logging.getLogger("LiteLLM").setLevel(logging.WARNING)
    remember_environment()
    return library


def check_provider(model: str, key: str | None, params: dict[str, Any]) -> None:
    try:
        name, provider, *_ = litellm().get_llm_provider(model)
    except Exception:
        hint = did_you_mean(model.partition("/")[0], (p.value for p in litellm().provider_list))
        raise BadInput(
            f'The model "{model}" names no known provider. Write PROVIDER/MODEL, or give the '
            f"endpoint of an OpenAI-compatible server.{hint if '/' in model else ''}"
        ) from None
    try:
        litellm().get_optional_params(model=name, custom_llm_provider=provider, **params)
    except litellm().UnsupportedParamsError as error:
        raise BadInput(f"{model}: {str(error).partition('To drop')[0].strip()}") from None
    if key is None:
        # litellm takes a key that is set but empty, which is what CI gives for an absent secret.
        if os.environ.get(usual := f"{provider.upper()}_API_KEY") is not None:
            secret(usual)
        if missing := litellm().validate_environment(model)["missing_keys"]:
            raise PrerequisiteFailed(
                f"{model} needs the environment variable {' or '.join(missing)}. "
                f"Set it with: export {missing[0]}=..."
            )


@cache
def table_price(model: str) -> tuple[float, float] | None:
    """Dollars for an input and an output token, if the table has this very model."""
    name, provider, *_ = litellm().get_llm_provider(model)
    for spelling in (f"{provider}/{name}", name):
        entry = litellm().model_cost.get(spelling, {})
        listed_for = entry.get("litellm_provider", "")
        if listed_for.startswith(provider) and entry.get("input_cost_per_token"):
            return entry["input_cost_per_token"], entry.get("output_cost_per_token", 0.0)
    return None


@asynccontextmanager
async def _clients() -> AsyncIterator[None]:
    yield
    await litellm().close_litellm_async_clients()
    litellm().in_memory_llm_clients_cache.flush_cache()


async def call(caller: Caller, function: str, body: dict[str, Any], key: str | None) -> Any:
    """One request through litellm's `acompletion` or `aembedding`."""
    await caller.shared("litellm", _clients)
    try:
        return await getattr(litellm(), function)(
            **body, api_key=key, max_retries=0, timeout=caller.settings.timeout
        )
    except Exception as error:  # litellm's errors have no common base
        headers = getattr(error, "litellm_response_headers", None) or {}
        retry_after = headers.get("retry-after") or headers.get("Retry-After")
        status = getattr(error, "status_code", None)
        raise CallFailed(excerpt(redact(str(error)), 400), status, retry_after) from None


async def embed(caller: Caller, body: dict[str, Any], key: str | None) -> Any:
    """The reply in OpenAI's format."""
    return (await call(caller, "aembedding", body, key)).model_dump(warnings=False)


async def complete(caller: Caller, body: dict[str, Any], key: str | None) -> Reply:
    # A copy, as litellm may change the messages and tools that the next step sends again.
    request = deepcopy(body) if "tools" in body else body
    price = {} if table_price(body["model"]) else STAND_IN_PRICE
    response = await call(caller, "acompletion", price | request, key)
    reply = parse_reply(response.model_dump(warnings=False))
    # litellm gives zero, or a guess, for a model that it has no price for.
    usd = response._hidden_params.get("response_cost")
    if reply.cost.usd is None and usd and reply.usage.input_tokens and table_price(body["model"]):
        return replace(reply, cost=Cost(usd, Basis.PRICE_TABLE))
    return reply
