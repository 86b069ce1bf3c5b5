"""Words that go with a request, above all for models that have no tool support.

Such models are mostly small, and follow the end of the last message far better than the system prompt. No cue
depends on the request's language: only on its digits, and on what it shares with the attached tables.
"""

import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from mayirun.messages import Message, Table
from mayirun.models.profiles import Style
from mayirun.prompting.wording import lines, say

MAX_TABLES = 20  # The newest ones are searched for a request's words.
MAX_NAMED = 4  # tables or values in one cue
MAX_REMEMBERED = 2000  # requests
MAX_QUESTION = 3000  # characters; a longer message is a document

_JAVASCRIPT = re.compile(r"\bjavascript\b|(?<![\w.-])js\b", re.IGNORECASE)


@dataclass(frozen=True)
class Context:
    """What a request follows."""

    tables: Sequence[Table] = field(default=(), compare=False)
    version: int = 0  # Stands for the tables, which are slow to hash.


def contexts(exchanges: Iterable[Sequence[Message]]) -> Iterator[Context]:
    """One for each exchange. It never depends on what came after the request, so the prompt's start holds."""
    files: dict[str, tuple[Table, ...]] = {}
    tables: tuple[Table, ...] = ()
    version = 0
    for exchange in exchanges:
        context = Context()
        for message in exchange:
            if message.file:
                files[message.file.name] = message.file.tables
                tables = tuple(table for found in files.values() for table in found)[-MAX_TABLES:]
                version = hash((version, message.file))
            elif message.role == "user":
                context = Context(tables, version)
        yield context


def around(text: str, style: Style, context: Context) -> str:
    return lines(text, _cue(text, style, context), gap="\n\n") if 0 < len(text) <= MAX_QUESTION else text


@functools.lru_cache(MAX_REMEMBERED)
def _cue(text: str, style: Style, context: Context) -> str:
    if style != "native" and _JAVASCRIPT.search(text):
        return say("cue", f"javascript_{style}")
    if context.tables:  # Or a small model guesses from the sample rows.
        request = say("cue", f"table_{style}", variables=_variables(context.tables))
        return lines(*named_values(text, context.tables), request)
    if style != "native" and re.search(r"\d", text):
        return say("cue", f"compute_{style}")
    # The system prompt must spell the tag, and a small model that has seen it uses it for everything.
    return say("cue", "words_tag") if style == "tag" else ""


def named_values(text: str, tables: Sequence[Table]) -> list[str]:
    """Where the values are that the request names, and how they are spelled. Half of a value's letters will do."""
    asked, found = _words(text), []
    for table in tables:
        for column in table.columns:
            for value in column.values:
                words = _words(value)
                shared = sum(map(len, words & asked))
                if shared > 2 and (share := shared / sum(map(len, words))) >= 0.5:
                    found.append((share * shared, f"{table.variable}[{column.name!r}]", value))
    best = sorted(found, key=lambda match: -match[0])[:MAX_NAMED]
    return [say("cue", "value", column=column, value=value) for _, column, value in best]


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))


def _variables(tables: Sequence[Table]) -> str:
    names = [f"`{table.variable}`" for table in tables[-MAX_NAMED:]]
    return " or ".join(names + ["the others"] * (len(tables) > MAX_NAMED))
