"""Manifests: anything that is saved, as one JSON or YAML document, and the files they go to."""

import json
import os
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from seatrial.core.errors import BadInput, Conflict
from seatrial.core.spec.base import Spec, Text
from seatrial.core.spec.yaml import SUFFIXES, YamlFile, to_yaml
from seatrial.core.util.files import replacing_text
from seatrial.core.util.fingerprint import fingerprint
from seatrial.core.workspace import Workspace


class Manifest(Spec):
    """A saved definition as a file."""

    schema_version: Literal[1] = Field(description="The version of this format.")
    kind: Literal["datasets", "evaluators", "suites", "agents", "tools", "collections"] = Field(
        description="What `spec` defines."
    )
    version: int | None = Field(None, ge=1, description="The version that was pulled.")
    revision: int | None = Field(None, ge=1, description="A dataset's word for `version`.")
    folder: Text = Field("", description="Where its paths start, if not beside this file.")
    content: dict[str, Any] = Field(alias="spec", description="The definition, with its `name`.")

    @property
    def base(self) -> int | None:
        return self.version or self.revision


def manifest_in(document: YamlFile, kind: str) -> Manifest:
    if not (isinstance(document.data, dict) and {"spec", "kind"} & document.data.keys()):
        raise BadInput(
            f"{document.name} is not a manifest: "
            f"{{schema_version: 1, kind: {kind}, spec: {{name: ...}}}}"
        )
    manifest = document.parse(Manifest, document.data)
    if manifest.kind != kind:
        raise BadInput(
            f"{document.where('kind')}: this is a manifest of {manifest.kind}, not of {kind}. "
            f"Try: seatrial {manifest.kind} push"
        )
    return manifest


def manifest_text(manifest: dict[str, Any], path: Path) -> str:
    if path.suffix.lower() not in SUFFIXES:
        raise BadInput(f"Cannot write a manifest to {path}: its name should end in .yaml or .json.")
    if path.suffix.lower() == ".json":
        return json.dumps(manifest, indent=2, ensure_ascii=False) + "\n"
    return to_yaml(manifest)


class LocalCopy:
    """What the workspace remembers of a file that was pulled or pushed.

    A CSV file has no place for the revision that it was pulled from, so that is kept here.
    """

    def __init__(self, workspace: Workspace, path: Path) -> None:
        self._workspace, self.path = workspace, path
        self._name = fingerprint(os.fsencode(path.resolve())) + ".json"
        try:
            self._note = json.loads((workspace.root / "copies" / self._name).read_bytes())
        except (OSError, ValueError):
            self._note = {}

    def pulled_from(self, name: str) -> int | None:
        version: int | None = self._note.get("pulled", {}).get(name)
        return version

    def refuse_to_lose_edits(self) -> None:
        if self.path.exists() and self._stamp() != self._note.get("stamp"):
            raise Conflict(
                f"{self.path} exists, and may hold changes that were not pushed. Nothing was "
                "written. Pull to another file, or overwrite it with --force."
            )

    def note(self, name: str, version: int, *, pulled: bool) -> None:
        follows = pulled or self.pulled_from(name) is not None
        note = {"stamp": self._stamp(), "pulled": {name: version} if follows else {}}
        with replacing_text(self._workspace.folder("copies") / self._name) as file:
            json.dump(note, file)

    def _stamp(self) -> list[int]:
        status = self.path.stat()
        return [status.st_size, status.st_mtime_ns]
