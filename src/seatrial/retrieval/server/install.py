"""PostgreSQL and pgvector from conda-forge, installed once for each user of a machine."""

import asyncio
import os
import shutil
import subprocess
import sys
from pathlib import Path

from filelock import FileLock

from seatrial.core.errors import PrerequisiteFailed
from seatrial.core.util.text import excerpt
from seatrial.core.workspace import user_cache

MAJOR_VERSION = 18
PACKAGES = (f"postgresql {MAJOR_VERSION}.*", "pgvector >=0.8")
OWN_SERVER = "To use a server of your own, set SEATRIAL_DATABASE_URL."


def cache_folder() -> Path:
    if chosen := os.environ.get("SEATRIAL_CACHE"):
        return Path(chosen).expanduser().resolve()
    if os.geteuid() == 0:  # the server then runs as nobody, who cannot enter root's home
        return Path("/var/cache/seatrial")
    return user_cache()


def programs() -> Path:
    """The folder that holds `postgres` and `initdb`."""
    prefix = cache_folder() / f"postgresql-{MAJOR_VERSION}"
    finished = prefix / ".installed"
    if finished.exists():
        return prefix / "bin"
    try:
        if not prefix.parent.is_dir():
            prefix.parent.mkdir(parents=True, exist_ok=True)
            prefix.parent.chmod(0o755)
        with FileLock(f"{prefix}.lock"):
            if not finished.exists():
                _install_in_child(prefix)
                finished.touch()
    except OSError as error:
        raise PrerequisiteFailed(
            f"Cannot install PostgreSQL in {prefix}: {error.strerror}. "
            f"Set SEATRIAL_CACHE to a folder that you can write to. {OWN_SERVER}"
        ) from None
    return prefix / "bin"


def _install_in_child(prefix: Path) -> None:
    """A child can have its own umask and event loop, whatever the caller's are."""
    print(f"Installing PostgreSQL from conda-forge in {prefix} (once).", file=sys.stderr)
    shutil.rmtree(prefix, ignore_errors=True)
    command = [sys.executable, "-P", "-m", __name__, str(prefix)]
    done = subprocess.run(command, capture_output=True, text=True, umask=0o022)
    if done.returncode:
        cause = excerpt(done.stderr, 400)
        raise PrerequisiteFailed(
            f"Cannot install PostgreSQL from conda-forge: {cause} {OWN_SERVER}"
        )


async def _install(prefix: Path) -> None:
    from rattler import Gateway, VirtualPackage, install, solve

    downloads = prefix.parent / "downloads"
    records = await solve(
        ["conda-forge"],
        PACKAGES,
        gateway=Gateway(cache_dir=downloads / "repodata"),
        virtual_packages=VirtualPackage.detect(),
    )
    await install(records, prefix, cache_dir=downloads / "packages", show_progress=False)
    shutil.rmtree(downloads, ignore_errors=True)


if __name__ == "__main__":
    try:
        asyncio.run(_install(Path(sys.argv[1])))
    except Exception as error:  # rattler's errors have no common base
        sys.exit(str(error))
