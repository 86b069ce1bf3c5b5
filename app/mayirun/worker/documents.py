"""The text of PDF, Word, PowerPoint, HTML and plain files, page by page where the format has pages."""

from __future__ import annotations

import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .unreadable import Unreadable

MAX_PAGES = 2000
MAX_CHARACTERS = 5_000_000
MAX_TEXT_BYTES = 50_000_000  # of a text or HTML file, and of the XML in an Office file
MAX_UNPACKED_BYTES = 500_000_000
PAGE_BREAK = "\f"
DOCUMENT_SUFFIXES = (".pdf", ".docx", ".pptx", ".md", ".markdown", ".html", ".htm")

_SPLIT = "Split it, or have code read the file."
_LOCKED = "It is locked with a password. Attach a copy without one."
_UNPRINTABLE = re.compile("\x1b\\[[0-9;]*m|[\0-\x08\x0e-\x1f\ud800-\udfff\ufeff\ufffe\uffff]")
_OFFICE_MARKS = {"tab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
# Formatting, and text that the file holds a second time.
_OFFICE_SKIPPED = {"pPr", "rPr", "Fallback", "moveFrom"}
_WORD_EXTRAS = ("footnotes", "endnotes", "header", "footer", "comments")
_HTML_SKIPPED = {"script", "style", "template", "svg"}
_HTML_BLOCKS = re.compile(
    "address|article|aside|blockquote|br|caption|d[dlt]|details|div|figcaption|footer|h[1-6r]|header|li|main|nav"
    "|[ou]l|option|p|section|summary|table|title"
)

Progress = Callable[[float], None]


@dataclass
class Document:
    pages: list[str]
    unit: str  # "page" or "slide"; empty for a text that has neither.
    notes: list[str]


def read_document(path: Path, options: dict[str, Any], progress: Progress) -> Document:
    suffix = path.suffix.lower()
    try:
        if suffix == ".pdf":
            return _paged(_pdf_pages(path, progress), "page")
        if suffix == ".pptx":
            return _paged(_slides(path, progress), "slide")
        if suffix == ".docx":
            return _unpaged(_word_text(path), [])
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise Unreadable(f"It is over the limit of {MAX_TEXT_BYTES // 10**6} MB for a text. {_SPLIT}")
        text, doubts = _decoded(path.read_bytes(), options)
        return _unpaged(_web_text(text) if suffix in (".html", ".htm") else text, doubts)
    except (Unreadable, ImportError, MemoryError):
        raise
    except Exception as error:  # The libraries share no base class.
        cause = str(error).replace(str(path), path.name)[:100]
        raise Unreadable(f"It is damaged, or not really {suffix} ({cause}). Save it again.") from error


def _checked(texts: Iterable[str]) -> list[str]:
    pages, size = [], 0
    for text in texts:
        if (size := size + len(text)) > MAX_CHARACTERS:
            raise Unreadable(f"Its text is over the limit of {MAX_CHARACTERS:,} characters. {_SPLIT}")
        pages.append(_UNPRINTABLE.sub("", re.sub(r"\r\n|[\r\v\f]", "\n", text)).strip("\n"))
    return pages


def _unpaged(text: str, notes: list[str]) -> Document:
    if not text.strip():
        raise Unreadable("It holds no text. Check that it was saved with its content.")
    return Document(_checked([text]), "", notes)


def _paged(texts: Iterable[str], unit: str) -> Document:
    pages = _checked(texts)
    blank = [str(number) for number, text in enumerate(pages, 1) if not text.strip()]
    if len(blank) == len(pages):
        raise Unreadable("It holds no text, so it is probably a scan. Run it through OCR and attach that.")
    named = ", ".join(blank[:10]) + (f" and {len(blank) - 10:,} more" if len(blank) > 10 else "")
    note = f"No text was found on {unit}{'s' * (len(blank) > 1)} {named}. Scans and pictures are not read."
    return Document(pages, unit, [note] if blank else [])


def _counted(count: int, unit: str, progress: Progress) -> Iterator[int]:
    if count > MAX_PAGES:
        raise Unreadable(f"It has {count:,} {unit}s, over the limit of {MAX_PAGES:,}. {_SPLIT}")
    for at in range(count):
        progress(at / count)
        yield at


def _pdf_pages(path: Path, progress: Progress) -> Iterator[str]:
    import pypdfium2

    try:
        pdf = pypdfium2.PdfDocument(path)
    except pypdfium2.PdfiumError as error:
        if re.search("password|security", str(error)):
            raise Unreadable(_LOCKED) from None
        raise
    try:
        for at in _counted(len(pdf), "page", progress):
            page = pdf[at]
            yield page.get_textpage().get_text_bounded()
            page.close()
    finally:
        pdf.close()


def _check_office_file(path: Path) -> None:
    with path.open("rb") as file:
        # Office keeps an encrypted document in its older container.
        if file.read(4) == b"\xd0\xcf\x11\xe0":
            raise Unreadable(
                f"It is locked with a password, or in Office's old format. Attach an unlocked {path.suffix}."
            )
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
    xml = sum(member.file_size for member in members if member.filename.endswith((".xml", ".rels")))
    if xml > MAX_TEXT_BYTES or sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
        raise Unreadable(
            f"It unpacks to over {MAX_UNPACKED_BYTES // 10**6} MB, or to over {MAX_TEXT_BYTES // 10**6} MB "
            "without its pictures. Split it."
        )


def _word_text(path: Path) -> str:
    _check_office_file(path)
    import docx
    from docx.oxml.parser import parse_xml

    document = docx.Document(str(path))
    texts = [_office_text(document.element)]
    for kind in _WORD_EXTRAS:
        parts = [
            link.target_part for link in document.part.rels.values() if link.reltype.endswith(f"/{kind}")
        ]
        extras = dict.fromkeys(_office_text(parse_xml(part.blob)).strip() for part in parts)
        texts += [f"{kind.capitalize()}: {extra}" for extra in extras if extra]
    return "\n".join(texts)


def _slides(path: Path, progress: Progress) -> Iterator[str]:
    _check_office_file(path)
    import pptx

    slides = list(pptx.Presentation(str(path)).slides)
    for slide in (slides[at] for at in _counted(len(slides), "slide", progress)):
        frame = slide.notes_slide.notes_text_frame if slide.has_notes_slide else None
        notes = frame.text.strip() if frame is not None else ""
        yield _office_text(slide.element) + (notes and f"Speaker notes: {notes}")


def _office_text(element: Any) -> str:
    """The libraries' own `.text` leaves out tables, text boxes, content controls and tracked insertions."""
    name = str(element.tag).rpartition("}")[2]
    if name == "t":
        return element.text or ""
    if name in _OFFICE_SKIPPED or name in _OFFICE_MARKS:
        return _OFFICE_MARKS.get(name, "")
    text = "".join(map(_office_text, element))
    return _in_layout({"tc": "cell", "tr": "row", "p": "block"}.get(name, ""), text)


def _in_layout(role: str, text: str) -> str:
    """A table's row stays on one line, so that a passage holds its cells together."""
    if role == "cell":
        return " ".join(text.split()) + " | "
    if role == "row":
        return text.strip().removesuffix("|").strip() + "\n"
    return f"{text}\n" if role else text


def _decoded(data: bytes, options: dict[str, Any]) -> tuple[str, list[str]]:
    """With the doubts about its encoding. A web page's own declaration is too often left as it was."""
    from .tables.encoding import as_utf8
    from .tables.report import Options, Report

    report = Report()
    return as_utf8(data, Options.checked(options, len(data)), report).decode(), report.doubts.sentences()


def _web_text(source: str) -> str:
    import bs4
    import lxml  # noqa: F401  Python's own parser nests the rows and paragraphs whose end tags are left out.

    def text_of(node: Any) -> str:
        if not isinstance(node, bs4.Tag):  # Comments and the doctype are of subclasses.
            return re.sub(r"\s+", " ", node) if type(node) is bs4.element.NavigableString else ""
        if node.name in _HTML_SKIPPED:
            return ""
        text = node.get_text() if node.name == "pre" else "".join(map(text_of, node.children))
        if node.name == "pre" or _HTML_BLOCKS.fullmatch(node.name):
            return f"\n{text}\n"
        return _in_layout({"td": "cell", "th": "cell", "tr": "row"}.get(node.name, ""), text)

    return re.sub(r" ?\n(?: ?\n)*(?: (?! ))?", "\n", text_of(bs4.BeautifulSoup(source, "lxml"))).strip()
