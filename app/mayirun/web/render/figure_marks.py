"""Linking a reply's figures to the runs that printed them, and pointing out those that no run did."""

import re
from collections.abc import Iterable
from html import escape

from mayirun.chat.figure_sources import Sources


class FigureMarker:
    """For one reply. It is shown all the text before any formula."""

    def __init__(self, slips: Iterable[tuple[str, str]], sources: Sources | None) -> None:
        self._printed = {written: printed for written, printed in slips if written}
        self._unmarked = set(self._printed)
        self._runs = sources.runs if sources else {}
        unsourced = sources.unsourced if sources and sources.warnings else []
        self.figures = {*self._printed, *self._runs, *unsourced}
        figures = "|".join(map(re.escape, sorted(self.figures, key=len, reverse=True)))
        # A unit may follow a figure, but no more of a number or date may stand on either side.
        self._figure = re.compile(rf"(?<![0-9A-Za-z_.])(?<!\d[,:/-])({figures})(?![.,:/-]?\d)")

    def text(self, text: str, in_link: bool) -> str:
        pieces = self._figure.split(text)
        return "".join(
            self._mark(piece, in_link) if n % 2 else escape(piece) for n, piece in enumerate(pieces)
        )

    def after_formula(self, tex: str) -> str:
        """MathML has no room for the mark, so a miscopy that the text never shows is pointed out after it."""
        if not self._unmarked:
            return ""
        plain = re.sub(r"\\[A-Za-z]+", " ", tex.replace("{,}", ",").replace(r"\%", "%"))
        found = dict.fromkeys(
            self._figure.findall(plain) + self._figure.findall(re.sub(r"\\[,!]", "", plain))
        )
        return "".join(f" {self._mark(figure)}" for figure in found if figure in self._unmarked)

    def _mark(self, written: str, in_link: bool = False) -> str:
        text = escape(written)
        if written in self._printed:
            self._unmarked.discard(written)
            printed = f'<span class="printed">the run printed {escape(self._printed[written])}</span>'
            return f'<mark class="slip">{text}</mark> {printed}'
        if written not in self._runs:
            return f'<mark class="slip" title="No run printed this">{text}</mark>'
        link = f'<a class="figure" href="#outputs-{self._runs[written]}" title="Show the output with this">'
        return text if in_link else f"{link}{text}</a>"
