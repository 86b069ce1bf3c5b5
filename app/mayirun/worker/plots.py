"""Shows each matplotlib figure once: at `show()`, or else when the run ends.

`show` is replaced rather than a backend added, since models like to select the Agg backend themselves.
"""

from __future__ import annotations

import functools
import io
import os
import sys
from typing import IO, Any

from .display import MAX_SIDE, SVG, DisplayPublisher, chart_caption, is_a
from .import_hooks import after_import

DPI = 100
MAX_MARKS = 5000


class Plots:
    def __init__(self, publisher: DisplayPublisher, folder: str) -> None:
        self._publisher, self._folder = publisher, folder
        self._shown: list[tuple[Any, int]] = []  # Figures of this run, each with a hash of its picture.
        self._saved: list[tuple[Any, str]] = []
        after_import("matplotlib.figure", self._patch_figure)
        after_import("matplotlib.pyplot", self._patch_pyplot)

    def show(self, figure: Any) -> None:
        if not (
            figure.axes or figure.images or figure.texts or figure.artists or figure.lines or figure.patches
        ):
            return
        picture = render(figure)
        if (figure, hash(picture)) not in self._shown and self._publisher.send(
            _caption(figure), image=picture, file=(SVG, functools.partial(_write_svg, figure))
        ):
            self._shown.append((figure, hash(picture)))

    def show_open(self, *_: object, **__: object) -> None:
        pyplot = sys.modules.get("matplotlib.pyplot")
        if pyplot is None:
            return
        for number in pyplot.get_fignums():
            figure = pyplot.figure(number)  # It is the current one only until it is closed.
            try:
                self.show(figure)
            finally:
                pyplot.close(figure)

    def any_open(self) -> bool:
        return "matplotlib.pyplot" in sys.modules and bool(sys.modules["matplotlib.pyplot"].get_fignums())

    def stands_for_chart(self, value: Any) -> bool:
        """Whether this is what a plotting call returned, which says nothing that the chart does not."""
        return self.any_open() and _from_plotting(value, depth=2)

    def end_run(self) -> list[str]:
        """Close what is still open, and name the files that hold figures which were shown."""
        if self.any_open():
            sys.modules["matplotlib.pyplot"].close("all")
        names = [name for figure, name in self._saved if any(figure is shown for shown, _ in self._shown)]
        self._shown, self._saved = [], []
        return list(dict.fromkeys(names))

    def _patch_figure(self, module: Any) -> None:
        savefig, clear = module.Figure.savefig, module.Figure.clear

        @functools.wraps(savefig)
        def tracked_savefig(figure: Any, fname: Any, *arguments: Any, **options: Any) -> Any:
            result = savefig(figure, fname, *arguments, **options)
            if isinstance(fname, (str, os.PathLike)):
                name = os.path.relpath(os.path.realpath(fname), self._folder)
                if not os.path.splitext(name)[1] and not options.get("format"):  # noqa: PTH122
                    name += "." + figure.canvas.get_default_filetype()
                self._saved = [*(entry for entry in self._saved if entry[1] != name), (figure, name)]
            return result

        @functools.wraps(clear)
        def tracked_clear(figure: Any, *arguments: Any, **options: Any) -> Any:
            # The figure is about to become another chart than the one in its files.
            if not any(figure is shown for shown, _ in self._shown):
                self._saved = [entry for entry in self._saved if entry[0] is not figure]
            return clear(figure, *arguments, **options)

        module.Figure.savefig, module.Figure.clear = tracked_savefig, tracked_clear
        module.Figure.show = lambda figure, warn=True: self.show(figure)

    def _patch_pyplot(self, pyplot: Any) -> None:
        savefig = pyplot.savefig

        @functools.wraps(savefig)
        def save_latest(*arguments: Any, **options: Any) -> Any:
            # After `show()` there is no current figure, and the file would be blank.
            if self._shown and not self.any_open():
                return self._shown[-1][0].savefig(*arguments, **options)
            return savefig(*arguments, **options)

        pyplot.savefig = save_latest
        pyplot.show = functools.wraps(pyplot.show)(functools.partial(self.show_open))


def render(figure: Any) -> bytes:
    picture = io.BytesIO()
    figure.savefig(
        picture, format="png", dpi=_dpi(figure), bbox_inches="tight", pil_kwargs={"compress_level": 3}
    )
    return picture.getvalue()


def _write_svg(figure: Any, file: IO[bytes]) -> None:
    """For downloading. Crowded parts go in as pixels, since each mark would take time and a hundred bytes."""
    parts = [part for axes in figure.axes for part in (*axes.collections, *axes.lines)]
    crowded = [part for part in parts if not part.get_rasterized() and _marks(part) > MAX_MARKS]
    for part in crowded:
        part.set_rasterized(True)
    try:
        figure.savefig(file, format="svg", dpi=_dpi(figure), bbox_inches="tight")
    finally:
        for part in crowded:
            part.set_rasterized(False)


def _marks(part: Any) -> int:
    if is_a(part, "matplotlib.lines", "Line2D"):
        return len(part.get_xydata())
    values = part.get_array()  # A mesh makes its paths only when asked, and slowly.
    return max(len(part.get_offsets()), len(part.get_paths()) if values is None else int(values.size))


def _dpi(figure: Any) -> float:
    return float(min(DPI, MAX_SIDE / max(figure.get_size_inches())))


def _caption(figure: Any) -> str:
    titles = [text.get_text() for text in figure.texts] + [axes.get_title() for axes in figure.axes]
    return chart_caption(next(filter(None, titles), ""))


def _from_plotting(value: Any, depth: int) -> bool:
    if str(type(value).__module__).partition(".")[0] in ("matplotlib", "mpl_toolkits", "seaborn"):
        return True
    if is_a(value, "numpy", "ndarray") and value.dtype == object:
        value = list(value.flat[:3])
    if isinstance(value, dict):
        value = list(value.values())
    return (
        depth > 0
        and isinstance(value, (list, tuple))
        and any(_from_plotting(v, depth - 1) for v in value[:3])
    )
