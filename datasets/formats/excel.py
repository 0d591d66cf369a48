"""Excel workbooks, read as they are shown."""

import re
import zipfile
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any
from xml.etree import ElementTree

import polars as pl

from seatrial.core.errors import BadInput
from seatrial.core.util.files import MAX_FILE_BYTES
from seatrial.core.util.text import did_you_mean, excerpt, quoted, some
from seatrial.datasets.formats.csv import ROWS_SAMPLED, find_header, under_header
from seatrial.datasets.formats.row import Row

_ERRORS = {"NA": "#N/A", "Div0": "#DIV/0!", "Name": "#NAME?"}
_LINK = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}id"
UNCALCULATED = (
    "the formula in {} has no value yet. Open the workbook in a spreadsheet, and save it."
)
# A formula whose value is an empty text has t="str".
_FORMULA = (
    r'<c r="([A-Z]+)([0-9]+)"(?![^>]*t="str")[^>]*>'
    r"<f[^>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v>{}</v>)?</c>"
)


def workbook(
    path: Path, name: str, sheet: str | None, landmarks: Collection[str], notes: list[str]
) -> Iterator[Row]:
    import fastexcel  # only for those who have a workbook

    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if sum(part.file_size for part in archive.infolist()) > MAX_FILE_BYTES:
                    raise BadInput(f"{name} unpacks to more than {MAX_FILE_BYTES // 2**20:,} MB.")
        book = fastexcel.read_excel(path.read_bytes())
        if sheet is None:
            sheet = _sheet_of_cases(book, name, landmarks, notes)
        elif sheet not in book.sheet_names:
            hint = did_you_mean(sheet, book.sheet_names)
            raise BadInput(f"{name} has no sheet {quoted(sheet)}.{hint}")
        cells, faults = _as_shown(book, sheet)
        faults |= {
            int(row): UNCALCULATED.format(column + row)
            for column, row in _uncalculated(path, sheet)
        }
    except (fastexcel.FastExcelError, zipfile.BadZipFile) as error:
        cause = excerpt(str(error).partition("\n")[0], 120)
        raise BadInput(f"{name} is not an Excel workbook that can be read: {cause}.") from None
    place = f"{name}#{sheet}, row " if len(book.sheet_names) > 1 else f"{name}, row "
    rows = dict.fromkeys(faults, ()) | dict(enumerate(cells.iter_rows(), 1))
    yield from under_header(
        sorted(rows.items()), place, landmarks, notes, ragged=True, faults=faults
    )


def _load(book: Any, sheet: str, dtype: str, **more: Any) -> Any:
    return book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype, **more)


def _sheet_of_cases(book: Any, name: str, landmarks: Collection[str], notes: list[str]) -> str:
    if len(book.sheet_names) == 1:
        return str(book.sheet_names[0])
    found: dict[str, int] = {}
    for title in book.sheet_names:
        sheet = _load(book, title, "string", n_rows=ROWS_SAMPLED)
        if sheet.visible == "visible" and (rows := sheet.to_polars().fill_null("").rows()):
            found[title] = find_header(rows, landmarks)[1]
    likely = [title for title, names in found.items() if names] or list(found or book.sheet_names)
    if len(likely) > 1:
        raise BadInput(
            f"{name} has several sheets that could hold the cases: {some(likely)}. "
            f'Name one: "{name}#{likely[0]}"'
        )
    if len(found) > 1:
        notes.append(f"{name}: only the sheet {quoted(likely[0])} was read.")
    return likely[0]


def _as_shown(book: Any, sheet: str) -> tuple[pl.DataFrame, dict[int, str]]:
    """Every cell as text, and by row the errors such as #N/A, which would read as empty cells.

    Read as text alone, numbers lose digits and dates gain a midnight.
    """
    batch, errors = _load(book, sheet, "string").to_arrow_with_errors()
    texts = pl.DataFrame(batch)
    numbers, times = (_load(book, sheet, dtype).to_polars() for dtype in ("float", "datetime"))
    faults = {}
    for error in errors.errors if errors else ():
        if found := re.search(r"Error\((\w+)\)", error.detail):
            shown = _ERRORS.get(found[1], f"#{found[1].upper()}!")
            faults[error.offset_position[0] + 1] = (
                f"a formula gives the error {shown}, not a value."
            )
    columns = []
    for column in texts.columns:
        text, number = texts[column], numbers[column]
        rounded = (text.cast(pl.Float64, strict=False) != number).fill_null(False).arg_true()
        if len(rounded):
            text = text.scatter(rounded, [f"{value:.15g}" for value in number.gather(rounded)])
        dates = text.str.strip_suffix(" 00:00:00")
        columns.append(dates.zip_with(times[column].is_not_null(), text).fill_null(""))
    return pl.DataFrame(columns), faults


def _uncalculated(path: Path, sheet: str) -> list[tuple[str, str]]:
    """By column and row. A program that writes a formula stores no value for it, or a zero."""
    if path.suffix.lower() not in {".xlsx", ".xlsm"} or not zipfile.is_zipfile(path):
        return []
    with zipfile.ZipFile(path) as archive, suppress(KeyError):  # laid out as Excel never does
        book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        never_opened = book.find("{*}calcPr[@fullCalcOnLoad='1']") is not None
        ids = [
            each.get(_LINK) for each in book.iterfind(".//{*}sheet") if each.get("name") == sheet
        ]
        for link in ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels")):
            if link.get("Id") in ids:
                part = PurePosixPath("/xl", link.attrib["Target"]).relative_to("/")
                xml = archive.read(str(part)).decode(errors="replace")
                return re.findall(_FORMULA.format("0?" * never_opened), xml)
    return []
