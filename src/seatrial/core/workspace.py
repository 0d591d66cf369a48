"""The folder that holds everything Seatrial stores."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from seatrial.core.errors import BadInput, PrerequisiteFailed
from seatrial.core.util.fingerprint import fingerprint

_chosen: "ContextVar[Workspace | None]" = ContextVar("workspace", default=None)


@dataclass(frozen=True)
class Workspace:
    """With `storage`, the tables are in an object store and `root` holds only local files."""

    root: Path
    storage: str | None = None

    @classmethod
    def current(cls) -> "Workspace":
        return _chosen.get() or cls.at(os.environ.get("SEATRIAL_HOME") or ".seatrial")

    @classmethod
    def at(cls, home: str | Path) -> "Workspace":
        if "://" not in (address := str(home).rstrip("/")):
            return cls(Path(home).expanduser().resolve())
        if not address.startswith("s3://"):
            raise BadInput("SEATRIAL_HOME should be a folder, or s3://BUCKET/PREFIX.")
        return cls(user_cache() / "workspaces" / quote(address[5:], safe=""), address)

    @contextmanager
    def as_current(self) -> Iterator[None]:
        token = _chosen.set(self)
        try:
            yield
        finally:
            _chosen.reset(token)

    @property
    def home(self) -> str:
        """What SEATRIAL_HOME would say."""
        return self.storage or str(self.root)

    def environment(self) -> dict[str, str]:
        """For a child process that must use this workspace."""
        return os.environ | {"SEATRIAL_HOME": self.home}

    @property
    def is_read_only(self) -> bool:
        return not self.storage and self.root.is_dir() and not os.access(self.root, os.W_OK)

    @property
    def stand_in(self) -> "Workspace":
        """For what reading it has to write while it is read-only."""
        return Workspace(user_cache() / "read-only" / fingerprint(self.home))

    @property
    def writable(self) -> "Workspace":
        return self.stand_in if self.is_read_only else self

    def folder(self, name: str) -> Path:
        """A folder to write in. The workspace is made on first use: private, and out of git."""
        if name == "reports" and self.is_read_only:  # reading it may call for a report
            return self.writable.folder(name)
        path = self.root / name
        if not path.is_dir():
            try:
                self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
                if not (ignore := self.root / ".gitignore").exists():
                    ignore.write_text("*\n")
                path.mkdir(mode=0o700, parents=True, exist_ok=True)
            except OSError as error:
                raise PrerequisiteFailed(
                    f"Cannot write to the workspace {self.root}: {error.strerror}. "
                    "Set SEATRIAL_HOME to a folder that you can write to."
                ) from None
        return path


def user_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "seatrial"
