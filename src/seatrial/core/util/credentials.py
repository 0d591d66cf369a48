"""What counts as a secret: by its name, by its place in an address, or by its shape."""

import re
from collections.abc import Iterator
from urllib.parse import unquote, unquote_plus

SHORTEST_SECRET = 8
# What people set where something asks for a secret and checks none.
PLACEHOLDERS = frozenset({
    "admin", "anything", "changeit", "changeme", "default", "dummy", "empty", "example", "false",
    "guest", "minioadmin", "mysql", "none", "not-needed", "null", "ollama", "pass", "password",
    "placeholder", "postgres", "postgresql", "redis", "root", "secret", "test", "testing", "token",
    "true", "unused", "user",
})  # fmt: skip

_NAME = re.compile(
    r"(key|token|secret|passw(or)?d|passphrase|.pwd|credentials?|authorization|cookie)s?$"
    r"|(^|_)(pass|pw|pat|auth|auth_string|bearer|jwt|sig|signature|webhook(_url)?)$"
    r"|(^|_)(secret|password|token|(api|access|private)_?key)_"
)
# Named like a secret, but it says where one is, or is a key or token of another kind.
_OTHER_NAME = re.compile(
    r"_(file|path|dir|env|var|name|id|arn|uri|(?<!webhook_)url|endpoint|header|type|limit|count)$"
    r"|(public|partition|sort|primary|cache|idempotency|row|object|project|routing)_?key$"
    r"|(page|next|stop|eos|bos|pad|continuation)_?token$|tokens$|^oldpwd$|monkey$"
)
_WORD = re.compile(r"[A-Z]?[a-z]{1,14}|[A-Z]{1,15}")
_UNSPEAKABLE = re.compile(r"[^aeiouy]{5}", re.IGNORECASE)
_USER_INFO = re.compile(r"://([^\s:/@]*)(?::(?!\d+[/?])([^\s,]+))?@")
_PAIR = re.compile(
    r"""(?<![\w-])([\w-]+)(?:\s*=|["']\s*:)\s*"""
    r"""(?:"([^"]*)"|'([^']*)'|(?:(?:Bearer|Basic)(?: |%20))?([^\s;&,"']+))"""
)
_KNOWN_SHAPE = re.compile(
    r"\b(?:sk-[\w-]{20,}|[sr]k_(?:live|test)_\w{16,}|gh[pousr]_\w{30,}|github_pat_\w{30,}"
    r"|xox[abp]-[\w-]{20,}|AIza[\w-]{30,}|hf_\w{30,}|eyJ[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]+)"
)
_LONGEST_USER_NAME = 23


def is_secret_name(name: str) -> bool:
    """Of a variable, header, query parameter or JSON key."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[-. ]", "_", name).lower().rstrip("_0123456789")
    return bool(_NAME.search(words)) and not _OTHER_NAME.search(words)


def is_word(value: str) -> bool:
    """Whether an answer could hold it by chance."""
    return bool(_WORD.fullmatch(value)) and not _UNSPEAKABLE.search(value)


def secrets_in(text: str) -> Iterator[tuple[str, str]]:
    """The names and values of those inside an address, a connection string, a form or JSON."""
    for user, password in _USER_INFO.findall(text):
        if password or len(user) > _LONGEST_USER_NAME:  # a token may stand in the user's place
            yield from (("password", v) for v in {password or user, unquote(password or user)})
    for name, *spellings in _PAIR.findall(text):
        if (value := "".join(spellings)) and (is_secret_name(name) or name.lower() == "pwd"):
            yield from ((name, v) for v in {value, unquote(value), unquote_plus(value)})
    yield from (("key", key) for key in _KNOWN_SHAPE.findall(text))


def is_written_secret(name: str, value: str) -> bool:
    """Whether a suite that gives `name` this value holds a secret, and does not just name one."""
    if "{{" in value or not value or value.lower() in PLACEHOLDERS or not is_secret_name(name):
        return False
    if re.search(r"api|access|auth|secret|passw|private|subscription", name, re.IGNORECASE):
        return True
    # A plain "key" or "token" is as often an identifier, such as key=order-status.
    return len(value) >= SHORTEST_SECRET and not all(map(is_word, re.split(r"[-_. ]", value)))
