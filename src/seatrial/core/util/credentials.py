"""What counts as a secret: by its name, by its place in an address, or by its shape."""

import re
from collections.abc import Callable, Iterator
from functools import reduce
from operator import getitem
from typing import Any
from urllib.parse import unquote, unquote_plus

from seatrial.core.errors import BadInput, Problem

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
    r"|(^|_)(pass|pw|pat|auth|auth_string|bearer|jwt|sig|signature|webhook(_url)?|service_role)$"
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
_PART = re.compile(
    r"(?P<host>(?:(?<=://)|(?<=@))[\w.:-]+(?![^/\s]*@)|(?<![\w-])(?:[a-z0-9-]+\.)+[a-z]{2,}\b)"
    r"|(?<![^\W_])(?:[A-Za-z]*+\d++){4}[^\W_]*"  # so mixed with digits that a word in it is chance
    r"|(?<![^\W_])[A-Za-z]{2,6}(?![^\W_])|[A-Za-z][a-z]{4,}|[A-Z]{6,}|[\W_]"
)
_SHORTEST_OPAQUE = 8
_USER_INFO = re.compile(r"://([^\s:/@]*)(?::(?!\d+[/?])([^\s,]+))?@")
_PAIR = re.compile(
    r"""(?<![\w-])([\w-]+)(?:\s*=|["']\s*:)\s*"""
    r"""(?:"([^"]*)"|'([^']*)'|(?:(?:Bearer|Basic)(?: |%20))?([^\s;&,"']+))"""
)
_HEADER = re.compile(
    r"(?i)(?<![\w-])(authorization|\w+-[\w-]+): ?(?:Bearer |Basic )?([\w.~+/=-]{8,})"
)
_KNOWN_SHAPE = re.compile(
    r"\b(?:sk-[\w-]{20,}|[sr]k_(?:live|test)_\w{16,}|gh[pousr]_\w{30,}|github_pat_\w{30,}"
    r"|xox[abp]-[\w-]{20,}|AIza[\w-]{30,}|hf_\w{30,}|eyJ[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]+"
    r"|gsk_\w{30,}|xai-\w{30,}|(?<=[?&]code=)[\w%/+=-]{40,})"  # the last is an Azure function's
)
_LONGEST_USER_NAME = 23
# The keys of a spec whose values go out in a request or on a command line.
_SENT = {
    "url", "endpoint", "api_base", "source", "headers", "body", "form", "env", "command", "args",
    "run", "promptfoo",
}  # fmt: skip
# Test data, where a made-up key may be the very thing that is tested.
_DATA = {"cases", "tool_results", "state", "parameters", "schema", "examples", "result", "script"}


def is_secret_name(name: str) -> bool:
    """Of a variable, header, query parameter or JSON key."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[-. ]", "_", name).lower().rstrip("_0123456789")
    return bool(_NAME.search(words)) and not _OTHER_NAME.search(words)


def is_word(value: str) -> bool:
    """Whether an answer could hold it by chance."""
    return bool(_WORD.fullmatch(value)) and not _UNSPEAKABLE.search(value)


def opaque_part(value: str) -> str:
    """With spaces for its words, hosts and punctuation. Empty if it is little more than those."""

    def blanked(found: re.Match[str]) -> str:
        is_readable = found["host"] or len(found[0]) == 1 or is_word(found[0])
        return " " * len(found[0]) if is_readable else found[0]

    left = _PART.sub(blanked, value)
    return left if len(left.replace(" ", "")) >= _SHORTEST_OPAQUE else ""


def _is_token(user: str) -> bool:
    """Unlike deploy_bot2, a token is very long, or mixes digits in among its letters."""
    return len(user) > _LONGEST_USER_NAME or (
        len(user) >= SHORTEST_SECRET and len(re.findall(r"\d[A-Za-z]", user)) > 1
    )


def secrets_in(text: str) -> Iterator[tuple[str, str]]:
    """The names and values of those inside an address, a connection string, a form or JSON."""
    for user, password in _USER_INFO.findall(text):
        if password or _is_token(user):  # a token may stand in the user's place
            yield from (("password", v) for v in {password or user, unquote(password or user)})
    for name, *spellings in _PAIR.findall(text):
        if (value := "".join(spellings)) and (is_secret_name(name) or name.lower() == "pwd"):
            yield from ((name, v) for v in {value, unquote(value), unquote_plus(value)})
    for name, value in _HEADER.findall(text):
        if is_secret_name(name) and not is_word(value):
            yield name, value
    yield from (("key", key) for key in _KNOWN_SHAPE.findall(text))


def is_written_secret(name: str, value: str) -> bool:
    """Whether a suite that gives `name` this value holds a secret, and does not just name one."""
    if "{{" in value or not value or value.lower() in PLACEHOLDERS or not is_secret_name(name):
        return False
    if re.search(r"api|access|auth|secret|passw|private|subscription", name, re.IGNORECASE):
        return True
    # A plain "key" or "token" is as often an identifier, such as key=order-status.
    return len(value) >= SHORTEST_SECRET and not all(map(is_word, re.split(r"[-_. ]", value)))


def refuse_written_secrets(spec: Any, where: Callable[..., str] | None = None) -> None:
    """A spec is stored for good and exported, so it may name a secret but not hold one."""
    problems = [
        Problem(
            where(*place) if where else ".".join(map(str, place)),
            f"{name} would be stored as written. Put it in an environment variable, and name that "
            "with {{ env.MY_KEY }}, or with api_key_env for a model.",
        )
        for place, name in dict.fromkeys(found[:2] for found in _written_secrets(spec, ()))
    ]
    if problems:
        raise BadInput.listing(problems)


def take_written_secrets(spec: Any, stand_in: str) -> list[str]:
    """Replaces them in a spec that an earlier release stored, and returns them."""
    found = sorted(_written_secrets(spec, ()), key=lambda each: -len(each[2]))
    for (*path, key), _, secret in found:
        holder = reduce(getitem, path, spec)
        holder[key] = str(holder[key]).replace(secret, stand_in)
    return [secret for *_, secret in found]


def _written_secrets(
    value: Any, place: tuple[Any, ...], *, is_sent: bool = False
) -> Iterator[tuple[tuple[Any, ...], str, str]]:
    if isinstance(value, dict):
        for key, item in value.items():
            is_keyword = not is_sent and place[-1:] != ("targets",)
            if is_sent and type(item) in {str, int} and is_written_secret(str(key), str(item)):
                yield (*place, key), key, str(item)
            elif not (is_keyword and key in _DATA):
                sent = is_sent or (is_keyword and key in _SENT)
                yield from _written_secrets(item, (*place, key), is_sent=sent)
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            is_option = index and re.fullmatch(r"--[\w-]+", str(value[index - 1]))
            joined = f"{value[index - 1]}={item}" if is_option and str(item)[:1] != "-" else item
            yield from _written_secrets(joined, (*place, index), is_sent=is_sent)
    elif is_sent and isinstance(value, str):
        yield from ((place, *found) for found in secrets_in(value) if is_written_secret(*found))
