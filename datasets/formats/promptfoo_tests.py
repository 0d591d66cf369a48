"""promptfoo's tests, in a list or in a spreadsheet, as flat rows."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, ClassVar

from seatrial.core.case import FIELDS, Case, column_key
from seatrial.core.errors import BadInput, CaseError
from seatrial.core.spec.base import as_list, as_plain
from seatrial.core.spec.variables import CHOOSING, NOT_VARIABLES, column_of, variable_in
from seatrial.core.spec.yaml import MAX_BYTES, SUFFIXES, YamlFile
from seatrial.core.util.files import read_text
from seatrial.core.util.fingerprint import fingerprint
from seatrial.core.util.text import as_text, quoted
from seatrial.datasets.formats.promptfoo_asserts import (
    NotCarried,
    SpecData,
    cell_assertion,
    flattened,
    native,
)
from seatrial.datasets.formats.row import Row

FILE = "file://"
MAX_COMBINATIONS = 10_000
CODE = re.compile(r"\.(py|[cm]?[jt]s|rb)(:[\w.]+)?$")
ENV = re.compile(r"\{\{\s*env\.(\w+)\s*\}\}")

_EXPECTED = re.compile(r"__expected[0-9]*")
_CONFIG = re.compile(r"__config:(__expected[0-9]*):threshold")
_COMMA = re.compile(r"(?<!\\),")
_READ = {"vars", "assert", "description", "metadata", "options", "threshold"}
_SHARED = ("transform", "provider", "rubricPrompt")  # by a test's checks
_OPTIONS_READ = {"prefix", "suffix", "disableVarExpansion", *_SHARED}
_CHECK_READ = {"type", "value", "threshold", "weight", "metric", "config", "assert", *_SHARED}
_OTHERWISE = {
    "providers": "every target answers every case",
    "prompts": "every target answers every case",
}


def variables_of(case: Case) -> SpecData:
    """As promptfoo hands them to code, under the names that they had there."""
    hidden = {"row_key", NOT_VARIABLES, *map(column_key, as_list(case.get(NOT_VARIABLES) or []))}
    names = (n for n in case.names if column_key(n) not in hidden and case[n] is not None)
    return {variable_in(name): case[name] for name in names}


def is_any_code(checks: Iterable[SpecData | None]) -> bool:
    return any(check["type"] in {"javascript", "python"} for check in checks if check)


def is_promptfoo(names: list[str], rows: Iterable[Row]) -> bool:
    if any(_EXPECTED.fullmatch(name.lower()) for name in names):
        return True
    shaped = (isinstance(r.values.get("vars"), dict) or "assert" in r.values for r in rows)
    own = {"row_key", "input"}.intersection(names)
    return bool({"vars", "assert"}.intersection(names)) and not own and any(shaped)


def as_test(row: Row) -> SpecData:
    """A spreadsheet's row, or a flat object of variables, as a test."""
    keys = row.values.keys()
    if not row.cells and ({"vars", "assert"} & keys or keys <= _READ | _OTHERWISE.keys()):
        return row.values
    test: SpecData = {"vars": {}, "metadata": {}, "options": {}}
    checks = {
        name.lower(): cell_assertion(as_text(cell).strip())
        for name, cell in row.values.items()
        if _EXPECTED.fullmatch(name.lower()) and as_text(cell).strip()
    }
    for name, cell in row.values.items():
        key, text = name.lower(), as_text(cell)
        if not name.startswith("__"):
            test["vars"][name] = cell
        elif not text.strip() or _EXPECTED.fullmatch(key) or key == "__metric":
            continue
        elif key.startswith("__metadata:"):
            items = [item.strip().replace("\\,", ",") for item in _COMMA.split(text)]
            test["metadata"][name[11:].removesuffix("[]")] = items if key.endswith("[]") else cell
        elif found := _CONFIG.fullmatch(key):
            for column in checks if found[1] == "__expected" else {found[1]} & checks.keys():
                checks[column]["threshold"] = cell
        elif key in {"__prefix", "__suffix"}:
            test["options"][key[2:]] = cell
        else:
            test[key[2:]] = cell
    return test | {"assert": list(checks.values())}


class TestReader:
    """`otherwise` gives the assertion that stands in for one that Seatrial does not have."""

    # A file of cases is given to Seatrial itself, so it may use `turns` and the like.
    reserved: ClassVar[set[str]] = set(FIELDS)
    may_feed_providers: ClassVar[bool] = False  # which may be code

    def __init__(
        self, folder: Path, otherwise: Callable[[SpecData, NotCarried, str], SpecData | None]
    ):
        self.notes: list[str] = []
        self.left = self.notes  # what is not carried over, which a config lists apart
        self.folder = folder
        self.metadata: set[str] = set()  # the columns that some test has, but not as a variable
        self._otherwise = otherwise
        self._keys: Counter[str] = Counter()

    def rows(self, test: SpecData, source: str) -> Iterator[SpecData]:
        """One for each combination of the variables that are lists. Raises ValueError."""
        options = test.get("options") or {}
        self._note_unread(test, options)
        for chosen in self._combinations(test, options):
            variables = self.resolved(chosen)
            extra = {"description": test.get("description"), **(test.get("metadata") or {})}
            taken = set(map(column_key, variables)) | (self.reserved - CHOOSING)
            extra = {f"test_{n}" if column_key(n) in taken else n: v for n, v in extra.items()}
            extra |= {f"prompt_{end}": options.get(end) for end in ("prefix", "suffix")}
            extra = {name: value for name, value in extra.items() if value is not None}
            self.metadata.update(map(column_key, extra))
            columns = {self.column(name): value for name, value in variables.items()} | extra
            shared = {key: options[key] for key in _SHARED if options.get(key)}
            checks = [
                self.check(shared | written, variables, source)
                for written in flattened(test.get("assert"))
            ]
            if extra and (self.may_feed_providers or is_any_code(checks)):
                columns[NOT_VARIABLES] = list(extra)
            key = self._key(chosen)
            yield {
                "row_key": key,
                "expected": None,
                **columns,
                "assertions": [*filter(None, checks)],
            }

    def check(self, written: SpecData, variables: SpecData, source: str) -> SpecData | None:
        if written.get("weight") == 0:
            self.notes.append(f"{written.get('type')} with weight 0 cannot fail, and is left out.")
            return None
        for key in sorted(written.keys() - _CHECK_READ):
            self.left.append(f"An assertion's `{key}` is not carried over.")
        if "value" in written:
            is_code = as_text(written.get("type")).endswith(("python", "javascript"))
            value = written["value"] if is_code else self.loaded(written["value"])
            written = written | {"value": rendered(value, variables)}
        try:
            spec = self.translated(written)
        except NotCarried as why:
            return self._otherwise(written, why, source)
        # promptfoo shows its other graders the filled prompt.
        if spec["type"] == "judge" and not as_text(written["type"]).endswith("llm-rubric"):
            shown = [self.column(name) for name, value in variables.items() if as_text(value)]
            spec |= {} if shown in ([], ["input"]) else {"input_columns": shown}
        return spec

    def column(self, variable: str) -> str:
        key = column_key(variable)
        return column_of(key) if key in self.reserved and key != "input" else variable

    def translated(self, written: SpecData) -> SpecData:
        if "provider" in written:
            self.left.append("A grader that a test names is not used: the suite's judge grades.")
        return native(written, self.notes, self.left)

    def values(self, variable: Any) -> list[Any]:
        return [self.loaded(variable)]

    def resolved(self, variables: SpecData) -> SpecData:
        return variables

    def copied(self, path: Path) -> Path:
        """Is told of each file whose content is taken."""
        return path

    def loaded(self, value: Any) -> Any:
        """What file://PATH holds, unless it is code."""
        if not (isinstance(value, str) and value.startswith(FILE)) or CODE.search(value):
            return value
        path = self.copied(self.folder / value.removeprefix(FILE))
        try:
            if path.suffix.lower() in SUFFIXES:
                return as_plain(YamlFile.read(path).data)
            return read_text(path, MAX_BYTES).strip()
        except BadInput as error:
            raise ValueError(str(error)) from None

    def _combinations(self, test: SpecData, options: SpecData) -> Iterator[SpecData]:
        variables: SpecData = {}
        for given in as_list(test.get("vars") or {}):
            file = FILE + given.removeprefix(FILE) if isinstance(given, str) else given
            if not isinstance(found := self.loaded(file), dict):
                raise ValueError(f"vars should be names with values; got {quoted(given)}.")
            variables |= found
        choices, count = [], 1
        for name, value in variables.items():
            if isinstance(value, str) and value.startswith(FILE) and CODE.search(value):
                raise ValueError(f"the variable {name} comes from code, which is not run: {value}")
            expands = isinstance(value, list) and value and isinstance(value[0], str)
            values = value if expands and not options.get("disableVarExpansion") else [value]
            choices.append([found for each in values for found in self.values(each)])
            count *= len(choices[-1])
        if count > MAX_COMBINATIONS:
            raise ValueError(f"its lists make more than {MAX_COMBINATIONS:,} combinations.")
        return (dict(zip(variables, chosen, strict=True)) for chosen in itertools.product(*choices))

    def _key(self, variables: SpecData) -> str:
        """promptfoo lets tests repeat their variables, so the repeats are numbered."""
        key = fingerprint({column_key(name): as_text(value) for name, value in variables.items()})
        self._keys[key] += 1
        return key if self._keys[key] == 1 else f"{key}-{self._keys[key]}"

    def _note_unread(self, test: SpecData, options: SpecData) -> None:
        if test.get("threshold") is not None:
            self.left.append("A test's threshold is not used: every one of its checks must pass.")
        for key in sorted(test.keys() - _READ):
            why = f": {_OTHERWISE[key]}" if key in _OTHERWISE else ""
            self.left.append(f"A test's `{key}` is not carried over{why}.")
        for key in sorted(options.keys() - _OPTIONS_READ):
            self.left.append(f"A test's option `{key}` is not carried over.")


def rendered(value: Any, variables: SpecData) -> Any:
    """In promptfoo an assertion's value is a template. Here it is filled in once, for good."""
    if isinstance(value, list):
        return [rendered(item, variables) for item in value]
    if not (isinstance(value, str) and ("{{" in value or "{%" in value)):
        return value
    from seatrial.core.spec.templates import template  # Jinja is slow to import, and seldom needed

    try:
        return template(value).text(Case(""), variables)
    except CaseError as error:
        raise ValueError(str(error)) from None
