"""The Python file that stands beside an imported suite, for checks that are code."""

import textwrap
from pathlib import Path

from seatrial.core.util.text import as_text, to_json
from seatrial.datasets.formats.promptfoo_asserts import NotCarried, SpecData
from seatrial.datasets.formats.promptfoo_tests import FILE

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
