"""What an assistant may do, as set by whoever starts the server. The rest is refused."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from seatrial.core.errors import BadInput
from seatrial.core.settings import Calls, Dollars
from seatrial.core.spec.base import Names, Spec, as_list
from seatrial.core.spec.operation import Positional
from seatrial.core.spec.templates import template
from seatrial.core.util.text import did_you_mean, quoted, some
from seatrial.evaluators.registry import EVALUATORS
from seatrial.targets.base import Target
from seatrial.targets.request_template import RequestTemplate

DEFAULT_MAX_COST = 5.0
Permission = Literal["definitions", "no-sandbox", "cases", "scheduled"]

# Other providers read a model's name as an address, a local path or a cue to log in.
PROVIDERS = (
    "anthropic", "azure", "bedrock", "cerebras", "cohere", "cohere_chat", "deepseek",
    "fireworks_ai", "gemini", "groq", "hosted_vllm", "mistral", "ollama", "ollama_chat", "openai",
    "openrouter", "perplexity", "together_ai", "vertex_ai", "xai",
)  # fmt: skip
_WORD = r"[A-Za-z0-9][A-Za-z0-9._+-]*(:[A-Za-z0-9][A-Za-z0-9._-]*)?"
_MODEL_NAME = re.compile(rf"{_WORD}(/{_WORD}){{0,5}}")
_NOT_A_NAME = re.compile(r"\.\.|os\.environ|\.py(:|$)", re.IGNORECASE)
_TEXT = ("text", "case_sensitive", "extract", "path")
_CALL = ("tool", "arg_contains", "arg_regex", "arguments", "arguments_include")
_RANK = ("doc", "column", "k", "threshold")
# By type, its keys beside `type`, `name` and `turn`. A judge always takes the suite's model.
ASSERTIONS = {
    **dict.fromkeys(("contains", "not_contains", "contains_any", "contains_all", "equals"), _TEXT),
    "regex": ("pattern", "case_sensitive", "extract", "path"),
    "number": ("value", "tolerance", "extract", "path"),
    "json_schema": ("schema", "extract", "path"),
    "label": ("classes", "extract", "path"),
    "fields": ("threshold", "tolerance", "ignore", "allow_extra", "ordered", *_TEXT[1:]),
    "similar": ("method", "threshold", "extract", "path"),  # `embedding` names hosts and files
    **dict.fromkeys(("latency", "cost"), ("max",)),
    "judge": ("rubric", "reference_free", "scale", "criteria", "threshold"),
    "grounded": ("rubric", "reference_free"),
    **dict.fromkeys(("faithfulness", "answer_relevance", "context_recall"), ("threshold",)),
    "context_precision": ("threshold", "reference_free"),
    "calls_tool": ("tool",),
    **dict.fromkeys(("not_calls_tool", "calls_tool_with"), _CALL),
    "tool_call_count": (*_CALL, "min", "max", "equals"),
    "no_tool_errors": (),
    "tool_order": ("tools", "order", "among", "ignore_arguments"),
    "state": ("path", "equals", "contains", "count", "exists"),
    "state_changed": ("path", "only"),
    "state_unchanged": ("path",),
    **dict.fromkeys(("retrieves", "not_retrieves"), ("doc", "column", "k")),
    **dict.fromkeys(("recall_at_k", "recall", "precision", "mrr", "ndcg"), _RANK),
    **dict.fromkeys(("passages_contain", "passages_lack"), ("text", "k")),
}
_TEMPLATE = re.compile(r"\{[{%#]")


def _by_commas(given: object) -> list[str]:
    return [word.strip() for text in as_list(given) for word in str(text).split(",")]


class Permissions(Spec):
    suites: Annotated[tuple[str, ...], Positional] = Field(
        (), description="The suites it may use. By default, those below the folder and saved ones."
    )
    max_calls: Calls = Field(
        2000, description="Calls that assistants' runs in this workspace may make in all."
    )
    max_cost: Dollars | None = Field(
        None,
        description="US dollars for all those runs; then every call needs a price. "
        f"By default, calls that have a price stop at ${DEFAULT_MAX_COST:g}.",
    )
    models: Names = Field((), description="The only models that it may name.")
    columns: Names = Field((), description="Further columns that it may fill in a case.")
    allow: Annotated[tuple[Permission, ...], BeforeValidator(_by_commas)] = Field(
        (),
        description="definitions: name code, commands, URLs, files and environment variables. "
        "no-sandbox: call tools for real. cases: change your suites' cases, not a copy. "
        "scheduled: also those of a scheduled suite.",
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


def assertion_guide() -> str:
    by_keys: dict[tuple[str, ...], list[str]] = {}
    for kind, keys in ASSERTIONS.items():
        by_keys.setdefault(keys, []).append(kind)
    return "; ".join(f"{', '.join(kinds)} ({', '.join(keys)})" for keys, kinds in by_keys.items())


def check_assertions(
    permissions: Permissions, specs: Iterable[Mapping[str, Any]], where: str
) -> None:
    for spec in specs if "definitions" not in permissions.allow else ():
        kind = spec.get("type")
        if not isinstance(kind, str) or kind not in EVALUATORS:
            hint = did_you_mean(str(kind), ASSERTIONS)
            raise BadInput(f"{where}: unknown assertion type {quoted(kind)}.{hint}")
        if kind not in ASSERTIONS:
            instead = f"Use one of: {', '.join(ASSERTIONS)}."
            permissions.require("definitions", f"write a {kind} assertion ({where})", instead)
        keys = ("type", "name", "turn", *ASSERTIONS[kind])
        real = {field.alias or name for name, field in EVALUATORS.load(kind).model_fields.items()}
        for key in (key for key in spec if key not in keys):
            if key not in real:
                raise BadInput(
                    f"{where}: {kind} has no key {quoted(key)}.{did_you_mean(key, keys)}"
                )
            instead = f"Its keys are: {', '.join(keys)}."
            permissions.require("definitions", f"set {quoted(key)} on {kind} ({where})", instead)
        schema = spec.get("schema", {})
        if not isinstance(schema, dict) or any(_reaching_keywords(schema)):
            what = f"give a schema as a file, with an outside $ref or patternProperties ({where})"
            permissions.require("definitions", what, "Write the schema out in full, as an object.")


def _reaching_keywords(schema: Any) -> Iterator[str]:
    """A reference may name a file or an address, and patternProperties has no timeout."""
    if isinstance(schema, list):
        for item in schema:
            yield from _reaching_keywords(item)
    for key, value in schema.items() if isinstance(schema, dict) else ():
        is_outside = key in {"$ref", "$dynamicRef"} and not str(value).startswith("#")
        if is_outside or key == "patternProperties":
            yield key
        yield from _reaching_keywords(value)


def check_plain(permissions: Permissions, text: str, where: str) -> None:
    if found := _TEMPLATE.search(text):
        instead = f'Write plain text, without "{found[0]}".'
        permissions.require("definitions", f"write a template ({where})", instead)


def check_sandbox(permissions: Permissions, targets: Mapping[str, Target]) -> None:
    for name, target in targets.items():
        if not target.sandboxed:
            what = f"use the target {quoted(name)}, which calls its tools for real"
            permissions.require(
                "no-sandbox", what, "A copy from create_eval_suite has the sandbox on."
            )


def check_hosts(permissions: Permissions, targets: Mapping[str, Target]) -> None:
    """Where a case or a model's name fills in the host, writing one would be naming a URL."""
    for name, target in targets.items():
        for component in (target, *target.unsandboxed_tools()):
            origin = component.origin if isinstance(component, RequestTemplate) else ""
            if template(origin).names - {"env"}:
                what = f"write cases or models for {quoted(name)}, as they would choose its host"
                permissions.require("definitions", what, "Use a target whose address is fixed.")
