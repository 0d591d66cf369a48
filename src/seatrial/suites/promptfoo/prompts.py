"""A promptfoo config's prompts. One in a file stays there, so that later edits are tested."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from seatrial.core.case import Case, column_key
from seatrial.core.errors import BadInput, CaseError
from seatrial.core.spec.base import as_list, as_plain
from seatrial.core.spec.json import json_or_text
from seatrial.core.spec.templates import template
from seatrial.core.spec.variables import NOT_VARIABLES, column_of
from seatrial.core.spec.yaml import YamlFile
from seatrial.core.util.json import leaves, with_texts
from seatrial.core.util.text import as_text, quoted
from seatrial.datasets.formats.promptfoo_asserts import NotCarried, SpecData
from seatrial.datasets.formats.promptfoo_tests import CODE, FILE
from seatrial.suites.promptfoo.files import FileReader
from seatrial.suites.read import parts_of, text_in
from seatrial.targets.chat import filled_messages

_PATH = re.compile(
    r"[^\s{]+\.(txt|md|j2|jsonl?|ya?ml|csv|py|[cm]?[jt]s)(:\w+)?|[\w./-]+/\*[\w./*-]*"
)
_ELSEWHERE = ("exec:", "langfuse://", "portkey://", "helicone://")
# Filters that Jinja has too, with other results. Also, an empty list is true in Nunjucks.
_OTHER_FILTER = re.compile(
    r"\|\s*(truncate|title|string|round|urlencode|indent|center|escape|e|sort|wordcount|reverse)\b"
    r"(?=[^{}]*[}%]\})"
)
_ENDS = {"prompt_prefix", "prompt_suffix"}
_MESSAGES = re.compile(r'\s*(\[\s*\{.*"role"\s*:|- role:)', re.DOTALL)


@dataclass(frozen=True)
class Prompt:
    label: str
    source: Any  # a template, or JSON whose texts are templates
    file: SpecData | None
    config: SpecData
    is_messages: bool = False


def read_prompts(written: Any, cases: list[SpecData], reader: FileReader) -> Iterator[Prompt]:
    if isinstance(written, dict):  # {path: label}
        written = [{"id": path, "label": label} for path, label in written.items()]
    count = 0
    for given in as_list(written or "{{ prompt }}"):
        entry = given if isinstance(given, dict) else {"raw": given}
        raw = as_text(entry.get("raw") or entry.get("id"))
        label = entry.get("label") or (entry.get("raw") and entry.get("id"))
        try:
            for source, file in _sources(raw, reader):
                count += 1
                name = as_text(label) or f"prompt-{count}"
                yield _fitted(Prompt(name, source, file, entry.get("config") or {}), cases, reader)
        except (NotCarried, ValueError, BadInput, CaseError) as why:
            reader.left.append(f"The prompt {quoted(raw)}: {str(why).rstrip('.')}.")


def _sources(raw: str, reader: FileReader) -> Iterator[tuple[Any, SpecData | None]]:
    name = raw.removeprefix(FILE)
    if raw == name and not (_PATH.fullmatch(raw) or raw.startswith(_ELSEWHERE)):
        yield json_or_text(raw), None
        return
    if CODE.search(name) or name.startswith(_ELSEWHERE) or name.endswith((".csv", ".jsonl")):
        raise NotCarried("it comes from code, a service or a table")
    for path in reader.files(name):
        file: SpecData = {"file": reader.from_home(path)}
        file |= {"exact": True} if path.suffix in {".md", ".j2"} else {}
        text = text_in(file | {"file": str(path)}, Path(), "messages")
        if path.suffix == ".txt":
            for number, part in enumerate(parts := parts_of(text), 1):
                yield json_or_text(part), file | {"part": number, "of": len(parts)}
        else:
            yield json_or_text(text), file


def _fitted(prompt: Prompt, cases: list[SpecData], reader: FileReader) -> Prompt:
    """Only its filling shows whether a text is a list of messages."""
    source = prompt.source
    if not isinstance(source, str):
        source = with_texts(source, reader.loaded)
    elif source.lstrip().startswith("- role:"):
        source = as_plain(YamlFile(source, "it").data)
    for end, form in ("prefix", "{0}{1}"), ("suffix", "{1}{0}"):
        if f"prompt_{end}" in reader.metadata:
            if not isinstance(source, str):
                raise NotCarried(f"it is JSON, and a test has a {end}")
            source = form.format(f"{{{{ prompt_{end} }}}}", source)
    rehearse(source, cases, reader)
    filled = [template(source).text(_case(c), {}) for c in cases] if type(source) is str else []
    shapes = {bool(_MESSAGES.match(text)) for text in filled or [as_text(source)]}
    if len(shapes) > 1:
        raise NotCarried("it is a list of messages for some tests only")
    for case in cases if (is_messages := shapes.pop()) else ():
        filled_messages(source, _case(case))
    texts = (leaf for leaf in leaves(source) if isinstance(leaf, str))
    reader.prompt_columns.update(column_of(n) for text in texts for n in template(text).names)
    file = prompt.file if source == prompt.source else None
    if prompt.file and not file:
        reader.copied(reader.home / prompt.file["file"])
    return replace(prompt, source=source, file=file, is_messages=is_messages)


def rehearse(source: Any, cases: list[SpecData], reader: FileReader, *offered: str) -> None:
    """Gives a case each variable that it lacks: in promptfoo, that is empty. Raises NotCarried."""
    for text in (leaf for leaf in leaves(source) if isinstance(leaf, str)):
        names = set(map(column_of, template(text).names - set(offered)))
        if special := names & {"env", "_conversation"}:
            raise NotCarried(f"it reads {special.pop()}")
        for name in sorted(n for n in names if column_key(n) in reader.metadata - _ENDS):
            reader.left.append(f"{name} in {quoted(text)} is no variable, yet is filled in.")
        is_hollow = any(case.get(name) in ([], {}) for case in cases for name in names)
        if found := _OTHER_FILTER.search(text) or (is_hollow and re.search(r"\{%-?\s*if\b", text)):
            reader.left.append(f"Nunjucks's own meaning of {quoted(found[0])} in {quoted(text)}.")
        env = dict.fromkeys(template(text).environment_variables, "")
        extras = dict.fromkeys(offered, "") | {"env": env}
        for case in cases:
            if missing := sorted(name for name in names if case.get(name) is None):
                if re.search(r"\|\s*d(efault)?\s*\(|\bis (not |un)?defined\b", text):
                    raise NotCarried(f"it asks whether a variable is set, and {missing[0]} is not")
                reader.notes += [
                    f"The variable {n} is empty in tests that lack it." for n in missing
                ]
                case |= dict.fromkeys(missing, "")
                case.setdefault(NOT_VARIABLES, []).extend(missing)
            ours = template(text).text(_case(case), extras)
            if ours != template(text, _as_nunjucks).text(_case(case), extras):
                reader.left.append(
                    f"promptfoo's spelling of a list, an object or a number in {quoted(text)}: "
                    "it is written as JSON."
                )


def _case(row: SpecData) -> Case:
    return Case("", row.get("input"), columns=row)


def _as_nunjucks(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(_as_nunjucks, value))
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "[object Object]" if isinstance(value, dict) else as_text(value)
