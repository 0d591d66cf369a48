"""A promptfoo config's prompts, providers and Python checks, as Seatrial's own."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from seatrial.clients.llm.model import PARAMETERS
from seatrial.core.spec.base import as_list, as_plain
from seatrial.core.spec.json import json_or_text
from seatrial.core.spec.templates import template
from seatrial.core.spec.yaml import MAX_BYTES, SUFFIXES, YamlFile
from seatrial.core.util.files import matching, read_text
from seatrial.core.util.json import with_texts
from seatrial.core.util.text import as_text, quoted, to_json
from seatrial.datasets.formats.promptfoo_asserts import NotCarried, SpecData
from seatrial.datasets.formats.promptfoo_tests import CODE, FILE, RENAMED

_SAME = (
    "openai", "anthropic", "azure", "bedrock", "mistral", "groq", "openrouter", "deepseek", "xai",
    "nscale", "cohere", "perplexity", "cerebras", "replicate", "huggingface", "databricks",
)  # fmt: skip
PROVIDERS = {name: name for name in _SAME} | {
    "azureopenai": "azure", "google": "gemini", "vertex": "vertex_ai", "ollama": "ollama_chat",
    "togetherai": "together_ai", "fireworks": "fireworks_ai",
}  # fmt: skip
_CHAT_MODES = re.compile(r"^(chat|messages|responses|completion|converse):")
_OTHER_MODES = re.compile(r"(embeddings?|image|assistant|realtime|moderation|agents?|video):")
_LOADED = re.compile(r"\b(\w+)\s*\|\s*load\b")
_PROMPT = re.compile(r"\{\{\s*prompt\s*\}\}")
_RESPONSE_PATH = re.compile(r"json((\.\w+|\[[0-9]+\])+)")
_START = '''"""Checks that `seatrial import promptfoo` wrote. They are yours to edit."""

import dataclasses
import inspect
import json  # promptfoo offers these two to a check's code
import math


async def graded(check, output, case, threshold, config, negated):
    """Calls a promptfoo check, and reads its result as promptfoo does."""
    variables = {name: case[name] for name in case.names if case[name] is not None}
    result = check(output, {"vars": variables, "test": {"vars": variables}, "config": config})
    if inspect.isawaitable(result):
        result = await result
    if dataclasses.is_dataclass(result):
        result = dataclasses.asdict(result)
    if isinstance(result, dict):
        passes = result["pass"] if "pass" in result else result["pass_"]
        reached = threshold is None or result.get("score", threshold) >= threshold
        return {"pass": bool(passes and reached) != negated, "reason": result.get("reason", "")}
    if isinstance(result, bool):
        return result != negated
    return (float(result) > 0 if threshold is None else float(result) >= threshold) != negated
'''


@dataclass(frozen=True)
class Prompt:
    label: str
    text: str
    system: str | None = None

    @property
    def variables(self) -> set[str]:
        return {n for text in (self.text, self.system or "") for n in template(text).names}


def loaded_column(name: str) -> str:
    """Where the parsed form of a variable is kept, for a template that says `name | load`."""
    return f"{name}_json"


def read_prompts(written: Any, folder: Path, left: list[str]) -> list[Prompt]:
    """`left` gets a line for each prompt that cannot be carried over."""
    if isinstance(written, dict):  # {path: label}
        written = [{"id": path, "label": label} for path, label in written.items()]
    prompts: list[Prompt] = []
    for entry in as_list(written or "{{ prompt }}"):
        label = entry.get("label") if isinstance(entry, dict) else None
        raw = as_text(entry.get("raw") or entry.get("id") if isinstance(entry, dict) else entry)
        if isinstance(entry, dict) and entry.get("config"):
            left.append(f"The config of the prompt {quoted(label or raw)}.")
        try:
            for content in _contents(raw, folder):
                prompts.append(_prompt(as_text(label) or f"prompt-{len(prompts) + 1}", content))
        except (NotCarried, ValueError) as why:
            left.append(f"The prompt {quoted(raw)}: {why}.")
    return prompts


def _contents(raw: str, folder: Path) -> Iterator[Any]:
    name = raw.removeprefix(FILE)
    if raw == name and not re.fullmatch(r"[^\s{]+\.(txt|md|j2|json|ya?ml|py|js)(:\w+)?", raw):
        yield json_or_text(raw)
        return
    if CODE.search(name):
        raise NotCarried("it is code")
    for path in files(name, folder):
        if path.suffix in SUFFIXES:
            yield as_plain(YamlFile.read(path).data)
        elif path.suffix == ".txt":
            parts = re.split(r"(?m)^---[ \t]*\r?$", read_text(path, MAX_BYTES))
            yield from (part.strip() for part in parts if part.strip())
        else:
            yield read_text(path, MAX_BYTES)


def files(pattern: str, folder: Path) -> list[Path]:
    return matching(folder / pattern) or [folder / pattern]


def _prompt(label: str, content: Any) -> Prompt:
    match content:
        case [{"role": "user", "content": str(text)}] | str(text):
            return Prompt(label, _jinja(text))
        case [{"role": "system", "content": str(system)}, {"role": "user", "content": str(text)}]:
            return Prompt(label, _jinja(text), _jinja(system))
        case dict():
            return Prompt(label, _jinja(as_text(content)))
    raise NotCarried("a target's prompt is one system and one user message")


def _jinja(text: str) -> str:
    text = _LOADED.sub(lambda found: loaded_column(found[1]), text)
    text = re.sub(r"\|\s*dump\b", "| tojson", text)
    for name in template(text).names & RENAMED.keys():
        text = f"{{% set {name} = {RENAMED[name]} %}}{text}"
    return text


def read_providers(written: Any, folder: Path) -> Iterator[SpecData]:
    """Each as {id, label, config}."""
    for entry in as_list(written or []):
        if isinstance(entry, str) and entry.startswith(FILE) and not CODE.search(entry):
            found = as_plain(YamlFile.read(folder / entry.removeprefix(FILE)).data)
            yield from read_providers(found, folder)
        elif not isinstance(entry, dict):
            yield {"id": as_text(entry)}
        elif "id" not in entry and len(entry) == 1:
            yield from ({**(rest or {}), "id": name} for name, rest in entry.items())
        else:
            yield entry


def model_of(provider: SpecData, left: list[str]) -> SpecData:
    """Raises NotCarried."""
    name, config = as_text(provider.get("id")), as_plain(provider.get("config") or {})
    family, _, model = name.partition(":")
    if family not in PROVIDERS or not model or _OTHER_MODES.match(model):
        raise NotCarried("it is not a chat model that Seatrial knows")
    model = _CHAT_MODES.sub("", model)
    spec: SpecData = {"model": f"{PROVIDERS[family]}/{model}"}
    if endpoint := config.pop("apiBaseUrl", None):
        spec = {"model": model, "endpoint": endpoint}
    if variable := config.pop("apiKeyEnvar", None):
        spec["api_key_env"] = variable
    if params := {key: config.pop(key) for key in list(config) if key in PARAMETERS}:
        spec["params"] = params
    left += [f"The setting {key} of the provider {name}." for key in config]
    return spec


def target_of(provider: SpecData, prompt: Prompt, left: list[str]) -> SpecData:
    """Raises NotCarried."""
    name = as_text(provider.get("id"))
    if provider.get("transform"):
        raise NotCarried("its output goes through a transform, which is JavaScript")
    is_http = name in {"http", "https"} or name.startswith(("http://", "https://"))
    if prompt.system is not None and (is_http or name == "echo"):
        raise NotCarried("only a chat model takes a system message")
    if name == "echo":
        return {"type": "echo", "prompt": prompt.text}
    if is_http:
        return _http(name, as_plain(provider.get("config") or {}), prompt, left)
    system = {} if prompt.system is None else {"system": prompt.system}
    return {"type": "chat", **model_of(provider, left), **system, "prompt": prompt.text}


def _http(name: str, config: SpecData, prompt: Prompt, left: list[str]) -> SpecData:
    spec = {"type": "http", "url": config.pop("url", name)}
    spec |= {key: config.pop(key) for key in ("method", "headers", "body") if key in config}
    if "body" in spec:
        spec["body"] = json_or_text(spec["body"])
    if parser := config.pop("transformResponse", None) or config.pop("responseParser", None):
        if not (path := _RESPONSE_PATH.fullmatch(as_text(parser).strip())):
            raise NotCarried("its transformResponse is JavaScript")
        spec["output"] = path[1].lstrip(".")
    left += [f"The setting {key} of the provider {name}." for key in config]
    return dict(with_texts(spec, lambda text: _PROMPT.sub(lambda _: prompt.text, text)))


class ChecksFile:
    def __init__(self, path: Path, config_folder: Path) -> None:
        self.path = path
        self._config_folder = config_folder
        self._functions: dict[str, str] = {}  # source, with NAME for its name -> name

    @property
    def text(self) -> str | None:
        bodies = (source.replace("NAME", name, 1) for source, name in self._functions.items())
        return "\n\n".join([_START, *bodies]) if self._functions else None

    def python(self, written: SpecData) -> SpecData:
        """Raises NotCarried."""
        value = as_text(written.get("value"))
        if value.startswith(FILE):
            check = self._import(value.removeprefix(FILE))
        else:
            code = value if "\n" in value.strip() else f"return {value.strip()}"
            check = "def check(output, context):\n" + textwrap.indent(code.strip("\n"), "    ")
            try:
                compile(check, "check", "exec")
            except (SyntaxError, ValueError) as error:
                raise NotCarried(f"its Python does not compile ({error})") from None
        threshold = None if written.get("threshold") is None else float(written["threshold"])
        config = to_json(written.get("config") or {}).decode()
        negated = as_text(written.get("type")).startswith("not-")
        call = f"graded(check, output, case, {threshold}, json.loads({config!r}), {negated})"
        body = textwrap.indent(f"{check}\n\nreturn await {call}", "    ")
        return self._add("check", f"async def NAME(output, case):\n{body}\n")

    def unwritten(self, what: str) -> SpecData:
        """Raises when it is called, so that no case passes without the check that it had."""
        message = f"Not carried over from promptfoo. Write it in {self.path.name}: {what}"
        return self._add("todo", f"def NAME(output):\n    raise NotImplementedError({message!r})\n")

    def _import(self, reference: str) -> str:
        # A plain import, so that an edit to the check is seen to change the grader.
        file, _, function = reference.partition(":")
        path = (self._config_folder / file).resolve()
        if not path.is_file():
            raise NotCarried(f"there is no file {file}")
        home = self.path.resolve().parent
        parts = path.relative_to(home).with_suffix("").parts if path.is_relative_to(home) else ()
        function = function or "get_assert"
        if not (parts and all(name.isidentifier() for name in (*parts, function))):
            raise NotCarried(f"{file} cannot be imported from the suite's folder, {home}")
        return f"from {'.'.join(parts)} import {function} as check"

    def _add(self, stem: str, source: str) -> SpecData:
        name = self._functions.setdefault(source, f"{stem}_{len(self._functions) + 1}")
        return {"type": "python", "function": f"{self.path.name}:{name}"}
