"""Judges' calibrations and activations as a file that can be committed. It holds no case."""

from collections.abc import Collection
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from seatrial.core.errors import BadInput, PrerequisiteFailed
from seatrial.core.util.files import read_text, replacing
from seatrial.core.workspace import Workspace
from seatrial.judges.tables import ACTIVATIONS, CALIBRATIONS, Activation, Calibration

MAX_BYTES = 2**24


class QualificationFile(Struct, frozen=True):
    schema_version: Literal[1]
    kind: Literal["qualifications"]
    calibrations: list[Calibration]
    activations: list[Activation]


def export_qualifications(workspace: Workspace, versions: Collection[str], path: Path) -> None:
    calibrations = [
        replace(calibration, disagreements=(), report=None, stopped=None, settings={})
        for calibration in CALIBRATIONS.load(workspace, version=sorted(versions))
    ]
    activations = ACTIVATIONS.load(workspace, version=sorted(versions))
    content = QualificationFile(1, "qualifications", calibrations, activations)
    with replacing(path) as file:
        file.write(msgspec.json.format(msgspec.json.encode(content)) + b"\n")


def read_qualifications(folder: Path, name: str | None) -> dict[str, Any] | None:
    """For a run to carry. They stay out of the tables, where other runs would rely on them."""
    if name is None:
        return None
    if not (path := folder / Path(name).expanduser()).is_file():
        raise PrerequisiteFailed(f"{path} is missing. Write it with: seatrial judges export {name}")
    try:
        content = msgspec.json.decode(read_text(path, MAX_BYTES), type=QualificationFile)
    except (msgspec.DecodeError, RecursionError) as error:
        raise BadInput(f"{path} is not a file from `seatrial judges export`: {error}.") from None
    calibrations, activations = content.calibrations, content.activations
    rates = [rate or 0 for c in calibrations for rate in (c.sensitivity, c.specificity)]
    times = [c.created_at for c in calibrations]
    times += [time for a in activations for time in (a.created_at, a.expires_at) if time]
    if not (
        {a.calibration for a in activations} <= {c.id for c in calibrations}
        and all(0 <= rate <= 1 for rate in rates)
        and all(time.tzinfo for time in times)
    ):
        raise BadInput(f"{path} is damaged. Write it again with: seatrial judges export {name}")
    return dict(msgspec.to_builtins(content))
