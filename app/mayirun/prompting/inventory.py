"""Telling the model about saved tools and tables.

It is done in a note before the person's message, and only when something has changed, so the start of the
prompt stays as it is. The guide to making tools waits until someone speaks of them: it would cost every
chat seconds on a CPU, and it leads small models away from plain Python.
"""

import re
from collections.abc import Iterable, Sequence

from mayirun.errors import Refusal
from mayirun.messages import Message, Note, Tool
from mayirun.prompting.wording import lines, say
from mayirun.userdata import recipe_code
from mayirun.userdata.recipe_inputs import inputs_of
from mayirun.userdata.user_data import UserData

BUDGET = 700  # characters for the tools, and again for the recipes and for the tables
MAX_RECIPES = 30  # More would not fit even by name.
RUN_RECIPE = "run_recipe"
DESCRIPTION_LENGTH = 140
_RECIPE_CALL = re.compile(rf"""^- `(?P<call>{RUN_RECIPE}\((['"])(?P<name>.+?)\2.*?\))`""", re.MULTILINE)
_ABOUT_TOOLS = re.compile(r"\b(tools?|database|sql(ite)?|run-js|(get|create)Tool)\b", re.IGNORECASE)


def inventory(user_data: UserData, owner: int, recipes: Iterable[Tool]) -> str:
    tools = sorted(user_data.library.tools(owner).values(), key=lambda tool: -tool.version)
    try:
        tables = user_data.tables(owner)
    except Refusal:  # The chat goes on; a query will name the fault.
        tables = {}
    described = _within([(tool.name, f"{tool.name}: {_summary(tool)}") for tool in tools])
    newest = sorted(recipes, key=lambda tool: -tool.version)[:MAX_RECIPES]
    calls = _within([(tool.name, f"{recipe_call(tool)} {_summary(tool)}".strip()) for tool in newest])
    listed = _within([(name[:64], f"{name}({', '.join(columns)})") for name, columns in tables.items()])
    return lines(
        described and say("library", "tools", tools=described),
        calls and say("library", "recipes", recipes=calls),
        listed and say("library", "tables", tables=listed),
    )


def recipe_call(tool: Tool) -> str:
    files = [f"{each.name}=FILE" for each in inputs_of(tool)]
    values = [f"{name}={each.value!r}" for name, each in recipe_code.parameters(tool.code).items()]
    return f"`{RUN_RECIPE}({', '.join([repr(tool.name), *files, *values])})`"


def recipes_in(saved: str) -> tuple[tuple[str, str], ...]:
    """The names and calls in what `inventory` gave."""
    return tuple((found["name"], found["call"]) for found in _RECIPE_CALL.finditer(saved))


def _summary(tool: Tool) -> str:
    return " ".join(tool.description.split())[:DESCRIPTION_LENGTH]


def _within(entries: Sequence[tuple[str, str]]) -> str:
    """In full while there is room, then by name, then by number."""
    shown: list[str] = []
    used = 0
    for name, full in entries:
        entry = full if used + len(full) <= BUDGET * 0.7 else name
        if (used := used + len(entry) + 3) > BUDGET:
            break
        shown.append(f"- {entry}")
    return lines(*shown, f"- and {len(entries) - len(shown)} more" if len(shown) < len(entries) else "")


def current_notes(history: Iterable[Message]) -> dict[str, Note]:
    """The notes of this kind that still hold."""
    return {
        note.kind: note
        for message in history
        for note in message.notes
        if note.kind in ("inventory", "guide")
    }


def notes_for(history: Sequence[Message], saved: str, request: str) -> list[Note]:
    told, notes = current_notes(history), []
    if "guide" not in told and _ABOUT_TOOLS.search(request):
        notes.append(Note(say("library", "guide"), "guide"))
    current = Note(saved or say("library", "empty"), "inventory")
    if (saved or "inventory" in told) and told.get("inventory") != current:
        notes.append(current)
    return notes
