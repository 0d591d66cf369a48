"""Two versions of a feature. Replace them with calls to your own."""

KEYWORDS = {
    "billing": ["invoice", "charge", "refund"],
    "shipping": ["parcel", "deliver", "tracking"],
}
MORE_KEYWORDS = {
    "billing": [*KEYWORDS["billing"], "receipt", "card"],
    "shipping": [*KEYWORDS["shipping"], "courier", "arrive"],
}


def route(message: str, keywords: dict[str, list[str]]) -> str:
    for team, words in keywords.items():
        if any(word in message.lower() for word in words):
            return team
    return "account"


def current(message: str) -> str:
    return route(message, KEYWORDS)


def proposed(message: str) -> str:
    return route(message, MORE_KEYWORDS)
