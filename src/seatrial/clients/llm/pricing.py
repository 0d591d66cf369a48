"""What a model's calls cost, before they are made."""

from collections.abc import Callable
from typing import Any

from seatrial.clients.budget import Meter
from seatrial.core.util.text import to_json

DEFAULT_MAX_TOKENS = 4096
BYTES_PER_TOKEN = 4
TOKENS_AROUND_A_PROMPT = 64
TOKENS_AROUND_TOOLS = 1024


def output_limit(request: dict[str, Any]) -> int:
    limit = request.get("max_completion_tokens") or request.get("max_tokens")
    return int(limit or DEFAULT_MAX_TOKENS)


Prices = tuple[float, float]  # dollars for one input token and for one output token


def meter_for(
    route: str, token_prices: Callable[[], Prices | None], request: dict[str, Any]
) -> Meter:
    def most_usd() -> float | None:
        # A provider's own searches add fees and input that nothing in the request bounds.
        if (prices := token_prices()) is None or "web_search_options" in request:
            return None
        framing = TOKENS_AROUND_TOOLS if request.get("tools") else TOKENS_AROUND_A_PROMPT
        most_input = len(to_json(request)) + framing  # no token is shorter than a byte
        return most_input * prices[0] + output_limit(request) * prices[1]

    def tokens() -> int:
        return len(to_json(request["messages"])) // BYTES_PER_TOKEN

    return Meter(route, most_usd, tokens)
