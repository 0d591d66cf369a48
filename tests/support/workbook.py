"""The least .xlsx file that Excel's readers accept."""

import io
import zipfile
from datetime import date
from xml.sax.saxutils import escape

MAIN = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
RELATIONS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
PACKAGE = 'xmlns="http://schemas.openxmlformats.org/package/2006/relationships"'


def _cell(place, value):
    if value is None:
        return ""
    if isinstance(value, bool):
        return f'<c r="{place}" t="b"><v>{int(value)}</v></c>'
    if isinstance(value, date):
        return f'<c r="{place}" s="1"><v>{(value - date(1899, 12, 30)).days}</v></c>'
    if not isinstance(value, str):
        return f'<c r="{place}"><v>{value}</v></c>'
    if value == '=""':
        return f'<c r="{place}" t="str"><f>""</f><v></v></c>'
    if value == "=0":
        return f'<c r="{place}"><f>5+5</f><v>0</v></c>'
    if value.startswith("="):
        return f'<c r="{place}"><f>{escape(value[1:])}</f><v /></c>'
    if value.startswith("#"):
        return f'<c r="{place}" t="e"><v>{value}</v></c>'
    return f'<c r="{place}" t="inlineStr"><is><t>{escape(value)}</t></is></c>'


def workbook(calculation="", **sheets):
    """Each sheet is a list of rows. A text that starts with # is an error, and with = a formula."""
    content = io.BytesIO()
    listed = related = ""
    with zipfile.ZipFile(content, "w") as archive:
        for n, (name, rows) in enumerate(sheets.items(), 1):
            data = "".join(
                f'<row r="{r}">'
                + "".join(_cell(f"{chr(65 + c)}{r}", value) for c, value in enumerate(row))
                + "</row>"
                for r, row in enumerate(rows, 1)
            )
            sheet = f"<worksheet {MAIN}><sheetData>{data}</sheetData></worksheet>"
            archive.writestr(f"xl/worksheets/sheet{n}.xml", sheet)
            listed += f'<sheet name="{name}" sheetId="{n}" r:id="r{n}"/>'
            related += f'<Relationship Id="r{n}" Type="{RELATIONS}/worksheet" '
            related += f'Target="worksheets/sheet{n}.xml"/>'
        book = f'<workbook {MAIN} xmlns:r="{RELATIONS}"><sheets>{listed}</sheets>'
        book += f"{calculation}</workbook>"
        archive.writestr("xl/workbook.xml", book)
        root = f'<Relationship Id="r" Type="{RELATIONS}/officeDocument" Target="xl/workbook.xml"/>'
        for name, relations in (("_rels/.rels", root), ("xl/_rels/workbook.xml.rels", related)):
            archive.writestr(name, f"<Relationships {PACKAGE}>{relations}</Relationships>")
        formats = '<cellXfs><xf numFmtId="0"/><xf numFmtId="14"/></cellXfs>'
        archive.writestr("xl/styles.xml", f"<styleSheet {MAIN}>{formats}</styleSheet>")
    return content.getvalue()
