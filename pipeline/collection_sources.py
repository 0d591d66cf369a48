"""Where a collection's documents come from."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field, model_validator

from seatrial.core.collection import Collection
from seatrial.core.definition import Definition, Text
from seatrial.core.workspace import Workspace
from seatrial.datasets.collections import texts_by_file_digest
from seatrial.datasets.library import check_name


class CollectionSource(Definition):
    path: Text = Field(min_length=1, description="A folder, or a file with a document in each row.")
    columns: dict[Literal["name", "title", "text"], Text] = Field(
        {}, description="For a file of rows, the column that plays each role."
    )

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, given: Any) -> Any:
        return {"path": given} if isinstance(given, str) else given

    def read(self, workspace: Workspace, name: str, folder: Path) -> Collection:
        from seatrial.datasets.corpus import read_collection  # most suites need no parser

        check_name(name)
        columns = {str(role): column for role, column in self.columns.items()}
        path = folder / Path(self.path).expanduser()
        return read_collection(name, path, columns, texts_by_file_digest(workspace, name))
