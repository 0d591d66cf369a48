"""How quantities are written, and their values. A part of one never has a value."""

import math
import re
import unicodedata
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from seatrial.core.util.text import plain
from seatrial.evaluators.language import FOREIGN_NOT, is_english

LONGEST_NUMBER = 400
LARGEST_POWER = 999
NEARBY = 60  # characters in which a neighbour can make a number part of something larger
_SCALES = {
    r"dozens?": 12,
    r"hundreds?|百": 100,
    r"thousands?|grand|tausend|mille|mil|千": 10**3,
    r"万": 10**4,
    r"lakhs?": 10**5,
    r"million(?:s|en)?|mill[oó]n(?:es)?|mio|mn|mln": 10**6,
    r"crores?": 10**7,
    r"亿|億": 10**8,
    r"billions?|milliard(?:s|en?)?|mrd|bn": 10**9,
    r"trillions?|tn": 10**12,
    r"quadrillions?": 10**15,
}
_LETTER_SCALES = {"k": 10**3, "m": 10**6, "mm": 10**6, "b": 10**9, "t": 10**12}
SCALE = rf"(?i:{'|'.join(_SCALES)})(?![a-zA-Z])"
_MONEY = r"(?:(?:US|[ACR])?[$€£¥₹₩]|USD|EUR|GBP|Rs\.?)"
_DIGITS = r"(?:\d{1,3}(?:[ ]\d{3}(?![\d/]))+(?:[.,]\d+)?|\d+(?:[.,'_]\d+)*|(?<![\w.])\.\d+)"
QUANTITY = re.compile(
    rf"""
    (?=[-+.\d√π$€£¥₹₩ACEGMNRUmn])
    (?P<minus> (?<![a-zA-Z\d)%-])- | (?<=[=({{$])[ ]?-[ ] | (?<!\d[ ])\b(?i:minus|negative)[ ] )?
    (?: (?P<money>{_MONEY}) [ ]? (?P<owed>-)? | (?<![a-zA-Z_\d]) )
    (?:
        (?P<digits>{_DIGITS})
        (?: [eE](?P<exponent>[-+]?\d+)
          | [ ]?[x*][ ]?10\^(?P<tens>[-+]?\d+)
          | \^(?P<power>-?\d+)
          | (?:[ ]|[ ]and[ ]|-) (?P<over>\d+)/(?P<under>\d+)
          | (?P<half>[ ]and[ ]a[ ]half)
        )?
      | (?=[√π])
    )
    (?: [ ]?√(?P<root>\d+(?:\.\d+)?) )? (?P<pi>[ ]?π)?
    (?: [ ]?/[ ]?(?P<divisor>\d+(?:[.,]\d+)*) )?
    (?<=[\dπf])
    (?: (?P<scales>(?:[ -]?{SCALE})+)
      | (?P<letter>MM|[kKMB]|(?(money)(?:[mbT]|[ ][MB])(?![$/])|(?!)))\b )?
    """,
    re.VERBOSE,
)
_SPELLINGS = [  # of digits: the pattern, and the decimal mark
    (re.compile(r"\d*\.?\d+|[1-9]\d{0,2}(?:[, '_]\d{3})+(?:\.\d+)?"), "."),
    (re.compile(r"[1-9]\d?(?:,\d\d)+,\d{3}(?:\.\d+)?"), "."),  # as in India
    (re.compile(r"\d+,\d+|[1-9]\d{0,2}(?:[. ']\d{3})+(?:,\d+)?"), ","),
]

_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺", "0123456789-+")
_SYMBOLS = {"times": "*", "cdot": "*", "div": "/", "pi": "π", "sqrt": "√", "approx": "="}
_SIMPLE = r"-?[\d.,]*(?:√\d+|π)?"
_REWRITES = [  # LaTeX, Markdown and symbols, into the one notation that QUANTITY reads
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"(?<=\d)\*\*(?=-?\d)|(?<=\d) \*\* (?=-?\d)", "^"),
        (r"\*\*|`|\\!|\\(?:left|right|displaystyle)\b|\\(?=[$%])|(?<!\S)[*_](?=[-$\d])", ""),
        (r"~~[^~\n]+~~", ""),  # struck out
        (r"(?<=\d) ?~ ?(?=\d)(?!\d{3}\b)", "-"),  # a range; in 1~000 it is LaTeX's space
        (r"\+/-", "±"),
        (r"\^\{?\\circ\}?|\\degree", "°"),
        (r"\{([,.])\}", r"\1"),
        (r"(?<![\d.,])([1-9]\d{0,2})\.(?=\d{3} ?€)", r"\1"),  # 70.000 € has no decimals
        (r"\\(?:text[a-z]*|math[a-z]+|mbox|boldsymbol|num)\s?\{([^{}]*)\}", r"\1"),
        (r"\\[,;: ()\[\]]|\\q?quad|~|\\(?:Rightarrow|implies|therefore)", " "),
        (rf"\\({'|'.join(_SYMBOLS)})(?![a-z])", lambda found: _SYMBOLS[found[1]]),
        (r"[\u00d7·⋅]", "*"),
        (r"[÷\u2044]", "/"),
        (r"≈", "="),
        (r"[⁰¹²³⁴-⁹⁻⁺]+", lambda found: "^" + found[0].translate(_SUPERSCRIPTS)),
        (r"[¼-¾⅐-⅞]", lambda f: " " + unicodedata.normalize("NFKC", f[0]).replace("\u2044", "/")),
        (r"\bsqrt(?=\()", "√"),
        (r"([√^])[{(]([-+]?[\d.]+)[})]", r"\1\2"),
        (r"\\[dtc]?frac ?(\d)(\d)", r"\\frac{\1}{\2}"),
        (r"(?<=\d) ?\\[dtc]?frac\{(\d+)\}\{(\d+)\}", r" \1/\2"),
        (rf"(?<![\d^])\\[dtc]?frac\{{({_SIMPLE})\}}\{{([\d.,]+)\}}", r"\1/\2"),
        (r"\\[dtc]?frac", "÷"),  # of anything else: an operator that no quantity spans
        (r"(?<=[a-zA-Z]{2})\^-?[1-4]\b|(?<=[ /\d][ms])\^-?[1-4]\b", ""),  # a unit's power
        (r"(?<=\S) ?\[\^?\d+\](?=[.,\[]|$)|【[\d:]+†[^【】]*】", ""),  # a citation
        (r"(\d [a-z]+) \[\d+(?:, ?\d+)+\](?=\.?$)", r"\1"),  # several
        (rf"(?<=[\d}}])\$(?= {SCALE})", ""),
        (r"  +", " "),
    ]
]
_NEEDS_REWRITING = re.compile(r"[^ -)+-Z\]a-z\n]|  |sqrt|\d\$ |\+/")

_UNITS = r"(?:[%°$]|[ ]?[a-zA-Z]+){0,2}"
_VARIABLE = r"(?<![a-zA-Z'<])[abcknxyz](?![a-zA-Z])"
_WORDS = (
    "zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|thirteen|fourteen|fifteen"
    "|sixteen|seventeen|eighteen|nineteen|twenty"
)
IN_WORDS = {word: Fraction(value) for value, word in enumerate(_WORDS.split("|"))}
_LARGER_UNIT = r"(?:h|hrs?|hours?|min(?:ute)?s?|days?|weeks?|years?|ft|feet|foot|lbs?|pounds?|kg)"
_MEASURES = (  # each with its spellings
    "ms|milliseconds?, s|secs?|seconds?, mins?|minutes?, h|hrs?|hours?, days?, weeks?, months?, "
    "years?, mm|millimet(?:er|re)s?, cm|centimet(?:er|re)s?, m|met(?:er|re)s?, "
    "km|kilomet(?:er|re)s?|kph, inch(?:es)?, ft|f(?:oo|ee)t, yards?, mi|miles?|mph, "
    "mcg|[µμ]g|micrograms?, mg|milligrams?, g|grams?, kg|kilos?|kilograms?, oz|ounces?, "
    "lbs?|pounds?, ml|millilit(?:er|re)s?, l|lit(?:er|re)s?, gallons?, kb|kilobytes?, "
    "mb|megabytes?, gb|gigabytes?, tb|terabytes?, (?:° ?|degrees )?(?:c|celsius), "
    "(?:° ?|degrees )?(?:f|fahrenheit), dollars?|usd, cents?, euros?|eur"
)
MEASURE = re.compile(rf"[ $}}-]*(?:({_MEASURES.replace(', ', ')|(')}))\b", re.IGNORECASE)
_CURRENCIES = {"$": "usd", "US$": "usd", "USD": "usd", "€": "eur", "EUR": "eur", "£": "pounds"}
_CONVERSION = re.compile(r"(?<=[^\W\d]) \((?:about |approximately |or |~)?(\d[^()]{1,24})\)")
MAYBE = "maybe|perhaps|possibly"
_UP_TO = r"(?<!add[ ]|sum[ ]|ded[ ])(?<!adds[ ]|sums[ ]|omes[ ])(?<!round[ ])(?<!rounds[ ])up[ ]to"
AT_LEAST = r"at[ ]least|a[ ]minimum[ ]of|no[ ](?:less|fewer)[ ]than|or[ ](?:more|higher|above)"
AT_MOST = r"at[ ]most|a[ ]maximum[ ]of|no[ ]more[ ]than|up[ ]to|or[ ](?:less|fewer|lower|below)"
# A question that asks for a limit is answered by one: "how many must she sell?", "at least 4".
_LIMITS = [
    (r"least|minimum|fewest|smallest|lowest|needs?|needed|must|required?|ha(?:ve|s) to", AT_LEAST),
    (r"most|maximum|largest|greatest|highest|can|could|afford|able to", AT_MOST),
]
_QUESTION = re.compile(r"(?:^|(?<=[.!?\n])(?!\d))(?:[^.!?\n]|\.(?=\d))*+(?:\?|\.?\s*\Z)")
# What ties a number to the text before it, or after it, as a part of something larger.
_TIED_BEFORE = re.compile(
    rf"""(?:
        (?: [*/^√±÷≤≥≠] | \\[a-zA-Z]+ | \b(?:log|ln|sin|cos|tan|exp)(?:_?\d+)? | [_}}]\{{ )(?<!^\*)
      | \S[ ]\+[ ] | (?:[\d)}}%π]|{_VARIABLE}) [ ]? (?:[-+]|--|—|[<>]=?)
      | \d{_UNITS}[ ]-[ ] | \S[ ][<>]=? | !=
      | \d[ ]?x | \d[ ]: | \d[:.,](?![ ]) | (?:^|\d,[ ])-?[\d./]+, | √\[\d+\]
      | [(\[] [-$]* [\d√] [^()\[\]]* , | \d[ ](?:or|and)[ ]\w[ ]?=
      | \d{_UNITS},?[ ]\(?(?:or|to|until|and/or|{MAYBE})(?:[ ](?:{MAYBE}|even|about))*
      | \b(?i:{_UP_TO}|(?<!left[ ])over|under|above|below|exceeds?
        |at[ ](?:the[ ])?(?:very[ ])?(?:least|most)|a[ ]m(?:in|ax)imum[ ]of|(?:upwards|excess)[ ]of
        |as[ ](?:many|much|few|little)[ ]as|(?:more|less|fewer|greater|higher|lower)[ ]than
        |than[ ]or[ ]equal[ ]to)(?:[ ]about)? | (?:^|[ ])[<>]=?
      | \d[%$]?,?[ ](?:and|of|in|by|over|plus|minus|times|through|(?:out|divided|multiplied)[ ]\w+)
      | \bbetween(?:[ ].{{1,40}}[ ]and)? | (?:\bnot|n't)(?:[ ](?:be|take|cost|equal|last|weigh))?
      | \b(?i:{FOREIGN_NOT}|n(?:o|ão|on)[ ](?:es|son|é|são|è|sono)) | 不是
      | \b(?i:(?:mehr|weniger|m[aá]i?s|menos?|plus|moins|più)[ ](?:als|d[ei]|que)
        |(?:бол|мен)(?:ее|ьше)(?:[ ]чем)?|(?:minde|höch|wenig)stens|bis[ ]zu|almeno|hasta|até
        |(?:al|pelo|lo)[ ]menos|au[ ](?:moins|plus)|jusqu'à) | 超过 | [多少大小]于 | [至最][少多]
      | (?:^|\n)[ *\#]*Step
      | \b(?i:rather[ ]than|instead[ ]of|whether(?:[ ][a-z']+){{1,4}})
      | \b(?:(?:root|power|half|third|quarter)[ ]of|twice|is[ ]-[ ]|(?:{_WORDS})[ ](?:or|to))
      | \d[ ]?(?:{_LARGER_UNIT}|{SCALE}|dollars?|euros?|['°])(?:[ ]and)?
    ) [ ({{$]* $""",
    re.VERBOSE,
)
_TIED_AFTER = re.compile(
    rf"""
      [$)}}]*[ ]?(?:[\^√π±÷]|\\[a-zA-Z]|\*[ ]?[\w(]) | \.\\ | [.,:]\d | \( | \+(?!\S)
    | (?:[abceinrxyz]|ab|xy|xyz|abc)(?![a-zA-Z])
    | [)}}]*[ ]?[-+/—][ ]?(?:[-$]?[\d(√π\\]|{_VARIABLE})
    | [ ](?:squared|cubed|factorial|pi|halves|thirds?|(?:four|fif|six|eigh|ten)ths?)\b
    | [ ](?:hundred|thousand|[mb]illion)ths?\b
    | [ ]and[ ](?:a|one|two|three)[ -](?:half|third|quarter)
    | {_UNITS},?[ ](?:\(?or|to|and|out[ ]of|plus|minus|times|[+*x])[ ](?:[a-z]+[ ])??[-$]*\d
    | \w{{0,3}}(?:(?:では|じゃ)(?:な|ありま)|以[上下])
    | {_UNITS}[ ](?:is|was|would[ ]be|seems)[ ](?:(?:far[ ]|way[ ])?too[ ]|wrong\b|incorrect\b)
    | [ ]or[ ](?:{_WORDS})\b | ,[ ]-?[\d.]+(?:,|\.?$)
    | {_UNITS},?[ ]\(?(?:
        or[ ](?:more|less|fewer|higher|lower|greater|longer|above|below|over|under)\b
        |(?:at[ ](?:the[ ])?(?:least|most)|and[ ](?:up|above|over))(?![ ]?\w)
        |(?:or[ ])?(?:{MAYBE})[ ][-$]*\d)
    | [ ]?(?:{_LARGER_UNIT}|dollars?|euros?|['°])[ ]?\d
    """,
    re.VERBOSE,
)
# In another language, one word between two numbers may well be "or", "to" or "not".
_JOINED = re.compile(
    r"\d[%$€]?(?:(?: \w+)?,)? ?(?!(?:ist?|sind|est?|son|font|makes?|equals|等于|是)[ $\d])"
    r"(?:(?<= )[^\W\d]+ |[\u2e80-\ud7ff]{1,4} ?)[$€]?$"
)


class Quantity(NamedTuple):
    written: str
    value: Fraction | None  # None for a range, a sum or anything else that is not one number


def whole_number(text: str) -> Fraction | None:
    """The value of a text that is one number, with at most a currency or percent sign."""
    text = notation(plain(text)).strip(" \n$+").rstrip(" .%€£¥")
    found = QUANTITY.fullmatch(text)
    return value_of(found) if found else None


def has_another_unit(text: str, got: Quantity, reference: str) -> bool:
    """Whether the reference is only a number and its unit, and the text gives it another."""
    if not (unit := _only_unit(reference)):
        return False
    numbers = (each for each in QUANTITY.finditer(notation(text)) if value_of(each) == got.value)
    said = set(filter(None, map(_unit, numbers)))
    return bool(said) and unit not in said


def without_conversions(text: str, reference: str) -> str:
    """ "5 km (about 3.1 miles)" is 5 km, if the reference is not in miles."""
    if "(" not in text or not (unit := _only_unit(reference)):
        return text
    return _CONVERSION.sub(lambda each: each[0] * (_only_unit(each[1]) in {None, unit}), text)


@lru_cache(maxsize=4096)
def _only_unit(text: str) -> int | None:
    """Of a text that is only a number and its unit."""
    found = QUANTITY.match(text := notation(plain(text)).strip(" ."))
    is_whole = found and (found.end() == len(text) or MEASURE.fullmatch(text, found.end()))
    return _unit(found) if found and is_whole else None


def _unit(number: re.Match[str]) -> int | None:
    """Its place among the measures."""
    found = MEASURE.match(number.string, number.end())
    found = found or MEASURE.match(_CURRENCIES.get(number["money"], ""))
    return found.lastindex if found else None


def without_limits(text: str, question: str) -> str:
    """The text less its "at least" or "at most", if the question asks for that limit."""
    asked = " ".join(_QUESTION.findall(question[-NEARBY * 20 :]))
    for asking, limit in _LIMITS:
        if re.search(rf"\b(?<!you )(?:{asking})\b(?! you)", asked, re.IGNORECASE):
            text = re.sub(rf"\b(?:{limit})\b", "", text, flags=re.IGNORECASE)
    return text


def notation(text: str) -> str:
    if _NEEDS_REWRITING.search(text):
        for pattern, replacement in _REWRITES:
            text = pattern.sub(replacement, text)  # type: ignore[call-overload]
    return text


def one_of(text: str, index: int) -> Quantity | None:
    if not (numbers := list(QUANTITY.finditer(text))):
        return None
    found = numbers[min(index, len(numbers) - 1)]
    before = text[max(found.start() - NEARBY, 0) : found.start()]
    after = text[found.end() : found.end() + NEARBY]
    left, right = _TIED_BEFORE.search(before), _TIED_AFTER.match(after)
    if not (left or is_english(before + after)):
        left = _JOINED.search(before)
    if left or right:
        context = before[before.rfind(" ", 0, left.start()) + 1 :] if left else ""
        return Quantity(context + found[0] + (right[0] if right else ""), None)
    return Quantity(found[0], value_of(found))


def value_of(found: re.Match[str]) -> Fraction | None:
    powers = [int(power[:9]) for power in found.group("exponent", "tens", "power") if power]
    if len(found[0]) > LONGEST_NUMBER or any(abs(power) > LARGEST_POWER for power in powers):
        return None
    try:
        number = _decimal(found["digits"] or "1")
        if powers:
            number = number ** powers[0] if found["power"] else number * Fraction(10) ** powers[0]
        if found["over"] or found["half"]:
            number += Fraction(int(found["over"] or 1), int(found["under"] or 2))
        if found["root"]:
            number *= Fraction(math.sqrt(float(found["root"])))
        if found["pi"]:
            number *= Fraction(math.pi)
        if found["divisor"]:
            number /= _decimal(found["divisor"])
    except (ValueError, ArithmeticError):
        return None
    for word in re.findall(SCALE, found["scales"]) if found["scales"] else ():
        number *= next(n for names, n in _SCALES.items() if re.fullmatch(names, word, re.I))
    if found["letter"]:
        number *= _LETTER_SCALES[found["letter"].strip().lower()]
    return -number if bool(found["minus"]) != bool(found["owed"]) else number


def _decimal(digits: str) -> Fraction:
    if digits.isdecimal():
        return Fraction(int(digits))
    for spelling, mark in _SPELLINGS:
        if spelling.fullmatch(digits):
            return Fraction(re.sub(rf"[^\d{mark}]", "", digits).replace(",", "."))
    raise ValueError(digits)
