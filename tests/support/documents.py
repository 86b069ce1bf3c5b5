"""Documents and containers, as their libraries write them."""

import io
import random
import sqlite3
import zipfile

import docx
import pptx
from reportlab.lib.pdfencrypt import StandardEncryption
from reportlab.pdfgen.canvas import Canvas

FACT = "The lighthouse keeper ordered 4,731 barrels of paraffin."
_WORDS = (
    "the of and in to a was for committee harbour budget order report quarter members review keeping light how many "
    "annual repairs houses council meeting supplies delivery vessels staff barrel costs agreed did schedule"
)


def prose(seed, sentences=30):
    chance = random.Random(seed)
    return [" ".join(chance.choices(_WORDS.split(), k=12)).capitalize() + "." for _ in range(sentences)]


def pdf(pages, password=""):
    """Each page is a list of lines. An empty one gets a drawing, as a scan has."""
    canvas = Canvas(data := io.BytesIO(), encrypt=StandardEncryption(password) if password else None)
    for lines in pages:
        canvas.rect(20, 20, 100, 10, fill=1)
        for number, line in enumerate(lines):
            canvas.drawString(30, 800 - 16 * number, line)
        canvas.showPage()
    canvas.save()
    return data.getvalue()


def long_report():
    """Thirty pages, with FACT on the fifteenth."""
    pages = [prose(page) for page in range(30)]
    pages[14].insert(17, FACT)
    return pdf(pages)


def word_file():
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "Confidential"
    document.add_heading("Minutes")
    rows = document.add_table(2, 2).rows
    for row, texts in zip(rows, [("Depot", "Crates"), ("North", "12")], strict=True):
        row.cells[0].text, row.cells[1].text = texts
    document.add_paragraph("Closed at noon.")
    document.save(data := io.BytesIO())
    return data.getvalue()


def slides():
    deck = pptx.Presentation()
    deck.slides.add_slide(deck.slide_layouts[5]).shapes.title.text = "Plan"
    second = deck.slides.add_slide(deck.slide_layouts[6])
    table = second.shapes.add_table(1, 2, 0, 0, 900_000, 300_000).table
    table.cell(0, 0).text, table.cell(0, 1).text = "Launch", "May"
    second.notes_slide.notes_text_frame.text = "Thank Ada."
    deck.save(data := io.BytesIO())
    return data.getvalue()


def archive(members):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as packed:
        for name, content in members.items():
            packed.writestr(name, content)
    return data.getvalue()


def database():
    connection = sqlite3.connect(":memory:")
    connection.executescript(
        'CREATE TABLE "odd ""orders""" (id INTEGER, item TEXT); INSERT INTO "odd ""orders""" VALUES (1, 2), (3, 4);'
        "CREATE VIEW endless AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n"
    )
    return connection.serialize()
