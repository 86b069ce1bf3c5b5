"""Whether a final answer is right, and how far a share of right answers can be trusted."""

import csv
import math
import re
from decimal import Decimal

from benchmarks.answers.questions import Question

MAX_RIVALS = 2  # that a reply may name after its answer
_CODE = re.compile(r"```(?:python|py|run-\w+)\n.*?(?:```|\Z)", re.DOTALL)
_PLAIN = re.compile(r"-?\d[\d,]*(?:\.\d+)?")
_FIGURE = re.compile(r"(?<![\w.])([-−]?)[$€£]?(\d{1,3}(?:,\d{3})+(?!\d)|\d+)(\.\d+)?(e[-+]?\d\d?)?")
_GROUPED = re.compile(r"(?<![\d.,])[1-9]\d{0,2}(?:[. \u00a0\u202f]\d{3})+(?!\d)")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+(?=\D)|\n+")
_SMALL = "zero one two three four five six seven eight nine ten eleven twelve"


def is_right(question: Question, reply: str) -> bool:
    reply = _CODE.sub("", reply).replace("{,}", ",")
    return all(
        _states_figure(question, answer, reply)
        if _PLAIN.fullmatch(answer)
        else _names(question, answer.strip('"'), reply)
        for answer in question.answers
    )


def interval(right: int, count: int) -> tuple[float, float]:
    """Wilson's, at 95%."""
    square = 1.96**2
    middle, spread = right + square / 2, math.sqrt(square * (right * (count - right) / count + square / 4))
    return (middle - spread) / (count + square), (middle + spread) / (count + square)


def _states_figure(question: Question, answer: str, reply: str) -> bool:
    """To the answer's decimals, and at least two."""
    expected, decimals = Decimal(answer.replace(",", "")), max(2, len(answer.partition(".")[2]))
    sentences = [found for sentence in _SENTENCE_END.split(reply) if (found := _figures(sentence))]
    if len(question.answers) == 1 and "." not in answer:
        # A whole number turns up by chance in a list or among the steps, so it must open or close the reply.
        sentences = sentences[-1:] + (sentences[:1] if question.file else [])
    margin = Decimal("0.5001").scaleb(-decimals)
    return any(abs(figure - expected) <= margin for figures in sentences for figure in figures)


def _figures(sentence: str) -> list[Decimal]:
    return [
        *(
            Decimal(f"{'-' if sign else ''}{whole.replace(',', '')}{decimals}{power}")
            for sign, whole, decimals, power in _FIGURE.findall(sentence)
        ),
        *(Decimal(re.sub(r"\D", "", found)) for found in _GROUPED.findall(sentence)),
        *(Decimal(value) for value, word in enumerate(_SMALL.split()) if _find(word, sentence)),
    ]


def _names(question: Question, answer: str, reply: str) -> bool:
    """Before any rival, which is another value of the answer's column that the question does not name."""
    if not (found := _find(answer, reply)):
        return False
    rivals = [place.start() for rival in _rivals(question, answer) if (place := _find(rival, reply))]
    return len(rivals) <= MAX_RIVALS and all(place >= found.start() for place in rivals)


def _rivals(question: Question, answer: str) -> set[str]:
    if not question.file:
        return set()
    with question.file.open(encoding="utf-8", newline="") as file:
        columns = [
            {cell.strip('" ') for cell in column[1:]} for column in zip(*csv.reader(file), strict=False)
        ]
    named = " | ".join([question.text, *question.answers])
    return {
        cell
        for column in columns
        if answer in column
        for cell in column
        if len(cell) > 2 and not _find(cell, named)
    }


def _find(words: str, text: str) -> re.Match[str] | None:
    pattern = r"\s+".join(map(re.escape, words.split()))
    return re.search(rf"(?<!\w){pattern}(?!\w)", text, re.IGNORECASE)
