"""A task, and whether a final answer to it is right."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from benchmarks.answers.sheets import Sheet

ONE_STEP = ("arithmetic", "dates", "text", "statistics", "column", "no code")
HARD = ("messy file", "grouping", "date filter", "word problem", "follow-up")

_FIGURE = re.compile(r"(?<![\w.])([-−]?)[$€£]?(\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.(\d+))?")
_MARKUP = re.compile(r"<execute-tool|<tool_call|```")
_SMALL = "zero one two three four five six seven eight nine ten eleven twelve"


@dataclass(frozen=True)
class First:
    """Of these rivals, the first must be named before any other."""

    names: Sequence[str]


Expected = float | str | date | First


@dataclass(frozen=True)
class Task:
    kind: str
    question: str
    expected: Expected
    sheet: Sheet | None = None
    earlier: str = ""  # Asked first, in the same chat.

    @property
    def tier(self) -> str:
        return "one-step" if self.kind in ONE_STEP else "hard"


def is_right(task: Task, answer: str, cards: int) -> bool:
    if _MARKUP.search(answer) or (task.kind == "no code" and cards):
        return False
    match task.expected:
        case First(names):
            places = {name: found.start() for name in names if (found := _find(name, answer))}
            return names[0] in places and places[names[0]] == min(places.values())
        case str(words):
            return bool(_find(words, answer))
        case date() as day:
            month, number = f"(?:{day:%B}|{day:%b})", f"0?{day.day}(?:st|nd|rd|th)?"
            spelled = rf"{day}|\b(?:{month} {number}|{number} (?:of )?{month}),? {day.year}"
            return bool(re.search(spelled, answer))
        case figure:
            if figure in range(13) and _find(_SMALL.split()[int(figure)], answer):
                return True
            return any(_agrees(figure, *found) for found in _FIGURE.findall(answer))


def _find(words: str, answer: str) -> re.Match[str] | None:
    return re.search(rf"(?<!\w){re.escape(words)}(?!\w)", answer, re.IGNORECASE)


def _agrees(expected: float, sign: str, whole: str, decimals: str) -> bool:
    """Equal, cut or rounded after two decimals or more, or rounded to one decimal from 10 up."""
    given = float(f"{'-' if sign else ''}{whole.replace(',', '')}.{decimals}0")
    if len(decimals) >= 2:
        return abs(given - expected) < 0.999 * 10 ** -min(len(decimals), 6)
    return abs(given - expected) < (0.0501 if decimals and abs(expected) >= 10 else 1e-6)
