"""Whether a sentence is in English, which the checks know best, and "not" in other languages."""

import re

FOREIGN_NOT = "nichts?|kein(?:e[mnrs]?)?|niet|geen|pas|não|nie|не"
# Common words that are no word of a neighbouring language, as "is", "in", "was" and "no" are.
_ENGLISH = re.compile(
    r"\b(?:the|this|that|these|it|its|she|they|you|there|and|with|from|about|because|since|than"
    r"|which|each|would|should|be|have|looks?|seems?|sounds?|wants?|needs?|think|say|choose|very"
    r"|most|fits|costs|instead|overall|therefore|thus|hence|answer|request|issue|sentiment"
    r"|category|then|he is|[a-z]{3,}(?:ly|[a-hj-z]ed))\b",
    re.IGNORECASE,
)


def is_english(sentence: str) -> bool:
    return bool(_ENGLISH.search(sentence))
