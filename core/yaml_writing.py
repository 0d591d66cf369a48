"""YAML that reads back as it was written."""

import re
from typing import Any

import yaml

from seatrial.core.definition import as_plain
from seatrial.core.documents import scalar


class _Writer(yaml.CSafeDumper):
    """Quotes any text that a Document, or an ordinary YAML reader, would take for a value."""

    def ignore_aliases(self, data: Any) -> bool:
        return True


def _write_text(writer: _Writer, text: str) -> yaml.Node:
    style = "|" if "\n" in text else None if scalar(text) is text else '"'
    return writer.represent_scalar("tag:yaml.org,2002:str", text, style)


_FLOAT = "tag:yaml.org,2002:float"

_Writer.add_representer(str, _write_text)
_Writer.add_representer(float, lambda writer, number: writer.represent_scalar(_FLOAT, repr(number)))
_Writer.add_implicit_resolver(_FLOAT, re.compile(r"-?[0-9]e[-+][0-9]+$"), list("-0123456789"))


def to_yaml(data: Any) -> str:
    return yaml.dump(as_plain(data), Dumper=_Writer, sort_keys=False, allow_unicode=True, width=100)
