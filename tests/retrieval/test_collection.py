import pytest

from seatrial.retrieval import extract
from support.collections import pdf, word, write_documents


def push(project, path, *args):
    return project.cli("collections", "push", path, "--no-index", "--json", *args)


def stored(project):
    rows = project.sql("select name, title, text from documents where unread is null")
    return {row["name"]: (row["title"], row["text"]) for row in rows}


def test_each_format_is_read_and_each_unreadable_file_is_named(project):
    runs = "<w:r><w:t>Two </w:t></w:r><w:del><w:r><w:delText>old</w:delText></w:r></w:del>"
    write_documents(
        project,
        {
            "a.txt": b"\xef\xbb\xbfone\r\nline\x00two",
            "deep/b.MD": "---\ntags: x\n---\n# Cafe\u0301\ntext",
            "c.html": "<title>A &amp; B</title><script>if (a<b) x()</script><p>one\n <b>t</b>wo"
            "<table><tr><td>x<td>y</table>",
            "d.pdf": pdf("Ten years on frames"),
            "e.docx": word(
                f"<w:p>{runs}<w:r><w:t>runs</w:t></w:r></w:p><w:p><w:t>Next</w:t></w:p>"
            ),
            "scan.pdf": pdf(""),
            "broken.pdf": b"%PDF-1.4 and no more",
            "broken.docx": b"not a zip",
            "latin.txt": "café".encode("latin-1"),
            "photo.png": b"\x89PNG",
            "empty.md": " \n",
            ".git/config.txt": "hidden",
            "~$e.docx": b"lock",
        },
    )
    unread = {file["file"]: file["reason"] for file in push(project, "docs").json["unread"]}
    assert stored(project) == {
        "a.txt": ("", "one\nline two"),
        "deep/b.MD": ("Café", "---\ntags: x\n---\n# Café\ntext"),
        "c.html": ("A & B", "one two\n\nx y"),
        "d.pdf": ("", "Ten years on frames"),
        "e.docx": ("", "Two runs\n\nNext"),
    }
    assert set(unread) == {
        "scan.pdf", "broken.pdf", "broken.docx", "latin.txt", "photo.png", "empty.md"
    }  # fmt: skip
    assert "OCR" in unread["scan.pdf"] and "UTF-8" in unread["latin.txt"]


def test_only_a_change_makes_a_revision_and_an_unchanged_pdf_is_not_parsed(project, monkeypatch):
    write_documents(project, {"a.txt": "one", "b.pdf": pdf("kept")})
    assert [push(project, "docs").json["is_new"] for _ in range(2)] == [True, False]
    monkeypatch.setitem(extract.EXTRACTORS, ".pdf", None)
    write_documents(project, {"a.txt": "two"})
    second = push(project, "docs").json
    assert (second["revision"], second["documents"]) == (2, 2)
    assert project.cli("collections", "show", "docs@1", "--document", "a.txt").out == "one\n"
    assert [r["revision"] for r in project.cli("collections", "list", "docs", "--json").json] == [
        1,
        2,
    ]
    assert "its latest is 2" in project.cli("collections", "show", "docs@3").err


def test_a_spec_file_names_the_source_and_its_columns(project):
    project.write_rows("shop/rows.jsonl", [{"sku": 7, "about": "a \ud83d bell"}])
    spec = "{name: parts, path: rows.jsonl, columns: {name: sku, text: about}}"
    project.write("shop/parts.yaml", f"schema_version: 1\nkind: collections\nspec: {spec}")
    assert push(project, "shop/parts.yaml").json["name"] == "parts"
    assert stored(project) == {"7": ("", "a \ufffd bell")}


@pytest.mark.parametrize(
    ("rows", "args", "message"),
    [
        ([{"id": "a", "text": "x"}] * 2, (), 'line 2: the same name "a" as corpus.jsonl, line 1'),
        ([{"id": "a", "text": "x"}, {"text": "y"}], (), 'line 2: the document has no "id"'),
        ([{"id": "a", "prose": "x"}], (), "which column is a document's text?"),
        ([{"id": "a", "prose": "x"}], ("--columns", "text=proze"), 'Did you mean "prose"?'),
        ([{"id": "a", "text": " "}], (), "holds no document with any text"),
        ([{"id": "a", "text": "x"}], ("--name", "a@1"), "marks a version"),
    ],
)
def test_a_bad_file_of_rows_saves_nothing(project, rows, args, message):
    ran = push(project, project.write_rows("corpus.jsonl", rows), *args)
    assert (ran.code, message in ran.err) == (2, True), ran.err
    assert project.cli("collections", "list", "--json").json == []
