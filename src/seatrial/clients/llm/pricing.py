"""What a model's calls cost, from litellm's table read as data, and the most that one can."""

import re
from collections.abc import Callable, Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import msgspec

from seatrial.clients.budget import Meter
from seatrial.clients.llm.parts import apart
from seatrial.core.case import PDF, Case, File
from seatrial.core.cost import UNKNOWN_COST, Basis, Cost, Usage
from seatrial.core.spec.json_paths import at
from seatrial.core.util.text import as_text, to_json

ANSWER_TOKENS = 4096
THINKING_TOKENS = 28_672
BYTES_PER_TOKEN = 4
TOKENS_AROUND_A_PROMPT = 64
TOKENS_AROUND_TOOLS = 1024
MOST_IMAGE_TOKENS = 6500  # providers scale an image down to this or less, whatever its bytes
MOST_PAGE_TOKENS = 3000  # for the text of a PDF's page, which is also read as an image
TABLE = "model_prices_and_context_window_backup.json"
LARGEST_GROK_WINDOW = 2_000_000
GROK_ADVICE = (
    "No token limit bounds Grok's reasoning, so a call sets aside its whole context window. "
    "Add that much to the cap, or use a model that does not reason"
)
_THINKING_GROK = re.compile(r"\bgrok(?!-[12]\b|-3(?!-mini)|.*non-reasoning).*")
_LONG_PROMPT = re.compile(r"input_cost_per_token(_above_(\d+)k_tokens)")

Prices = tuple[float, float]  # dollars for one input token and for one output token
Row = dict[str, Any]


@cache
def table() -> dict[str, msgspec.Raw]:
    """Only the rows that are asked for are decoded."""
    package = find_spec("litellm")
    assert package and package.origin
    rows = Path(package.origin).with_name(TABLE).read_bytes()
    return msgspec.json.decode(rows, type=dict[str, msgspec.Raw])


@cache
def table_row(model: str) -> Row:
    """Empty unless the table has this very PROVIDER/MODEL."""
    provider, _, name = model.partition("/")
    for spelling in (model, name):
        row: Row = msgspec.json.decode(table().get(spelling, b"{}"))
        if row.get("litellm_provider", "").startswith(provider):
            return row
    return {}


def row_prices(row: Row, tier: Any = None) -> Prices | None:
    """The table gives zero for many a model that it has no price for."""
    if not row.get("input_cost_per_token"):
        return None
    names = ("input_cost_per_token", "output_cost_per_token")
    prompt, output = (max(row.get(name, 0.0), row.get(f"{name}_{tier}", 0.0)) for name in names)
    return prompt, output


@cache
def _long_prompts(keys: tuple[str, ...]) -> list[tuple[int, str]]:
    """The lengths above which other rates apply, longest first, and how their keys end."""
    found = filter(None, map(_LONG_PROMPT.fullmatch, keys))
    return sorted(((int(step[2]) * 1000, step[1]) for step in found), reverse=True)


def row_cost(row: Row, usage: Usage, reply: Any) -> Cost:
    """At the rates for the prompt's length and for the service tier that `reply` names."""
    if not row_prices(row) or usage.input_tokens is None or usage.output_tokens is None:
        return UNKNOWN_COST
    long = next((end for least, end in _long_prompts(tuple(row)) if usage.input_tokens > least), "")
    tier = f"_{reply.get('service_tier')}"

    def rate(name: str, otherwise: float = 0.0) -> float:
        keys = (name + long + tier, name + long, name + tier, name)
        return next((float(row[key]) for key in keys if key in row), otherwise)

    read = min(usage.cached_tokens or 0, usage.input_tokens)
    written = at(reply, "usage.prompt_tokens_details.cache_write_tokens")
    written = min(written, usage.input_tokens - read) if type(written) is int else 0
    fresh = rate("input_cost_per_token")
    usd = (
        (usage.input_tokens - read - written) * fresh
        + read * rate("cache_read_input_token_cost", fresh)
        + written * rate("cache_creation_input_token_cost", fresh)
        + usage.output_tokens * rate("output_cost_per_token")
    )
    return Cost(usd, Basis.PRICE_TABLE)


def given_limit(request: dict[str, Any]) -> int | None:
    limit: int | None = request.get("max_completion_tokens") or request.get("max_tokens")
    return limit


def output_limit(request: dict[str, Any]) -> int:
    return given_limit(request) or ANSWER_TOKENS


def _most_unlimited(request: dict[str, Any]) -> int:
    """A token limit leaves Grok's reasoning out, so only its context window bounds that."""
    grok = _THINKING_GROK.search(request["model"].lower())
    if not grok or request.get("reasoning_effort") == "none":
        return 0
    row = table_row(request["model"]) or table_row(f"xai/{grok[0]}")
    return int(row.get("max_input_tokens") or LARGEST_GROK_WINDOW)


def limit_under_a_cap(model: str, params: dict[str, Any], row: Row) -> int:
    """Room for an answer, and for the thinking before it if the model may think."""
    effort = params.get("reasoning_effort") or row.get("default_reasoning_effort")
    thinking, budget = at(params, "thinking.type"), at(params, "thinking.budget_tokens")
    unasked = row.get("supports_reasoning") and "claude" not in model
    thinks = thinking != "disabled" if thinking else effort != "none" and (effort or unasked)
    room = budget if type(budget) is int and budget > 0 else THINKING_TOKENS if thinks else 0
    return min(ANSWER_TOKENS + room, int(row.get("max_output_tokens") or 2**31))


def most_file_tokens(model: str, files: Sequence[File]) -> int:
    # gpt-4o-mini counts up to 48,169 for an image, to charge what gpt-4o would.
    image = MOST_IMAGE_TOKENS * (8 if "gpt-4o-mini" in model else 1)
    return sum(
        # A PDF that is written into a message has no count of pages.
        len(to_json(file)) + image
        if file["type"] in ("file", "document")
        else file.get("pages", 1) * (image + MOST_PAGE_TOKENS * (file["type"] == PDF))
        for file in files
    )


def likely_tokens(model: str, request: Any) -> float:
    """Like text, files usually take about a quarter of their bound."""
    texts, files = apart(request) if Case("", request).is_conversation else (request, [])
    return (len(as_text(texts)) + most_file_tokens(model, files)) / BYTES_PER_TOKEN


def meter_for(
    route: str, token_prices: Callable[[], Prices | None], request: dict[str, Any]
) -> Meter:
    model, unlimited = request["model"], _most_unlimited(request)

    def most_usd() -> float | None:
        # A provider's own searches add fees and input that nothing in the request bounds.
        if (prices := token_prices()) is None or "web_search_options" in request:
            return None
        framing = TOKENS_AROUND_TOOLS if request.get("tools") else TOKENS_AROUND_A_PROMPT
        texts, files = apart(request["messages"])
        most_input = len(to_json(request | {"messages": texts}))  # no token is shorter than a byte
        most_input += framing + most_file_tokens(model, files)
        return most_input * prices[0] + max(output_limit(request), unlimited) * prices[1]

    def tokens() -> int:
        return int(likely_tokens(model, request["messages"]))

    return Meter(route, most_usd, tokens, advice=GROK_ADVICE if unlimited else "")
