"""Hosted providers. This is the only module that imports litellm, and no type of its leaves."""

import logging
import os
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from copy import deepcopy
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, Any

from msgspec.structs import replace

from seatrial.clients.calls import Caller, untimed
from seatrial.clients.llm.pricing import Row, row_cost, row_prices
from seatrial.clients.llm.reply import Reply, parse_reply
from seatrial.clients.reachability import ca_bundles, check_reachable, trusting
from seatrial.clients.retry import ErrorReply
from seatrial.core.cost import Basis, Cost
from seatrial.core.errors import BadInput, PrerequisiteFailed
from seatrial.core.util.redaction import redact, remember_environment
from seatrial.core.util.text import did_you_mean, excerpt

# Without these, litellm fetches price tables and tokenizers, and loads any .env that it finds.
OFFLINE = {
    "LITELLM_OFFLINE_MODE": "true",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_MODE": "PRODUCTION",
}
# Spares litellm a fruitless search of its table on every call. The cost that it gives is ignored.
STAND_IN_PRICE = {"input_cost_per_token": 1e-9, "output_cost_per_token": 1e-9}
# litellm's table is silent on most of these, so it would send their system message as a user's.
_TAKES_SYSTEM = re.compile(r"o(?!1-(mini|preview))\d")
OLLAMA = "http://localhost:11434"
# One variable of each group will do. litellm's own check asks for more than its calls need.
_NEEDS: dict[str, list[tuple[str, ...]]] = {
    "anthropic": [("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")],
    "gemini": [("GEMINI_API_KEY", "GOOGLE_API_KEY")],
    "azure": [
        ("AZURE_API_KEY", "AZURE_OPENAI_API_KEY", "AZURE_AD_TOKEN", "AZURE_CLIENT_ID"),
        ("AZURE_API_BASE", "AZURE_OPENAI_ENDPOINT"),
    ],
}
# These find their credentials in files or on the machine, through a library of their own.
_SIGN_IN = {
    "bedrock": ("boto3", "boto3"),
    "sagemaker": ("boto3", "boto3"),
    "vertex_ai": ("google.auth", "google-auth"),
}


@cache
def litellm() -> Any:
    for name, value in OFFLINE.items():
        os.environ.setdefault(name, value)
    import litellm as library

    library.suppress_debug_info = True
    logging.getLogger("LiteLLM").setLevel(logging.WARNING)
    for name in filter(_TAKES_SYSTEM.match, library.model_cost):
        library.model_cost[name]["supports_system_messages"] = True
    remember_environment()
    return library


def is_loaded() -> bool:
    return bool(litellm.cache_info().currsize)


def provider_of(model: str) -> tuple[str, str]:
    """The model's own name, and its provider's."""
    try:
        name, provider, *_ = litellm().get_llm_provider(model)
    except Exception:
        hint = did_you_mean(model.partition("/")[0], (p.value for p in litellm().provider_list))
        raise BadInput(
            f'The model "{model}" names no known provider. Write PROVIDER/MODEL, or give the '
            f"endpoint of an OpenAI-compatible server.{hint if '/' in model else ''}"
        ) from None
    return name, provider


def check_provider(model: str, access: dict[str, Any], params: dict[str, Any]) -> None:
    """`access` is litellm's keywords for the key, the address and the like."""
    name, provider = provider_of(model)
    try:
        litellm().get_optional_params(model=name, custom_llm_provider=provider, **params)
    except litellm().UnsupportedParamsError as error:
        raise BadInput(f"{model}: {str(error).partition('To drop')[0].strip()}") from None
    if provider in _SIGN_IN:
        _check_installed(model, *_SIGN_IN[provider])
    elif provider in {"ollama", "ollama_chat"}:
        check_reachable(access.get("api_base") or os.getenv("OLLAMA_API_BASE") or OLLAMA)
    else:
        for names in _needed_variables(model, provider):
            is_given = access.get("api_base" if "API_BASE" in names[0] else "api_key")
            # An empty variable is what CI gives for an absent secret.
            if not (is_given or any(os.getenv(name, "").strip() for name in names)):
                raise PrerequisiteFailed(
                    f"{model} needs the environment variable {' or '.join(names)}. "
                    f"Set it with: export {names[0]}=..."
                )


def _needed_variables(model: str, provider: str) -> list[tuple[str, ...]]:
    if provider in _NEEDS:
        return _NEEDS[provider]
    if (usual := f"{provider.upper()}_API_KEY") in os.environ:
        return [(usual,)]
    missing = litellm().validate_environment(model)["missing_keys"]
    return [tuple(missing)] if missing else []


def _check_installed(model: str, module: str, package: str) -> None:
    if not (find_spec(module.partition(".")[0]) and find_spec(module)):
        raise PrerequisiteFailed(f"{model} needs {package}. Install it with: pip install {package}")


@cache
def live_row(model: str) -> Row:
    """The model's row in the table that litellm holds, if it has this very model."""
    name, provider, *_ = litellm().get_llm_provider(model)
    for spelling in (f"{provider}/{name}", name):
        row: Row = litellm().model_cost.get(spelling, {})
        if row.get("litellm_provider", "").startswith(provider) and row_prices(row):
            return row
    return {}


@cache
def _one_bundle(bundles: tuple[str, ...]) -> IO[bytes]:
    """litellm trusts the authorities of just one file. This one lasts as long as the process."""
    import certifi

    trusting(bundles)  # which names any that cannot be read
    files = filter(Path.is_file, map(Path, (certifi.where(), *bundles)))
    joined = NamedTemporaryFile(suffix=".pem")  # noqa: SIM115
    joined.write(b"\n".join(file.read_bytes() for file in files))
    joined.flush()
    return joined


@asynccontextmanager
async def _clients(model: str) -> AsyncIterator[None]:
    if bundles := ca_bundles():
        litellm().ssl_verify = _one_bundle(bundles).name
    with suppress(Exception):  # it sends nothing, and loads what the first call would wait for
        _skip_its_log()
        await litellm().acompletion(model, [{"role": "user", "content": "-"}], mock_response="-")
        _ = litellm().encoding
    yield
    await litellm().close_litellm_async_clients()
    litellm().in_memory_llm_clients_cache.flush_cache()


def _skip_its_log() -> None:
    with suppress(AttributeError):  # a private switch: a sixth of a call goes on a log for nobody
        litellm()._internal_context.is_internal_call.set(True)


async def call(caller: Caller, function: str, body: dict[str, Any], access: dict[str, Any]) -> Any:
    """One request through litellm's `acompletion` or `aembedding`."""
    with untimed():
        await caller.shared("litellm", lambda: _clients(body["model"]))
    _skip_its_log()
    try:
        return await getattr(litellm(), function)(
            **body, **access, max_retries=0, timeout=caller.settings.timeout
        )
    except Exception as error:  # litellm's errors have no common base
        status, sent = getattr(error, "status_code", None), _body_of(error)
        if status == 500 and "overloaded_error" in sent:  # litellm renumbers Anthropic's 529
            status = 529
        raise ErrorReply(
            f"HTTP {status}: " * bool(status) + excerpt(redact(str(error)), 400),
            status,
            getattr(error, "litellm_response_headers", None) or {},
            sent,
        ) from None


def _body_of(error: BaseException) -> str:
    """What the provider sent, of which litellm's own error keeps only a part."""
    body, cause = str(error), error.__cause__ or error.__context__
    while cause:
        with suppress(AttributeError, RuntimeError):  # no response, or one that was never read
            body = cause.response.text or body  # type: ignore[attr-defined]
        cause = cause.__cause__ or cause.__context__
    return body


async def embed(caller: Caller, body: dict[str, Any], key: str | None) -> Any:
    """The reply in OpenAI's format."""
    return (await call(caller, "aembedding", body, {"api_key": key})).model_dump(warnings=False)


async def complete(caller: Caller, body: dict[str, Any], access: dict[str, Any]) -> Reply:
    # A copy, as litellm may change the messages and tools that the next step sends again.
    request = deepcopy(body) if "tools" in body else body
    row = live_row(body["model"])
    response = await call(caller, "acompletion", ({} if row else STAND_IN_PRICE) | request, access)
    answer = response.model_dump(warnings=False)
    reply = parse_reply(answer)
    # litellm gives zero, or a guess, for a model that it has no price for.
    if reply.cost.usd is not None or not row or not reply.usage.input_tokens:
        return reply
    usage = answer["usage"]
    if usage.get("is_byok") or usage["completion_tokens"] != reply.usage.output_tokens:
        return replace(reply, cost=row_cost(row, reply.usage, answer))  # litellm misses a part
    usd = response._hidden_params.get("response_cost")
    return replace(reply, cost=Cost(usd, Basis.PRICE_TABLE)) if usd else reply
