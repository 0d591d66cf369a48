"""The files that a promptfoo config names, with a record of what the suite takes from them."""

from collections.abc import Callable
from pathlib import Path

from seatrial.core.spec.variables import RESERVED, column_of
from seatrial.core.util.files import matching
from seatrial.datasets.formats.promptfoo_asserts import NotCarried, SpecData
from seatrial.datasets.formats.promptfoo_tests import TestReader
from seatrial.suites.imported import content_fingerprint, name_from


class FileReader(TestReader):
    """`home` is the suite's folder."""

    reserved = RESERVED
    may_feed_providers = True

    def __init__(
        self,
        folder: Path,
        home: Path,
        otherwise: Callable[[SpecData, NotCarried, str], SpecData | None],
    ) -> None:
        super().__init__(folder, otherwise)
        self.left, self.home = [], home
        self.imported_from: dict[str, str | list[str]] = {}
        self.prompt_columns: set[str] = set()

    def column(self, variable: str) -> str:
        return column_of(variable)

    def from_home(self, path: Path) -> str:
        return name_from(self.home, path)

    def files(self, pattern: str) -> list[Path]:
        found = matching(glob := self.folder / pattern)
        if found != [glob] and (found or "*" in pattern):
            self.imported_from[self.from_home(glob)] = list(map(self.from_home, found))
        return found or [glob]

    def copied(self, path: Path) -> Path:
        name, found = self.from_home(path), path.resolve()  # `home` may not exist yet
        if name not in self.imported_from and found.is_file():
            self.imported_from[name] = content_fingerprint(found)
        return path
