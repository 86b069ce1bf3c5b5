"""Words that go with a request, above all for models that have no tool support.

Such models are mostly small, and follow the end of the last message far better than the system prompt. No cue
depends on the request's language: only on its digits, and on what it shares with the attached tables.
"""

import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from mayirun.attached_files import File, Table
from mayirun.messages import Message
from mayirun.models.profiles import Style
from mayirun.prompting import table_words
from mayirun.prompting.inventory import recipes_in
from mayirun.prompting.wording import is_whole, lines, say

MAX_TABLES = 20  # that are kept track of
MAX_NAMED = 4  # tables in one cue
MAX_REMEMBERED = 2000  # requests
MAX_QUESTION = 3000  # characters; a longer message is a document

_JAVASCRIPT = re.compile(r"\bjavascript\b|(?<![\w.-])js\b", re.IGNORECASE)
_YEAR = re.compile(r"(?<![-+*/^\d] )(?<![-+*/^\d])(?:19|20)\d\d(?! ?[-+*/^\d])")
_ASSIGNS_DF = re.compile(r"\bdf *=(?!=)")


@dataclass(frozen=True)
class Context:
    """What a request follows."""

    tables: Sequence[Table] = field(default=(), compare=False)
    version: int = 0  # Stands for the tables, which are slow to hash.
    df_is_taken: bool = False  # Earlier code assigned it.
    has_samples: bool = True  # No table's rows were left out of the prompt for want of room.
    units: frozenset[str] = frozenset()  # Of the attached documents, as in `Document.unit`.
    text: str = ""  # The variable of the newest one.
    file: str = ""  # The name of the newest attachment.
    recipes: tuple[tuple[str, str], ...] = ()  # Those that the model has been told of, each with its call.

    @property
    def as_df(self) -> Table | None:
        """The table that `df` holds. Models know that name best, and it is the shortest to write."""
        return self.tables[0] if len(self.tables) == 1 and not self.df_is_taken else None

    def variable(self, table: Table) -> str:
        return "df" if self.as_df else table.variable


def contexts(exchanges: Iterable[Sequence[Message]]) -> Iterator[Context]:
    """One for each exchange. It never depends on what came after the request, so the prompt's start holds."""
    files: dict[str, File] = {}
    context = Context()
    for exchange in exchanges:
        at_request = None
        for message in exchange:
            if message.file:
                files[message.file.name] = message.file
                tables = tuple(table for file in files.values() for table in file.tables)[-MAX_TABLES:]
                units = frozenset(file.document.unit for file in files.values() if file.document)
                version = hash((context.version, message.file))
                text = message.file.variable if message.file.document else context.text
                context = replace(context, tables=tables, units=units, text=text, version=version)
                context = replace(context, file=message.file.name)
            elif message.role == "user":
                at_request = context
            for note in (note for note in message.notes if note.kind == "inventory"):
                context = replace(context, recipes=recipes_in(note.text))
            if any(_ASSIGNS_DF.search(call.code) for call in message.calls):
                context = replace(context, df_is_taken=True)
        yield at_request or context


def around(text: str, style: Style, context: Context, is_tiny: bool = False) -> str:
    return _cued(text, style, context, is_tiny) if 0 < len(text) <= MAX_QUESTION else text


@functools.lru_cache(MAX_REMEMBERED)
def _cued(text: str, style: Style, context: Context, is_tiny: bool) -> str:
    tables, variables = context.tables[-MAX_NAMED:], _variables(context)
    names_table = any(table_words.mentions(text, table) for table in tables)
    recipes = [
        call for name, call in context.recipes if re.search(rf"(?i)(?<!\w){re.escape(name)}(?!\w)", text)
    ]
    if style == "fence" and recipes:
        call = max(recipes, key=len)
        is_clear = context.file and call.count("=FILE") == 1
        cue = say(
            "cue", "recipe_fence", call=call.replace("=FILE", f"={context.file!r}") if is_clear else call
        )
    elif style != "native" and _JAVASCRIPT.search(text):
        cue = say("cue", f"javascript_{style}")
    elif context.units and not names_table:  # Its digits are more likely a page's or a clause's than a sum's.
        unit = " or ".join(sorted(filter(None, context.units)))
        cue = lines(say("cue", "document"), unit and say("cue", "cite", unit=unit), gap=" ")
        other = say("cue", "else_table", variables=variables) if tables else ""
        cue = lines(cue, other or say("cue", "else_count", variable=context.text), gap=" ")
    elif tables:  # Or a small model guesses from the sample rows.
        if style == "fence" and not (_computes(text) or names_table):
            return say("cue", "unsure_fence", variables=variables, message=text)
        has_relation = any(table.is_relation for table in tables)
        if style == "fence" and is_tiny and not has_relation:
            return lines(text, say("cue", "tiny_fence", variables=variables), gap="\n\n")
        named = [table_words.named_rows(text, table, context.variable(table)) for table in tables]
        has_rows = any(named) or (context.has_samples and all(map(is_whole, context.tables)))
        kind = "table" if style != "fence" else "sql" if has_relation else "rows" if has_rows else "table"
        cue = lines(*named, say("cue", f"{kind}_{style}", variables=variables))
    elif style != "native" and _computes(text):
        cue = say("cue", f"compute_{style}")
    else:
        # The system prompt must spell the tag, and a small model that has seen it uses it for everything.
        cue = say("cue", "words_tag") if style == "tag" else ""
    return lines(text, cue, gap="\n\n")


def _computes(text: str) -> bool:
    """Two numbers, or a long one. An age, a year or "3 ideas" is small talk."""
    return bool(re.search(r"\d\D+\d|\d{3}", _YEAR.sub("", text, count=1)))


def _variables(context: Context) -> str:
    names = [f"`{context.variable(table)}`" for table in context.tables[-MAX_NAMED:]]
    return " or ".join(names + ["the others"] * (len(context.tables) > MAX_NAMED))
