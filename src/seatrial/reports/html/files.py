"""The images and PDFs that a report embeds: those of its first cases, as far as there is room."""

import msgspec

from seatrial.clients.llm.parts import data_url, encoded
from seatrial.core.case import FILES, files_in
from seatrial.core.util.text import to_json
from seatrial.core.workspace import Workspace

MOST_FILE_BYTES = 30_000_000


def embed_files(workspace: Workspace, columns: bytes) -> bytes:
    """JSON of data URLs by hash. `columns` are the embedded cases', broken cases first."""
    cases = msgspec.json.decode(columns) if b'"sha256"' in columns else []
    urls, room = {}, MOST_FILE_BYTES
    for file in (file for case in cases for file in files_in(case.get(FILES))):
        if file["sha256"] not in urls:
            url = data_url(encoded(workspace, file))
            if (room := room - len(url)) < 0:
                break
            urls[file["sha256"]] = url
    return to_json(urls)
