"""Finding figures that a reply copied wrongly from what a run printed."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal

from mayirun.attached_files import Table
from mayirun.messages import Call, Message
from mayirun.prompting.cues import MAX_NAMED
from mayirun.prompting.table_words import named_rows
from mayirun.prompting.wording import SAMPLE_ROWS, is_whole, rows

MIN_DIGITS = 3  # Shorter figures lie near others by chance.
NEAR = Decimal("0.01")
LONG = 6  # From this many digits on, one wrong, lost or swapped digit counts as near, wherever it is.
MAX_WRITTEN, MAX_PRINTED = 30, 2000  # With more figures than this, the answer is not checked.
_FIGURE = re.compile(
    r"(?P<sign>-?)(?<![\w.])(?P<figure>(?:\d{1,3}(?:,\d{3}){1,60}(?!\d)|\d{1,200})(?:\.\d{1,200})?(?:e[+-]?\d{1,3})?)"
    r"(?!\.?\d)(?P<percent> ?%)?"
)
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d|\b\d\d?[/.]\d\d?[/.]\d{4}\b|\b\d\d?:\d\d(?::\d\d)?\b")
_YEAR = re.compile(
    r"(?:\b(?:in|since|year|from|to|until|by|of|Q\d)|[A-Z][a-z]+(?: \d\d?)?,?) (?:19|20)\d\d\b"
)


@dataclass(frozen=True)
class _Figure:
    text: str
    sign: str
    value: Decimal  # Without its sign, which words often carry.
    digits: str
    percent: bool


def find(answer: str, history: Sequence[Message]) -> tuple[tuple[str, str], ...]:
    """(written, printed) for each figure that is near one printed for the latest request, and no rounding of any."""
    start = max((at for at, message in enumerate(history) if message.role == "user"), default=0)
    printed = _figures(_outputs(history[start:]))
    if not 0 < len(printed) <= MAX_PRINTED:
        return ()
    known = [*printed, *_figures([*_outputs(history[:start]), *given_texts(history)])[-MAX_PRINTED:]]
    slips = {}
    for written in _figures([_YEAR.sub("", answer)])[:MAX_WRITTEN]:
        shares = [
            replace(one, value=one.value * 100) for one in printed if written.percent and one.value < 10
        ]
        near = [source for source in (*printed, *shares) if _is_near(written, source)]
        if (
            near
            and len(written.digits) >= MIN_DIGITS
            and not any(_is_rounding(written, one) for one in known)
        ):
            nearest = min(near, key=lambda source: abs(source.value - written.value))
            slips[written.text] = nearest.sign + nearest.text
    return tuple(slips.items())


def has_unknown_figure(text: str, history: Sequence[Message]) -> bool:
    """Whether one of its figures is no rounding of any that a run printed."""
    printed = _figures(_outputs(history, errors=True))[-MAX_PRINTED:]
    written = _figures([_YEAR.sub("", text)])[:MAX_WRITTEN]
    return any(not any(_is_rounding(figure, one) for one in printed) for figure in written)


def printed_texts(messages: Iterable[Message], errors: bool = False) -> list[tuple[Call, str]]:
    return [
        (call, output.text)
        for message in messages
        for call in message.calls
        for output in (call.result.outputs if call.result else ())
        if (errors or output.kind in ("stdout", "value", "display")) and not output.image
    ]


def _outputs(messages: Iterable[Message], errors: bool = False) -> list[str]:
    return [text for _, text in printed_texts(messages, errors)]


def given_texts(messages: Iterable[Message]) -> Iterator[str]:
    """Where else a right figure may have come from. Of a table, only the rows that the model was shown."""
    tables: list[Table] = []
    for message in messages:
        for call in message.calls:
            yield call.code
            yield from (effect.text for effect in (call.result.effects if call.result else ()))
        if message.role == "user":
            yield message.text
            yield from (f"{passage.place} {passage.text}" for passage in message.passages)
            yield from (named_rows(message.text, table, "") for table in tables[-MAX_NAMED:])
        for table in message.file.tables if message.file else ():
            tables.append(table)
            yield from (
                str(table.rows),
                rows(table.sample if is_whole(table) else table.sample[:SAMPLE_ROWS]),
            )
            yield from (text for column in table.columns for text in (column.name, *column.values))


def _figures(texts: Iterable[str]) -> list[_Figure]:
    figures = []
    for found in _FIGURE.finditer(_MOMENT.sub(" ", "\n".join(texts))):
        bare = found["figure"].replace(",", "")
        digits = bare.partition("e")[0].replace(".", "").lstrip("0")
        figures.append(_Figure(found["figure"], found["sign"], Decimal(bare), digits, bool(found["percent"])))
    return figures


def _is_rounding(written: _Figure, source: _Figure) -> bool:
    """To decimal places or to round thousands; also as a percentage, or before "million" or a power of ten."""
    digits = written.digits if "." in written.text else written.digits.rstrip("0")
    scales: set[Decimal | int] = {1}
    if len(digits) < len(source.digits) or written.value < 1000:
        scales |= {Decimal(100), Decimal(10) ** -source.value.adjusted()}
        scales |= {Decimal(10) ** -power for power in (3, 6, 9, 12)}
    half = Decimal(10) ** (written.value.adjusted() - len(digits) + 1) / 2
    return any(abs(_times(source.value, scale) - written.value) <= half for scale in scales)


def _times(value: Decimal, scale: Decimal | int) -> Decimal:
    """Multiplying would round a long integer to the context's 28 digits."""
    return value if scale == 1 else value * scale


def _is_near(written: _Figure, source: _Figure) -> bool:
    if abs(written.value - source.value) <= source.value * NEAR:
        return True
    return min(len(written.digits), len(source.digits)) >= LONG and any(
        rest == other for rest, other in _after_one_slip(written.digits, source.digits)
    )


def _after_one_slip(a: str, b: str) -> Iterator[tuple[str, str]]:
    at = next((n for n, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))
    a, b = a[at:], b[at:]
    yield from ((a[1:], b[1:]), (a[1:], b), (a, b[1:]), (a[:2][::-1] + a[2:], b))
