"""Code as HTML, character for character."""

import functools
from collections.abc import Iterable
from html import escape
from itertools import groupby
from operator import itemgetter
from typing import Any

from markupsafe import Markup
from pygments import token as kinds
from pygments.lexer import Lexer
from pygments.lexers import get_all_lexers, get_lexer_by_name

from mayirun.invisible_text import hidden_characters

MAX_COLOURED = 20_000  # characters; lexers are slow, and some are quadratic on odd input
MAX_COLOURED_LINE = 1_000
_CLASSES = (
    (kinds.Comment, "c"),
    (kinds.String, "s"),
    (kinds.Number, "n"),
    (kinds.Keyword, "k"),
    (kinds.Operator.Word, "k"),
    (kinds.Name.Function, "f"),
    (kinds.Name.Class, "f"),
    (kinds.Name.Builtin, "f"),
    (kinds.Name.Decorator, "f"),
    (kinds.Name.Tag, "k"),
    (kinds.Generic.Inserted, "added"),
    (kinds.Generic.Deleted, "removed"),
    (kinds.Generic.Subheading, "c"),
)


def highlight(code: str, language: str) -> Markup:
    """Neighbours of one colour share an element."""
    runs = groupby(_pieces(code, language), itemgetter(0))
    return Markup(
        "".join(_span(name, escape("".join(text for _, text in run), quote=False)) for name, run in runs)
    )


def for_approval(code: str, language: str) -> Markup:
    """Numbered lines, so that a wrapped line cannot pass for two, with every hidden character made visible."""
    lines: list[list[str]] = [[]]
    for name, text in _pieces(code, language):
        for number, part in enumerate(text.split("\n")):
            if number:
                lines.append([])
            lines[-1].append(_span(name, visible(part)))
    return Markup("".join(f'<span class="line">{"".join(line)}\n</span>' for line in lines))


def visible(text: str) -> Markup:
    html, start = [], 0
    for at in hidden_characters(text):
        html += [escape(text[start:at]), f'<mark title="A hidden character">U+{ord(text[at]):04X}</mark>']
        start = at + 1
    return Markup("".join(html) + escape(text[start:]))


def _span(name: str, html: str) -> str:
    return f'<span class="{name}">{html}</span>' if name and html else str(html)


def _pieces(code: str, language: str) -> Iterable[tuple[str, str]]:
    if (
        language in _aliases()
        and len(code) <= MAX_COLOURED
        and max(map(len, code.split("\n"))) <= MAX_COLOURED_LINE
    ):
        # `get_tokens` would drop a byte order mark and turn a carriage return into a new line.
        ending = "" if code.endswith("\n") else "\n"
        pieces = [
            (_class(kind), text) for _, kind, text in _lexer(language).get_tokens_unprocessed(code + ending)
        ]
        if pieces and ending:
            pieces[-1] = pieces[-1][0], pieces[-1][1].removesuffix("\n")
        if "".join(text for _, text in pieces) == code:
            return pieces
    return [("", code)]


@functools.cache
def _aliases() -> frozenset[str]:
    return frozenset(alias for _, aliases, _, _ in get_all_lexers(plugins=False) for alias in aliases)


@functools.cache
def _lexer(language: str) -> Lexer:
    return get_lexer_by_name(language)


@functools.cache
def _class(kind: Any) -> str:
    return next((name for family, name in _CLASSES if kind[: len(family)] == family), "")
