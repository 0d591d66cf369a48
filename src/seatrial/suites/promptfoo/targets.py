"""A promptfoo config's providers, as targets and graders."""

import os
import re
import shlex
from collections.abc import Iterator
from typing import Any

from pydantic import ValidationError

from seatrial.clients.llm.model import PARAMETERS
from seatrial.core.spec.base import as_list, as_plain, mistakes
from seatrial.core.spec.json import json_or_text
from seatrial.core.spec.variables import column_of
from seatrial.core.spec.yaml import MAX_BYTES, YamlFile
from seatrial.core.util.credentials import secrets_in, take_written_secrets
from seatrial.core.util.files import read_text
from seatrial.core.util.json import leaves, with_texts, without
from seatrial.core.util.text import as_text, quoted
from seatrial.datasets.formats.promptfoo_asserts import BEYOND_THE_CONTEXT, NotCarried, SpecData
from seatrial.datasets.formats.promptfoo_tests import CODE, ENV, FILE
from seatrial.suites.promptfoo.files import FileReader
from seatrial.suites.promptfoo.prompts import Prompt, rehearse
from seatrial.targets.registry import TARGETS

_LIKE_OPENAI = (
    "openai", "groq", "openrouter", "deepseek", "xai", "nscale", "cerebras", "perplexity",
    "togetherai", "fireworks",
)  # fmt: skip
_SAME = (
    "anthropic",
    "azure",
    "bedrock",
    "mistral",
    "cohere",
    "replicate",
    "huggingface",
    "databricks",
)
PROVIDERS = {name: name for name in _LIKE_OPENAI + _SAME} | {
    "azureopenai": "azure", "google": "gemini", "vertex": "vertex_ai", "ollama": "ollama_chat",
    "togetherai": "together_ai", "fireworks": "fireworks_ai",
}  # fmt: skip
_CHAT_MODES = re.compile(r"^(chat|messages|responses|completion|converse):")
_NO_CHAT = re.compile(
    r"(embeddings?|image|assistant|realtime|moderation|video|live|kb|knowledge-base|chatkit|voice"
    r"|transcription|tts|speech|text-[a-z]+|[\w-]*agents?(-sdk)?|claude-code|codex(-(?!mini)[\w-]+)?)"
    r"(:|$)"
)
_REASONS = re.compile(r"(^|/|ft:)(o[134]|gpt-[5-9])")
_NO_TEMPERATURE = re.compile(r"claude-(opus-4-[7-9]|[a-z]+-[5-9])")
_DEFAULTS = {"temperature": 0, "max_tokens": 1024}
_SYNONYMS = {
    "max_output_tokens": "max_tokens", "maxOutputTokens": "max_tokens", "num_predict": "max_tokens",
    "topP": "top_p", "topK": "top_k", "stopSequences": "stop", "stop_sequences": "stop",
}  # fmt: skip
_ACCESS = {"apiKeyEnvar": "api_key_env", "headers": "headers", "region": "region"}
_IN_A_FILE = re.compile(r"(?:python:|file://|(?![\w-]+:))(.+\.(?:py|[cm]?[jt]s))(?::(\w+))?")
_NAMED_KEY = re.compile(r"\$\{(\w+)\}|\{\{\s*([A-Z][A-Z_0-9]*)\s*\}\}")
_ROLE_LINE = re.compile(r"(?m)^[ \t]*(system|user|assistant|thinking):")
_RESPONSE_PATH = re.compile(r"json((\.\w+|\[[0-9]+\])*)")


def read_providers(written: Any, reader: FileReader) -> Iterator[SpecData]:
    """Each as {id, label, config}."""
    for entry in as_list(written or []):
        if isinstance(entry, str) and entry.startswith(FILE) and not CODE.search(entry):
            path = reader.copied(reader.folder / entry.removeprefix(FILE))
            yield from read_providers(as_plain(YamlFile.read(path).data), reader)
        elif not isinstance(entry, dict):
            yield {"id": as_text(entry)}
        elif "id" not in entry and len(entry) == 1:
            yield from ({**(rest or {}), "id": name} for name, rest in entry.items())
        else:
            yield entry


def target_of(
    provider: SpecData, prompt: Prompt, cases: list[SpecData], reader: FileReader
) -> SpecData:
    """Raises NotCarried."""
    name, config = as_text(provider.get("id")), _config(provider, prompt.config, reader)
    if provider.get("transform"):
        raise NotCarried("its output goes through a transform")
    if name.startswith("exec:") or _IN_A_FILE.fullmatch(name):
        spec = _program(name, config, reader)
    elif name == "echo" or re.match(r"https?($|://)", name):
        spec = {"type": "echo"} if name == "echo" else _http(name, config, cases, reader)
    else:
        spec = {"type": "chat", **_model(name, config, reader)}
    key = "messages" if prompt.is_messages and spec["type"] == "chat" else "prompt"
    if key == "prompt" and name.startswith("anthropic:"):
        reader.notes.append(f"{name} now gets its prompt's indentation and blank lines too.")
        if any(_ROLE_LINE.search(as_text(text)) for text in leaves([prompt.source, cases])):
            reader.left.append(f"{name} gets lines such as `system: ...` as text, not as messages.")
    source, file = prompt.source if key == "messages" else as_text(prompt.source), prompt.file
    if key == "prompt" and (prompt.is_messages or source is not prompt.source):
        if "promptfoo" not in spec:
            raise NotCarried("it cannot take this prompt, which is JSON")
        if file and file["file"].endswith(("yaml", "yml")):
            reader.copied(reader.home / file["file"])
            file = None
    try:
        TARGETS.parse(spec | {key: source})
    except ValidationError as error:
        raise NotCarried(next(mistakes(error))[1].rstrip(".")) from None
    return spec | {key: file or source}


def grader_of(given: Any, role: str, reader: FileReader) -> SpecData:
    """The model for a judge ("text") or for `similar` ("embedding"). Raises NotCarried."""
    if isinstance(given, dict) and given.keys() & {"text", "embedding"}:
        given = given.get(role)
    provider = next(read_providers(given, reader), {})
    name, embeds = re.subn(":embeddings?:", ":", as_text(provider.get("id")))
    if role == "embedding" and not embeds:
        reader.notes.append("`similar` uses OpenAI's embeddings, as promptfoo does by default.")
        return {"model": "openai/text-embedding-3-large"}
    if role == "text" and (embeds or not name):
        reader.notes.append("No grader is named. Before a run, add judge: {model: PROVIDER/MODEL}.")
        return {}
    spec = _model(name, _config(provider, {}, reader), reader)
    return without(spec, "params") if embeds else spec


def _config(provider: SpecData, more: SpecData, reader: FileReader) -> SpecData:
    """With its files read, and without the secrets that are written in it."""
    config = as_plain((provider.get("config") or {}) | more)
    config = with_texts(config, reader.loaded)
    for key, value in without(config, "apiKeyEnvar").items():
        if found := key == "apiKey" and _NAMED_KEY.fullmatch(as_text(value)):
            config[key] = f"{{{{ env.{found[1] or found[2]} }}}}"
        elif take_written_secrets({"body": {key: value}}, ""):
            del config[key]
            reader.left.append(
                f"The setting {key} of a provider: write its secret as {{{{ env.NAME }}}}."
            )
    return dict(config)


def _model(name: str, config: SpecData, reader: FileReader) -> SpecData:
    def from_environment(found: re.Match[str]) -> str:
        if not (value := os.getenv(found[1])) or any(secrets_in(f"{found[1]}={value}")):
            raise NotCarried(f"it needs {found[1]}, which is not set or holds a secret")
        reader.notes.append(f"The suite holds the value that {found[1]} has now.")
        return value

    family, _, model = ENV.sub(from_environment, name).partition(":")
    if family not in PROVIDERS or not model or _NO_CHAT.match(model):
        raise NotCarried("the provider is not a chat model that Seatrial knows")
    if model.startswith(("responses:", "completion:")):
        reader.notes.append(f"{name} is asked through its chat API.")
    model = _CHAT_MODES.sub("", model)
    spec: SpecData = {"model": f"{PROVIDERS[family]}/{model}"}
    if variable := ENV.fullmatch(as_text(config.get("apiKey"))):
        config = without(config, "apiKey") | {"apiKeyEnvar": variable[1]}
    if address := ENV.sub(from_environment, as_text(config.pop("apiBaseUrl", None))):
        spec |= (
            {"model": model, "endpoint": address}
            if family in _LIKE_OPENAI
            else {"api_base": address}
        )
        if "apiKeyEnvar" not in config:
            reader.notes.append(f"No key is sent to {address}. If it needs one, add api_key_env.")
    spec |= {ours: config.pop(theirs) for theirs, ours in _ACCESS.items() if theirs in config}
    config = {_SYNONYMS.get(key, key): value for key, value in config.items()}
    params = {key: config.pop(key) for key in list(config) if key in PARAMETERS}
    if any("{{" in as_text(leaf) or as_text(leaf).startswith(FILE) for leaf in leaves(params)):
        raise NotCarried("a setting of its model comes from a template or from code")
    defaults = {} if config.pop("omitDefaults", False) else _DEFAULTS
    if family in _LIKE_OPENAI and _REASONS.search(model):
        params = without(params, *_DEFAULTS)  # which promptfoo does not send to these
    elif family in _LIKE_OPENAI:
        params = defaults | without(params, "max_completion_tokens")
    elif family == "anthropic" and not (
        params.keys() & {"thinking", "top_p"} or _NO_TEMPERATURE.search(model)
    ):
        params = defaults | params
    elif not _DEFAULTS.keys() <= params.keys():
        reader.notes.append(
            f"{name} has its own default temperature and max_tokens, not promptfoo's."
        )
    reader.left += [
        f"The setting {key} of the provider {name}." for key in without(config, "apiKeyRequired")
    ]
    return spec | ({"params": params} if params else {})


def _program(name: str, config: SpecData, reader: FileReader) -> SpecData:
    spec: SpecData = {"promptfoo": {"id": name, "config": config}}
    if not (found := _IN_A_FILE.fullmatch(name)):
        run = shlex.split(name.removeprefix("exec:"))
        return {"type": "command", "run": run, "folder": reader.from_home(reader.folder), **spec}
    if not (path := reader.folder / found[1]).is_file():
        raise NotCarried(f"there is no file {found[1]}")
    code = read_text(path, MAX_BYTES)
    if lost := BEYOND_THE_CONTEXT.search(code) or re.search(r"""[.'"]basePath\b""", code):
        reader.left.append(f"The provider {name} reads {quoted(lost[0])}, which it is not given.")
    if path.suffix != ".py":
        run = ["node", "--import", "tsx"] if path.suffix.endswith("ts") else ["node"]
        reader.notes.append(f"{name} is run by `{' '.join(run)}`, in a new process for each case.")
        return {"type": "command", "run": run, "module": reader.from_home(path), **spec}
    spec |= {"python": config["pythonExecutable"]} if "pythonExecutable" in config else {}
    return {
        "type": "python",
        "function": f"{reader.from_home(path)}:{found[2] or 'call_api'}",
        **spec,
    }


def _http(name: str, config: SpecData, cases: list[SpecData], reader: FileReader) -> SpecData:
    spec = {"type": "http", "url": config.pop("url", name), "method": config.pop("method", "GET")}
    headers, body = config.pop("headers", {}), config.pop("body", None)
    if isinstance(body, str) and "content-type" not in map(str.lower, headers):
        headers["Content-Type"] = "application/x-www-form-urlencoded"
    else:
        body = json_or_text(body)
    spec |= {key: value for key, value in (("headers", headers), ("body", body)) if value}
    if parser := config.pop("transformResponse", None) or config.pop("responseParser", None):
        if not (path := _RESPONSE_PATH.fullmatch(as_text(parser).strip())):
            raise NotCarried("its transformResponse is more than a path")
        spec["output"] = path[1].lstrip(".") or "$"
    rehearse(spec, cases, reader, "env", "prompt")
    for text in leaves(body) if isinstance(body, dict) else ():
        whole = re.fullmatch(r"\{\{\s*(\w+)\s*\}\}", as_text(text))
        values = (case.get(column_of(whole[1])) for case in cases) if whole else ()
        if any(isinstance(v, int | float) or json_or_text(v) is not v for v in values):
            reader.left.append(f"The type of {text} in the body of {name}: it is the case's own.")
    reader.left += [f"The setting {key} of the provider {name}." for key in config]
    return dict(spec)
