"""Gives matplotlib a font for the letters that a label's own lacks, such as Chinese, if the machine has one."""

from __future__ import annotations

import functools
import unicodedata
from collections.abc import Callable
from typing import Any

from .import_hooks import after_import


def install(note: Callable[[str], None]) -> None:
    after_import("matplotlib.text", lambda module: _patch(module.Text, note))


def _patch(text_class: Any, note: Callable[[str], None]) -> None:
    import logging

    # Models name fonts that the machine lacks, which would be logged for every label.
    logging.getLogger("matplotlib.font_manager").setLevel(logging.ERROR)

    def with_fonts(method: Any) -> Any:
        @functools.wraps(method)
        def call(label: Any, *arguments: Any, **options: Any) -> Any:
            if not label.get_text().isascii() and (lacking := _add_font(label)):
                note(_advice(lacking))
            return method(label, *arguments, **options)

        return call

    text_class.draw = with_fonts(text_class.draw)
    text_class.get_window_extent = with_fonts(text_class.get_window_extent)


def _add_font(label: Any) -> frozenset[str]:
    """Gives the letters that no font has."""
    from matplotlib import font_manager

    path = font_manager.findfont(label.get_fontproperties())
    lacking = frozenset(char for char in label.get_text() if char.isprintable() and not _has(path, char))
    families = [font_manager.get_font(path).family_name, *label.get_fontfamily()]
    while lacking and (font := _best_font(lacking)):
        families.append(font.name)
        label.set_fontfamily(list(dict.fromkeys(families)))
        lacking = frozenset(char for char in lacking if not _has(font.fname, char))
    return lacking


@functools.lru_cache(maxsize=1024)
def _best_font(letters: frozenset[str]) -> Any:
    from matplotlib import font_manager

    # "Last Resort" has a box for every letter.
    fonts = [font for font in font_manager.fontManager.ttflist if not font.name.startswith("Last Resort")]
    fonts.sort(key=lambda font: ("Mono" in font.name or "Serif" in font.name, font.fname, font.name))
    best = max(fonts, key=lambda font: sum(_has(font.fname, char) for char in letters))
    return best if any(_has(best.fname, char) for char in letters) else None


@functools.cache
def _has(path: str, char: str) -> bool:
    from matplotlib import font_manager

    try:
        return bool(font_manager.get_font(path).get_char_index(ord(char)))
    except (OSError, RuntimeError):  # The font is out of the sandbox's reach, or damaged.
        return False


def _advice(lacking: frozenset[str]) -> str:
    is_cjk = any(char.isalpha() and unicodedata.east_asian_width(char) == "W" for char in lacking)
    return (
        "No font on this machine has some of the chart's characters, so they show as boxes. Install one "
        f"(on Debian or Ubuntu, {'fonts-noto-cjk' if is_cjk else 'fonts-noto-core'}) and start mayirun again."
    )
