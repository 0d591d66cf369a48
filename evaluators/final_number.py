"""Which of the quantities in a text is its answer. Where two could be, neither is."""

import re
from collections.abc import Iterator
from fractions import Fraction
from itertools import permutations
from typing import NamedTuple

from seatrial.core.util.text import plain
from seatrial.evaluators.language import is_english
from seatrial.evaluators.quantity import (
    AT_LEAST,
    AT_MOST,
    IN_WORDS,
    LONGEST_NUMBER,
    MAYBE,
    MEASURE,
    NEARBY,
    QUANTITY,
    SCALE,
    Quantity,
    notation,
    one_of,
    value_of,
)

MOST_MARKS = 20
_BOX = re.compile(r"\\(?:boxed|fbox) ?\{")
_BETWEEN_BOXES = re.compile(
    r"\}(?:[\s$,]|\\[()\[\]]|\\q?quad|\\text\{|\}|\b(?:or|and)\b(?:\W+\w(?:_\d)? ?=)?)*$"
)
_TAGGED = re.compile(r"<answer>([^<]*)</answer>|^#### *(\S.*)\s*\Z|^#### *(\S*\d)$", re.MULTILINE)
_OPENING = re.compile(r"[*$]*(-?\d+(?:[.,]\d+)*(?: [a-z]+(?=\.?\*))?)[*%.]*(?<!\d\.)(?=\n)")
_FOR_ANSWER = ("antwort", "respuesta", "réponse", "resposta", "risposta", "ответ", "答案", "答え")
_ANNOUNCED = re.compile(
    r'(?:(?<!if the )(?<!wrong )(?<!incorrect )answer[* "]*'
    r"(?:is\b[* ]*:?|:|=|(?:(?<=final answer)|(?<=final answer\*\*))\n)"
    rf'|(?:{"|".join(_FOR_ANSWER)})(?: finale?)?[* "]*:)[*\s"]*(?:\\\[\s*|\$\$\s*)?'
)
_WORKING = re.compile(r"(?:first|step|let|to (?:find|solve)|we (?:need|start))\b")
_CIRCUMSTANCE = "after|at|during|each|every|for|from|in|on|over|per|within|with"
# As in "she has **18** eggs after 2 days", where the last number only says when or for what.
_STRESSED = re.compile(
    r"((?:(?!\*\*).)*)\*\*[-\\$€£]*\d[^*=]*\*\*[^*=:\d]*"
    rf"\b(?:{_CIRCUMSTANCE}) [^*=:]*"
)
# As in "30 + 20 = 50 miles in 7 hours", if the question gave the 7.
_COMPUTED = re.compile(
    rf"(.*= ?)[-$€£]*\d[\d.,/]*%?(?: [a-z]+)* (?:{_CIRCUMSTANCE}|to) (?!.*total)([\w $%]+)\.?"
)
# As in "he has 60 pencils across the 5 boxes", if the question gave the 5 and not the 60.
_CIRCUMSTANTIAL = re.compile(
    rf"(.*?)([$€£]?\d[\d.,/]*%?)(?: [a-z]+){{0,4}} (?:{_CIRCUMSTANCE}|across) "
    r"(?!.*\b(?:total|is|are|was|were|be|ha[sd]|have|so|and|or|but)\b)([\w $%-]+)\.?"
)
_CLAUSE_END = re.compile(
    r'[.;!?](?: |$)|\n|, ?"|,? (?:because|since|as|which|not|but(?= it(?:.s| is| should)))\b'
    rf"| \((?=\w)(?!or [^()]{{0,{NEARBY}}}\b(?:if|depending|{MAYBE})\b|or (?:{MAYBE}))"
)
# Where the answer was found: "(see section 5)", "Source: doc 3", or a list under "Sources".
_CITED = re.compile(
    r"""(?<=\S)[ ]?[(\[] (?:sources?:|see[ ]|(?:source|doc|document|section|page|p\.|order)[ \#]+\d)
        [^()\[\]\n]{0,80} [)\]]
    | (?:(?<=\n)|(?<=\.[ ])) [ \#*]{0,8} (?:sources?|references|citations?) \**
        (?: :(?![ *]*\d+\.?$)(?:[^.\n]|\.(?=\S))*\.? | $ )
        (?: \n+[ ]?(?:[-*•]|\d+[.)]|\[\d+\])[ ].* )*
    | [ ]\( (?-i:[A-Z][^\W\d]+) [^()\d\n]{0,40} (?:,|al\.) [ ](?:19|20)\d\d[a-z]? \)
    | (?<=\]) \(https?://[^()\s]*\) | [ ]<?https?://[^()\s]*[^()\s.,]
    | ^\[(?:\^\w+\]:|\d+\]:?(?=[ ](?:<?https?:|(?-i:[A-Z])))).*
    | ,?[ ](?:according[ ]to|as[ ]stated[ ]in|per) [ ](?:passage|source|doc|document|section|page)
        [ \#]+\d+(?:\.\d+)*
    | (?<=[a-z][.,])[⁰¹²³⁴-⁹]+""",
    re.VERBOSE | re.IGNORECASE | re.MULTILINE,
)
# Closing remarks whose numbers are not the answer. The group is what stands before them.
_ASIDE = re.compile(
    r"(\d[%*]*(?: [a-z]+)?[.*]*)(?:"
    r"(?:, not| \((?:not|previously|formerly|(?:up|down) from)|,? rather than|,? instead of)"
    r"(?: the)? [$€£]?\d+(?:[.,]\d+)*(?: ?[a-z%]+)?(?:(?: that)? you [a-z]+)?"
    r"|\s[\s(*]*(?:[Cc]onfidence[*: ]+[\d./]+|I(?:'m| am) \d+% (?:sure|confident))"
    # Its working, as in "$18 (9 eggs at $2 each)". With no unit it may be a product: "2 (3 + 4)".
    r"| \((?=[^()]*(?:[a-z]{2}|[$€£]))[$€£]?\d[\d.,]*(?: [a-z]+){0,3}"
    r"(?: ?[\u00d7*+÷] ?| (?:x|at|times) )[$€£]?\d[\d.,]*(?: [a-z]+)?\)"
    r"|(?<=[.*])\s[^\d.\n]*(?:took|has|these) \d+ steps"
    r"|[²³]?\** \((?:rounded )?to \d+ (?:decimal places?|d\.?p|significant figures)"
    r"|\$*\n[\s*$]*(?:Check|Verification|(?:Let's |To )(?:verify|check))\**:.*=[-$\d., ]+)\W*\Z"
)
# A change ends at one value, where "ranges from 15 to 18" gives none.
_CHANGE = re.compile(
    r"\b(rose|fell|grew|went (?:up|down)|(?:in|de)creased|dropped|changed) from [$€£]?[\d.,]+%? to "
)
# A number that the answer only says it lacks: "I can't confirm a 30-day window", "no $25 fee".
_DENIED = re.compile(
    r"(?:(?:n't|not|unable to|no longer) (?:find|confirm|verify|mention|offer)s?\b"
    r"(?:(?! (?:but|so|and|then|is|are) )[^.,;:!?=\n])*"
    r"|(?:\b(?:is|are|'s|has|have) no|(?:n't|not|never|no longer)(?: [a-z]+){1,2} (?:an?|any))"
    r" \W?[\d.,]*)\d\Z"
)
_ENDED = re.compile(
    r"\d(?:[ -][a-z]+){1,4} (?:(?:has been|was) discontinued|no longer (?:exist|appl))"
)
_QUALIFIER = rf"about|approximately|exactly|over|under|\w+ than|{AT_LEAST}|{AT_MOST}|[ $]"
_LAST_DIGIT = re.compile(r"(?s:.*)(?:\d|[¼-¾⅐-⅞π]|\\pi\b)")

# What follows a marked answer. These patterns say what is understood there, so that a wording
# which they lack leaves two candidates, and fails.
_WITHDRAWAL = (
    r"wait|actually|but|no|oops|sorry|hmm+|correction|(?:my|i made an?) (?:mistake|error)"
    r"|that(?:'s| is| was) (?:wrong|incorrect|not right)"
)
_CORRECTED = re.compile(
    rf"[^\d.,;!?\n]*?\W*(?:(?:{_WITHDRAWAL})\b\W+)+(?:it(?:'s| is| should be) |i meant )?"
    r"(?P<to>(?<![-$])[-$€£*]*\d[\d.,/]*%?)(?:, not \S+)?[.!*\s]*",
    re.IGNORECASE,
)
_CONCLUDES = re.compile(
    rf"(?:^|[.!?:\n])[^\w.!?:\n]*(?:(?:{_WITHDRAWAL}|so|thus|therefore|hence|the|my|final|correct"
    r"|corrected|right|i think|finally|in conclusion|th(?:is|at) means)\b[^\w.!?:\n]*)*\Z"
)
_REASON = re.compile(
    r'\A(?:"?, ?"\w+":(?s:.*)|[$*%]*(?: [a-z]+){0,2}?[,*]* ?(?:[=≈]|\\approx'
    r"|\((?:or [\d./]+%?\)|[^()]*[\u00d7*+÷=])"
    r"|\b(?:because|since|as|which|not|about|after|at|for|from|in|over|per|with)\b)"
    r"(?:[^.;!?\n]|\.\d)*)"
)
_CLOCK = re.compile(r"\b\d\d?:\d\d\b")
_EXPLANATION = re.compile(r"\b(?:explanation|reason(?:ing)?|because)\b", re.IGNORECASE)
_REMARK = re.compile(
    r"\b\d+ steps\b|\b(?:steps?|page):? \d+\b|^[ *#]*\d\. (?=\D)"
    r"|\bconfidence[*: ]+[\d./]+|\d+% (?:sure|confident)"
    r"|\b(?:check|verif(?:y|ication))\**:[^a-z\n]*=[-$\d., ]+(?: [a-z]+)?[^\w\n]*$",
    re.IGNORECASE | re.MULTILINE,
)
_AS_RESULT = re.compile(r"(?:[=:,]|\b(?:is|be|'s|so|gets?|gives|that|it|to|mean))[ $]*$")
# These can only add doubt: they never choose an answer.
_DOUBT = re.compile(
    rf"\b(?!no \w)(?:{_WITHDRAWAL}|however|corrected|mistake|wrong\w*|instead|forgot|meant)\b"
    r"|\bit(?:'s| is) \W?\d",
    re.IGNORECASE,
)
_AFTERTHOUGHT = re.compile(r"\b((?:Wait|Actually)\b[^\d.\n]*)[\d.,]+\Z")
# After the last digit, a second thought that ends in no "yes" has put something else in its place.
_UNSETTLED = re.compile(
    r"(?<![a-z] )\b(?:actually(?=,? \w)|(?:wait|oops|correction)(?=[,:.!])"
    r"|i meant|(?:wait|hmm+),? no\b)"
    r"(?!.*\b(?:yes|(?:is|'s) (?:right|correct))\b)",
    re.IGNORECASE | re.DOTALL,
)
_DISOWNED = re.compile(
    r"\b(?:Wait|No|Oops|Sorry|Actually)\W+that(?:'s| is| was) (?:wrong|incorrect|not right)"
)


class _Mark(NamedTuple):
    place: int
    stated: Quantity
    rest: str  # all that follows the quantity


def answer_in(text: str, question: str = "") -> Quantity | None:
    """The quantity that the text marks as its answer, or else its last."""
    if text.isdecimal() and len(text) < LONGEST_NUMBER:
        return Quantity(text, Fraction(int(text)))
    text = _CHANGE.sub(r"\1, and is ", _CITED.sub("", plain(text)))
    found = _final(text, question)
    last = _LAST_DIGIT.match(text)
    if found and last and (thought := _UNSETTLED.search(text, last.end())):
        return Quantity(f"{found.written}, then {text[thought.start() :]}", None)
    return found


def _final(text: str, question: str) -> Quantity | None:
    if mark := max(_marked(text), default=None, key=lambda each: each.place):
        return _in_the_end(mark, f"{question}\n{text[: mark.place]}")
    text = text[: -2 * NEARBY] + _ASIDE.sub(r"\1", text[-2 * NEARBY :])
    if not (last := _LAST_DIGIT.match(text)):  # in a sentence, "one" is seldom a count
        word = _ANNOUNCED.split(text.lower())[-1].strip(" \n*.!")
        first, _, unit = word.partition(" ")
        word = first if MEASURE.fullmatch(unit) else word
        return Quantity(word, IN_WORDS[word]) if word in IN_WORDS else None
    denied = _DENIED.search(text, max(last.end() - 2 * NEARBY, 0), last.end())
    if denied := denied or _ENDED.match(text, last.end() - 1):
        return Quantity(denied[0], None)
    start = text.rfind("\n", 0, last.end()) + 1
    line = text[start:].partition("\n")[0]
    found = one_of(notation(line), _place_in(line, question)) or one_of(notation(text), -1)
    if found and (thought := _AFTERTHOUGHT.search(text, max(last.end() - NEARBY, 0), last.end())):
        said = one_of(notation(text[: thought.start()][-LONGEST_NUMBER:]), -1)
        if said and said.value != found.value and not _AS_RESULT.search(thought[1]):
            return Quantity(f"{said.written}, then {found.written}", None)
    return found


def _place_in(line: str, question: str) -> int:
    """Which of the line's quantities is its result: the last, unless that is a circumstance."""
    is_short = len(line) < LONGEST_NUMBER
    computed = is_short and _COMPUTED.fullmatch(line)
    if computed and _values(computed[2]) <= _values(question):
        return len(QUANTITY.findall(notation(computed[1])))
    if "**" in line and (stressed := _STRESSED.fullmatch(line[-LONGEST_NUMBER:])):
        return len(QUANTITY.findall(notation(line[:-LONGEST_NUMBER] + stressed[1])))
    if is_short and (ending := _CIRCUMSTANTIAL.fullmatch(line)):
        given = _values(question)
        if _values(ending[3]) <= given and not _values(ending[2]) & given:
            return len(QUANTITY.findall(notation(ending[1])))
    return -1


def _values(text: str) -> set[Fraction | None]:
    return set(map(value_of, QUANTITY.finditer(text)))


def _in_the_end(mark: _Mark, earlier: str) -> Quantity:
    """A marked answer gives way only to a plain correction. Beside a rival, it has no value."""
    stated, rest = mark.stated, mark.rest
    if len(rest) < 2 * NEARBY and (corrected := _CORRECTED.fullmatch(rest)):
        return _stated(corrected["to"])[0] or stated
    if stated.value is None or not (rest := _REMARK.sub("", rest)).strip(". \n"):
        return stated
    rival = _rival(stated.value, rest, earlier)
    if not rival and (disowned := _DISOWNED.search(rest)):
        rival = disowned[0]
    return Quantity(f"{stated.written}, then {rival}", None) if rival else stated


def _rival(answer: Fraction, rest: str, earlier: str) -> str | None:
    """The last other number in `rest` that is not plainly a part of the answer's working."""
    is_calm = not _DOUBT.search(rest)
    rest = notation(_CLOCK.sub("", _REASON.sub("", rest)) if is_calm else rest)
    is_explained = bool(_EXPLANATION.search(rest))
    is_understood = is_calm and (is_explained or is_english(rest))
    numbers = [(found, value_of(found)) for found in QUANTITY.finditer(rest)]
    known = _values(earlier) if numbers else set()
    for a, b in permutations([value for _, value in numbers[-4:] if value], 2):
        if answer in (a + b, a - b, a * b, a / b):
            known |= {a, b}
    for found, value in reversed(numbers):
        before = rest[max(found.start() - NEARBY, 0) : found.start()]
        if value != answer and not (value == 12 * answer and "dozen" in found[0]):
            is_beside_result = is_calm and re.search(rf"= ?\$?{answer}(?: [^\W\d]+)+ $", before)
            is_working = (is_understood or is_beside_result) and (is_explained or value in known)
            if not is_working or _AS_RESULT.search(before):
                return found[0]
        elif is_understood or before.rstrip(" $€£").endswith("="):
            break  # the working has arrived at the answer
    return None


def _marked(text: str) -> Iterator[_Mark]:
    """The last answer under each kind of mark."""
    boxes = list(_BOX.finditer(text)) if "box" in text else []
    if boxes:
        yield _boxed(text, boxes)
    if ("####" in text or "<answer>" in text) and (tags := list(_TAGGED.finditer(text))):
        stated, rest = _stated(tags[-1][tags[-1].lastindex or 0])
        yield _Mark(tags[-1].start(), stated or Quantity("", None), rest + text[tags[-1].end() :])
    if opening := _OPENING.match(text):
        yield _Mark(0, _only(opening[1]), text[opening.end() :])
    lower = text.lower()
    if len(lower) != len(text):  # İ becomes two characters
        lower = "".join(letter.lower()[0] for letter in text)
    if any(word in lower for word in ("answer", *_FOR_ANSWER)):
        marks = list(_announced(text, lower))
        # A box gives way only to an answer that comes with second thoughts.
        if marks and (not boxes or _DOUBT.search(text, boxes[-1].end(), marks[-1].place)):
            yield marks[-1]


def _boxed(text: str, boxes: list[re.Match[str]]) -> _Mark:
    box = boxes[-1]
    inside = _to_closing_brace(text[box.end() :])
    rest = text[box.end() + len(inside) + 1 :].lstrip("$\\) ")
    scale = re.match(SCALE, rest)
    found = _only(f"{inside} {scale[0]}" if scale else inside)
    if boxes[1:] and _BETWEEN_BOXES.search(text[: box.start()][-NEARBY:]):
        other = _only(_to_closing_brace(text[boxes[-2].end() :]))
        if other.value != found.value:
            found = Quantity(f"{other.written}, {found.written}", None)
    return _Mark(box.end(), found, f" {rest}")


def _announced(text: str, lower: str) -> Iterator[_Mark]:
    """After one answer, another counts only as a conclusion: not after "if" or "some say"."""
    is_first = True
    for phrase in list(_ANNOUNCED.finditer(lower))[-MOST_MARKS:]:
        start = phrase.end()
        end = stop.start() if (stop := _CLAUSE_END.search(text, start)) else len(text)
        is_step = re.match(r"\d\. \S", text[start:]) and "\n" in phrase[0]
        if is_step or _WORKING.match(lower, start) or "####" in text[start:end]:
            continue
        stated, rest = _stated(text[start:end])
        if stated and (is_first or _CONCLUDES.search(lower[: phrase.start()][-NEARBY:])):
            is_first = False
            yield _Mark(start, stated, rest + text[end:])


def _to_closing_brace(text: str) -> str:
    depth = 1
    for brace in re.finditer("[{}]", text):
        if not (depth := depth + (1 if brace[0] == "{" else -1)):
            return text[: brace.start()]
    return text + "{"  # it was cut off


def _only(boxed: str) -> Quantity:
    """A box holds the answer and its unit, and nothing else."""
    text = _result(f"={boxed}")
    numbers = list(QUANTITY.finditer(text))
    is_alone = len(numbers) == 1 and not re.search(r"[{}!<>\\]", text)
    return (is_alone and one_of(text, 0)) or Quantity(boxed, None)


def _stated(clause: str) -> tuple[Quantity | None, str]:
    """The quantity and what follows it. It leads "18 for 9 eggs", and ends "so she has 18"."""
    text = _result(clause)
    leads = QUANTITY.match(re.sub(rf"(?i)^(?:{_QUALIFIER})+", "", text))
    return one_of(text, 0 if leads else -1), leads.string[leads.end() :] if leads else ""


def _result(working: str) -> str:
    """What follows the last equals sign, unless each of several values has one."""
    text = re.sub("= ?- ", "= -", notation(working).strip())
    if re.search(r"\w ?=.*(?:\bor\b|\band\b|, ).*=", text[:LONGEST_NUMBER]):
        return re.sub(r"\w* ?= ?", "", text)
    return re.split(r"(?<![<>!])=", text)[-1].strip()
