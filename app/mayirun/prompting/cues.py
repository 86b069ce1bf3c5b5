"""Words that go with a request, above all for models that have no tool support.

Such models are mostly small, and follow the end of the last message far better than the system prompt. No cue
depends on the request's language: only on its digits, and on what it shares with the attached tables.
"""

import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from mayirun.messages import Message, Table
from mayirun.models.profiles import Style
from mayirun.prompting import named_rows
from mayirun.prompting.wording import is_whole, lines, say

MAX_TABLES = 20  # that are kept track of
MAX_NAMED = 4  # tables in one cue
MAX_REMEMBERED = 2000  # requests
MAX_QUESTION = 3000  # characters; a longer message is a document

_JAVASCRIPT = re.compile(r"\bjavascript\b|(?<![\w.-])js\b", re.IGNORECASE)
_ASSIGNS_DF = re.compile(r"\bdf *=(?!=)")


@dataclass(frozen=True)
class Context:
    """What a request follows."""

    tables: Sequence[Table] = field(default=(), compare=False)
    version: int = 0  # Stands for the tables, which are slow to hash.
    df_is_taken: bool = False  # Earlier code assigned it.
    has_samples: bool = True  # No table's rows were left out of the prompt for want of room.

    @property
    def as_df(self) -> Table | None:
        """The table that `df` holds. Models know that name best, and it is the shortest to write."""
        return self.tables[0] if len(self.tables) == 1 and not self.df_is_taken else None

    def variable(self, table: Table) -> str:
        return "df" if self.as_df else table.variable


def contexts(exchanges: Iterable[Sequence[Message]]) -> Iterator[Context]:
    """One for each exchange. It never depends on what came after the request, so the prompt's start holds."""
    files: dict[str, tuple[Table, ...]] = {}
    context = Context()
    for exchange in exchanges:
        at_request = None
        for message in exchange:
            if message.file:
                files[message.file.name] = message.file.tables
                tables = tuple(table for found in files.values() for table in found)[-MAX_TABLES:]
                context = replace(context, tables=tables, version=hash((context.version, message.file)))
            elif message.role == "user":
                at_request = context
            if any(_ASSIGNS_DF.search(call.code) for call in message.calls):
                context = replace(context, df_is_taken=True)
        yield at_request or context


def around(text: str, style: Style, context: Context) -> str:
    return lines(text, _cue(text, style, context), gap="\n\n") if 0 < len(text) <= MAX_QUESTION else text


@functools.lru_cache(MAX_REMEMBERED)
def _cue(text: str, style: Style, context: Context) -> str:
    if style != "native" and _JAVASCRIPT.search(text):
        return say("cue", f"javascript_{style}")
    if context.tables:  # Or a small model guesses from the sample rows.
        named = [
            named_rows.find(text, table, context.variable(table)) for table in context.tables[-MAX_NAMED:]
        ]
        has_rows = any(named) or (context.has_samples and all(map(is_whole, context.tables)))
        kind = "rows" if style == "fence" and has_rows else "table"
        request = say("cue", f"{kind}_{style}", variables=_variables(context))
        return lines(*named, request)
    if style != "native" and re.search(r"\d", text):
        return say("cue", f"compute_{style}")
    # The system prompt must spell the tag, and a small model that has seen it uses it for everything.
    return say("cue", "words_tag") if style == "tag" else ""


def _variables(context: Context) -> str:
    names = [f"`{context.variable(table)}`" for table in context.tables[-MAX_NAMED:]]
    return " or ".join(names + ["the others"] * (len(context.tables) > MAX_NAMED))
