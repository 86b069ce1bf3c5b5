"""What the readers of documents and containers find in a file."""

import io
import textwrap

import pandas as pd
import pypdf
import pytest

from mayirun.attached_files import Member
from mayirun.errors import Refusal
from mayirun.execution.jobs import TableSource
from mayirun.execution.protocol import ProtocolViolation
from mayirun.execution.table_descriptions import read_reading
from tests.support import documents


@pytest.fixture
def read(chat):
    def read(name, content, **options):
        (chat.folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return chat.executor.read_file(chat.run_env, TableSource(name, "it"), (), **options)

    return read


def test_a_pdf_is_read_by_pages_and_names_those_without_text(read):
    shares = []
    found = read("a.pdf", documents.pdf([["One", "two"], [], ["Three"], ["Four"]]), progress=shares.append)
    assert found.pages == ("One\ntwo", "", "Three", "Four")
    assert (found.document.pages, found.document.unit) == (4, "page")
    assert "on page 2." in found.document.notes[0]
    assert shares == [0, 0.25, 0.5, 0.75]


def test_a_word_file_has_its_tables_and_header(read):
    text = "Minutes\nDepot | Crates\nNorth | 12\nClosed at noon.\n\nHeader: Confidential"
    assert read("a.docx", documents.word_file()).pages == (text,)


def test_slides_have_their_tables_and_speaker_notes(read):
    assert read("a.pptx", documents.slides()).pages == ("Plan", "Launch | May\nSpeaker notes: Thank Ada.")


def test_a_web_page_is_its_visible_text(read):
    page = """<!doctype html><title>Menu</title><style>p {}</style><script>run()</script><!-- draft -->
    <p>Caf&eacute; <b>cr</b>ème,
       hot<p>Tea<table><tr><td>Small<td>3<tr><td>Large<td>4</table><pre>if a:\n    b</pre>"""
    assert read("a.html", page).pages == ("Menu\nCafé crème, hot\nTea\nSmall | 3\nLarge | 4\nif a:\n    b",)


@pytest.mark.parametrize(
    "text",
    [
        textwrap.fill(" ".join(documents.prose(1)), 70),
        "Dear Ada,\n\nThanks, it came on 3 May, as promised.\n\nYours, Bob",
        "It rained all day; nobody came to the fair.\nWe closed at four; the stalls were taken down.",
        "\tShe left early, before the storm.\n\tHe stayed, and watched it pass.",
    ],
)
def test_prose_in_a_text_file_is_a_document(read, text):
    assert read("a.txt", text.replace("\n", "\r\n").encode("utf-16")).pages == (text,)


def test_a_table_in_a_text_file_stays_a_table(read):
    found = read("a.txt", "item\tprice\ntea\t3\ncake\t4\n")
    assert (found.document, found.tables[0].rows) == (None, 2)


def test_a_text_larger_than_one_message_arrives_whole(read):
    text = "雪😀" * 600_000
    assert read("a.md", text).pages == (text,)


def blank_pages(count):
    writer = pypdf.PdfWriter()
    for _ in range(count):
        writer.add_blank_page(9, 9)
    writer.write(data := io.BytesIO())
    return data.getvalue()


def locked_zip():
    data = bytearray(documents.archive({"a": "b"}))
    data[data.index(b"PK\x01\x02") + 8] |= 1
    return bytes(data)


@pytest.mark.parametrize(
    ("name", "make", "said"),
    [
        ("scan.pdf", lambda: documents.pdf([[], []]), "probably a scan"),
        ("locked.pdf", lambda: documents.pdf([["Secret"]], "key"), "locked with a password"),
        ("cut.pdf", lambda: documents.pdf([["Text"]])[:200], "damaged"),
        ("long.pdf", lambda: blank_pages(2001), "2,001 pages, over the limit of 2,000"),
        ("locked.docx", lambda: b"\xd0\xcf\x11\xe0" + bytes(600), "locked with a password"),
        ("cut.docx", lambda: documents.word_file()[:-500], "damaged"),
        ("slides.docx", documents.slides, "not really .docx"),
        ("bomb.pptx", lambda: documents.archive({"a.xml": bytes(51_000_000)}), "over 50 MB"),
        ("long.md", lambda: "a " * 2_500_001, "limit of 5,000,000 characters"),
        ("empty.txt", lambda: " \n", "no text"),
        ("cut.zip", lambda: documents.archive({"a": "b"})[:-30], "damaged"),
        ("locked.zip", locked_zip, "locked with a password"),
        ("other.db", lambda: b"x" * 999, "not a SQLite database"),
        ("cut.parquet", lambda: b"PAR1 and no more", "damaged"),
    ],
)
def test_what_cannot_be_read_says_why(read, name, make, said):
    with pytest.raises(Refusal, match=said):
        read(name, make())


def test_containers_are_listed_without_a_trace(read, chat):
    packed = read(
        "a.zip", documents.archive({"in/": "", **{f"in/{n}.csv": "abc" for n in range(150)}})
    ).contents
    assert (packed.count, len(packed.members), packed.members[0]) == (150, 100, Member("in/0.csv", 3))
    before = set(chat.folder.iterdir())
    tables = read("a?b#.sqlite", documents.database()).contents.members
    assert tables == (Member('odd "orders"', 2, ("id INTEGER", "item TEXT")),)
    assert set(chat.folder.iterdir()) - before == {chat.folder / "a?b#.sqlite"}


def test_parquet_whose_index_is_also_a_column(read):
    frame = pd.DataFrame({"n": [4, 2]}).set_index("n", drop=False)
    assert read("a.parquet", frame.to_parquet()).tables[0].sample == (("4",), ("2",))


def test_parquet_keeps_its_types_and_its_named_index(read):
    frame = pd.DataFrame({"town": ["a", None], "n": [1, 2], "at": pd.to_datetime(["2025-03-14"] * 2)})
    (table,) = read("a.parquet", frame.assign(tags=[[1, 2], []]).set_index("n").to_parquet()).tables
    assert [(column.name, column.type, column.missing, column.values) for column in table.columns] == [
        ("n", "integer", 0, ()),
        ("town", "text", 1, ("a",)),
        ("at", "datetime", 0, ()),
        ("tags", "text", 0, ()),
    ]


@pytest.mark.parametrize(
    "forged",
    [
        {"document": {"unit": "<b>", "notes": []}},
        {"document": {"notes": [1]}},
        {"contents": {"kind": "archive", "count": 10**30, "members": []}},
        {"contents": ["a"]},
    ],
)
def test_a_forged_description_is_refused(forged):
    with pytest.raises(ProtocolViolation):
        read_reading(forged, "text")
