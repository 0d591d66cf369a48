"""Small but valid images and PDFs."""

import io
import random
import struct
import zlib

from pypdf import PdfWriter


def png(seed, side=4):
    """Noise, which does not compress."""
    noise = random.Random(seed)
    rows = b"".join(b"\0" + noise.randbytes(3 * side) for _ in range(side))
    header = struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"]
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def pdf(pages=1, title="", password=None):
    writer, file = PdfWriter(), io.BytesIO()
    for _ in range(pages):
        writer.add_blank_page(72, 72)
    writer.add_metadata({"/Title": title})
    if password:
        writer.encrypt(password)
    writer.write(file)
    return file.getvalue()
