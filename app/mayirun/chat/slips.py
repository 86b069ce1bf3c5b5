"""Finding figures that a reply copied wrongly from what a run printed."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal

from mayirun.messages import Message

MIN_DIGITS = 3  # Shorter figures lie near others by chance.
NEAR = Decimal("0.01")
LONG = 6  # From this many digits on, one wrong, lost or swapped digit counts as near, wherever it is.
MAX_WRITTEN, MAX_PRINTED = 50, 400  # figures compared
_FIGURE = re.compile(
    r"(?<![\w.,/:])(?:\d{1,3}(?:,\d{3}){1,60}|\d{1,200})(?:\.\d{1,200})?(?:e[+-]?\d{1,3})?(?![\w/:]|[.,]\d)"
)
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_YEAR = re.compile(r"(?:19|20)\d\d")


@dataclass(frozen=True)
class _Figure:
    text: str
    value: Decimal  # Without its sign, which words often carry.
    digits: str


def find(answer: str, history: Sequence[Message]) -> tuple[tuple[str, str], ...]:
    """(written, printed) for each figure that is near one printed for the latest request, and is no rounding of any."""
    start = max((at for at, message in enumerate(history) if message.role == "user"), default=0)
    calls = [call for message in history[start:] for call in message.calls if call.result]
    outputs = [
        output.text
        for call in reversed(calls)
        for output in (call.result.outputs if call.result else ())
        if output.kind in ("stdout", "value", "display") and not output.image
    ]
    printed = _figures("\n".join(outputs))[:MAX_PRINTED]
    if not printed:
        return ()
    given = {figure.value for figure in _figures("\n".join([history[start].text, *(c.code for c in calls)]))}
    given |= {figure.value for figure in _figures("\n".join(outputs))}
    slips = {}
    for written in _figures(answer)[:MAX_WRITTEN]:
        if written.value in given or len(written.digits) < MIN_DIGITS or _YEAR.fullmatch(written.text):
            continue
        near = [source for source in printed if _is_near(written, source)]
        if near and not any(_is_rounding(written, source) for source in printed):
            slips[written.text] = min(near, key=lambda source: abs(source.value - written.value)).text
    return tuple(slips.items())


def _figures(text: str) -> list[_Figure]:
    plain = ((found, found.replace(",", "")) for found in _FIGURE.findall(_DATE.sub("", text)))
    return [
        _Figure(found, Decimal(bare), bare.partition("e")[0].replace(".", "").lstrip("0"))
        for found, bare in plain
    ]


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
