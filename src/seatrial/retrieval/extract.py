"""The title and text of a file. Each reader raises if the file is not what its name says."""

import io
import logging
import re
import zipfile
from collections.abc import Callable, Iterator
from html.parser import HTMLParser
from xml.etree import ElementTree

MAX_DOCUMENT_BYTES = 100 * 2**20

_HEADING = re.compile(r"\A\s*(?:---\n.*?\n---\s*)?# +([^\n]+)", re.DOTALL)
_WORD = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_WORD_MARKS = {f"{_WORD}tab": "\t", f"{_WORD}br": "\n", f"{_WORD}noBreakHyphen": "-"}
_UNSEEN = {"script", "style", "template", "svg", "noscript"}
_BREAKS = (
    dict.fromkeys(("p", "pre", "blockquote", "table", "ul", "ol", "section", "article"), "\n\n")
    | dict.fromkeys((f"h{level}" for level in range(1, 7)), "\n\n")
    | dict.fromkeys(("div", "br", "li", "tr", "dt", "dd", "hr", "header", "footer", "nav"), "\n")
    | dict.fromkeys(("td", "th", "option", "button", "figcaption", "summary"), " ")
)


def _plain(content: bytes) -> tuple[str, str]:
    return "", io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read()


def _markdown(content: bytes) -> tuple[str, str]:
    text = _plain(content)[1]
    heading = _HEADING.match(text)
    return heading[1] if heading else "", text


class _Page(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.title = ""
        self.pieces: list[str] = []
        self._within: str | None = None  # an element whose text is not the page's

    def handle_starttag(self, tag: str, attrs: object) -> None:
        if self._within is None and (tag in _UNSEEN or tag == "title"):
            self._within = tag
        self.pieces.append(_BREAKS.get(tag, ""))

    def handle_endtag(self, tag: str) -> None:
        if tag == self._within:
            self._within = None
        self.pieces.append(_BREAKS.get(tag, ""))

    def handle_data(self, data: str) -> None:
        if self._within is None:
            self.pieces.append(re.sub(r"\s+", " ", data))
        elif self._within == "title":
            self.title += data


def _html(content: bytes) -> tuple[str, str]:
    page = _Page()
    page.feed(_plain(content)[1])
    page.close()
    lines = (" ".join(line.split()) for line in "".join(page.pieces).split("\n"))
    return " ".join(page.title.split()), re.sub(r"\n{3,}", "\n\n", "\n".join(lines))


def _pdf(content: bytes) -> tuple[str, str]:
    from pypdf import PdfReader

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    return "", "\n\n".join(page.extract_text() for page in PdfReader(io.BytesIO(content)).pages)


def _word(content: bytes) -> tuple[str, str]:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        body = archive.getinfo("word/document.xml")
        if body.file_size > MAX_DOCUMENT_BYTES:
            raise ValueError(f"it unpacks to more than {MAX_DOCUMENT_BYTES // 2**20} MB")
        return "", "".join(_word_pieces(ElementTree.fromstring(archive.read(body))))


def _word_pieces(element: ElementTree.Element) -> Iterator[str]:
    # Properties hold tab stops, a fallback repeats a text box, and moved text stands elsewhere.
    if element.tag.endswith(("}pPr", "}Fallback", "}moveFrom")):
        return
    yield element.text or "" if element.tag == f"{_WORD}t" else _WORD_MARKS.get(element.tag, "")
    for child in element:
        yield from _word_pieces(child)
    if element.tag == f"{_WORD}p":
        yield "\n\n"


EXTRACTORS: dict[str, Callable[[bytes], tuple[str, str]]] = {
    **dict.fromkeys((".txt", ".text", ".rst"), _plain),
    **dict.fromkeys((".md", ".markdown", ".mdx"), _markdown),
    **dict.fromkeys((".html", ".htm"), _html),
    ".pdf": _pdf,
    ".docx": _word,
}
SLOW_TO_READ = {".pdf", ".docx", ".html", ".htm"}
