"""Secrets come from the environment through this module, which can then blank them out."""

import base64
import json
import os
import re
import threading
from collections.abc import Iterator, Mapping
from functools import cache
from html.entities import codepoint2name
from itertools import groupby
from typing import Any, NamedTuple

from seatrial.core.errors import PrerequisiteFailed
from seatrial.core.util.credentials import (
    PLACEHOLDERS,
    SHORTEST_SECRET,
    is_secret_name,
    is_word,
    opaque_part,
    secrets_in,
)
from seatrial.core.util.text import COLOURS, as_text, excerpt

REDACTED = "[redacted]"
SHORTEST_IN_PLACE = 4
SHORTEST_LINE = 20
RUN = 8  # this many characters of a key, in a row, are not there by chance
_LONG_ENOUGH = re.compile(rf"[\w+/=.~%-]{{{RUN},}}", re.ASCII)
_ESCAPES = {"\n": "n", "\r": "r", "\t": "t"}
_AS_CREDENTIAL = (
    r"""(?i:(?:key|token|secret|passw(?:or)?d|pwd)\\*["']?(?:=|(?<=["']): ?)\\*["']?"""
    r"|[?&][\w-]{1,40}=|bearer )"
)


class _Spelling(NamedTuple):
    clue: str  # in every text that matches, and much quicker to look for
    pattern: str  # its first group is kept
    in_answers: bool = True


_spellings: tuple[_Spelling, ...] = ()
_runs: dict[str, bool] = {}  # every run of every opaque secret, and whether it is opaque itself
_remembering = threading.Lock()
_compiled = cache(re.compile)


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
    """Also the parts that may come back alone: an address's password, one line of a key file."""
    global _spellings
    if not set(new := _spellings_with_parts(value)).issubset(_spellings):
        with _remembering:
            _runs.update(_runs_of(value))
            known = dict.fromkeys((*_spellings, *new))
            _spellings = tuple(sorted(known, key=lambda each: -len(each.pattern)))


def remember_environment(variables: Mapping[str, str] = os.environ) -> None:
    """Covers the keys that litellm and users' own code read for themselves."""
    for name, value in list(variables.items()):
        if is_secret_name(name) and not _is_path(value):
            remember(value.strip())
        for _, inner in secrets_in(value):
            remember(inner)


def _is_path(value: str) -> bool:
    """As in GOOGLE_APPLICATION_CREDENTIALS."""
    return value.startswith("/") and os.access(value, os.F_OK)


@cache
def _spellings_with_parts(value: str) -> tuple[_Spelling, ...]:
    parts = [value, re.sub(r"(?i)^(bearer|basic|token) ", "", value)]
    parts += [inner for _, inner in secrets_in(value)]
    parts += [line for line in value.splitlines() if len(line) >= SHORTEST_LINE and line[0] != "-"]
    return tuple(each for part in dict.fromkeys(parts) for each in _spellings_of(part))


def _spellings_of(value: str) -> Iterator[_Spelling]:
    if len(value) < SHORTEST_IN_PLACE or value.lower() in PLACEHOLDERS:
        return
    clue, pattern = _escaped_anyhow(value)
    is_short = len(value) < SHORTEST_SECRET
    if is_short or is_word(value):
        # An answer may hold it by chance, so there it is hidden only where it is used as a secret.
        yield _Spelling(clue, rf"(:(?={pattern}@)|{_AS_CREDENTIAL}){pattern}(?!\w)")
    if is_short:
        return
    yield _Spelling(clue, f"(){pattern}", in_answers=not is_word(value))
    for encoded in dict.fromkeys(_encodings(value)):
        clue, pattern = _escaped_anyhow(encoded)
        yield _Spelling(clue, f"(){pattern}")


def _runs_of(value: str) -> Iterator[tuple[str, bool]]:
    if opaque := opaque_part(value):
        for start in range(len(value) - RUN + 1):
            run, left = value[start : start + RUN], opaque[start : start + RUN].replace(" ", "")
            yield run, _runs.get(run) or (len(set(left)) >= RUN // 2 and not left.isdigit())


def _encodings(value: str) -> Iterator[str]:
    raw = value.encode(errors="replace")
    yield from (raw.hex(), raw.hex().upper())
    if not is_word(value):
        yield from (value.upper(), value.lower())
    # Inside a longer text, as in Basic authentication, base64 starts at one of three offsets.
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        for offset, mixed in enumerate((0, 2, 3)):
            whole = encode(bytes(offset) + raw).decode()
            yield from (whole[mixed:], whole[mixed : (offset + len(raw)) * 4 // 3])


def _escaped_anyhow(value: str) -> tuple[str, str]:
    """A clue and a pattern. Encoders differ in which characters they escape, so each may be."""
    clue = max(re.findall(r"[A-Za-z0-9]*", value), key=len)
    return clue, re.sub(r"\\+|[^A-Za-z0-9]", lambda found: _any_escape(found[0][0]), value)


def _any_escape(character: str) -> str:
    """As in an address, a form, JSON, Python's repr or HTML, also when escaped again."""
    code, raw = ord(character), character.encode(errors="replace")
    units = character.encode("utf-16-be", errors="replace").hex(" ", 2).split()
    entity = codepoint2name.get(code, "apos" if character == "'" else f"#{code}")
    slash = r"(?:\\|%(?:25)?5c)"
    slashes = f"{slash}{{1,8}}"
    if character == "\\":  # or a run of them; one pattern each would backtrack without end
        return f"(?i:{slash}{{1,99}})"
    escapes = [
        "".join(f"%(?:25){{0,2}}{byte:02x}" for byte in raw),
        "".join(f"{slashes}x{byte:02x}" for byte in raw),
        "".join(f"{slashes}u{unit}" for unit in units),
        f"(?:&|%26|{slashes}u0026)(?:amp;)?(?:{entity}|(?:#|%23)(?:0*{code}|x0*{code:x}))(?:;|%3b)",
        *([slashes + _ESCAPES[character]] if character in _ESCAPES else []),
        *([r"\+", "%2b"] if character == " " else [" "] if character == "+" else []),
    ]
    return f"(?i:{slash}{{0,7}}(?:{'|'.join(escapes)}|{re.escape(character)}))"


def redact(text: str) -> str:
    """For errors and logs, where a key may also be cut short, wrapped or coloured in pieces."""
    plain = COLOURS.sub("", text)
    hidden = _redact_pieces(plain)
    return text if hidden == plain else hidden


def _redact_pieces(text: str) -> str:
    text = _redact(text, is_answer=False)
    return _LONG_ENOUGH.sub(_without_runs, text) if _runs else text


def _without_runs(found: re.Match[str]) -> str:
    text, kept, end = found[0], "", 0
    runs = [_runs.get(text[start : start + RUN]) for start in range(len(text) - RUN + 1)]
    if not any(runs):
        return text
    for is_known, group in groupby(range(len(runs)), lambda start: runs[start] is not None):
        starts = list(group)
        if is_known and any(runs[start] for start in starts):
            kept, end = kept + text[end : starts[0]] + REDACTED, starts[-1] + RUN
    return kept + text[end:]


def redacted_excerpt(value: Any, length: int = 300) -> str:
    """Redacted first, as half a secret is no longer recognised."""
    return excerpt(redact(as_text(value)), length)


def redact_answer(text: str) -> str:
    """For text that may be graded, in which an ordinary word stays although a variable holds it."""
    return _redact(text, is_answer=True)


def _redact(text: str, *, is_answer: bool) -> str:
    for clue, pattern, in_answers in _spellings:
        if clue in text and (in_answers or not is_answer):
            text = _compiled(pattern).sub(rf"\1{REDACTED}", text)
    return text


def redacted_json(value: Any) -> str:
    text = as_text(value)
    return text if redact_answer(text) == text else as_text(_redacted(json.loads(text)))


def _redacted(value: Any, name: str = "") -> Any:
    if isinstance(value, dict):
        return {redact_answer(key): _redacted(item, key) for key, item in value.items()}
    if isinstance(value, list):
        return [_redacted(item) for item in value]
    if not isinstance(value, str):
        return value
    return _redact(value, is_answer=not is_secret_name(name))


def is_redacted(value: Any) -> bool:
    return REDACTED in as_text(value)
