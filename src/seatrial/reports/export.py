"""An outcome as files for CI and for people."""

import os
from pathlib import Path
from pkgutil import resolve_name

from pydantic import Field

from seatrial.core.errors import BadInput
from seatrial.core.outcome import Outcome
from seatrial.core.spec.base import Spec
from seatrial.core.util.files import replacing
from seatrial.core.workspace import Workspace

# Each takes a workspace, an outcome and a binary file, and is imported only when it is asked for.
WRITERS = {
    "junit": "seatrial.reports.junit:write_junit",
    "markdown": "seatrial.reports.markdown:write_markdown",
    "csv": "seatrial.reports.csv:write_csv",
    "html": "seatrial.reports.html.outcome:copy_report",
}


class Exports(Spec):
    junit: Path | None = Field(None, description="Write JUnit XML to this file.")
    markdown: Path | None = Field(None, description="Write Markdown, for a pull request or a job.")
    csv: Path | None = Field(None, description="Write every result to this file.")
    html: Path | None = Field(None, description="Copy the report to this file.")

    @property
    def files(self) -> dict[str, Path]:
        """By format."""
        return {name: path.expanduser() for name in WRITERS if (path := getattr(self, name))}

    def check_paths(self) -> None:
        """Finds a wrong path before a run is paid for."""
        paths = [path.resolve() for path in self.files.values()]
        for (name, given), path in zip(self.files.items(), paths, strict=True):
            nearest = next(place for place in (path, *path.parents) if place.exists())
            if path.is_dir() or paths.count(path) > 1:
                raise BadInput(f"--{name} needs a file of its own; got {given}.")
            if not (os.access(nearest, os.W_OK) and (nearest == path or nearest.is_dir())):
                raise BadInput(f"--{name}: cannot write {given}.")

    def export(self, workspace: Workspace, outcome: Outcome) -> Outcome:
        for name, path in self.files.items():
            with replacing(path) as file:
                resolve_name(WRITERS[name])(workspace, outcome, file)
        return outcome
