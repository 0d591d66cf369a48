"""A config's tests, read by promptfoo's rules, with the checks that need its files or providers."""

import re
import textwrap
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

from seatrial.core.spec.base import as_typed
from seatrial.core.spec.variables import NOT_VARIABLES, RESERVED
from seatrial.core.spec.yaml import MAX_BYTES
from seatrial.core.util.files import read_text
from seatrial.core.util.json import without
from seatrial.core.util.text import as_text, to_json
from seatrial.datasets.formats.promptfoo_asserts import (
    BEYOND_THE_CONTEXT,
    NotCarried,
    SpecData,
    javascript,
    native,
)
from seatrial.datasets.formats.promptfoo_tests import CODE, ENV, FILE, rendered
from seatrial.evaluators.registry import assertion_problems
from seatrial.suites.promptfoo.files import FileReader
from seatrial.suites.promptfoo.targets import grader_of

_MEDIA = re.compile(r"(?i)\.(png|jpe?g|gif|webp|bmp|svg|pdf|mp[34]|wav|m4a|ogg|webm|mov)$")
_DIFFERENCES = {
    ("contains", "not_contains", "equals"): "`contains` and `equals` overlook spacing, curly "
    "quotes and other spellings of a letter (ß, SS), and `equals` reads JSON by its value.",
    ("not_contains",): "An empty answer fails `not-contains`.",
    ("judge",): "Rubrics are graded with Seatrial's own prompt, so close calls may differ. The "
    "judge is shown no prompt: only the answer, and its `input_columns` or else the `input`.",
}
_PATTERN_PART = re.compile(r"(?s)\[(?:\\.|[^]\\])*]|\\.|\$")
_START = f'''"""Checks that `seatrial import promptfoo` wrote. They are yours to edit."""

import dataclasses
import inspect
import json  # promptfoo offers these two to a check's code
import math

# A variable with one of these names is kept in the column var_NAME.
RESERVED = """
{textwrap.fill(" ".join(sorted(RESERVED)), 80)}
""".split()


class Context(dict):
    def get(self, key, default=None):
        """What promptfoo would have given here must not read as empty."""
        is_lost = key in ("prompt", "provider", "providerResponse", "logProbs", "trace", "metadata")
        return self[key] if is_lost else super().get(key, default)


async def graded(check, output, case, threshold, config, negated):
    """Calls a promptfoo check, and reads its result as promptfoo does."""
    hidden = ["row_key", "{NOT_VARIABLES}", *(case.get("{NOT_VARIABLES}") or [])]
    variables = {{name: case[name] for name in case.names if name not in hidden}}
    variables = {{name: value for name, value in variables.items() if value is not None}}
    for name in [n for n in variables if n.startswith("var_") and n[4:].lower() in RESERVED]:
        variables[name[4:]] = variables.pop(name)
    result = check(output, Context(vars=variables, test=Context(vars=variables), config=config))
    if inspect.isawaitable(result):
        result = await result
    if isinstance(result, str):
        result = json.loads(result if "{{" in result else result.lower())
    if dataclasses.is_dataclass(result):
        result = dataclasses.asdict(result)
    if isinstance(result, dict):
        passes = result["pass"] if "pass" in result else result["pass_"]
        reached = threshold is None or result.get("score", threshold) >= threshold
        return {{"pass": bool(passes and reached) != negated, "reason": result.get("reason", "")}}
    if isinstance(result, bool):
        return result != negated
    return (float(result) > 0 if threshold is None else float(result) >= threshold) != negated
'''


class ConfigReader(FileReader):
    def __init__(self, folder: Path, checks: "ChecksFile", *, drop_unsupported: bool) -> None:
        super().__init__(folder, checks.path.parent, self._stand_in)
        self.checks, self._drop_unsupported = checks, drop_unsupported
        self._lost: dict[str, list[str]] = defaultdict(list)

    def not_carried(self) -> list[str]:
        fate = (
            "It was left out, so a case can pass without it."
            if self._drop_unsupported
            else f"It is an error until it is written in {self.checks.path.name}."
        )
        checks = (
            f"The check at {at[0]}{f' and {len(at) - 1:,} more' * (len(at) > 1)}: {why}. {fate}"
            for why, at in self._lost.items()
        )
        return [*checks, *dict.fromkeys(self.left)]

    def values(self, variable: Any) -> list[Any]:
        """A glob gives a value for each file, and a file is always text."""
        if not (isinstance(variable, str) and variable.startswith(FILE)):
            return [variable]
        if _MEDIA.search(variable) or CODE.search(variable):
            raise ValueError(f"{variable} is not text. A case lists images and PDFs under `files`.")
        return [
            as_text(self.loaded(f"{FILE}{path.resolve()}"))
            if path.suffix in {".yaml", ".yml"}
            else read_text(self.copied(path), MAX_BYTES).strip()
            for path in self.files(variable.removeprefix(FILE))
        ]

    def resolved(self, variables: SpecData) -> SpecData:
        """A text loses its last newline, and may itself be a template of the other variables."""
        found = {n: v.removesuffix("\n") if isinstance(v, str) else v for n, v in variables.items()}
        for name in [n for n, v in found.items() if isinstance(v, str)] * 2:  # it may name a later
            if ENV.search(found[name]):
                raise ValueError(f"the variable {name} comes from the environment.")
            with suppress(ValueError):  # then promptfoo leaves it as it is, too
                found[name] = rendered(found[name], found)
        return found

    def translated(self, written: SpecData) -> SpecData:
        kind, value = as_text(written.get("type")), written.get("value")
        plain, is_file = kind.removeprefix("not-"), as_text(value).startswith(FILE)
        if written.get("transform"):
            raise NotCarried(f"{kind} checks the output of a transform")
        if plain == "python":
            spec = self.checks.python(written)
        elif plain == "javascript" and is_file:
            spec = self._module(written)
        elif kind in {"similar", "similar:cosine"} and value and not is_file:
            spec = {"type": "similar", "method": "embedding", "text": as_typed(value)}
            spec["threshold"] = written.get("threshold", 0.75)
            spec["embedding"] = grader_of(written.get("provider"), "embedding", self)
        else:
            spec = native(written, self.notes, self.left)
        if spec["type"] == "judge":
            spec |= grader_of(written.get("provider"), "text", self)
        if spec["type"] == "regex":
            spec |= {
                "pattern": _PATTERN_PART.sub(_as_in_javascript, spec["pattern"]),
                "exact": True,
            }
        elif plain == "is-json":
            spec["allow_fence"] = False
        elif plain == "contains-json":
            spec["extract"] = r"(?s)(\{.*\})"  # promptfoo looks for objects alone
        for problem in assertion_problems([spec]):
            raise NotCarried(problem.rstrip("."))
        self.notes += [n for kinds, n in _DIFFERENCES.items() if spec["type"].startswith(kinds)]
        return spec

    def _module(self, written: SpecData) -> SpecData:
        name, _, function = written["value"].removeprefix(FILE).partition(":")
        if not name.endswith("js") or not (path := self.folder / name).is_file():
            raise NotCarried(f"there is no JavaScript file {name}")
        spec = javascript(written, read_text(path, MAX_BYTES))
        spec["script"] = {"file": self.from_home(path)}
        return spec | ({"function": function} if function else {})

    def _stand_in(self, written: SpecData, why: NotCarried, source: str) -> SpecData | None:
        self._lost[str(why)].append(source)
        shown = as_text(without(written, "provider"))  # which may hold a key
        return None if self._drop_unsupported else self.checks.unwritten(shown)


def _as_in_javascript(part: re.Match[str]) -> str:
    """There, words and digits are ASCII, so a Latin word in Chinese text has its boundaries."""
    if part[0] == "$":
        return r"\Z"
    return f"(?a:{part[0]})" if re.search(r"\\[wWdDbB]", part[0]) else part[0]


def _check_context(code: str) -> None:
    if found := BEYOND_THE_CONTEXT.search(code):
        raise NotCarried(f"its Python reads the context's {found[4]}, which a check is not given")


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
            _check_context(code)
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
        _check_context(read_text(path, MAX_BYTES))
        home = self.path.resolve().parent
        parts = path.relative_to(home).with_suffix("").parts if path.is_relative_to(home) else ()
        function = function or "get_assert"
        if not (parts and all(name.isidentifier() for name in (*parts, function))):
            raise NotCarried(f"{file} cannot be imported from the suite's folder, {home}")
        return f"from {'.'.join(parts)} import {function} as check"

    def _add(self, stem: str, source: str) -> SpecData:
        name = self._functions.setdefault(source, f"{stem}_{len(self._functions) + 1}")
        return {"type": "python", "function": f"{self.path.name}:{name}"}
