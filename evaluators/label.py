"""The check that an answer names the right class."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from string import ascii_lowercase
from typing import ClassVar, Literal, Self

from pydantic import Field, field_validator

from seatrial.core.case import Case
from seatrial.core.result import ACCURACY, MACRO_F1, RECALL, Judgment, Part, Status
from seatrial.core.spec.base import Texts
from seatrial.core.trace import Trace
from seatrial.core.util.text import as_text, did_you_mean, folded, plain, quoted, some
from seatrial.evaluators.language import FOREIGN_NOT, is_english
from seatrial.evaluators.text import TextCheck

MOST_CLASSES = 1000
_DECORATION = " \t\n*`\"'.!()[]"
_JOINER = re.compile(r"_|(?<=[^\W\d])-(?=[^\W\d])|[^\S\n]+")
# What follows "Answer:" or "the label is", to the end of its line or of its JSON value.
_MARKED = re.compile(
    r"(?:\b(final )?(?:answer|label|class|category|classification|choice|verdict|intent|sentiment"
    r"""|topic)[*"' ]*(?:(:|=)|is\b:?)|\\boxed\{)[\s*]*+(.*?)(?=", ?"\w+":|$)""",
    re.IGNORECASE | re.MULTILINE,
)
_TAGGED = re.compile(r"<(answer|label|class|category|choice)>([^<]*)</\1>")
_IDENTIFIER = re.compile(r"""\b[^\W_]+(?:_[^\W_]+)+\b(?!["']?:)""")
_RETRACTION = re.compile(
    r"(?:^|(?<=[.!?] ))[^\w\n]*(?:actually|wait|correction|hmm+|oops|sorry|or|no,? it"
    r"|(?:up)?on (?:second|closer|further|reflection))\b.*",
    re.IGNORECASE | re.MULTILINE,
)
_DENIED_BEFORE = re.compile(
    rf"(?:\b(?:not|no(?! doubt)|non|never|neither|nor|nothing|cannot|without|{FOREIGN_NOT})|n't"
    r"|\b(?:unlikely|anything but|(?:rather|other) than|instead of|rules? out|ruled out))"
    r"(?: (?!(?:and|but|so|because|since|therefore|hence|thus)\b)[\w']+){0,10}"
    r"\W{1,3}$(?<![,.;:!?] )(?<!- )(?<![\n—])",
    re.IGNORECASE,
)
_DENIED_AFTER = re.compile(
    r"""[)*"']*(?:\?| ?[:=][ *"']*(?:no|false|none|null|0)(?! ?\w|\.\d)"""
    r"| ?[-,(—] ?(?:nein|non|não|нет|否|いいえ)\W*$"
    r"|(?::| is| was| can be)?(?: very| \w+ly)? (?:unlikely|improbable|absent|excluded|ruled out)\b"
    r"| (?:check|screen|test|scan|filter)\w*:? (?:\w+ )?(?:passed|clear\w*|negative|ok)\b"
    r"| (?:free|(?:is |was )?(?:not|un\w+ed)|isn't|is wrong|is incorrect)\b)",
    re.IGNORECASE,
)
_TAKEN_BACK = re.compile(rf" ?[-,(—] ?(?:[\w']+ ){{0,2}}(?:{FOREIGN_NOT})\b")
# Denials are known only in English. In any other sentence a class must stand by itself, or after
# nothing more than "it is".
_ALONE_BEFORE = re.compile(
    r"(?:\A|[.:;=!?\n{。—]|\s-)\W*"
    r"(?:(?:это|这是|答案是|これは|答えは|option|choice)\W*|(?:an?|potential|possible) )?\Z"
    r"|\b(?:as|ist?|est?|[èé])(?: (?:an?|eine?|un[ae]?|du))?\W+\Z",
    re.IGNORECASE,
)
_ALONE_AFTER = re.compile(
    r"(?:です| (?:review|question|message|email|tone))?"
    r"[^\w:❌✗✘]*?(?:$|[.,;!\n(){}|。—]|- |: ?true)"
    # Any one word may close it, as in "Spam alert", but a word for "no" or one with the shape of a
    # foreign participle, such as "ausgeschlossen" or "descartado".
    rf"| (?!un|(?:{FOREIGN_NOT}|nein|none|false|negative)\b)[a-z]{{4,}}(?<![aiou])(?<!en)"
    r"(?:[.!]|[^\w:❌✗✘?]*\Z)"
)
_OPENS = re.compile(r"""[*`"]*(?:\n|[.!][*\s]| ?— ?| - | \()""")
_SENTENCE_END = re.compile(r"""[.;!?] |[\n。"]""")
_IN_WORD = r"[^\W\u2e80-\U0003ffff]"  # Chinese and Japanese put no space around a word
# "A", "I", "no" and "other" are ordinary words when another word follows.
_ORDINARY = r"(?! (?!(?:or|and|is|it|this|because|since|as|but|category|class)\b)\w)"
_LETTER = rf"[B-HJ-Z]|(?<=[a-z,] )A|[AI]{_ORDINARY}|(?<=\()[a-z](?=\))|^[a-z](?=[.)]?$)"
# The letters of "C) Vitamin D", "the Model T", "type A", "20 °C", "f(b)", "C++" and "E. coli".
_IN_NAME = re.compile(
    r"((?:\b[A-Z]\)|[a-z]) (?:(?!Option|Choice|Answer|Letter|Is )[A-Z][a-z]+ )+|° ?"
    r"|\b(?i:vitamin|hepatitis|plan|type|group|grade|factor|protein|point|figure) )[A-Z]\b(?!\))"
    r"|(?<=\b\w\()\w(?=\))|\b[A-Z](?=[+#]|\. coli| (?:cell|ray|major|minor)s?\b)"
)
# A letter is chosen if it has a bracket, or neither ends a phrase nor opens a remark of its own.
_CHOSEN = re.compile(
    r"\b[A-Za-z]\)|\b(?i:option|choice|letter)\W+[A-Z]\b"
    r"|(?:^|[^A-Za-z\d ](?!(?<=')s)|\b(?i:answer|ist?|est?|'s|be|cho+se|pick|select|say|think"
    r"|believe|guess|go(?:ing)? (?:with|for)|so|thus|hence|therefore|\w+ly)\b) *+\b[A-Za-z]\b"
    r"(?! (?!(?:as|which|for|in|and|but|here|given|based)\b)[a-z])"
    r"|\b[A-Z] (?:because|since|(?:is|seems|looks|would be) (?:the |my )?(?:most )?"
    r"(?:correct|right|best|answer|true|choice|likely|one))\b",
    re.MULTILINE,
)


def _spaced(text: str) -> str:
    return _JOINER.sub(" ", plain(text)).replace("n't ", " not ")


@lru_cache(maxsize=4096)
def _key(text: str) -> str:
    """The form in which "Card_Lost." is "card lost", and "(B)" is "b"."""
    spaced = folded(_spaced(text))
    return spaced.strip(_DECORATION) or spaced.strip()


class Label(TextCheck):
    """Passes when the answer names the class in `expected`, and no other."""

    type: Literal["label"]
    classes: Texts | None = Field(
        None, min_length=2, description="By default, every value that `expected` has in the suite."
    )

    revision: ClassVar[int] = 3
    reads_expected: ClassVar[bool] = True

    @field_validator("classes")
    @classmethod
    def _distinct(cls, classes: tuple[str, ...] | None) -> tuple[str, ...] | None:
        if classes and len(set(map(_key, classes)) - {""}) < len(classes):
            raise ValueError("a class is blank, or two differ only in letter case or punctuation.")
        return classes

    def fitted_to(self, cases: Sequence[Case]) -> Self:
        if self.classes:
            return self
        texts = sorted({self._reference(case) for case in cases if self.is_meant_for(case)})
        found = {_key(text): text.strip() for text in texts if _key(text)}
        is_usable = 1 < len(found) <= MOST_CLASSES
        return self.replace(classes=[found[key] for key in sorted(found)]) if is_usable else self

    def problem_with(self, case: Case) -> str | None:
        if len(self.in_focus(case).references) != 1:
            return f"expected is {quoted(case.expected)}, and should be one class."
        if not self.classes:
            return (
                "name its `classes`. They are taken from `expected` only for a suite's "
                f"evaluator, and if there are 2 to {MOST_CLASSES:,}."
            )
        if _key(wanted := self._reference(case)) not in self._classes:
            return f"{quoted(wanted)} is none of the classes.{did_you_mean(wanted, self.classes)}"
        return None

    def part_names(self, case: Case) -> Sequence[str]:
        truth = self._classes.get(_key(self._reference(case)))
        return [RECALL + truth] if truth else []

    def gives(self, part: str, cases: Iterable[Case]) -> bool:
        return part in {ACCURACY, MACRO_F1} or super().gives(part, cases)

    def check(self, text: str, case: Case, trace: Trace) -> Judgment:
        """The part is the true class. When it fails, its reason is the class that was named."""
        truth = self._classes[_key(as_text(case.references[0]))]
        named, is_denied = self._named(text)
        if named == [truth] and not is_denied:
            parts = (Part(RECALL + truth, Status.PASS, 1.0),)
            return self.judgment(Status.PASS, 1.0, "", parts=parts)
        other = ""
        if len(named) > 1:
            got = f"several classes: {some(named)}"
        elif is_denied or not named:
            got = f"no class in {quoted(text)}"
        else:
            got = other = named[0]
        parts = (Part(RECALL + truth, Status.FAIL, 0.0, other),)
        return self.judgment(Status.FAIL, 0.0, f"expected {truth}, got {got}", parts=parts)

    def _reference(self, case: Case) -> str:
        return as_text(next(iter(self.in_focus(case).references), None))

    def _named(self, text: str) -> tuple[list[str], bool]:
        """The classes that the answer names, and whether it may be denying one."""
        if len(text) < 40 and (whole := self._classes.get(_key(text))):
            return [whole], False
        text = _TAGGED.sub(lambda tag: f"\nAnswer: {' '.join(tag[2].split())}\n", text)
        if "_" in text and not self._are_letters:
            text = _IDENTIFIER.sub(self._unless_invented, text)
        text = _IN_NAME.sub(r"\1_", _spaced(text)) if self._are_letters else folded(_spaced(text))
        marked = [(*mark, self._answer_of(said)) for *mark, said in _MARKED.findall(text)]
        clauses = [clause for is_final, _, clause in marked if is_final][-1:]
        clauses = clauses or [clause for *_, clause in marked]
        if clauses:  # a second thought after the last mark counts with it
            clauses += _RETRACTION.findall(text, max(mark.end() for mark in _MARKED.finditer(text)))
        found = [each for clause in clauses for each in self._pattern.finditer(clause)]
        # "Label: spam" has answered, with none of the classes, whatever its reason mentions.
        if not (found or any(colon and 0 < len(said.split()) < 3 for _, colon, said in marked)):
            found = self._unmarked(text)
        elif not any(is_final for is_final, *_ in marked) and (opening := self._opening(text)):
            found.append(opening)
        if self._are_letters and not any(map(_is_chosen, found)):
            return [], False
        names = (self._classes.get(each[0].lower(), each[0]) for each in found)
        return list(dict.fromkeys(names)), any(map(_may_be_denied, found))

    def _opening(self, text: str) -> re.Match[str] | None:
        """The class that opens the answer by itself, if no second thought follows."""
        found = self._pattern.match(text, len(text) - len(text.lstrip(_DECORATION + "#")))
        if found and not self._are_letters and _OPENS.match(text, found.end()):
            return None if _RETRACTION.search(text, found.end()) else found
        return None

    def _unmarked(self, text: str) -> list[re.Match[str]]:
        found = list(self._pattern.finditer(text))
        if opening := self._opening(text):
            return [opening, *(each for each in found[1:] if not _explains(each, opening))]
        return found

    def _answer_of(self, clause: str) -> str:
        """In "Label: spam. The fraud team can close it", the reason names no answer."""
        word = clause.partition(". ")[0]
        return word if word.isalpha() and not self._pattern.search(word) else clause

    def _unless_invented(self, name: re.Match[str]) -> str:
        """refund_status is a class of the model's own, and not refund."""
        key = _key(name[0])
        return "?" if key not in self._classes and self._pattern.search(key) else name[0]

    @cached_property
    def _classes(self) -> dict[str, str]:
        return {_key(name): name for name in self.classes or ()}

    @cached_property
    def _are_letters(self) -> bool:
        return self._classes.keys() <= set(ascii_lowercase)

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        if self._are_letters:  # any letter, since an option need never be the right one
            return re.compile(rf"(?<![\w'])(?<!\w\.)(?:{_LETTER})(?![\w']|\.\w)", re.MULTILINE)
        longest_first = sorted(self._classes, key=len, reverse=True)
        names = "|".join(
            re.escape(key) + _ORDINARY * (key in {"no", "other"}) for key in longest_first
        )
        start = rf"(?<!{_IN_WORD})(?<!\d[.,])(?!(?<=(?<!\w)-)\d)"  # 0.1 and -1 are not 1
        return re.compile(rf"{start}(?:{names})(?!{_IN_WORD}|[.,]\d)")


def _is_chosen(found: re.Match[str]) -> bool:
    near = _CHOSEN.finditer(found.string, max(found.start() - 30, 0), found.end() + 40)
    return any(each.start() <= found.start() < each.end() for each in near)


def _around(found: re.Match[str]) -> tuple[str, str]:
    text, start = found.string, found.start()
    return text[max(start - 80, 0) : start], text[found.end() : found.end() + 80]


def _explains(found: re.Match[str], opening: re.Match[str]) -> bool:
    """Whether another class is only denied, or named in the middle of an English sentence."""
    before, after = _around(found)
    is_inside = re.search(r"\w(?<!\bbe|\bor) $", before) and re.match(r",? \w", after)
    is_passing = _DENIED_BEFORE.search(before) or (is_inside and _is_in_english(before, after))
    return found[0] != opening[0] and bool(is_passing)


def _may_be_denied(found: re.Match[str]) -> bool:
    before, after = _around(found)
    if _DENIED_BEFORE.search(before) or _DENIED_AFTER.match(after):
        return True
    if _TAKEN_BACK.match(after) and not re.match("n(?:o|ein|ee|ão)|нет", found[0]):
        return True
    is_alone = _ALONE_BEFORE.search(before) and _ALONE_AFTER.match(after)
    return not (is_alone or _is_in_english(before, after))


def _is_in_english(before: str, after: str) -> bool:
    around = _SENTENCE_END.split(before.rstrip('"'))[-1], _SENTENCE_END.split(after.lstrip('"'))[0]
    return any(map(is_english, around))
