"""Checking an answer: the model solves the question a second way, and the two results are compared."""

import re
from collections.abc import Sequence
from dataclasses import replace

from mayirun.chat.figure_sources import shows, written_figures
from mayirun.chat.miscopied_numbers import printed_texts
from mayirun.messages import Message, Note, Text
from mayirun.prompting.wording import fenced_call, lines, say

REQUEST = (Text("Check this answer."), Note("The model solves the question again, another way."))
AGREES = "The second way agrees: it also gives {}."
DIFFERS = "The second way does not give {}, so one of the two is wrong. Compare their code."
UNKNOWN = Note(
    "The answer is not checked: the second way gave no result to compare it with.", "invented_output"
)
SAME_CODE = Note("The answer is not checked: the model ran the same code again.", "invented_output")
MAX_NAMED = 5
_ROW_LABEL = re.compile(r"^\d+ {2,}|^Name: .*|\bdtype: .*", re.MULTILINE)
_NEGATIVE = re.compile(r"(?<![\w.])[-−]\D?(\d[\d.,]*(?:e-?\d+)?)")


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
    question, earlier, printed = first[0].text, _printed(first), _printed(second)
    names = _names(before)
    figures = [figure for figure in written_figures(answer) if not shows(question, figure)]
    named = [name for name in names if shows(answer, name)]
    if earlier:  # The rest of the answer is steps and remarks.
        figures, named = ([claim for claim in some if shows(earlier, claim)] for some in (figures, named))
    else:
        figures, named = figures[-1:], [name for name in named if not shows(question, name)]
    # An output that lists more names than the answer picks none of them.
    picks_names = 0 < sum(shows(printed, name) for name in names) <= len(named)
    claims = named * picks_names + figures * bool(written_figures(printed))
    if not claims:
        return [UNKNOWN]
    if missing := [claim for claim in claims if not _gives(printed, claim, earlier or answer)]:
        return [Note(DIFFERS.format("; ".join(missing[:MAX_NAMED])), "invented_output")]
    if _codes(second) <= _codes(first):
        return [SAME_CODE]
    return [Note(AGREES.format("; ".join(claims[:MAX_NAMED])))]


def _codes(messages: Sequence[Message]) -> set[str]:
    return {
        "".join(call.code.split())
        for message in messages
        for call in message.calls
        if call.state == "finished"
    }


def _printed(messages: Sequence[Message]) -> str:
    texts = [text for call, text in printed_texts(messages) if call.state == "finished"]
    return _ROW_LABEL.sub("", "\n".join(texts))


def _names(messages: Sequence[Message]) -> list[str]:
    """The tables' values that are words, as far as they are known."""
    tables = [table for message in messages if message.file for table in message.file.tables]
    groups = [group for table in tables for group in (*table.sample, *(one.values for one in table.columns))]
    return list(
        dict.fromkeys(value for group in groups for value in group if re.search(r"[^\W\d]{2}", value))
    )


def _gives(printed: str, claim: str, source: str) -> bool:
    """With the sign that the claim has in `source`. Either may have more decimals."""
    is_negative, was_negative = (
        shows("|".join(_NEGATIVE.findall(text)), claim) for text in (printed, source)
    )
    shorter = [figure for figure in written_figures(printed) if "." in figure]
    return is_negative == was_negative and (
        shows(printed, claim) or any(shows(claim, one) for one in shorter)
    )


def _split(history: Sequence[Message]) -> tuple[list[Message], list[Message], list[Message]] | None:
    """If the latest request is a check: what came before the question, the first way, and the check."""
    starts = [at for at, message in enumerate(history) if message.role == "user"]
    questions = [at for at in starts if not is_request(history[at])]
    if not questions or questions[-1] == starts[-1]:
        return None
    first, end = questions[-1], starts[starts.index(questions[-1]) + 1]
    return list(history[:first]), list(history[first:end]), list(history[starts[-1] :])
