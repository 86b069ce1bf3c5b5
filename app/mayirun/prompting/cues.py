"""Words that go with a request, above all for models that have no tool support.

Such models are mostly small. They follow the end of the last message far better than the system prompt, and
they copy an example better than they follow a rule. A cue is chosen by the kind of request, from English
words; a request that fits no kind goes as it is.
"""

import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from mayirun.messages import Message, Table
from mayirun.models.profiles import Style
from mayirun.prompting import question_kinds, suggested_code, table_words
from mayirun.prompting.wording import lines, say

MAX_TABLES = 20  # The newest ones are searched for a request's words.
MAX_NAMED = 4  # tables in one cue
MAX_REMEMBERED = 2000  # requests
MAX_QUESTION = 1500  # characters; a longer message is a document, and its words say little of what is wanted

_JAVASCRIPT = re.compile(r"\bjavascript\b|(?<![\w.-])js\b", re.IGNORECASE)


@dataclass(frozen=True)
class Context:
    """What a request follows."""

    tables: Sequence[Table] = field(default=(), compare=False)
    version: int = 0  # Stands for the tables, which are slow to hash.
    earlier: str = ""  # The request before it, if code ran for that.


def contexts(exchanges: Iterable[Sequence[Message]]) -> Iterator[Context]:
    """One for each exchange. It never depends on what came after the request, so the prompt's start holds."""
    files: dict[str, tuple[Table, ...]] = {}
    tables: tuple[Table, ...] = ()
    version, earlier = 0, ""
    for exchange in exchanges:
        context, request = Context(), ""
        for message in exchange:
            if message.file:
                files[message.file.name] = message.file.tables
                tables = tuple(table for found in files.values() for table in found)[-MAX_TABLES:]
                version = hash((version, message.file))
            elif message.role == "user":
                context, request = Context(tables, version, earlier), message.text[:MAX_QUESTION]
        yield context
        earlier = request if any(call.approved for message in exchange for call in message.calls) else ""


def around(text: str, style: Style, context: Context) -> str:
    if style == "native" and text and context.tables:  # Or a small model guesses from the sample rows.
        return lines(text, say("cue", "table_native", variables=_variables(context.tables)), gap="\n\n")
    if style == "native" or not text:
        return text
    if _JAVASCRIPT.search(text):
        return lines(text, say("cue", f"javascript_{style}"), gap="\n\n")
    if len(text) > MAX_QUESTION:
        return text
    return _cued(text, style, context)


@functools.lru_cache(MAX_REMEMBERED)
def _cued(text: str, style: Style, context: Context) -> str:
    # The system prompt must spell the tag, and a small model that has seen it uses it for everything.
    cue = say("cue", "words_tag") if style == "tag" else ""
    if question_kinds.is_prose(text):
        return lines(text, cue, gap="\n\n")
    if tables := _tables_meant(text, context):
        task = "chart" if style == "fence" and question_kinds.is_chart(text) else f"table_{style}"
        found = suggested_code.suggest(text, context.earlier, tables[0]) if len(tables) == 1 else []
        sure = (
            found
            or context.earlier
            or question_kinds.is_maths(text)
            or table_words.relevance(text, tables[0])
        )
        task = "table_maybe" if task == "table_fence" and not sure else task
        cue = lines(*found, say("cue", task, variables=_variables(tables)))
    elif question_kinds.needs_code(text, bool(context.earlier)):
        kind = (
            "text"
            if question_kinds.is_text_work(text)
            else "story"
            if question_kinds.is_story(text)
            else "compute_fence"
        )
        kind = "plot" if question_kinds.asks_for_chart(text) else kind
        cue = say("cue", "compute_tag" if style == "tag" else kind)
        cue = lines(cue, *(say("method", topic) for topic in question_kinds.topics(text)))
    return lines(text, cue, gap="\n\n")


def _variables(tables: Sequence[Table]) -> str:
    names = [f"`{table.variable}`" for table in tables[:MAX_NAMED]]
    return " or ".join(names + ["the others"] * (len(tables) > MAX_NAMED))


def _tables_meant(text: str, context: Context) -> Sequence[Table]:
    if named := [table for table in context.tables if table_words.relevance(text, table)]:
        return named
    return (
        context.tables
        if question_kinds.is_question(text) and not question_kinds.brings_its_figures(text)
        else ()
    )
