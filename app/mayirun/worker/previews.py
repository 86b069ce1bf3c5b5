"""Shows what is in a file, for the page's side panel. It runs in a worker of its own, on a copy of the file."""

from __future__ import annotations

import base64
import builtins
import zipfile
from collections.abc import Callable, Iterable, Iterator
from html import escape
from pathlib import Path
from typing import Any

MAX_PAGES = 20  # or sheets, or slides
MAX_ROWS = 10_000
MAX_TEXT = 12_000  # characters
PAGE_PIXELS = 1200


def show(name: str) -> None:
    from IPython import display

    path = Path(name)
    for value in _SHOWN_BY.get(path.suffix.lower(), _text)(path, display):
        vars(builtins)["display"](value)


def _first(items: Any, what: str) -> Iterator[Any]:
    yield from (item for _, item in zip(range(MAX_PAGES), items))
    if len(items) > MAX_PAGES:
        print(f"Showing the first {MAX_PAGES} of {len(items):,} {what}.")


def _pdf(path: Path, _: Any) -> Iterator[Any]:
    import pypdfium2

    for page in _first(pypdfium2.PdfDocument(path), "pages"):
        yield page.render(scale=PAGE_PIXELS / max(page.get_size())).to_pil()


def _table(path: Path, display: Any) -> Iterator[Any]:
    from .tables import Unreadable, read_tables

    try:
        tables = read_tables(str(path), "table", {})
    except Unreadable as error:
        print(error)
        return
    for frame, description in _first(tables, "sheets"):
        if sheet := description.get("sheet"):
            yield display.HTML(f"<h3>{escape(sheet)}</h3>")
        if len(frame) > MAX_ROWS:
            print(f"Showing the first {MAX_ROWS:,} of {len(frame):,} rows.")
        yield frame.head(MAX_ROWS)


def _word(path: Path, display: Any) -> Iterator[Any]:
    import docx

    document, html = docx.Document(str(path)), []
    for block in document.iter_inner_content():
        if isinstance(block, docx.table.Table):
            html.append(_html_table(block))
            continue
        style = (block.style and block.style.name) or ""
        tag = "h2" if style.startswith(("Title", "Heading")) else "li" if style.startswith("List") else "p"
        html.append(f"<{tag}>{escape(block.text)}</{tag}>")
        for run in block.runs:
            for item in run.iter_inner_content():
                if getattr(item, "has_picture", False):
                    html.append(_html_image(item.image))  # type: ignore[union-attr]
    yield display.HTML("".join(html))


def _slides(path: Path, display: Any) -> Iterator[Any]:
    import pptx

    html = []
    for number, slide in enumerate(_first(pptx.Presentation(str(path)).slides, "slides"), 1):
        html.append(f"<h2>Slide {number}</h2>")
        for shape in slide.shapes:
            if shape.has_text_frame:
                html += [f"<p>{escape(each.text)}</p>" for each in shape.text_frame.paragraphs]
            elif getattr(shape, "has_table", False):
                html.append(_html_table(shape.table))
            else:
                is_picture = isinstance(shape, pptx.shapes.picture.Picture)
                html.append(_html_image(shape.image) if is_picture else f"<p>[{escape(shape.name)}]</p>")
    yield display.HTML("".join(html))


def _html_table(table: Any) -> str:
    rows = ("".join(f"<td>{escape(cell.text)}</td>" for cell in row.cells) for row in table.rows)
    return f"<table><tr>{'<tr>'.join(rows)}</table>"


def _html_image(image: Any) -> str:
    source = f"data:{image.content_type};base64,{base64.b64encode(image.blob).decode()}"
    return f'<img alt="A picture" src="{escape(source)}">'


def _zip(path: Path, _: Any) -> Iterator[Any]:
    import pandas

    with zipfile.ZipFile(path) as archive:
        members = [(each.filename, each.file_size) for each in archive.infolist()]
    yield pandas.DataFrame(members, columns=["name", "bytes"])


def _text(path: Path, display: Any) -> Iterator[Any]:
    import chardet

    data, suffix = path.read_bytes(), path.suffix.lower()
    if not (encoding := chardet.detect(data)["encoding"]):
        print("This kind of file has no preview. Download it to open it.")
        return
    text = data.decode(encoding, "replace") or "The file is empty."
    if suffix in (".html", ".htm"):
        yield display.HTML(data=f" {text}")  # IPython would take a bare name or address for a file to fetch.
        return
    if suffix == ".md":
        yield display.Markdown(data=f"\n{text[:MAX_TEXT]}")
    else:
        print(text[:MAX_TEXT])
    if len(text) > MAX_TEXT:
        print(f"Showing the first {MAX_TEXT:,} of {len(text):,} characters.")


def _sound(path: Path, display: Any) -> Iterator[Any]:
    yield display.Audio(filename=str(path))


_SHOWN_BY: dict[str, Callable[[Path, Any], Iterable[Any]]] = {
    **dict.fromkeys((".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".ods", ".parquet"), _table),
    **dict.fromkeys((".wav", ".mp3", ".ogg"), _sound),
    ".pdf": _pdf,
    ".docx": _word,
    ".pptx": _slides,
    ".zip": _zip,
}
