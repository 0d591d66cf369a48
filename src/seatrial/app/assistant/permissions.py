"""What the person who starts the MCP server lets an assistant do."""

import re
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from seatrial.core.errors import BadInput
from seatrial.core.settings import Calls, Dollars
from seatrial.core.spec.base import Names, Spec, as_list
from seatrial.core.spec.marks import Positional
from seatrial.core.util.text import did_you_mean, quoted, some

DEFAULT_MAX_COST = 5.0
Permission = Literal["definitions", "no-sandbox", "scheduled"]

# Other providers read a model's name as an address, a local path or a cue to log in.
PROVIDERS = (
    "anthropic", "azure", "bedrock", "cerebras", "cohere", "cohere_chat", "deepseek",
    "fireworks_ai", "gemini", "groq", "hosted_vllm", "mistral", "ollama", "ollama_chat", "openai",
    "openrouter", "perplexity", "together_ai", "vertex_ai", "xai",
)  # fmt: skip
_WORD = r"[A-Za-z0-9][A-Za-z0-9._+-]*(:[A-Za-z0-9][A-Za-z0-9._-]*)?"
_MODEL_NAME = re.compile(rf"{_WORD}(/{_WORD}){{0,5}}")
_NOT_A_NAME = re.compile(r"\.\.|os\.environ|\.py(:|$)", re.IGNORECASE)


def _by_commas(given: object) -> list[str]:
    return [word.strip() for text in as_list(given) for word in str(text).split(",")]


class Permissions(Spec):
    suites: Annotated[tuple[str, ...], Positional] = Field(
        (), description="The suites it may use. By default, those below the folder and saved ones."
    )
    max_calls: Calls = Field(2000, description="Calls that all its runs together may make.")
    max_cost: Dollars | None = Field(
        None,
        description="US dollars for all its runs together; then every call needs a price. "
        f"By default, calls that have a price stop at ${DEFAULT_MAX_COST:g}.",
    )
    models: Names = Field((), description="The only models that it may name.")
    columns: Names = Field((), description="Further columns that it may fill in a case.")
    allow: Annotated[tuple[Permission, ...], BeforeValidator(_by_commas)] = Field(
        (),
        description="definitions: name code, commands, URLs, files and environment variables. "
        "no-sandbox: call tools for real. scheduled: change the cases of a scheduled suite.",
    )
    expose: Names = Field(
        (), description='Offer these commands too, with no limits, such as "judges activate".'
    )

    def require(self, permission: Permission, what: str, instead: str) -> None:
        if permission not in self.allow:
            raise refusal(what, instead, f"--allow {permission}")

    def check_model_name(self, name: str) -> None:
        if self.models and name not in self.models:
            choices = f"Choose from: {some(self.models, 30)}."
            raise refusal(f"use the model {quoted(name)}", choices, "--models")
        if name not in self.models and (
            not _MODEL_NAME.fullmatch(name) or _NOT_A_NAME.search(name)
        ):
            instead = "A model's name looks like openai/gpt-5.4-mini."
            self.require("definitions", f"give {quoted(name)} as a model", instead)

    def check_provider(self, name: str) -> None:
        """For a model that goes to a hosted provider, and not to an endpoint of the suite's."""
        provider, slash, _ = name.partition("/")
        if slash and provider not in PROVIDERS and name not in self.models:
            instead = did_you_mean(provider, PROVIDERS).strip()
            self.require("definitions", f"use the provider {quoted(provider)}", instead)


def refusal(what: str, instead: str, option: str) -> BadInput:
    return BadInput(
        f"Refused: an assistant may not {what}. {instead} "
        f"Only the person who starts the server can change this, with: seatrial mcp {option}"
    )
