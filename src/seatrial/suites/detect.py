"""Telling suite files from the other YAML in a project."""

import re
from pathlib import Path

SUFFIXES = (".yaml", ".yml", ".json")  # as in core.spec.yaml, which is slow to import
MAX_BYTES = 64 * 2**20
_SECTIONS = {"cases", "targets", "gate"}
_TOP_LEVEL_KEY = re.compile(r"^[\"']?(\w+)[\"']?[ \t]*:", re.MULTILINE)


def is_suite_file(path: Path) -> bool:
    """Also true of a suite with a mistake in it, which must fail and not vanish."""
    try:
        if path.suffix.lower() not in SUFFIXES or path.stat().st_size > MAX_BYTES:
            return False
        # Without NULs a UTF-16 suite is known too, and its reader says how to save it.
        text = path.read_bytes().replace(b"\0", b"").decode("ascii", errors="ignore")
    except OSError:
        return False
    if "cases" not in text and "targets" not in text:
        return False
    from seatrial.core.errors import BadInput
    from seatrial.core.spec.yaml import YamlFile  # most files never get this far

    try:
        data = YamlFile(text, path.name).data
    except BadInput:
        data = dict.fromkeys(_TOP_LEVEL_KEY.findall(text))
    if not isinstance(data, dict):
        return False
    if "schema_version" in data:
        return bool(data.get("kind") == "suites")
    has_fixtures = "cases" in data and "fixture" in text and "candidate" in text
    misspelt = {"targets", "evaluators"} <= data.keys() or {"cases", "target"} <= data.keys()
    return len(_SECTIONS & data.keys()) > 1 or has_fixtures or misspelt
