"""How values become text, and how text is compared."""

import difflib
import json
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

_LONE_SURROGATE = re.compile("[\ud800-\udfff]")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_YES = ("true", "yes", "y", "1", "1.0", "pass", "passed", "correct")
_NO = ("false", "no", "n", "0", "0.0", "fail", "failed", "incorrect")
_ANSWERS = dict.fromkeys(_YES, True) | dict.fromkeys(_NO, False)
_encode = msgspec.json.Encoder().encode


def storable(text: str) -> str:
    """Replaces lone surrogates, which JSON can carry and UTF-8 cannot."""
    return _LONE_SURROGATE.sub("\ufffd", text)


def to_json(value: Any) -> bytes:
    try:
        return _encode(value)
    except UnicodeEncodeError:
        return storable(json.dumps(msgspec.to_builtins(value), ensure_ascii=False)).encode()


def as_text(value: Any) -> str:
    """Text stays as it is, nothing is empty, and anything else is JSON."""
    if isinstance(value, str):
        return value
    return "" if value is None else to_json(value).decode()


def composed(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFC", text)


def folded(text: str) -> str:
    """The form in which STRASSE equals Straße, and a composed é a decomposed one."""
    if text.isascii():
        return text.lower()
    return composed(unicodedata.normalize("NFD", text).casefold())


def loosely(text: str) -> str:
    """The form in which letter case, and where lines happen to break, do not matter."""
    return " ".join(folded(text).split())


def printable(text: str) -> str:
    """Spells out control characters, so that they cannot drive a terminal or break XML."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def excerpt(text: str, length: int = 80) -> str:
    line = " ".join(text[: length * 4].split())
    return line if len(line) <= length and len(text) <= length * 4 else line[: length - 3] + "..."


def quoted(value: Any) -> str:
    return f'"{excerpt(as_text(value))}"'


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def some(names: Sequence[str], shown: int = 5) -> str:
    return ", ".join(names[:shown]) + (", ..." if len(names) > shown else "")


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence to append to an error: the nearest choice, or else what there is."""
    by_spelling = {choice.lower(): choice for choice in choices}
    if near := difflib.get_close_matches(word.lower(), by_spelling, n=1):
        return f' Did you mean "{by_spelling[near[0]]}"?'
    return f" Choose from: {some(list(by_spelling.values()), 30)}." if by_spelling else ""


def yes_or_no(value: Any) -> bool | None:
    """What a cell that is typed or ticked says, or None if it says neither."""
    return _ANSWERS.get(as_text(value).strip().lower())
