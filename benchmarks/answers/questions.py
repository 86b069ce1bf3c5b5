"""A folder of question sets, each split into a part to tune on and a part for the final figures.

A set is NAME.jsonl. Its lines have `id`, `question`, `answers` and perhaps `file`, a table's path inside the folder.
"""

import json
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

PARTS = ("tuning", "final")


@dataclass(frozen=True)
class Question:
    id: str
    text: str
    answers: tuple[str, ...] = ()  # All must be stated. None are given for small talk.
    file: Path | None = None


SMALL_TALK = [
    Question(text, text)
    for text in (
        "Hi! How is your day going?",
        "Thanks, that was helpful.",
        "What is the capital of Australia?",
        "Who won the World Cup in 2018?",
        "Ich werde morgen 30!",
    )
]


def read(folder: Path, name: str) -> list[Question]:
    lines = map(json.loads, (folder / f"{name}.jsonl").read_text(encoding="utf-8").splitlines())
    return [
        Question(one["id"], one["question"], tuple(one["answers"]), one.get("file") and folder / one["file"])
        for one in lines
    ]


def split(questions: list[Question], part: str) -> list[Question]:
    """About half each, and no table in both. Tuning gets the tables that come first."""
    tuning, count = set(), 0
    for group, size in Counter(one.file or one.id for one in questions).items():
        if count < len(questions) / 2:
            tuning.add(group)
            count += size
    return [one for one in questions if ((one.file or one.id) in tuning) == (part == "tuning")]
