"""Checking an answer: the model solves the question a second way, and the two results are compared."""

import re
from collections.abc import Sequence
from dataclasses import replace

from mayirun.chat import figure_sources
from mayirun.chat.miscopied_numbers import printed_texts
from mayirun.messages import Message, Note, Text
from mayirun.prompting.wording import fenced_call, lines, say

REQUEST = (Text("Check this answer."), Note("The model solves the question again, another way."))
AGREES = Note("The second way agrees with the first answer.")
DIFFERS = "The second way does not give {}, so one of the two is wrong. Compare their code."
UNKNOWN = Note(
    "The answer is not checked: the second way gave no result to compare it with.", "invented_output"
)


def is_request(message: Message) -> bool:
    return message.parts == REQUEST


def for_model(history: list[Message]) -> list[Message]:
    """During a check, the model sees the question and the first code, but no result that it could copy."""
    if not (parts := _split(history)):
        return history
    before, (question, *first), second = parts
    tried = [fenced_call(call) for message in first for call in message.calls if call.state == "finished"]
    request = say("check", "another_way", code=lines(*tried)) if tried else say("check", "with_code")
    asked = replace(question, parts=(Text(lines(question.text, request, gap="\n\n")),))
    return [*before, asked, *(message for message in first if message.role == "app"), *second[1:]]


def verdict(history: Sequence[Message]) -> list[Note]:
    """For the last reply of a check; nothing for any other."""
    if not (parts := _split(history)):
        return []
    before, first, second = parts
    answer = next((message.text for message in reversed(first) if message.role == "assistant"), "")
    claims = _claims(answer, first[0].text, before)
    results = [(call, text) for call, text in printed_texts(second) if call.state == "finished"]
    if not (claims and results):
        return [UNKNOWN]
    printed = "\n".join(text for call, text in results if call == results[-1][0])
    missing = [claim for claim in claims if not figure_sources.shows(printed, claim)]
    return [Note(DIFFERS.format("; ".join(missing[:5])), "invented_output") if missing else AGREES]


def _claims(answer: str, question: str, before: Sequence[Message]) -> list[str]:
    """What the answer's last paragraph adds to the question: a table's values, or else figures."""
    paragraphs = [paragraph for paragraph in answer.split("\n\n") if paragraph.strip()]
    tables = [table for message in before if message.file for table in message.file.tables]
    values = dict.fromkeys(value for table in tables for column in table.columns for value in column.values)
    for paragraph in reversed(paragraphs):
        named = [
            value
            for value in values
            if re.search(r"[^\W\d]{2}", value) and figure_sources.shows(paragraph, value)
        ]
        for found in (named, figure_sources.written_figures(paragraph)):
            if new := [claim for claim in found if not figure_sources.shows(question, claim)]:
                return new
    return []


def _split(history: Sequence[Message]) -> tuple[list[Message], list[Message], list[Message]] | None:
    """If the latest request is a check: what came before the question, the first way, and the check."""
    starts = [at for at, message in enumerate(history) if message.role == "user"]
    questions = [at for at in starts if not is_request(history[at])]
    if not questions or questions[-1] == starts[-1]:
        return None
    first, end = questions[-1], starts[starts.index(questions[-1]) + 1]
    return list(history[:first]), list(history[first:end]), list(history[starts[-1] :])
