"""A chat model: an OpenAI-compatible endpoint, or hosted and asked directly or through litellm."""

import asyncio
import os
import re
from functools import cached_property, partial
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from msgspec.structs import replace
from pydantic import AfterValidator, Field, model_validator

from seatrial.clients import loop
from seatrial.clients.calls import Attempt, Caller
from seatrial.clients.headers import SecretTemplates, filled
from seatrial.clients.llm import direct, litellm, pricing
from seatrial.clients.llm.parts import ATTACHED, CARRIED_TO, inlined
from seatrial.clients.llm.reply import Reply, parse_reply
from seatrial.clients.reachability import check_reachable
from seatrial.clients.retry import ErrorReply
from seatrial.core.cost import UNKNOWN_COST, Basis, Cost, Usage
from seatrial.core.errors import CallFailed, PrerequisiteFailed
from seatrial.core.spec.base import Json, Spec, Text, mistake_at
from seatrial.core.util.credentials import secrets_in
from seatrial.core.util.json import without
from seatrial.core.util.redaction import remember_environment, secret
from seatrial.core.util.text import did_you_mean, quoted

# These belong to one provider, and go with no other's model.
ACCESS_KEYS = ("api_key_env", "api_base", "headers", "region")
_REGIONS = {
    "bedrock": "aws_region_name",
    "sagemaker": "aws_region_name",
    "vertex_ai": "vertex_location",
}
NO_KEY = "none"  # or litellm would send the provider's own key to a gateway
_WANTS_NEW_NAME = re.compile(r"[Uu]se \W*max_completion_tokens")
FILTERED_PROMPT = Reply(finish_reason="content_filter", cost=Cost(0.0, Basis.LOWER_BOUND))
# An allow-list: litellm treats api_base and mock_response as ordinary keywords.
PARAMETERS = (
    "temperature", "top_p", "top_k", "min_p", "max_tokens", "max_completion_tokens", "stop",
    "seed", "frequency_penalty", "presence_penalty", "logit_bias", "response_format",
    "reasoning_effort", "thinking", "verbosity", "service_tier", "tool_choice",
    "parallel_tool_calls", "chat_template_kwargs",
)  # fmt: skip


def _known_parameters(params: dict[str, Any]) -> dict[str, Any]:
    for name in params:
        if name not in PARAMETERS:
            hint = did_you_mean(name, PARAMETERS)
            raise mistake_at(name, f"unknown model parameter {quoted(name)}.{hint}")
    for name in params.keys() & {"max_tokens", "max_completion_tokens"}:
        if type(params[name]) is not int or params[name] < 1:
            raise mistake_at(name, f"{name} should be a whole number above 0.")
    return params


def valid_address(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in {"http", "https"} or not parts.hostname or parts.port == 0:
        raise ValueError("should be an address that starts with http:// or https://.")
    if parts.password:
        raise ValueError("should hold no password. Send it in a header, as {{ env.NAME }}.")
    return url


Address = Annotated[str, AfterValidator(valid_address)]


def _variable_name(name: str) -> str:
    # The value is not quoted back: it may be the key itself.
    if not (name.isascii() and name.isidentifier()) or any(secrets_in(name)):
        raise ValueError("should be the name of an environment variable, not the key itself.")
    return name


class Price(Spec):
    """US dollars for a million tokens."""

    input: float = Field(ge=0, description="For the prompt's tokens.")
    output: float = Field(ge=0, description="For the reply's tokens.")
    cached_input: float | None = Field(
        None, ge=0, description="For prompt tokens read from a cache."
    )

    def of(self, usage: Usage) -> Cost:
        if not (self.input or self.output):
            return Cost(0.0, Basis.DECLARED)
        if usage.input_tokens is None or usage.output_tokens is None:
            return UNKNOWN_COST
        cached = min(usage.cached_tokens or 0, usage.input_tokens)
        cached_price = self.input if self.cached_input is None else self.cached_input
        micro_usd = (usage.input_tokens - cached) * self.input + cached * cached_price
        return Cost((micro_usd + usage.output_tokens * self.output) / 1e6, Basis.DECLARED)


async def _load_http() -> None:
    import seatrial.clients.http  # noqa: F401


def preload_http() -> None:
    """While the run is being frozen."""
    loop.submit(_load_http())


class Model(Spec):
    model: Text = Field(min_length=1, description="PROVIDER/MODEL, or the endpoint's own name.")
    endpoint: Address | None = Field(
        None, description="An OpenAI-compatible server, such as http://127.0.0.1:8080/v1."
    )
    api_key_env: Annotated[str, AfterValidator(_variable_name)] | None = Field(
        None, description="The environment variable that holds the key."
    )
    params: Annotated[dict[str, Json], AfterValidator(_known_parameters)] = Field(
        {}, description="Sent with each request: temperature, max_tokens and the like."
    )
    price: Price | None = Field(None, description="Overrides the price table.")

    api_base: Address | None = Field(
        None, description="Another address for the provider's own API, such as a gateway's."
    )
    headers: SecretTemplates = Field(
        {}, description="Sent with each request. Secrets are written {{ env.NAME }}."
    )
    region: Text | None = Field(None, description="For a model on Bedrock or Vertex.")

    @model_validator(mode="after")
    def _one_way_to_connect(self) -> Self:
        if self.endpoint and self.api_base:
            raise mistake_at("api_base", 'give either "endpoint" or "api_base".')
        if self.region and self.model and (self.endpoint or self.provider not in _REGIONS):
            raise mistake_at("region", f"a region is only for {', '.join(_REGIONS)}.")
        return self

    @property
    def provider(self) -> str:
        return self.model.partition("/")[0]

    @property
    def address(self) -> str | None:
        """Where it is served, if the suite says."""
        return self.endpoint or self.api_base

    @property
    def connection(self) -> dict[str, Any]:
        """The keys that say how it is reached: its key, and any gateway."""
        return {key: getattr(self, key) for key in ("endpoint", *ACCESS_KEYS)}

    def preload(self) -> None:
        """Starts on litellm's slow import, if its calls are sure to need it."""
        if self.model and not (self.endpoint or self.provider in direct.PROVIDERS):
            loop.submit(asyncio.to_thread(litellm.litellm))

    def check_model(self, **options: Any) -> None:
        access = self._access()
        preload_http()
        if self.endpoint:
            check_reachable(self.endpoint)
            return
        usual = self._usual_variable
        if access["api_key"] == NO_KEY and not self.headers and os.getenv(usual):
            raise PrerequisiteFailed(
                f"{usual} is sent to {self.api_base} only if the suite says so. Add "
                f"api_key_env: {usual}, or name the variable that holds that address's own key."
            )
        if self.api_base:
            check_reachable(self.api_base)
        body = {"model": self.model, "messages": [], **options, **self.params}
        if not (self._direct and direct.request(body)):
            litellm.check_provider(self.model, access, options | self.params)

    def problem_with_files(self) -> str | None:
        if self.endpoint or "/" not in self.model or self.provider in CARRIED_TO:
            return None
        return f"files cannot be sent to {self.model}. If it reads them, give its `endpoint`."

    def token_prices(self) -> pricing.Prices | None:
        if self.price:
            return self.price.input / 1e6, self.price.output / 1e6
        return pricing.row_prices(self._row(), self.params.get("service_tier"))

    async def complete(
        self, attempt: Attempt, step: str, messages: list[dict[str, Any]], **options: Any
    ) -> Reply:
        """`options` are further parts of the request, such as `tools`."""
        body = {"model": self.model, "messages": messages, **options, **self.params}
        route = f"{self.model} at {self.address}" if self.address else self.model
        if our_limit := self._our_limit(attempt.caller):
            body["max_tokens"] = our_limit
        if "max_tokens" not in body:
            return await self._pay(attempt, step, route, body, our_limit)
        # OpenAI's reasoning models refuse this name, and many other servers ignore the new one.
        refusing: set[str] = attempt.caller.memo("routes that refuse max_tokens", set)
        if route not in refusing:
            try:
                return await self._pay(attempt, step, route, body, our_limit)
            except CallFailed as failure:
                if failure.status != 400 or not _WANTS_NEW_NAME.search(str(failure)):
                    raise
                refusing.add(route)
        renamed = {"max_completion_tokens": body["max_tokens"]} | without(body, "max_tokens")
        return await self._pay(attempt, step, route, renamed, our_limit)

    async def post(self, caller: Caller, path: str, body: dict[str, Any]) -> Any:
        """One request in OpenAI's format, at a path such as /embeddings."""
        from seatrial.clients.http import request  # aiohttp takes 0.15 s

        key = self.key() if self.endpoint else self._direct_key()
        base, mark, query = (self.endpoint or self._direct or "").partition("?")
        url = base.rstrip("/").removesuffix("/chat/completions").removesuffix(path) + path
        headers = filled(self.headers)
        if key and "authorization" not in map(str.lower, headers):
            headers["Authorization"] = f"Bearer {key}"
        return (await request(caller, "POST", url + mark + query, headers, body)).json()

    def key(self) -> str | None:
        return secret(self.api_key_env) if self.api_key_env else None

    def _our_limit(self, caller: Caller) -> int | None:
        """Only a cost cap needs one: without it, nothing bounds the cost of a call."""
        if caller.settings.max_cost is None or pricing.given_limit(self.params):
            return None
        prices = self.token_prices()
        if not (prices and prices[1]):
            return None
        return pricing.limit_under_a_cap(self.model, self.params, self._row())

    async def _pay(
        self, attempt: Attempt, step: str, route: str, body: dict[str, Any], our_limit: int | None
    ) -> Reply:
        async def send() -> Reply:
            try:
                reply = await self._send(attempt, body)
            except ErrorReply as failure:
                if failure.is_filtered:
                    return FILTERED_PROMPT
                raise
            # Only a model with tools is sent its own messages again.
            message = reply.message if body.keys() & {"tools", "web_search_options"} else None
            return replace(reply, our_limit=our_limit, message=message)

        meter = pricing.meter_for(route, self.token_prices, body)
        if any(ATTACHED in message for message in body["messages"]):
            if problem := self.problem_with_files():
                raise CallFailed(problem, permanent=True)
            messages = map(partial(inlined, attempt.caller.workspace), body["messages"])
            body = body | {"messages": await asyncio.to_thread(list, messages)}
        await self._prepare(body)
        return await attempt.pay(step, send, Reply, meter)

    async def _prepare(self, body: dict[str, Any]) -> None:
        """Loads the transport, which is no part of a call's latency."""
        await _load_http()
        if not (self.endpoint or litellm.is_loaded() or (self._direct and direct.request(body))):
            await asyncio.to_thread(litellm.litellm)

    async def _send(self, attempt: Attempt, body: dict[str, Any]) -> Reply:
        caller = attempt.caller
        if self.endpoint:
            reply = parse_reply(await self.post(caller, "/chat/completions", body))
        elif self._direct and (request := direct.request(body)):
            reply = direct.priced(self.model, await self.post(caller, "/chat/completions", request))
        else:
            reply = await litellm.complete(caller, body, self._access())
        if self.price and reply.cost.basis is not Basis.PROVIDER:
            return replace(reply, cost=self.price.of(reply.usage))
        return reply

    @cached_property
    def _direct(self) -> str | None:
        """The address of a hosted model that may be asked without litellm."""
        if self.endpoint or not (address := direct.address(self.model, self.api_base)):
            return None
        remember_environment()
        return address if self._direct_key() else None

    def _direct_key(self) -> str:
        return self._access()["api_key"] or os.getenv(self._usual_variable, "").strip()

    @property
    def _usual_variable(self) -> str:
        return f"{self.provider.upper()}_API_KEY"

    def _row(self) -> pricing.Row:
        if self.endpoint:
            return {}
        return pricing.table_row(self.model) if self._direct else litellm.live_row(self.model)

    def _access(self) -> dict[str, Any]:
        """In litellm's keywords."""
        hides_own_key = self.api_base and self.provider not in _REGIONS
        access = {
            "api_key": self.key() or (NO_KEY if hides_own_key else None),
            "api_base": self.api_base,
            "extra_headers": filled(self.headers),
            _REGIONS.get(self.provider, "region"): self.region,
        }
        if self.provider == "azure" and not self.api_base:  # litellm overlooks these
            access["api_base"] = os.getenv("AZURE_API_BASE") or os.getenv("AZURE_OPENAI_ENDPOINT")
            access["azure_ad_token"] = None if self.api_key_env else os.getenv("AZURE_AD_TOKEN")
        return {"api_key": None} | {name: value for name, value in access.items() if value}
