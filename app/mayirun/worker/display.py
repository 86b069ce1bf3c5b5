"""Shows values: rich for the person, and as compact text for the model."""

from __future__ import annotations

import base64
import builtins
import datetime
import importlib.util
import io
import numbers
import re
import sys
from contextlib import suppress
from html import unescape
from typing import Any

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


def is_a(value: object, module: str, name: str) -> bool:
    """`isinstance` that does not import the library."""
    kind = getattr(sys.modules.get(module), name, None)
    return isinstance(kind, type) and isinstance(value, kind)


class DisplayPublisher:
    def __init__(self, channel: Channel, streams: Streams) -> None:
        self._channel, self._streams = channel, streams

    def is_blank(self) -> bool:
        self._streams.flush()
        return not self._streams.used

    def send(self, text: str, *, kind: str = "display", html: str = "", image: bytes = b"") -> bool:
        """False if it could not be shown."""
        self._streams.flush()
        self._streams.used = True
        if len(image) > MAX_IMAGE or len(html) > MAX_HTML:
            self.send("[Too large to show. Save it to a file instead.]")
            return False
        if len(text) > MAX_TEXT:
            half = MAX_TEXT // 2
            text = f"{text[:half]}\n[{len(text) - MAX_TEXT:,} characters omitted]\n{text[-half:]}"
        # The app tells an image's real type from its bytes.
        rich = {"text/html": html, "image/*": base64.b64encode(image).decode()}
        data = {"text/plain": text, **{name: value for name, value in rich.items() if value}}
        try:
            return bool(self._channel.call("display", kind=kind, data=data))
        except HostError as error:
            print(f"[Not shown: {error}]" if image else text)
            return False

    def show(self, value: Any, kind: str = "display") -> None:
        if is_a(value, "pandas", "DataFrame"):
            html = value.to_html(
                max_rows=TABLE_ROWS, max_cols=TABLE_COLUMNS, show_dimensions="truncate", border=0
            )
            self.send(_table_text(value), kind=kind, html=html if len(html) <= MAX_HTML else "")
        elif is_a(value, "PIL.Image", "Image"):
            self.send(
                f"[An image of {value.width}x{value.height} was shown to the user.]", image=_encode(value)
            )
        elif image := _rich_repr(value, "png") or _rich_repr(value, "jpeg"):
            data = base64.b64decode(image) if isinstance(image, str) else image
            self.send("[An image was shown to the user.]", image=data)
        elif isinstance(html := _rich_repr(value, "html"), str) and html:
            self.send(_html_text(value, html), kind=kind, html=html)
        elif isinstance(source := _rich_repr(value, "markdown"), str):
            self.send(source, kind=kind)
        elif is_a(value, "IPython.core.display", "DisplayObject") and value.data:  # Such as Math and JSON.
            self.send(str(value.data), kind=kind)
        else:
            self.send(_plain(value), kind=kind)


def install(display: Any) -> None:
    """Make the usual ways of showing something lead to `display`."""
    vars(builtins)["display"] = display
    after_import("IPython.display", lambda module: setattr(module, "display", display))
    after_import(
        "PIL.Image", lambda module: setattr(module.Image, "show", lambda self, title=None: display(self))
    )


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
    words = repr(value)
    if re.fullmatch(r"<.* object(?: at \w+)?>|<.* at 0x\w+>", words):  # It says nothing of the content.
        words = re.sub(r"(?is)<(style|script)\b.*?(?:</\1>|\Z)|<[^>]*>?", " ", html[:MAX_HTML])
        words = "[HTML was shown to the user.] " + " ".join(unescape(words).split())
    words = re.sub(r"base64,[\w+/=]+", "...", words).strip()
    return words if len(words) <= MAX_CAPTION else words[:MAX_CAPTION] + " [...]"


def _encode(image: Any) -> bytes:
    image = image.copy() if image.mode in ("1", "L", "P", "RGB", "RGBA") else image.convert("RGBA")
    image.thumbnail((MAX_SIDE, MAX_SIDE))
    image.save(encoded := io.BytesIO(), "PNG", compress_level=3)
    if encoded.tell() > MAX_IMAGE:
        image.convert("RGB").save(encoded := io.BytesIO(), "JPEG", quality=85)
    return encoded.getvalue()
