"""Secrets come from the environment through this module, which can then blank them out."""

import base64
import json
import os
import re
from typing import Any
from urllib.parse import quote

from seatrial.core.errors import PrerequisiteFailed
from seatrial.core.util.text import as_text

REDACTED = "[redacted]"
# Shorter values are placeholders such as "none"; blanking them would change ordinary answers.
SHORTEST_SECRET = 8
_SECRET_NAME = re.compile(r"(^|_)(API_?KEY|KEY|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)

_spellings: tuple[str, ...] = ()


def secret(variable: str) -> str:
    value = os.environ.get(variable, "").strip()
    if not value:
        raise PrerequisiteFailed(
            f"The environment variable {variable} is not set, or is empty. "
            f"Set it with: export {variable}=..."
        )
    remember(value)
    return value


def remember(value: str) -> None:
    global _spellings
    if len(value) < SHORTEST_SECRET or value in _spellings:
        return
    escaped = json.dumps(value)[1:-1]
    echoes = {value, escaped, escaped.replace("/", "\\/"), quote(value, safe="")}
    echoes.add(base64.b64encode(value.encode(errors="replace")).decode())
    _spellings = tuple(sorted(echoes.union(_spellings), key=len, reverse=True))


def remember_environment() -> None:
    """Covers the keys that litellm and users' own code read for themselves."""
    for name, value in os.environ.items():
        if _SECRET_NAME.search(name):
            remember(value.strip())


def redact(text: str) -> str:
    for spelling in _spellings:
        text = text.replace(spelling, REDACTED)
    return text


def redacted_json(value: Any) -> str:
    text = as_text(value)
    return text if redact(text) == text else as_text(_redacted(json.loads(text)))


def _redacted(value: Any) -> Any:
    if isinstance(value, dict):
        return {redact(key): _redacted(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_redacted(item) for item in value]
    return redact(value) if isinstance(value, str) else value


def is_redacted(value: Any) -> bool:
    return REDACTED in as_text(value)
