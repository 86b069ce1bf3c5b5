"""Shows values: rich for the person, and as compact text for the model."""

from __future__ import annotations

import base64
import builtins
import datetime
import importlib.util
import io
import json
import numbers
import re
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from html import unescape
from pathlib import Path
from typing import IO, Any

from . import grids
from .channel import Channel, HostError
from .import_hooks import after_import
from .streams import Streams

MAX_TEXT = 500_000  # characters; the app keeps the head and tail, and logs the rest
MAX_HTML = 500_000
MAX_IMAGE = 5 * 1024 * 1024
MAX_SIDE = 2000  # pixels
MAX_CAPTION = 1000
TABLE_ROWS, TABLE_COLUMNS = 60, 40
TEXT_ROWS, TEXT_COLUMNS = 20, 100
# As in the app's messages.py.
SVG, GRID = "image/svg+xml", "application/vnd.mayirun.grid+csv"
PLOTLY, VEGA_LITE = "application/vnd.plotly.v1+json", "application/vnd.vegalite.v6+json"
STYLED, PAGE = "application/vnd.mayirun.styled+html", "application/vnd.mayirun.page+html"

_SCRIPT = re.compile(r"<script\b|<[^<>]{1,500}\son[a-z]+=", re.IGNORECASE)
_STYLES = re.compile(r"<(?:style|svg)\b|data:image/|<[^<>]{1,500}\sstyle=", re.IGNORECASE)

# A media type, and what writes the content. It reaches the app through the scratch folder.
OutputFile = tuple[str, Callable[[IO[bytes]], object]]


def is_a(value: object, module: str, name: str) -> bool:
    """`isinstance` that does not import the library."""
    kind = getattr(sys.modules.get(module), name, None)
    return isinstance(kind, type) and isinstance(value, kind)


class DisplayPublisher:
    def __init__(self, channel: Channel, streams: Streams) -> None:
        self._channel, self._streams = channel, streams
        self._scratch = Path.home().parent
        self.grid_seconds = 0.0  # What this run may still spend on writing grids.

    def is_blank(self) -> bool:
        self._streams.flush()
        return not self._streams.used

    def send(
        self,
        text: str,
        *,
        kind: str = "display",
        html: str = "",
        markdown: str = "",
        image: bytes = b"",
        file: OutputFile | None = None,
    ) -> bool:
        """False if it could not be shown."""
        self._streams.flush()
        self._streams.used = True
        if len(html) > MAX_HTML and file:
            html = ""
        if len(image) > MAX_IMAGE or len(html) + len(markdown) > MAX_HTML:
            self.send("[Too large to show. Save it to a file instead.]")
            return False
        if len(text) > MAX_TEXT:
            half = MAX_TEXT // 2
            text = f"{text[:half]}\n[{len(text) - MAX_TEXT:,} characters omitted]\n{text[-half:]}"
        # The app tells an image's real type from its bytes.
        rich = {"text/html": html, "text/markdown": markdown, "image/*": base64.b64encode(image).decode()}
        data = {"text/plain": text, **{name: value for name, value in rich.items() if value}}
        path = self._scratch / f"display-{(thread := threading.get_ident())}"
        try:
            if file:
                with path.open("wb") as content:
                    file[1](content)
                data[file[0]] = ""
            return bool(self._channel.call("display", kind=kind, data=data, thread=thread))
        except HostError as error:
            print(f"[Not shown: {error}]" if image else text)
            return False
        finally:
            if file:
                path.unlink(missing_ok=True)

    def show(self, value: Any, kind: str = "display") -> None:
        if is_a(value, "pandas", "DataFrame"):
            html = value.to_html(
                max_rows=TABLE_ROWS, max_cols=TABLE_COLUMNS, show_dimensions="truncate", border=0
            )
            has_grid = self.grid_seconds > 0 and grids.fits(value)
            grid = (GRID, partial(self._write_grid, value)) if has_grid else None
            self.send(_table_text(value), kind=kind, html=html if len(html) <= MAX_HTML else "", file=grid)
        elif is_a(value, "plotly.basedatatypes", "BaseFigure"):
            # Plotly's own escapes would keep a secret from being masked.
            figure = json.dumps(json.loads(value.to_json()))
            self.send(chart_caption(value.layout.title.text), file=output_file(PLOTLY, figure))
        elif is_a(value, "altair", "TopLevelMixin"):
            with sys.modules["altair"].data_transformers.disable_max_rows():
                chart = value.to_dict()
            title = chart.get("title")
            caption = chart_caption(title.get("text") if isinstance(title, dict) else title)
            self.send(caption, file=output_file(VEGA_LITE, json.dumps(chart)))
        elif is_a(value, "PIL.Image", "Image"):
            self.send(
                f"[An image of {value.width}x{value.height} was shown to the user.]", image=_encode(value)
            )
        elif is_a(value, "IPython.lib.display", "Audio") and value.data:
            sound = (value.mimetype or "audio/wav").replace("/x-", "/")
            self.send("[A sound was shown to the user, to play.]", file=output_file(sound, value.data))
        else:
            self._show_as_offered(value, kind)

    def _write_grid(self, frame: Any, file: IO[bytes]) -> None:
        deadline = time.monotonic() + self.grid_seconds
        grids.write(frame, file, deadline)
        self.grid_seconds = deadline - time.monotonic()

    def _show_as_offered(self, value: Any, kind: str) -> None:
        if image := _rich_repr(value, "png") or _rich_repr(value, "jpeg"):
            data = base64.b64decode(image) if isinstance(image, str) else image
            self.send("[An image was shown to the user.]", image=data)
        elif drawing := _rich_repr(value, "svg"):
            self.send("[An SVG image was shown to the user.]", file=output_file(SVG, _whole_svg(drawing)))
        elif isinstance(html := _rich_repr(value, "html"), str) and html:
            needs = PAGE if _SCRIPT.search(html) else STYLED if _STYLES.search(html) else ""
            file = output_file(needs, html) if needs else None
            self.send(_html_text(value, html), kind=kind, html=html, file=file)
        elif isinstance(source := _rich_repr(value, "markdown"), str):
            self.send(f"[Markdown was shown to the user.] {source}", kind=kind, markdown=source)
        elif isinstance(latex := _rich_repr(value, "latex"), str):
            words = value.data if is_a(value, "IPython.core.display", "DisplayObject") else repr(value)
            self.send(f"[A formula was shown to the user.] {words}", kind=kind, markdown=_formula(latex))
        elif is_a(value, "IPython.core.display", "DisplayObject") and value.data:  # Such as JSON.
            self.send(str(value.data), kind=kind)
        else:
            self.send(_plain(value), kind=kind)


def output_file(media_type: str, content: str | bytes) -> OutputFile:
    data = content.encode(errors="replace") if isinstance(content, str) else content
    return media_type, lambda file: file.write(data)


def chart_caption(title: object) -> str:
    words = " ".join(str(title or "").split())[:100]
    return f"[A chart was shown to the user: {words}]" if words else "[A chart was shown to the user.]"


def install(display: Any) -> None:
    """Make the usual ways of showing something lead to `display`."""
    vars(builtins)["display"] = display
    after_import("IPython.display", lambda module: setattr(module, "display", display))
    after_import(
        "PIL.Image", lambda module: setattr(module.Image, "show", lambda self, title=None: display(self))
    )

    def show_plotly(figure: Any, *_: object, **__: object) -> None:
        is_data = isinstance(figure, dict)
        display(importlib.import_module("plotly.graph_objects").Figure(figure) if is_data else figure)

    after_import("plotly.io", lambda module: setattr(module, "show", show_plotly))


def configure_pandas(pandas: Any) -> None:
    # It takes this for a terminal of 80 columns and would hide most of a table from the model.
    pandas.set_option("display.width", 200, "display.max_columns", TEXT_COLUMNS)
    pandas.set_option(
        "display.float_format", lambda value: _float_text(value, pandas.options.display.precision)
    )
    # With calamine installed, it would warn of a change of default, and still ask for odfpy.
    pandas.set_option("io.excel.xlsx.reader", "openpyxl", "io.excel.xlsm.reader", "openpyxl")
    if importlib.util.find_spec("python_calamine"):
        with suppress(ValueError):  # pandas knows it from 2.2.
            pandas.set_option("io.excel.xls.reader", "calamine", "io.excel.ods.reader", "calamine")


def _float_text(value: Any, decimals: int) -> str:
    """pandas would show 2001234567.89 as 2.001235e+09."""
    is_plain = isinstance(value, numbers.Real) and (0.001 <= abs(float(value)) < 1e16 or not value)
    return str(round(value, decimals)) if is_plain else f"{value:.{decimals}g}"


def _rich_repr(value: Any, form: str) -> Any:
    """What the value offers through the convention of notebooks, if anything."""
    if not callable(method := getattr(type(value), f"_repr_{form}_", None)):
        return None
    try:
        offered = method(value)
    except Exception:
        return None
    offered = offered[0] if isinstance(offered, tuple) and offered else offered
    return offered if isinstance(offered, (str, bytes)) else None


def assignment(name: str, value: Any) -> str:
    """`name = value` for what could be an answer; nothing for other objects, or for a bulk of data."""
    if is_a(value, "pandas", "DataFrame") or is_a(value, "pandas", "Series"):
        return f"{name} =\n{value.to_string()}" if len(value) <= TEXT_ROWS and value.size <= 100 else ""
    if isinstance(value, (str, list, tuple, set, dict)):
        text = repr(value) if len(value) <= MAX_CAPTION else ""
    elif isinstance(value, (numbers.Number, datetime.date, datetime.timedelta)) or is_a(
        value, "numpy", "bool_"
    ):
        text = str(value)
    else:
        return ""
    return f"{name} = {text}" if 0 < len(text) <= MAX_CAPTION else ""


def _plain(value: Any) -> str:
    if is_a(value, "numpy", "number") or is_a(value, "numpy", "bool_"):
        return str(value)  # 2.5 rather than np.float64(2.5)
    return repr(value)


def _table_text(frame: Any) -> str:
    text: str = frame.to_string(max_rows=TEXT_ROWS, max_cols=TEXT_COLUMNS, max_colwidth=60)
    rows, columns = frame.shape
    if rows > TEXT_ROWS or columns > TEXT_COLUMNS:
        text += f"\n[{rows} rows x {columns} columns]"
    return text


def _html_text(value: Any, html: str) -> str:
    if is_a(value, "pandas.io.formats.style", "Styler"):
        return f"[A styled table was shown to the user.]\n{_table_text(value.data)}"
    words = repr(value)
    if not re.fullmatch(
        r"<.* object(?: at \w+)?>|<.* at 0x\w+>", words
    ):  # Which says nothing of the content.
        return re.sub(r"base64,[\w+/=]+", "...", words).strip()
    words = re.sub(r"(?is)<(style|script)\b.*?(?:</\1>|\Z)|<[^>]*>?", " ", html[:MAX_HTML])
    words = "[HTML was shown to the user.] " + " ".join(unescape(words).split())
    return words.strip() if len(words) <= MAX_CAPTION else words[:MAX_CAPTION] + " [...]"


def _whole_svg(drawing: str | bytes) -> str:
    """A notebook puts it in the page, where it needs no namespace. An image does."""
    text = drawing.decode(errors="replace") if isinstance(drawing, bytes) else drawing
    return re.sub(
        r"<svg\b(?![^>]*\sxmlns=)", '<svg xmlns="http://www.w3.org/2000/svg"', text.strip(), count=1
    )


def _formula(latex: str) -> str:
    """As Markdown. Text with formulas in it is that already."""
    inner = latex.strip().strip("$")
    return latex if "$" in inner else "$$\n" + inner.removeprefix("\\displaystyle").strip() + "\n$$"


def _encode(image: Any) -> bytes:
    image = image.copy() if image.mode in ("1", "L", "P", "RGB", "RGBA") else image.convert("RGBA")
    image.thumbnail((MAX_SIDE, MAX_SIDE))
    image.save(encoded := io.BytesIO(), "PNG", compress_level=3)
    if encoded.tell() > MAX_IMAGE:
        image.convert("RGB").save(encoded := io.BytesIO(), "JPEG", quality=85)
    return encoded.getvalue()
