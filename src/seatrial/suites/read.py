"""Where a suite is found, and what its references to saved evaluators stand for."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from seatrial.clients.user_code.load import locate
from seatrial.core.errors import BadInput, Problem
from seatrial.core.spec.base import as_list, as_typed
from seatrial.core.spec.yaml import YamlFile
from seatrial.core.util.json import with_texts
from seatrial.core.util.text import did_you_mean
from seatrial.core.workspace import Workspace
from seatrial.store.library import latest_version, load_spec, saved_names, split_ref
from seatrial.suites.expand import with_prompts, written_out

PREFIX = "<suite in memory "

_held: dict[str, tuple[YamlFile, Path]] = {}
# What a suite of fixtures need not spell out.
STRICT = {
    "targets": {"fixture": {"type": "recorded", "output": "candidate"}},
    "evaluators": [{"type": "equals"}],
}


@contextmanager
def holding_suite(document: YamlFile, folder: Path) -> Iterator[str]:
    """Gives the reference that stands for the suite inside the block."""
    reference = f"{PREFIX}{secrets.token_hex(4)}>"
    _held[reference] = document, folder
    try:
        yield reference
    finally:
        del _held[reference]


def held_suite(reference: str) -> tuple[YamlFile, Path] | None:
    """None if the reference is of another kind."""
    if reference.startswith(PREFIX) and reference not in _held:
        raise BadInput(
            "That suite was built in Python and is in no file, so it cannot be read again. "
            "Give a suite file with --suite, or pass the suite from Python."
        )
    return _held.get(reference)


def read_suite(
    workspace: Workspace, reference: str, change: Callable[[str], str] | None = None
) -> tuple[YamlFile, Path]:
    """A suite file, a manifest or a saved suite, and the folder that its paths are relative to.

    `change` is given each text in it, before any file that it names is read.
    """
    document, folder = _written(workspace, reference)
    if change:
        document.data = with_texts(document.data, change)
    return resolved(workspace, document, folder), folder


def _written(workspace: Workspace, reference: str) -> tuple[YamlFile, Path]:
    if held := held_suite(reference):
        return held
    path = Path(reference).expanduser()
    if path.is_file():
        document, folder = YamlFile.read(path), path.resolve().parent
        match document.data:
            case {"schema_version": 1, "kind": "suites", "spec": dict()}:
                return document.within("spec"), folder / str(document.data.get("folder") or "")
            case {"schema_version": _, "kind": kind} if kind != "suites":
                raise BadInput(f"{path} is a manifest of {kind}, not a suite.")
            case {"prompts": _, "providers": _}:
                raise BadInput(
                    f"{path} is a promptfoo config. Convert it: seatrial import promptfoo {path}"
                )
        return document, folder
    if latest_version(workspace, "suites", split_ref(reference)[0]):
        saved = load_spec(workspace, "suites", reference)
        return YamlFile.of(saved.spec, f"suite {saved.ref}"), Path(saved.folder)
    nearby = [
        *map(str, (path if path.is_dir() else path.parent).glob("*.y*ml")),
        *saved_names(workspace, "suites"),
    ]
    hint = did_you_mean(reference, nearby) or " To write one, run: seatrial init"
    raise BadInput(f"There is no suite file {reference}, and no saved suite of that name.{hint}")


def resolved(workspace: Workspace, document: YamlFile, folder: Path) -> YamlFile:
    """With saved evaluators, prompts' files, matrices and a strict suite's defaults written out."""
    if not isinstance(document.data, dict):
        return document
    suite = document.within()
    suite.data = dict(document.data)
    if not suite.data.get("targets") and is_strict(suite.data):
        suite.data |= {key: suite.data.get(key) or value for key, value in STRICT.items()}
    if isinstance(targets := suite.data.get("targets"), dict):
        suite.data["targets"] = written_out(targets, folder, suite)
    evaluators, problems = [], []
    for index, entry in enumerate(as_list(suite.data.get("evaluators") or [])):
        try:
            evaluators.append(_saved_evaluator(workspace, entry) if is_ref(entry) else entry)
        except BadInput as error:
            problems.append(Problem(suite.where("evaluators", index), str(error)))
    if problems:
        raise BadInput.listing(problems)
    suite.data["evaluators"] = [
        with_prompts(each, folder, suite, "evaluators", i) for i, each in enumerate(evaluators)
    ]
    return suite


def is_strict(suite: dict[str, Any]) -> bool:
    cases = suite.get("cases")
    rows = cases.get("rows") if isinstance(cases, dict) else cases
    return isinstance(rows, list) and any(isinstance(r, dict) and "fixture" in r for r in rows)


def is_ref(entry: Any) -> bool:
    """NAME, NAME@VERSION, or {evaluator: NAME} with keys of its own, such as `when`."""
    return isinstance(entry, str) or (
        isinstance(entry, dict) and "evaluator" in entry and "type" not in entry
    )


def _saved_evaluator(workspace: Workspace, entry: str | dict[str, Any]) -> dict[str, Any]:
    own = {"evaluator": entry} if isinstance(entry, str) else dict(entry)
    reference = str(as_typed(own.pop("evaluator")))
    if (version := own.pop("version", None)) is not None:
        reference += f"@{version}"
    try:
        saved = load_spec(workspace, "evaluators", reference)
    except BadInput as error:
        hint = f" For a built-in one, write {{type: {entry}}}." if entry == reference else ""
        raise BadInput(f"{error}{'' if '@' in reference else hint}") from None
    spec, folder = dict(saved.spec), Path(saved.folder)
    # Its files are beside the manifest that it came from, wherever this suite is.
    if isinstance(spec.get("function"), str):
        spec["function"] = locate(spec["function"], folder)
    if isinstance(spec.get("schema"), str):
        spec["schema"] = str(folder / spec["schema"])
    return spec | own
