"""Sending a growing text to the page at a cost linear in its length.

Finished blocks are appended once and only the tail is rendered again, and not even that for plain words. A long
tail (one huge fence or list) is extended with plain text, and rendered again only when it has grown by a quarter.
`static/growing.js` applies these frames, and knows the swaps "text" and "words".
"""

import re

from markupsafe import escape

from mayirun.web.render import markdown

# A frame's start. The page may hold back only the first kind.
GROWING, GROWN = ("<!--growing-->", "<!--grown-->")
SHORT_TAIL = 512  # characters
GROWTH = 1.25
_CLOSING_TAGS = re.compile(r"(?:</(?:p|li|ul|ol|blockquote|code|pre|div|h[1-6])>\n?){0,40}$")
_ENDS_IN_WORD = re.compile(r"[^\W\d_][.,]?(?:</(?:p|li|ul|ol|blockquote|h[1-6])>\n)+$")
_WORDS = re.compile(r"(?:[^\W_]|[ .,'?!，。])*")


def partial(target: str, swap: str, html: str) -> str:
    return f'<hx-partial hx-target="#{target}" hx-swap="{swap}">{html}</hx-partial>'


class GrowingText:
    def __init__(self, target: str) -> None:
        self._target, self._sent = target, ""

    def update(self, text: str) -> str:
        sent, self._sent = self._sent, text
        if not text.startswith(sent):
            return partial(self._target, "innerHTML", escape(text))
        return partial(self._target, "text", escape(text[len(sent) :])) if text != sent else ""


class GrowingMarkdown:
    """Fills the elements NAME-done and NAME-tail."""

    def __init__(self, name: str, chat_url: str) -> None:
        self._name, self._chat_url = name, chat_url
        self._sent = ""
        self._frozen = 0  # Characters that are in NAME-done.
        self._rendered = 0  # The tail's length when it was last rendered.
        self._in_sentence = False  # Whether plain words would only lengthen the tail's last text.

    def finish(self, text: str) -> str:
        """The stored text has lost the space at its end, which is no reason to start again."""
        return "" if self._sent.startswith(text) else self.update(text)

    def update(self, text: str) -> str:
        sent, self._sent = self._sent, text
        if text == sent:
            return ""
        swap = "beforeend"
        if not text.startswith(sent):
            self._frozen = self._rendered = 0
            self._in_sentence, swap = False, "innerHTML"
        added = text[len(sent) :]
        if self._rendered > SHORT_TAIL and len(text) - self._frozen < self._rendered * GROWTH:
            return partial(f"{self._name}-raw", "text", escape(added))
        if self._in_sentence and _WORDS.fullmatch(added):
            return partial(f"{self._name}-tail", "words", escape(added))

        tail = text[self._frozen :]
        finished, done, html = markdown.render_split(tail, self._chat_url)
        self._frozen += finished
        self._rendered = len(tail) - finished
        self._in_sentence = self._rendered <= SHORT_TAIL and _ends_in_sentence(tail, html)
        if self._rendered > SHORT_TAIL:
            ending = _CLOSING_TAGS.search(html, max(0, len(html) - 500))
            at = ending.start() if ending else len(html)
            # Rendering trims the space that the next word needs; code keeps its own.
            space = "" if html.startswith(("</code></pre>"), at) else tail[len(tail.rstrip()) :]
            html = f'{html[:at]}<span class="raw" id="{self._name}-raw">{space}</span>{html[at:]}'
        frozen = partial(f"{self._name}-done", swap, done) if done or swap == "innerHTML" else ""
        return frozen + partial(f"{self._name}-tail", "innerHTML", html)


def _ends_in_sentence(text: str, html: str) -> bool:
    found = _ENDS_IN_WORD.search(html, max(0, len(html) - 100))
    return bool(found and text.endswith(found[0].partition("<")[0]))
