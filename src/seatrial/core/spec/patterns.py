"""Users' regular expressions, which are never allowed to hang."""

import math
from functools import lru_cache
from typing import Any

import regex

from seatrial.core.errors import CaseError
from seatrial.core.util.text import PLAIN_FORMS, TYPOGRAPHY, composed, plain, quoted

TIMEOUT_S = 1.0
# Handing over the interpreter lock costs more than almost any match.
_LIMITS: dict[str, Any] = {"timeout": TIMEOUT_S, "concurrent": False}
MOST_REPEATS = 100_000
_COUNTED_REPEAT = regex.compile(r"(\)?)\s*\{\s*(\d{1,20})")
# A code point, a range of them, a class with a typographic mark in it, or an amount of space.
_ABOUT_TYPOGRAPHY = regex.compile(
    rf"\\[uUxNr]|(?i:ascii)[:}}]| -~|(?<!\\)\[[^\]]*{TYPOGRAPHY.pattern}|  |(?: |\\s)(?:\{{|\\n)"
    rf"|^\W*{TYPOGRAPHY.pattern}\W*$"
)
IGNORE_CASE = regex.IGNORECASE | regex.FULLCASE


@lru_cache(maxsize=4096)
def _compiled(pattern: str, flags: int) -> "regex.Pattern[str]":
    # Compiling unrolls counted repeats, and has no timeout.
    counts = [(bool(group), max(int(n), 1)) for group, n in _COUNTED_REPEAT.findall(pattern)]
    nested = math.prod(n for of_group, n in counts if of_group)
    if nested * max((n for of_group, n in counts if not of_group), default=1) > MOST_REPEATS:
        raise regex.error(f"its counted repeats multiply to more than {MOST_REPEATS:,}")
    return regex.compile(composed(pattern), flags)


def valid_pattern(pattern: str) -> str:
    if not pattern:
        raise ValueError("an empty pattern matches everything.")
    try:
        _compiled(pattern, 0)
    except (regex.error, RecursionError, OverflowError) as error:
        raise ValueError(f"{quoted(pattern)} is not a regular expression: {error}.") from None
    return pattern


def matches(pattern: str, text: str, *, case_sensitive: bool = False) -> bool:
    compiled = _compiled(pattern, 0 if case_sensitive else IGNORE_CASE)
    try:
        return compiled.search(composed(text), **_LIMITS) is not None
    except TimeoutError:
        raise _too_slow(pattern) from None


def last_match(pattern: str, text: str) -> str | None:
    """The last match's first group that took part, or the whole of it. `$` ends any line."""
    lines = composed(text).replace("\r\n", "\n")
    try:
        found = list(_compiled(pattern, regex.MULTILINE).finditer(lines, **_LIMITS))
    except TimeoutError:
        raise _too_slow(pattern) from None
    # A pattern that can match nothing also matches after the real last match.
    last = next((match for match in reversed(found) if match[0]), None)
    if last is None:
        return None
    return next((group for group in last.groups() if group is not None), last[0])


def matches_as_read(pattern: str, text: str, *, case_sensitive: bool = False) -> bool:
    """As `matches`, whatever the typography and the space around the text."""
    if (simple := _plain_pattern(pattern)) is None:
        return matches(pattern, text, case_sensitive=case_sensitive)
    if _forbids(simple):  # stray space must not be what satisfies it
        return matches(simple, plain(text).strip(), case_sensitive=case_sensitive)
    text = text if text.isascii() else plain(text)
    if matches(simple, text, case_sensitive=case_sensitive):
        return True
    bare = plain(text).strip()
    return bare != text and matches(simple, bare, case_sensitive=case_sensitive)


@lru_cache(maxsize=4096)
def _forbids(pattern: str) -> bool:
    return any(mark in pattern for mark in ("(?!", "(?<!", "[^"))


def last_match_as_read(pattern: str, text: str) -> str | None:
    simple = _plain_pattern(pattern)
    return last_match(pattern, text) if simple is None else last_match(simple, plain(text))


@lru_cache(maxsize=4096)
def _plain_pattern(pattern: str) -> str | None:
    """None for one that is about typography or spacing, and so needs the text as written."""
    if _ABOUT_TYPOGRAPHY.search(pattern):
        return None

    def spelt(found: "regex.Match[str]") -> str:
        return f"(?:{regex.escape(PLAIN_FORMS[found[1]])})" if found[1] else found[0]

    return regex.sub(rf"\\\\|\\?({TYPOGRAPHY.pattern})", spelt, pattern)


def _too_slow(pattern: str) -> CaseError:
    return CaseError(f"the pattern {quoted(pattern)} timed out after {TIMEOUT_S:g} s")
