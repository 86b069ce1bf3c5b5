"""Finding formulas in Markdown, and telling them from prices.

A search for a closing mark ends at the next opening mark, so text full of either is read in linear time.
"""

import re

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline

from mayirun.web.render.mathml import MAX_TEX

_SIZE = f"{{1,{MAX_TEX}}}+"
_INLINE = re.compile(
    rf"(?<!\$)\$\$((?:[^\\$`]|\\.){_SIZE})\$\$(?!\$)"
    # Not as in US$5, $5-$10 or $HOME/$USER, though $n$th is a formula.
    rf"|(?<![0-9A-Za-z$])\$((?:[^\\$`\n]|\\.){_SIZE})\$(?!\$)(?=(?:th|s)?(?![0-9A-Za-z]))"
    rf"|\\\(((?:[^\\`]|\\[^()]){_SIZE})\\\)"
    rf"|\\\[((?:[^\\`]|\\[^][]){_SIZE})\\\]",
    re.DOTALL,
)
_CLOSERS = {"$$": "$$", r"\[": r"\]"}
_MARKS = re.compile(r"\$\$|\\.|```|~~~")
_TEX = re.compile(r"\\[A-Za-z]|[_^]")
_OPERATOR = re.compile(r"[-+*/=<>\\_^(]")
_PROSE = re.compile(r"[\s/(*][^\W\d_]{2,}|\*\*|[-+*/(,=~–—]$")
_MAX_PENDING = 1_000


def install(parser: MarkdownIt) -> None:
    """Adds `formula` tokens: TeX in `content`, the text as written in `markup`, and `info` if displayed."""
    parser.inline.ruler.before("escape", "formula", _inline)
    parser.block.ruler.before("fence", "formula", _block, {"alt": ["paragraph", "blockquote", "list"]})


def _is_formula(opener: str, tex: str) -> bool:
    is_tex, is_letter = bool(_TEX.search(tex)), len(tex.strip()) == 1 and tex.strip().isalpha()
    if opener == "$":
        if tex != tex.strip():
            return tex[0] == tex[-1] == " " and (is_tex or is_letter)
        return not re.match(r"[-+.]?\d", tex) or is_tex or not _PROSE.search(tex)
    if opener == "$$":  # Not as in "rated $$ or $$".
        return is_letter or bool(_OPERATOR.search(tex) or re.search(r"\d", tex))
    # Markdown's own way to write a plain bracket, as in \[1\], looks the same.
    return opener == r"\(" or is_letter or bool(_OPERATOR.search(tex))


def _inline(state: StateInline, silent: bool) -> bool:
    if state.src[state.pos] not in "$\\":
        return False
    if len(state.pending) > _MAX_PENDING and not silent:
        state.pushPending()  # The parser copies all pending text for each character that it adds.
    found = _INLINE.match(state.src, state.pos, state.posMax)
    if not (found and found.lastindex):
        return False
    opener, tex = state.src[state.pos : found.start(found.lastindex)], found[found.lastindex]
    if not _is_formula(opener, tex):
        return False
    if not silent:
        token = state.push("formula", "math", 0)
        token.content, token.markup, token.info = tex, found[0], "block" if opener in _CLOSERS else ""
    state.pos = found.end()
    return True


def _block(state: StateBlock, first: int, end: int, silent: bool) -> bool:
    """A formula on lines of its own, which could otherwise pass for a list or a heading."""
    start = state.bMarks[first] + state.tShift[first]
    opener = state.src[start : start + 2]
    if opener not in _CLOSERS or state.is_code_block(first):
        return False
    lines: list[str] = []
    size, closed = 0, False
    for number in range(first, end):
        line = state.src[state.bMarks[number] + state.tShift[number] : state.eMarks[number]].rstrip()
        size += len(line) + 1
        if not line or size > MAX_TEX or state.sCount[number] < state.blkIndent:
            return False
        lines.append(line)
        marks = _MARKS.finditer(line, 2 if number == first else 0)
        if mark := next((m for m in marks if m[0] in (opener, _CLOSERS[opener], "```", "~~~")), None):
            if mark[0] != _CLOSERS[opener] or mark.end() < len(line):
                return False
            closed = True
            break
    written = "\n".join(lines)
    # While a reply grows, an open formula is one block, so that no part of it is taken for finished.
    if not (len(lines) > 1 and written[2:-2].strip() if closed else state.env.get("growing")):
        return False
    if not silent:
        state.line = first + len(lines)
        token = state.push("formula", "math", 0)
        token.content, token.markup, token.info = written[2:-2] if closed else "", written, "block"
        token.map = [first, state.line]
    return True
