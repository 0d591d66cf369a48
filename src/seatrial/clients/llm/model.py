"""A chat model: hosted, through litellm, or an OpenAI-compatible endpoint."""

from typing import Annotated, Any
from urllib.parse import urlsplit

from msgspec.structs import replace
from pydantic import AfterValidator, Field

from seatrial.clients.calls import Attempt, Caller
from seatrial.clients.llm.pricing import DEFAULT_MAX_TOKENS, Prices, meter_for
from seatrial.clients.llm.reply import Reply, parse_reply
from seatrial.clients.reachability import check_reachable
from seatrial.core.cost import UNKNOWN_COST, Basis, Cost, Usage
from seatrial.core.spec.base import Json, Spec, Text, mistake_at
from seatrial.core.util.redaction import secret
from seatrial.core.util.text import did_you_mean, quoted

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
        raise ValueError("a password in an address would be stored. Use an environment variable.")
    return url


def _variable_name(name: str) -> str:
    # The value is not quoted back: it may be the key itself.
    if not (name.isascii() and name.isidentifier()):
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


class Model(Spec):
    model: Text = Field(min_length=1, description="PROVIDER/MODEL, or the endpoint's own name.")
    endpoint: Annotated[str, AfterValidator(valid_address)] | None = Field(
        None, description="An OpenAI-compatible server, such as http://127.0.0.1:8080/v1."
    )
    api_key_env: Annotated[str, AfterValidator(_variable_name)] | None = Field(
        None, description="The environment variable that holds the key."
    )
    params: Annotated[dict[str, Json], AfterValidator(_known_parameters)] = Field(
        {}, description="Sent with each request: temperature, max_tokens and the like."
    )
    price: Price | None = Field(None, description="Overrides the price table.")

    def check_model(self, **options: Any) -> None:
        key = self.key()
        if self.endpoint:
            check_reachable(self.endpoint)
        else:
            from seatrial.clients.llm.litellm import check_provider  # loads litellm

            check_provider(self.model, key, options | self.params)

    def token_prices(self) -> Prices | None:
        if self.price:
            return self.price.input / 1e6, self.price.output / 1e6
        if self.endpoint:
            return None
        from seatrial.clients.llm.litellm import table_price  # loads litellm

        return table_price(self.model)

    async def complete(
        self, attempt: Attempt, step: str, messages: list[dict[str, Any]], **options: Any
    ) -> Reply:
        """`options` are further parts of the request, such as `tools`."""
        body = {"model": self.model, "messages": messages, **options, **self.params}
        our_limit = None
        needs_limit = attempt.caller.settings.max_cost is not None
        if needs_limit and not body.keys() & {"max_tokens", "max_completion_tokens"}:
            our_limit = body["max_tokens"] = DEFAULT_MAX_TOKENS
        route = f"{self.model} at {self.endpoint}" if self.endpoint else self.model
        meter = meter_for(route, self.token_prices, body)

        async def send() -> Reply:
            return replace(await self._send(attempt.caller, body), our_limit=our_limit)

        return await attempt.pay(step, send, Reply, meter)

    async def post(self, caller: Caller, path: str, body: dict[str, Any]) -> Any:
        """One request to the endpoint, at a path such as /embeddings."""
        from seatrial.clients.http import request  # aiohttp takes 0.15 s

        base, mark, query = (self.endpoint or "").partition("?")
        url = base.rstrip("/").removesuffix("/chat/completions").removesuffix(path) + path
        headers = {"Authorization": f"Bearer {key}"} if (key := self.key()) else {}
        return (await request(caller, "POST", url + mark + query, headers, body)).json()

    def key(self) -> str | None:
        return secret(self.api_key_env) if self.api_key_env else None

    async def _send(self, caller: Caller, body: dict[str, Any]) -> Reply:
        if self.endpoint:
            reply = parse_reply(await self.post(caller, "/chat/completions", body))
        else:
            from seatrial.clients.llm.litellm import complete

            reply = await complete(caller, body, self.key())
        if self.price and reply.cost.basis is not Basis.PROVIDER:
            return replace(reply, cost=self.price.of(reply.usage))
        return reply
