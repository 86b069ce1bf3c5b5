"""Pointing out, in a reply, the figures that differ from what its run printed."""

import re
from collections.abc import Iterable
from html import escape


class MiscopyMarker:
    """For one reply. It is shown all the text before any formula."""

    def __init__(self, slips: Iterable[tuple[str, str]]) -> None:
        self._printed = {written: printed for written, printed in slips if written}
        self._unmarked = set(self._printed)
        figures = "|".join(map(re.escape, sorted(self._printed, key=len, reverse=True)))
        # A unit may follow a figure, but no more of a number may stand on either side.
        self._figure = re.compile(rf"(?<![0-9A-Za-z_.])(?<!\d,)({figures})(?![.,]?\d)")

    def text(self, text: str) -> str:
        pieces = self._figure.split(text) if self._printed else [text]
        return "".join(self._mark(piece) if n % 2 else escape(piece) for n, piece in enumerate(pieces))

    def after_formula(self, tex: str) -> str:
        """MathML has no room for the mark, so a figure that the text never shows is pointed out after it."""
        if not self._unmarked:
            return ""
        plain = re.sub(r"\\[A-Za-z]+", " ", tex.replace("{,}", ",").replace(r"\%", "%"))
        found = dict.fromkeys(
            self._figure.findall(plain) + self._figure.findall(re.sub(r"\\[,!]", "", plain))
        )
        return "".join(f" {self._mark(figure)}" for figure in found if figure in self._unmarked)

    def _mark(self, written: str) -> str:
        self._unmarked.discard(written)
        printed = f'<span class="printed">the run printed {escape(self._printed[written])}</span>'
        return f'<mark class="slip">{escape(written)}</mark> {printed}'
