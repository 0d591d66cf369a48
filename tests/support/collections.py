"""Documents to search, in each format."""

import io
import zipfile

HELP = {
    "returns.md": "# Returns\n\nSend a bicycle back within 30 days.\nWe pay the money back.",
    "delivery.md": "# Delivery\n\nParcels arrive in four working days.",
    "faults/motor.txt": "The display shows E-207 when the motor is too hot.",
}


def write_documents(project, documents=HELP, folder="docs"):
    for name, text in documents.items():
        project.write(f"{folder}/{name}", text if isinstance(text, bytes) else text.encode())
    return {folder: {"path": folder}}


def pdf(text):
    drawing = f"BT /F1 12 Tf 20 100 Td ({text}) Tj ET"
    objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        "<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
        "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 400 200] /Contents 4 0 R /Resources "
        "<< /Font << /F1 << /Type /Font /Subtype /Type1 /BaseFont /Helvetica >> >> >> >>",
        f"<< /Length {len(drawing)} >>\nstream\n{drawing}\nendstream",
    ]
    body, table = "%PDF-1.4\n", "xref\n0 5\n0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{content}\nendobj\n"
    ending = f"trailer\n<< /Size 5 /Root 1 0 R >>\nstartxref\n{len(body)}\n%%EOF\n"
    return (body + table + ending).encode()


def word(body):
    namespace = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        document = f'<w:document xmlns:w="{namespace}"><w:body>{body}</w:body></w:document>'
        archive.writestr("word/document.xml", document)
    return file.getvalue()
