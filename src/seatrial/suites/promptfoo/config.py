"""A promptfoo config as a suite, with a list of all that could not be carried over."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from msgspec import Struct

from seatrial.core.errors import BadInput, CaseError, Conflict
from seatrial.core.spec.base import as_list, as_plain
from seatrial.core.spec.variables import NOT_VARIABLES, variable_in
from seatrial.core.spec.yaml import YamlFile, to_yaml
from seatrial.core.util.credentials import take_written_secrets
from seatrial.core.util.files import replacing_text
from seatrial.core.util.text import as_text, counted, excerpt, quoted
from seatrial.datasets.columns import landmarks
from seatrial.datasets.formats.detect import as_written, case_file
from seatrial.datasets.formats.json import as_row
from seatrial.datasets.formats.promptfoo_asserts import NotCarried, SpecData, flattened
from seatrial.datasets.formats.promptfoo_tests import CODE, FILE, as_test, is_any_code
from seatrial.datasets.formats.row import Row
from seatrial.suites.promptfoo.checks import ChecksFile, ConfigReader
from seatrial.suites.promptfoo.prompts import read_prompts
from seatrial.suites.promptfoo.targets import read_providers, target_of

_READ = {
    "description", "prompts", "providers", "targets", "tests", "defaultTest", "scenarios",
    "evaluateOptions", "assertionTemplates", "$schema",
}  # fmt: skip
_CHANGES_A_RUN = {"env", "extensions", "nunjucksFilters", "derivedMetrics", "commandLineOptions"}
_SETTINGS = {"maxConcurrency": "concurrency", "repeat": "repeats"}
_ANSWERS_AT_ALL = {"type": "regex", "name": "answers", "pattern": r"\S"}


class Converted(Struct, frozen=True, kw_only=True):
    suite: str
    files: list[str]
    cases: int
    targets: list[str]
    not_carried: list[str]
    notes: list[str]


def import_promptfoo(
    config: Path, output: Path, *, drop_unsupported: bool = False, force: bool = False
) -> Converted:
    document = YamlFile.read(config)
    if not (isinstance(document.data, dict) and {"providers", "targets"} & document.data.keys()):
        raise BadInput(
            f"{config} is not a promptfoo config: it has no providers. For a file of tests "
            "alone, use: seatrial datasets push"
        )
    code = output.with_name(re.sub(r"\W", "_", output.stem) + "_checks.py")
    checks = ChecksFile(code, config.parent)
    reader = ConfigReader(config.parent, checks, drop_unsupported=drop_unsupported)
    try:
        suite = _Converter(document, reader).suite()
    except (AttributeError, TypeError, KeyError, ValueError, RecursionError) as error:
        raise BadInput(f"{config} is not shaped like a promptfoo config: {error}") from None
    reader.copied(config)
    suite["imported_from"] = reader.imported_from
    left, notes = reader.not_carried(), list(dict.fromkeys(reader.notes))
    heading = [f"Converted from {config.name}."]
    heading += [*(f"Not carried over: {each}" for each in left), *notes]
    comments = "".join(f"# {excerpt(each, 300)}\n" for each in heading)
    texts = {output: re.sub(r"[^\n -~\xa0-\ud7ff]", "?", comments) + to_yaml(suite)}
    texts |= {code: checks.text} if checks.text else {}
    for path, text in texts.items():
        if path.is_file() and not force and path.read_bytes() != text.encode():
            raise Conflict(f"{path} exists. Nothing was written. Give --output or --force.")
    for path, text in texts.items():
        with replacing_text(path) as file:
            file.write(text)
    return Converted(
        suite=str(output),
        files=list(map(str, texts)),
        cases=len(suite["cases"]),
        targets=list(suite["targets"]),
        not_carried=left,
        notes=notes,
    )


class _Converter:
    def __init__(self, document: YamlFile, reader: ConfigReader) -> None:
        self._document, self.reader = document, reader
        self._left = reader.left
        self._config: SpecData = document.data
        for key in (key for key in self._config if key not in _READ):
            if key in _CHANGES_A_RUN or (key == "redteam" and not self._config.get("tests")):
                self._left.append(f"The key {key}.")
            else:
                reader.notes.append(f"The key {key} changes no test, and is left out.")

    def suite(self) -> SpecData:
        default = as_written(self.reader.loaded(self._config.get("defaultTest")) or {})
        cases = self._cases(default)
        description = as_text(as_plain(self._config.get("description")))
        name = re.sub(r"\W+", "-", description.lower())[:60].strip("-") or "promptfoo"
        suite: SpecData = {"name": name} | ({"description": description} if description else {})
        suite["targets"] = self._targets(cases)
        self._parse_answers(suite["targets"], cases)
        has_code = any("promptfoo" in target for target in suite["targets"].values())
        for case in cases:
            self._show_question(case)
            if not (has_code or is_any_code(case["assertions"])):
                case.pop(NOT_VARIABLES, None)
        options = dict(self._config.get("evaluateOptions") or {})
        if settings := {
            ours: options.pop(key) for key, ours in _SETTINGS.items() if key in options
        }:
            suite["settings"] = settings
        self._left += [f"The option evaluateOptions.{key}." for key in options]
        return suite | {"cases": cases}

    def _show_question(self, case: SpecData) -> None:
        """Its variables and not a prompt, so that every target is held to the same question."""
        read = self.reader.prompt_columns.difference(case.get(NOT_VARIABLES, ()))
        columns = [name for name in case if name in read and case[name] is not None]
        for check in case["assertions"]:
            if check.pop("input_columns", None) is not None and columns not in ([], ["input"]):
                check["input_columns"] = columns

    def _nothing_left(self, what: str) -> BadInput:
        ending = f"No {what} can be carried over, so nothing was written."
        return BadInput.listing(self.reader.not_carried(), ending)

    def _parse_answers(self, targets: SpecData, cases: list[SpecData]) -> None:
        """promptfoo hands code an object where a model is held to a JSON Schema."""
        formats = [t.get("params", {}).get("response_format") for t in targets.values()]
        parsed = {isinstance(each, dict) and each.get("type") == "json_schema" for each in formats}
        for check in (check for case in cases for check in case["assertions"] if True in parsed):
            if check["type"] == "javascript" and len(parsed) == 1:
                check["parse_json"] = True
            elif check["type"] in {"javascript", "python"}:
                self._left.append(f"A {check['type']} check gets a JSON Schema's answer as text.")

    def _cases(self, default: SpecData) -> list[SpecData]:
        tests = list(self._tests(self._config.get("tests"), "tests"))
        scenarios = as_list(self._config.get("scenarios") or [])
        for index, written in enumerate(scenarios):
            for scenario in as_list(self.reader.loaded(written)):
                shared = list(self._tests(scenario.get("config") or [{}], "scenarios", index))
                own = list(self._tests(scenario.get("tests") or [{}], "scenarios", index))
                tests += [(at, _merged(a, b)) for _, a in shared for at, b in own]
        cases: list[SpecData] = []
        if not (scenarios or self._config.get("tests")):
            tests = [(self._document.where("defaultTest"), {})]
        for source, test in tests:
            try:
                cases += [*self.reader.rows(self._resolved(_merged(default, test)), source)]
            except (ValueError, BadInput) as error:
                self._left.append(f"The test at {source}: {error}")
            except (AttributeError, TypeError):
                self._left.append(f"The test at {source}: it is not shaped like a test.")
        if not cases:
            raise self._nothing_left("test")
        if unchecked := [case for case in cases if not case["assertions"]]:
            count = counted(len(unchecked), "test")
            self.reader.notes.append(
                f"With no check of their own, only an empty answer fails: {count}."
            )
        renamed = sorted({name for case in cases for name in case if variable_in(name) != name})
        self.reader.notes += [f"The variable {variable_in(n)} is the column {n}." for n in renamed]
        for case in cases:
            # Or a template would read Seatrial's column of that name, in a test that lacks it.
            case |= {name: None for name in renamed if name not in case}
            case["assertions"] = case["assertions"] or [_ANSWERS_AT_ALL]
            # Saying so keeps a variable such as `question` or `target` from being given a role.
            case.setdefault("input", None)
        return cases

    def _tests(self, written: Any, *place: str | int) -> Iterator[tuple[str, SpecData]]:
        for index, entry in enumerate(as_list(written or [])):
            source = self._document.where(*place, index)
            try:
                rows = self._rows(entry, source)
            except BadInput as error:
                rows = [Row(source, {}, str(error))]
            self._left += [f"The tests at {r.source}: {r.problem}" for r in rows if r.problem]
            yield from ((row.source, as_test(row)) for row in rows if not row.problem)

    def _rows(self, entry: Any, source: str) -> list[Row]:
        name = entry.get("path") if isinstance(entry, dict) else entry
        if not isinstance(name, str):
            return [as_row(source, as_written(entry))]
        if CODE.search(name) or "://" in name.removeprefix(FILE):
            raise BadInput(
                f"they come from code or a service, which is not called: {name}. "
                "Save them to a file, and name that instead."
            )
        rows: list[Row] = []
        for file in map(case_file, self.reader.files(name.removeprefix(FILE))):
            self.reader.copied(file.path)
            rows += file.rows(landmarks())
        return rows

    def _resolved(self, value: Any) -> Any:
        """With each {$ref: "#/..."} replaced by the part of the config that it points to."""
        if isinstance(value, list):
            return [self._resolved(item) for item in value]
        if not isinstance(value, dict):
            return value
        if as_text(value.get("$ref")).startswith("#/") and "value" not in value:
            found: Any = self._config
            for key in value["$ref"][2:].split("/"):
                if not isinstance(found, dict) or key not in found:
                    raise ValueError(f"{value['$ref']} points to nothing.")
                found = found[key]
            return self._resolved(as_written(found))
        # A $ref inside a value belongs to the user's own JSON Schema.
        return {k: v if k == "value" else self._resolved(v) for k, v in value.items()}

    def _targets(self, cases: list[SpecData]) -> dict[str, SpecData]:
        prompts = list(read_prompts(self._config.get("prompts"), cases, self.reader))
        written = self._config.get("providers") or self._config.get("targets")
        targets: dict[str, SpecData] = {}
        for provider in read_providers(written, self.reader):
            if take_written_secrets({"run": as_text(provider.get("id")).split()}, ""):
                self._left.append("A provider whose address or command holds a secret.")
                continue
            label = as_text(provider.get("label") or provider.get("id")).rpartition(":")[2]
            label = label.strip("/ ")
            unread = provider.keys() - {"id", "label", "config", "prompts", "transform"}
            self._left += [f"The setting {key} of the provider {label}." for key in sorted(unread)]
            wanted = as_list(provider.get("prompts") or "*")
            chosen = [p for p in prompts if any(fnmatchcase(p.label, w) for w in wanted)]
            if prompts and not chosen:
                self._left.append(f"The provider {label}: none of its prompts is there.")
            for prompt in chosen:
                name = f"{label}/{prompt.label}" if len(prompts) > 1 else label
                name += f"-{len(targets) + 1}" if name in targets else ""
                try:
                    targets[name] = target_of(provider, prompt, cases, self.reader)
                except (NotCarried, ValueError, CaseError) as why:
                    self._left.append(f"The provider {quoted(provider.get('id'))}: {why}.")
        if len(targets) > 1:
            self.reader.notes.append(
                f"The first target, {next(iter(targets))}, is the baseline, and the others are "
                "compared with it. To require that every case passes, add gate: {min_pass_rate: 1}"
            )
        if any(target["type"] != "echo" for target in targets.values()):
            self.reader.notes.append(
                "Reasoning in <think> is no part of the answer that is checked."
            )
        if not targets:
            raise self._nothing_left("pair of a prompt and a provider")
        return targets


def _merged(default: SpecData, test: SpecData) -> SpecData:
    """A test on top of its defaults. Assertions add up."""
    merged = default | test
    for key in ("metadata", "options"):
        merged[key] = (default.get(key) or {}) | (test.get(key) or {})
    merged["vars"] = [each for t in (default, test) for each in as_list(t.get("vars") or [])]
    alone = merged["options"].pop("disableDefaultAsserts", False)
    merged["assert"] = [*flattened(None if alone else default.get("assert"))]
    merged["assert"] += flattened(test.get("assert"))
    return merged
