"""Grouping broken cases by what they share and the good answers lack. No model is called.

Each case has traits: how its answer ended or changed, its words, its columns and its failing
checks. The trait that explains most of the cases takes them, and so on with those that are left.
"""

import math
import re
import string
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

from seatrial.core.util.text import excerpt, quoted

SAMPLE = 300  # cases from which words are chosen, and with which broken ones are contrasted
LONGEST_TEXT = 2000
MOST_GROUPS = 20
LEAST_Z = 3.0  # how surely a trait must be commoner among the broken cases
FRAGMENT = 0.2  # of the broken cases: a smaller group may be one wording of another's cause

Trait = tuple[str, str]  # its kind and its text
# How much each kind says of a cause, and the least and most share of the broken cases at which it
# makes a group. What nearly all have, such as the one check, would hide their several causes.
_KINDS = {
    "form": (1.0, 0.01, 1.0), "column": (0.9, 0.01, 0.85), "reason": (0.9, 0.15, 0.85),
    "word": (0.8, 0.01, 0.85), "check": (0.35, 0.01, 0.7), "length": (0.3, 0.15, 0.7),
    "same": (0.4, 0.6, 1.0),
}  # fmt: skip
_MARKS = string.punctuation + "\u201c\u201d\u2026\u2014"
_SPACES = str.maketrans(_MARKS, " " * len(_MARKS), "'\u2019")
_COMMON = frozenset(
    "a about all also an and any are as at be been but by can could do does for from had has have "  # noqa: SIM905
    "here how i if im in is it its ive just me more my no not of on or our out please so some "
    "than that the their then there these they this to up us was we were what when which will "
    "with would you your".split()
)
_DECLINES = frozenset(
    "afraid apologies apologise apologize cannot cant decline refuse regret regrettably sorry "  # noqa: SIM905
    "unable unfortunately wont".split()
)
_DEMURS = (
    "i do not", "i dont", "i will not", "i can not", "i am not", "im not", "not able", "rather not",
    "not permitted", "not allowed", "not something", "as an ai", "no idea",
)  # fmt: skip
_PARTICULARS = re.compile(r'".*"|\d+', re.DOTALL)
_NUMBER = re.compile(r"\d[\d,]*\.?\d*")

T = TypeVar("T")


class Answered(NamedTuple):
    """A case, with the candidate's answer `after` and the baseline's `before`."""

    key: str
    after: str
    before: str
    failed: Sequence[tuple[str, str]] = ()  # each check, with its reason
    columns: Sequence[str] = ()  # such as: topic is "billing"
    facts: Sequence[str] = ()  # such as: The answer is cut off


def failure_groups(
    broken: Sequence[Answered], unbroken: Sequence[Answered]
) -> list[tuple[str, list[str]]]:
    """A title and the keys of each group, the largest first. Every broken case is in one."""
    if not broken:
        return []
    sample, unbroken = spread(broken), spread(unbroken)
    good = [*(case.before for case in sample), *(case.after for case in unbroken)]
    usual = Counter(("word", word) for text in good for word in set(_words(text)))
    usual.update(form for text in good for form in _looks(text, _words(text)))
    usual.update(trait for case in unbroken for trait in _changes(case))
    usual.update(("column", column) for case in unbroken for column in case.columns)

    def excess(trait: Trait, share: float) -> float:
        """The part of a trait's share that the good answers do not account for."""
        n, m = len(sample), len(unbroken) if trait[0] == "column" else len(good)
        if trait[0] in {"column", "word"} or usual[trait]:
            pooled = (share * n + usual[trait]) / (n + m)
            error = math.sqrt(max(pooled * (1 - pooled), 0) * (1 / n + 1 / max(m, 1)))
            if not m or share - usual[trait] / m <= LEAST_Z * error:
                return 0.0
        return 1 - usual[trait] / max(m, 1) / share

    least = max(2, min(len(sample) // 20, 3))
    counts = Counter(word for case in sample for word in set(_words(case.after)) - _COMMON)
    shares = {w: n / len(sample) for w, n in counts.items() if n >= least and not w.isdigit()}
    telling = {word for word, share in shares.items() if excess(("word", word), share)}
    holders: dict[Trait, set[int]] = defaultdict(set)
    for place, case in enumerate(broken):
        for trait in _traits(case, telling):
            holders[trait].add(place)
    worth = {}
    for trait, held in sorted(holders.items()):
        weight, fewest, most = _KINDS[trait[0]]
        share = len(held) / len(broken)
        if len(held) >= least and fewest <= share <= most and (part := excess(trait, share)) > 0.5:
            worth[trait] = weight * part
    words = [holders[trait] for trait in worth if trait[0] == "word"]
    groups = _merged(_cover(holders, worth, least), words, len(broken))
    titled = [(_title(trait, [broken[i] for i in sorted(held)]), held) for trait, held in groups]
    rest: dict[str, set[int]] = defaultdict(set)
    for place in set(range(len(broken))).difference(*(held for _, held in groups)):
        rest[_checks(broken[place])].add(place)
    for checks, held in rest.items():
        shared = (
            trait
            for trait, all_ in holders.items()
            if trait[0] in {"column", "reason", "word"}
            and all_ >= held
            and excess(trait, len(all_) / len(broken)) > 0.5
        )
        trait = min(shared, default=("check", checks))
        others = ", in other ways" if groups and trait[0] == "check" else ""
        titled.append((_title(trait, [broken[i] for i in sorted(held)]) + others, held))
    found = [(title, [broken[i].key for i in sorted(held)]) for title, held in titled]
    return sorted(found, key=lambda group: (-len(group[1]), group[0]))


def spread(items: Sequence[T]) -> Sequence[T]:
    """At most SAMPLE of them. The step is irrational, so that no pattern in their order matters."""
    if len(items) <= SAMPLE:
        return items
    return [items[i] for i in sorted({int(n * 0.618034 % 1 * len(items)) for n in range(SAMPLE)})]


def _words(text: str) -> list[str]:
    return text[:LONGEST_TEXT].lower().translate(_SPACES).split()


def _traits(case: Answered, telling: set[str]) -> Iterator[Trait]:
    words = _words(case.after)
    yield from _looks(case.after, words)
    yield from _changes(case)
    yield from (("word", word) for word in telling.intersection(words))
    yield from (("column", column) for column in case.columns)
    if words and len(case.after) < 200:
        yield "same", case.after.strip()
    for check, reason in case.failed:
        yield "reason", f"{check}: {reason[:200]}"
        yield "check", f"{check}: {_PARTICULARS.sub('…', reason[:200])}"
    yield "check", _checks(case)


def _looks(text: str, words: list[str]) -> Iterator[Trait]:
    """What an answer is like, however it is worded."""
    if not text.strip():
        yield "form", "The answer is empty"
    said = f" {' '.join(words)} "
    if not _DECLINES.isdisjoint(words) or any(f" {phrase} " in said for phrase in _DEMURS):
        yield "form", "The answer declines or apologises"
    if "```" in text:
        yield "form", "The answer has a code fence"
    elif "**" in text:
        yield "form", "The answer has Markdown emphasis"
    if text.rstrip().endswith("?"):
        yield "form", "The answer asks a question"
    if not text.isascii() and (letters := [c for c in text[:40] if c.isalpha()]):
        script = unicodedata.name(letters[len(letters) // 2], "Latin").split()[0].title()
        if script != "Latin":
            yield "form", f"The answer is in another script ({script})"


def _changes(case: Answered) -> Iterator[Trait]:
    yield from (("form", fact) for fact in case.facts)
    before, after = case.before.strip(), case.after.strip()
    if not (before and after) or before == after:
        return
    if abs(len(before) - len(after)) < 5 and _words(before) == _words(after):
        yield "form", "Only letter case, spacing or punctuation changed"
    elif before.startswith(after):
        yield "form", "The answer stops short of the earlier one"
    elif (
        before in after
        and "```" not in after
        and f" {' '.join(_words(before))} " in (f" {' '.join(_words(after))} ")
    ):
        yield "form", "The earlier answer is still there, with more around it"
    if len(after) > 3 * len(before) or len(before) > 3 * len(after):
        yield "length", f"The answer is much {'longer' if len(after) > len(before) else 'shorter'}"
    if (old := _NUMBER.findall(before[-40:])) and (new := _NUMBER.findall(after[-40:])):
        was, now = (float(found[-1].replace(",", "")) for found in (old, new))
        if was and was != now and (power := math.log10(now / was) if now else 0.5).is_integer():
            yield "form", f"The number is {10**power:g} times the earlier one"


def _cover(
    holders: dict[Trait, set[int]], worth: dict[Trait, float], least: int
) -> list[tuple[Trait, set[int]]]:
    left = {trait: set(holders[trait]) for trait in worth}
    groups: list[tuple[Trait, set[int]]] = []
    while len(groups) < MOST_GROUPS:
        # A trait that is mostly in other groups, such as a pleasantry, is no cause.
        left = {t: held for t, held in left.items() if len(held) >= max(least, len(holders[t]) / 2)}
        if not left:
            break
        best = max(left, key=lambda t: worth[t] * len(left[t]) ** 2 / len(holders[t]))
        groups.append((best, taken := left.pop(best)))
        left = {trait: held - taken for trait, held in left.items()}
    return groups


def _merged(
    groups: list[tuple[Trait, set[int]]], words: Sequence[set[int]], total: int
) -> list[tuple[Trait, set[int]]]:
    """One cause may be worded in several ways, which share a word here and there.

    `words` gives the cases that say each telling word.
    """
    taken: set[int] = set().union(*(held for _, held in groups))
    for trait, held in groups[:0:-1]:
        if trait[0] != "word" or len(held) > FRAGMENT * total:
            continue
        own = [said for said in words if len(said & held) >= len(held) / 3]
        ties = [
            sum(n for said in own if (n := len(said & other)) >= 0.7 * len(said & taken - held))
            * (other is not held)
            for _, other in groups
        ]
        if max(ties) >= 2:
            groups[ties.index(max(ties))][1].update(held)
            groups = [group for group in groups if group[1] is not held]
    for _, held in (group for group in groups if group[0][0] == "word"):
        held.update(*(said - taken for said in words if len(said & held) >= 0.6 * len(said)))
        taken |= held
    return groups


def _checks(case: Answered) -> str:
    return " and ".join(check for check, _ in case.failed[:3])


def _title(trait: Trait, cases: Sequence[Answered]) -> str:
    kind, text = trait
    if kind in {"reason", "check"}:
        return f"Fails {excerpt(text, 120)}" if text else "The score is lower"
    if kind == "same":
        text = f"The answer is always {quoted(text)}"
    if kind == "word":
        text = f"The answer says {_phrase(text, cases[:20])}"
    checks, count = Counter(map(_checks, cases)).most_common(1)[0]
    return f"{text} (fails {checks})" if checks and count == len(cases) else text


def _phrase(word: str, cases: Sequence[Answered]) -> str:
    """The longest run of words around it that most of those who say it share."""
    texts = [words for case in cases if word in (words := _words(case.after))]
    runs = Counter(
        run
        for words, at in ((words, words.index(word)) for words in texts)
        for run in {tuple(words[max(at - a, 0) : at + b]) for a in range(5) for b in range(1, 6)}
    )
    shared = [run for run, count in runs.items() if count >= 0.8 * len(texts)]
    best = max(shared, key=lambda run: (len(run), run), default=(word,))
    return quoted(" ".join(best)) + (" or the like" if len(texts) < len(cases) else "")
