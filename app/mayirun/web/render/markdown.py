"""A model's Markdown as HTML. Raw HTML stays text, and no image is ever loaded.

The work and the HTML are in proportion to the text. A text for which they would not be is shown as it is.
"""

import functools
import re
from collections.abc import MutableMapping, Sequence
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token
from markdown_it.utils import OptionsDict
from markupsafe import Markup, escape

from mayirun.chat.figure_sources import Sources
from mayirun.chat.reply_calls import EXAMPLE_FENCES, LANGUAGES, RUN_FENCES
from mayirun.messages import Language
from mayirun.web.render import maths
from mayirun.web.render.figure_marks import FigureMarker
from mayirun.web.render.highlight import highlight
from mayirun.web.render.mathml import mathml

MAX_FORMATTED = 100_000  # characters
MAX_NESTING = 50  # A list takes two levels.
SPARE_CELLS = 500

Env = MutableMapping[str, Any]
_LINE_END = re.compile(r"\r\n?|\n")
_OUTSIDE = re.compile(r"https?:|mailto:", re.IGNORECASE)
_COPY = '<button class="small" data-copy>Copy</button>'


def render(
    text: str,
    chat_url: str,
    message: int,
    slips: Sequence[tuple[str, str]] = (),
    runnable: bool = True,
    sources: Sources | None = None,
) -> Markup:
    """`slips` pairs each figure that the reply got wrong with what the run printed."""
    parser, env = _parser(), {"chat": chat_url}
    if runnable:
        env["run"] = f"{chat_url}/messages/{message}/blocks"
    if (tokens := _parse(text, env)) is None:
        return _plain(text) + Markup('<p class="note">This text is too long or too intricate to format.</p>')
    if (marker := FigureMarker(slips, sources)).figures:
        _mark(tokens, marker)
    return Markup(parser.renderer.render(tokens, parser.options, env))


def render_split(text: str, chat_url: str) -> tuple[int, str, str]:
    """For text that is still growing: how many characters are finished blocks, their HTML, and the rest's."""
    parser, env = _parser(), {"chat": chat_url, "growing": True}
    if (tokens := _parse(text, env)) is None:
        return 0, "", _plain(text)
    line_starts = [0, *(end.end() for end in _LINE_END.finditer(text))]
    split = offset = 0
    for index, token in enumerate(tokens):
        # Until its first line is whole, a block may still turn out to continue the one before it.
        if index and token.level == 0 and token.map and token.map[0] + 1 < len(line_starts):
            split, offset = index, line_starts[token.map[0]]
    done, rest = (
        parser.renderer.render(part, parser.options, env) for part in (tokens[:split], tokens[split:])
    )
    return offset, done, rest


def runnable_blocks(text: str) -> list[tuple[Language, str]]:
    """In the order of their Run buttons."""
    return [(language, token.content) for token in _parse(text, {}) or () if (language := _language(token))]


def _parse(text: str, env: Env) -> list[Token] | None:
    if len(text) > MAX_FORMATTED or _table_cells(text) > len(text) // 3 + SPARE_CELLS:
        return None
    tokens = _parser().parse(text, env)
    # One long address can be referred to many times.
    linked = sum(
        len(str(value)) for token in tokens for each in token.children or () for value in each.attrs.values()
    )
    # The parser drops all that follows its deepest level.
    is_whole = all(token.level < MAX_NESTING - 1 for token in tokens)
    return tokens if is_whole and linked <= 10 * len(text) else None


def _table_cells(text: str) -> int:
    """At most this many, since each short row is filled up to the width of the line of dashes."""
    cells = width = 0
    for line in _LINE_END.split(text):
        if "-" in line and not line.strip("|-:> \t"):
            width = max(width, line.strip("|> \t").count("|") + 1)
        elif not line.strip(" \t"):
            width = 0
        cells += width
    return cells


def _plain(text: str) -> Markup:
    return Markup('<div class="unformatted">{}</div>').format(text)


def _mark(blocks: Sequence[Token], marker: FigureMarker) -> None:
    tokens = [token for block in blocks for token in block.children or [block]]
    links = 0
    for token in tokens:
        links += token.nesting if token.tag == "a" else 0
        if token.type in ("text", "code_inline"):
            html = marker.text(token.content, in_link=links > 0)
            token.type, token.content = "html_inline", f"<code>{html}</code>" if token.tag else html
    for token in tokens:
        if token.type == "formula":
            token.meta["after"] = marker.after_formula(token.content)


def _label(token: Token) -> str:
    return next(iter(token.info.lower().split()), "")


def _language(token: Token) -> Language | None:
    tool = (EXAMPLE_FENCES | RUN_FENCES).get(_label(token)) if token.type == "fence" else None
    return LANGUAGES[tool] if tool else None


def _fence(_: RendererHTML, tokens: Sequence[Token], index: int, __: OptionsDict, env: Env) -> str:
    token = tokens[index]
    language, button = _language(token), ""
    if language and "run" in env:
        block = env["blocks"] = env.get("blocks", -1) + 1
        button = f'<button class="small" hx-post="{env["run"]}/{block}">Run</button>'
    label = _label(token)[:30]
    head = f'<div class="block-head"><span>{escape(label)}</span>{_COPY}{button}</div>'
    code = highlight(token.content, language or label)
    return f'<div class="block">{head}<pre tabindex="0"><code>{code}</code></pre></div>\n'


def _formula(_: RendererHTML, tokens: Sequence[Token], index: int, __: OptionsDict, ___: Env) -> str:
    token = tokens[index]
    html = mathml(token.content, bool(token.info)) or str(escape(token.markup)).replace("\n", "<br>\n")
    html += token.meta.get("after", "")
    return f"<p>{html}</p>\n" if token.block else html


def _address(address: str, env: Env) -> str:
    """Models link to the files that their code wrote. Nothing else of this app can be linked to."""
    if _OUTSIDE.match(address):
        return address
    parts = address.removeprefix("sandbox:").removeprefix("/mnt/data").split("/")
    return "/".join([f"{env['chat']}/files", *(p for p in parts if p.lower().replace("%2e", ".").strip("."))])


def _link(address: object, env: Env) -> str:
    if env["chat"].startswith("/w/") and not _OUTSIDE.match(str(address)):
        return "<a>"  # A watcher gets no files.
    return f'<a href="{escape(_address(str(address), env))}" target="_blank" rel="noopener noreferrer">'


def _link_open(_: RendererHTML, tokens: Sequence[Token], index: int, __: OptionsDict, env: Env) -> str:
    return _link(tokens[index].attrs["href"], env)


def _image(_: RendererHTML, tokens: Sequence[Token], index: int, __: OptionsDict, env: Env) -> str:
    return f"{_link(tokens[index].attrs['src'], env)}{escape(tokens[index].content or 'image')}</a>"


def _cell_open(_: RendererHTML, tokens: Sequence[Token], index: int, __: OptionsDict, ___: Env) -> str:
    """Alignment as a class, since the page's policy allows no inline style."""
    token = tokens[index]
    side = str(token.attrs.get("style", "")).removeprefix("text-align:")
    return f'<{token.tag} class="{side}">' if side else f"<{token.tag}>"


@functools.cache
def _parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"html": False, "breaks": True, "maxNesting": MAX_NESTING}).enable(
        ["table", "strikethrough"]
    )
    maths.install(parser)
    rules = {
        "formula": _formula,
        "fence": _fence,
        "link_open": _link_open,
        "image": _image,
        "th_open": _cell_open,
        "td_open": _cell_open,
    }
    for name, rule in rules.items():
        parser.add_render_rule(name, rule)
    parser.render("*Compile* the rules now: doing so is not safe from several threads.")
    return parser
