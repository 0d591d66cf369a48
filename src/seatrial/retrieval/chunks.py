"""Cutting a document into passages of about equal length, where its text pauses."""

import math
import re
from collections.abc import Iterator

# The strongest pause first: a heading, a paragraph, a sentence, a line, a word.
_PAUSES = tuple(
    re.compile(pattern)
    for pattern in (r"\n(?=#{1,6} )", r"\n\n", r"[.!?][\"')\]”]?\s|[。！？।؟]", r"\n", r"\s")
)
LEEWAY = 0.25


def chunks(text: str, size: int, overlap: int) -> Iterator[str]:
    """Slices of at most `size` characters, each repeating at most `overlap` of the one before."""
    text, start = text.strip(), 0
    while (left := len(text) - start) > size:
        # Equal shares, so that no last passage is a stub that matches anything.
        share = (left - overlap) // math.ceil((left - overlap) / (size - overlap)) + overlap
        leeway = int(share * LEEWAY)
        lowest, highest = max(share - leeway, overlap + 1), min(share + leeway, size)
        end = _pause(text, start + lowest, start + highest, start + share) or start + share
        if piece := text[start:end].strip():
            yield piece
        start = _pause(text, end - overlap, end - 1, end - overlap) or end - overlap
    if piece := text[start:].strip():
        yield piece


def _pause(text: str, lowest: int, highest: int, ideal: int) -> int | None:
    for pattern in _PAUSES:
        if ends := [found.end() for found in pattern.finditer(text, lowest, highest)]:
            return min(ends, key=lambda end: abs(end - ideal))
    return None
