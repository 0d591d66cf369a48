"""Mends as Python: `seatrial resume RUN --retry-errors` is a call of `seatrial.resume`."""

import json
from collections.abc import Collection

from seatrial.app.perform import find_operation
from seatrial.core.errors import BadInput
from seatrial.core.mends import Interface
from seatrial.core.spec.operation import Positional
from seatrial.pipeline.request import RunRequest

FUNCTIONS = ("run", "resume", "wait", "compare")


def in_python(keywords: Collection[str] = RunRequest.model_fields) -> Interface:
    return Interface(_call, lambda name, value: _keyword(name, value) if name in keywords else None)


def _call(words: list[str], options: dict[str, str]) -> str | None:
    keywords = [
        _keyword(*option) if option[1] else f"{option[0]}=True" for option in options.items()
    ]
    if words[0] in FUNCTIONS:
        return f"seatrial.{words[0]}({', '.join([*map(json.dumps, words[1:]), *keywords])})"
    for size in (2, 1) if words[0] not in {"serve", "mcp"} else ():
        try:
            operation = find_operation(" ".join(words[:size]))
        except BadInput:
            continue
        names = [
            n for n, field in operation.input.model_fields.items() if Positional in field.metadata
        ]
        given, last = words[size:], len(names) - 1
        given[last:] = filter(None, [" ".join(given[last:])])  # a case's key may have spaces
        values = [json.dumps(operation.name), *map(_keyword, names, given), *keywords]
        return f"seatrial.call({', '.join(values)})"
    return None


def _keyword(name: str, value: str) -> str:
    return f"{name}={json.dumps(value, ensure_ascii=False) if value else '...'}"
