"""How values become text, and how text is compared."""

import difflib
import json
import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import msgspec

CUT = "\n[cut short]"
COLOURS = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|[@-_])")
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_LOOK_ALIKES = {
    "'": "\u2018\u2019\u201a\u201b\u02bc\u2032\u00b4",
    '"': "\u201c\u201d\u201e\u201f\u2033",
    "-": "\u2010\u2011\u2012\u2013\u2212",  # a reader can tell an em dash from these
    " ": "\u00a0\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B))),
    "\n": "\u0085\u2028\u2029",
    "": "\u00ad\u200b\u200e\u200f\u2060\ufe0e\ufe0f\ufeff",
}
# Not all of NFKC, which would make 2¹⁰ into 210: the ellipsis, ligatures and full-width forms.
_COMPATIBLE = map(chr, (0x2026, *range(0xFB00, 0xFB07), *range(0xFF01, 0xFF5F)))
PLAIN_FORMS = {mark: form for form, marks in _LOOK_ALIKES.items() for mark in marks} | {
    mark: unicodedata.normalize("NFKC", mark) for mark in _COMPATIBLE
}
TYPOGRAPHY = re.compile(f"[{''.join(PLAIN_FORMS)}]")
_STRAY_SPACE = re.compile(r" (?<=\S ) *(?= )| (?<!  ) *+(?=\n)")
_FENCED = re.compile(r"(`{3,}+|~{3,}+)(?:json[c5]?\b)?(.*)\1", re.DOTALL | re.IGNORECASE)
_CODE_POINTS = re.compile(r"\\\\|((?:\\u[0-9a-fA-F]{4})+)")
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


def plain(text: str) -> str:
    """The form that text checks read: no typography or stray space, but with its indentation."""
    if not text.isascii():
        text = composed(TYPOGRAPHY.sub(lambda found: PLAIN_FORMS[found[0]], text))
    if "\r" in text:
        text = text.replace("\r\n", "\n")
    if "  " in text or " \n" in text:
        text = _STRAY_SPACE.sub("", text).replace(" \n", "\n")
    return text


def is_typography(needle: str) -> bool:
    """Whether it is only marks that `plain` changes, so that a search is for those very marks."""
    return not any(map(str.isalnum, needle)) and (needle.isspace() or plain(needle) != needle)


def has_text(text: str, needle: str) -> bool:
    """Whether a reader would find the needle there, even across the end of a line."""
    if needle in text:
        return True
    # In ASCII only spacing can differ, so most searches end here.
    is_ascii = text.isascii() and needle.isascii()
    if is_ascii and ((word := _longest_word(needle)) == needle or word not in text):
        return False
    if is_typography(needle):
        return False
    text, needle = plain(text), plain(needle)
    return needle in text or needle in text.replace("\n", " ")


@lru_cache(maxsize=1024)
def _longest_word(text: str) -> str:
    return max(text.split(), key=len, default=text)


def unfenced(text: str) -> str:
    """What is inside a Markdown code fence, if that is all there is."""
    found = _FENCED.fullmatch(text.strip())
    return found[2] if found else text


def unescaped(text: str) -> str:
    """JSON with its code points spelled out, as whoever reads the data sees them."""
    return _CODE_POINTS.sub(lambda found: json.loads(f'"{found[1]}"') if found[1] else "\\", text)


def printable(text: str) -> str:
    """Spells out control characters, so that they cannot drive a terminal or break XML."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def excerpt(text: str, length: int = 80) -> str:
    line = " ".join(text[: length * 4].split())
    return line if len(line) <= length and len(text) <= length * 4 else line[: length - 3] + "..."


def cut(text: str, length: int) -> str:
    return text if len(text) <= length else text[:length] + CUT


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
