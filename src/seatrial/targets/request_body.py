"""A request's body, in the form that its Content-Type names. A case's text stays one value."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import quote_plus, urlencode

from markupsafe import escape

from seatrial.core.case import Case
from seatrial.core.errors import CaseError
from seatrial.core.spec.base import as_list
from seatrial.core.spec.templates import JsonText, UrlText, template
from seatrial.core.util.json import with_texts
from seatrial.core.util.text import as_text, storable, to_json

FORM = "application/x-www-form-urlencoded"
_JSON_AS_TEXT = re.compile(r"""\s*(?:\{\s*"|\[\s*["{\[\d]|\{\{[^{}]*\|\s*tojson\s*\}\}\s*$)""")


def filled(body: Any, headers: Mapping[str, str], case: Case, extras: Mapping[str, Any]) -> Any:
    """JSON data, or the bytes of a body that is text."""

    def value(source: str, spell: Callable[[Any], str] = as_text) -> Any:
        found = template(source, spell).value(case, extras)
        return str(found) if isinstance(found, str) else found

    if not isinstance(body, str):
        return with_texts(body, value)
    kind = _content_type(headers)
    if kind.endswith("json"):
        return _json(value(body, _in_json)) if _JSON_AS_TEXT.match(body) else value(body)
    text = value(body, _in_form if kind == FORM else _in_xml if kind.endswith("xml") else as_text)
    return text if isinstance(text, dict) else storable(as_text(text)).encode()


def encoded(body: Any, headers: Mapping[str, str]) -> Any:
    """Fields as a form, if the header asks for one."""
    if not isinstance(body, dict):
        return body
    if (kind := _content_type(headers)).startswith("multipart/"):
        raise CaseError(f"a multipart body cannot be sent. Use JSON, text or {FORM}.")
    if kind != FORM:
        return body
    fields = [(name, storable(as_text(v))) for name in body for v in as_list(body[name])]
    return urlencode(fields).encode()


def _content_type(headers: Mapping[str, str]) -> str:
    given = (value for name, value in headers.items() if name.lower() == "content-type")
    return next(given, "application/json").partition(";")[0].strip().lower()


def _json(text: str) -> bytes:
    try:
        json.loads(text)
    except (ValueError, RecursionError) as error:
        raise CaseError(
            f"the body is not JSON once it is filled in: {error}. "
            'Write it as a mapping, as in body: {q: "{{ input }}"}.'
        ) from None
    return storable(text).encode()


def _in_json(value: Any) -> str:
    if isinstance(value, str) and not isinstance(value, JsonText):
        return to_json(str(value)).decode()[1:-1]
    return as_text(value)


def _in_form(value: Any) -> str:
    return value if isinstance(value, UrlText) else quote_plus(storable(as_text(value)))


def _in_xml(value: Any) -> str:
    return str(escape(as_text(value)))
