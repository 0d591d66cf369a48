"""A promptfoo config as a suite, with a list of all that could not be carried over."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from msgspec import Struct

from seatrial.core.errors import BadInput, Conflict, Problem
from seatrial.core.spec.base import as_list, as_plain
from seatrial.core.spec.json import json_or_text
from seatrial.core.spec.yaml import YamlFile, to_yaml
from seatrial.core.util.files import replacing_text
from seatrial.core.util.text import as_text, counted, excerpt, quoted
from seatrial.datasets.columns import landmarks
from seatrial.datasets.formats.detect import as_written, case_file
from seatrial.datasets.formats.json import as_row
from seatrial.datasets.formats.promptfoo_asserts import NotCarried, SpecData, flattened
from seatrial.datasets.formats.promptfoo_tests import CODE, FILE, TestReader, as_test
from seatrial.datasets.from_rows import read_all
from seatrial.suites.promptfoo import targets as parts
from seatrial.suites.promptfoo.targets import ChecksFile

_READ = {
    "description", "prompts", "providers", "targets", "tests", "defaultTest", "scenarios",
    "evaluateOptions", "assertionTemplates", "$schema",
}  # fmt: skip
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
    converter = _Converter(document, config.parent, ChecksFile(code, config.parent))
    converter.drop_unsupported = drop_unsupported
    try:
        suite = converter.suite()
    except (AttributeError, TypeError, KeyError, ValueError, RecursionError) as error:
        raise BadInput(f"{config} is not shaped like a promptfoo config: {error}") from None
    left, notes = converter.not_carried(), list(dict.fromkeys(converter.reader.notes))
    heading = [f"Converted from {config.name}."]
    heading += [*(f"Not carried over: {each}" for each in left), *notes]
    comments = "".join(f"# {excerpt(each, 300)}\n" for each in heading)
    texts = {output: re.sub(r"[^\n -~\xa0-\ud7ff]", "?", comments) + to_yaml(suite)}
    texts |= {code: converter.checks.text} if converter.checks.text else {}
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
    drop_unsupported = False

    def __init__(self, document: YamlFile, folder: Path, checks: ChecksFile) -> None:
        self._document, self._folder, self.checks = document, folder, checks
        self._config: SpecData = document.data
        self.reader = TestReader(folder, self._stand_in)
        self._left = [f"The key {key}." for key in self._config if key not in _READ]
        self._lost_checks: dict[str, list[str]] = defaultdict(list)

    def not_carried(self) -> list[str]:
        fate = (
            "It was left out, so a case can pass without it."
            if self.drop_unsupported
            else f"It is an error until it is written in {self.checks.path.name}."
        )
        checks = (
            f"The check at {at[0]}{f' and {len(at) - 1:,} more' * (len(at) > 1)}: {why}. {fate}"
            for why, at in self._lost_checks.items()
        )
        return [*checks, *dict.fromkeys(self._left)]

    def suite(self) -> SpecData:
        default = as_written(
            self.reader.loaded(self._config.get("defaultTest"), self._folder) or {}
        )
        cases = self._cases(default)
        prompts = parts.read_prompts(self._config.get("prompts"), self._folder, self._left)
        prompts = [_fitted(prompt, cases) for prompt in prompts]
        description = as_text(as_plain(self._config.get("description")))
        name = re.sub(r"\W+", "-", description.lower())[:60].strip("-") or "promptfoo"
        suite: SpecData = {"name": name} | ({"description": description} if description else {})
        suite["targets"] = self._targets(prompts)
        if grader := (default.get("options") or {}).get("provider"):
            try:
                provider = next(parts.read_providers(grader, self._folder))
                suite["judge"] = parts.model_of(provider, self._left)
            except NotCarried as why:
                self._left.append(f"The grader {quoted(grader)}: {why}.")
        options = dict(self._config.get("evaluateOptions") or {})
        if settings := {
            ours: options.pop(key) for key, ours in _SETTINGS.items() if key in options
        }:
            suite["settings"] = settings
        self._left += [f"The option evaluateOptions.{key}." for key in options]
        return suite | {"cases": cases}

    def _stand_in(self, written: SpecData, why: NotCarried, source: str) -> SpecData | None:
        if as_text(written.get("type")).removeprefix("not-") == "python":
            try:
                if not written.get("transform"):
                    return self.checks.python(written)
            except NotCarried as error:
                why = NotCarried(f"python: {error}")
        self._lost_checks[str(why)].append(source)
        return None if self.drop_unsupported else self.checks.unwritten(as_text(written))

    def _cases(self, default: SpecData) -> list[SpecData]:
        tests = list(self._tests(self._config.get("tests"), "tests"))
        scenarios = as_list(self._config.get("scenarios") or [])
        for index, written in enumerate(scenarios):
            for scenario in as_list(self.reader.loaded(written, self._folder)):
                shared = list(self._tests(scenario.get("config") or [{}], "scenarios", index))
                own = list(self._tests(scenario.get("tests") or [{}], "scenarios", index))
                tests += [(at, _merged(a, b)) for _, a in shared for at, b in own]
        cases: list[SpecData] = []
        problems = []
        for source, test in tests or [(self._document.where("defaultTest"), {})]:
            try:
                cases += self.reader.rows(self._resolved(_merged(default, test)), source)
            except ValueError as error:
                problems.append(Problem(source, str(error)))
        if problems:
            raise BadInput.listing(problems, "Nothing was written.")
        if unchecked := [case for case in cases if not case["assertions"]]:
            count = counted(len(unchecked), "test")
            self.reader.notes.append(
                f"With no check of their own, only an empty answer fails: {count}."
            )
        for case in cases:
            case["assertions"] = case["assertions"] or [_ANSWERS_AT_ALL]
            # Saying so keeps a variable such as `question` or `target` from being given a role.
            case.setdefault("input", None)
        return cases

    def _tests(self, written: Any, *place: str | int) -> Iterator[tuple[str, SpecData]]:
        for index, entry in enumerate(as_list(written or [])):
            source = self._document.where(*place, index)
            name = entry.get("path") if isinstance(entry, dict) else entry
            if not isinstance(name, str):
                rows = [as_row(source, as_written(entry))]
            elif CODE.search(name) or "://" in name.removeprefix(FILE):
                raise BadInput(
                    f"{source}: these tests come from code or a service, which is not called: "
                    f"{name}. Save them to a file, and name that instead."
                )
            else:
                paths = parts.files(name.removeprefix(FILE), self._folder)
                rows = [r for p in paths for r in read_all(case_file(p).rows(landmarks()))]
            if problems := [Problem(r.source, r.problem) for r in rows if r.problem]:
                raise BadInput.listing(problems, "Nothing was written.")
            yield from ((row.source, as_test(row)) for row in rows)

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

    def _targets(self, prompts: list[parts.Prompt]) -> dict[str, SpecData]:
        written = self._config.get("providers") or self._config.get("targets")
        targets: dict[str, SpecData] = {}
        for provider in parts.read_providers(written, self._folder):
            label = as_text(provider.get("label") or provider.get("id")).rpartition(":")[2]
            unread = provider.keys() - {"id", "label", "config", "prompts", "transform"}
            self._left += [f"The setting {key} of the provider {label}." for key in sorted(unread)]
            wanted = [p for p in prompts if p.label in as_list(provider.get("prompts") or [])]
            for prompt in wanted or prompts:
                name = f"{label}/{prompt.label}" if len(prompts) > 1 else label
                name += f"-{len(targets) + 1}" if name in targets else ""
                try:
                    targets[name] = parts.target_of(provider, prompt, self._left)
                except NotCarried as why:
                    self._left.append(f"The provider {quoted(provider.get('id'))}: {why}.")
        if len(targets) > 1:
            self.reader.notes.append(
                f"The first target, {next(iter(targets))}, is the baseline, and the others are "
                "compared with it. To require that every case passes, add gate: {min_pass_rate: 1}"
            )
        if not targets:
            self._left.append("Every pair of a prompt and a provider: write the target yourself.")
        return targets or {"todo": self.checks.unwritten("the target")}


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


def _fitted(prompt: parts.Prompt, cases: list[SpecData]) -> parts.Prompt:
    """Gives every case the prompt's variables: in promptfoo, one that is missing is empty."""
    used = {name for case in cases for name in case}
    before, after = (
        f"{{{{ {name} }}}}" if name in used else "" for name in ("prompt_prefix", "prompt_suffix")
    )
    prompt = replace(prompt, text=before + prompt.text + after)
    parsed = {parts.loaded_column(name): name for name in used}
    for name in prompt.variables - {"input", "env"}:
        for case in cases:
            case.setdefault(name, json_or_text(case.get(parsed.get(name, name), "")))
    return prompt
