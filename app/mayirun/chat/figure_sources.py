"""Where each figure of an answer comes from, and a warning where no run stands behind the answer."""

import functools
import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from mayirun.chat.miscopied_numbers import given_texts, printed_texts
from mayirun.messages import Call, Message, Note

MAX_FIGURES = 100  # different ones, of an answer
MAX_READ = 20_000  # characters at the end of a text
MAX_NAMED = 5
NO_SUCCESS = "No run succeeded, so this answer rests on no result. Do not rely on it."
_FIGURE = re.compile(
    r"(?<![A-Za-z\d_.])((?:[1-9]\d?\d?(?:[ \xa0\u202f]\d{3}){1,20}(?!\d)|\d{1,60})"
    r"(?:[.,]\d{1,60}){0,20}(?:e[-+]?\d\d?)?)"
    r"( ?%| ?(?:[kKMB]|bn|thousand|Mio|Mrd|[mMbB]il+[ió]\w*)\b)?"
)
_SPACE = re.compile(r"[ \xa0\u202f]")
# Code, the numbers of a list, dates, times and powers of ten.
_NOT_FIGURES = re.compile(
    r"```.*?(?:```|\Z)|^[ #*]{0,9}\d\d?[.)] |\d{1,4}(?:[-/:]\d{1,4}){2}|\d\d?\.\d\d?\.\d{4}|\d\d?:\d\d"
    r"|[\d.]{1,30} ?(?:[×x*·]|\\times) ?10\^\{?-?\d+",
    re.DOTALL | re.MULTILINE,
)


@dataclass(frozen=True)
class Sources:
    runs: dict[str, str]  # Figures as written, each with the id of the latest call that printed it.
    unsourced: list[str]  # Neither printed, nor given by the person, a table's description or the code.
    calls: list[Call]  # Those that were made for the request.
    has_tables: bool

    @property
    def has_result(self) -> bool:
        return any(call.state == "finished" for call in self.calls)

    @property
    def lacks_run(self) -> bool:
        """Whether a reader might take the answer for a computed one."""
        return not (self.has_result or self.runs) and bool(self.has_tables or self.unsourced)

    @property
    def warnings(self) -> list[Note]:
        if not self.has_result and any(call.state not in ("shown", "cancelled") for call in self.calls):
            return [Note(NO_SUCCESS, "invented_output")]
        if self.unsourced and (self.has_result or self.has_tables):
            named = "; ".join(self.unsourced[:MAX_NAMED]) + " and more" * (len(self.unsourced) > MAX_NAMED)
            return [
                Note(f"No run printed {named}. The model wrote that itself, so check it.", "invented_output")
            ]
        return []


def find(answer: str, history: Sequence[Message]) -> Sources:
    """`history` is what came before the answer."""
    runs, unsourced = {}, []
    if figures := _written(answer):
        printed = [(call, _values(text[-MAX_READ:])) for call, text in reversed(printed_texts(history))]
        given = _values("\n".join(given_texts(history))[-MAX_READ:])
    for figure, unit in figures:
        spans = list(_spans(figure, unit))
        if call := next((call for call, values in printed if _holds(values, spans)), None):
            runs[figure] = call.id
        elif not _holds(given, spans):
            unsourced.append(figure)
    start = max((at for at, message in enumerate(history) if message.role == "user"), default=0)
    calls = [call for message in history[start:] for call in message.calls]
    return Sources(runs, unsourced, calls, any(message.file and message.file.tables for message in history))


def written_figures(text: str) -> list[str]:
    """Each once, with a sign or word that scales it."""
    return [figure + unit for figure, unit in _written(text)]


def shows(text: str, claim: str) -> bool:
    """Whether it holds these words, or a value of which this figure is a rounding."""
    if found := _FIGURE.fullmatch(claim):
        return _holds(_values(text[-MAX_READ:]), list(_spans(*found.groups(""))))
    return bool(re.search(rf"(?<!\w){re.escape(claim)}(?!\w)", text[-MAX_READ:], re.IGNORECASE))


def _written(text: str) -> list[tuple[str, str]]:
    without_tex = re.sub(r"\{,\}|\\,", ",", text[-MAX_READ:])
    return list(dict.fromkeys(_FIGURE.findall(_NOT_FIGURES.sub("|", without_tex))))[:MAX_FIGURES]


def _readings(figure: str) -> Iterator[str]:
    """With a decimal point, and with a decimal comma. Indian groups have two digits, but for the last."""
    figure = _SPACE.sub("", figure)
    for group, mark in (",.", ".,"):
        grouped = rf"[1-9]\d?\d?(?:[{group}]\d\d\d?)*[{group}]\d{{3}}"
        if re.fullmatch(rf"(?:{grouped}|\d+)(?:[{mark}]\d+)?(?:e.*)?", figure):
            yield figure.replace(group, "").replace(mark, ".")


def _spans(figure: str, unit: str) -> Iterator[tuple[float, float]]:
    """The values that it may be a rounding of, also before "million" or as a percentage."""
    for reading in _readings(figure):
        digits, _, power = reading.partition("e")
        whole, _, decimals = digits.partition(".")
        zeros = len(whole) - len(whole.rstrip("0")) if len(whole) > 4 and not decimals else 0
        value = float(reading)
        half = 0.5 * 10.0 ** (min(zeros, len(whole) - 2) * bool(zeros) - len(decimals) + int(power or 0))
        for scale in (1, 0.01) if "%" in unit else (1, 1e3, 1e6, 1e9) if unit else (1,):
            yield (value - half) * scale * (1 - 1e-12), (value + half) * scale * (1 + 1e-12)


def _holds(values: Sequence[float], spans: Sequence[tuple[float, float]]) -> bool:
    return any((at := bisect_left(values, low)) < len(values) and values[at] <= high for low, high in spans)


@functools.lru_cache(64)
def _values(text: str) -> list[float]:
    """In order. What looks like one grouped figure may also be several cells."""
    figures = {figure for figure, _ in _FIGURE.findall(text)}
    figures |= {cell for figure in figures for cell in (*figure.split(","), *figure.split())}
    return sorted(float(reading) for figure in figures for reading in _readings(figure))
