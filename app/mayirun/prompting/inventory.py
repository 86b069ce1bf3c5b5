"""Telling the model about saved tools and tables.

It is done in a note before the person's message, and only when something has changed, so the start of the
prompt stays as it is. The guide to making tools waits until someone speaks of them: it would cost every
chat seconds on a CPU, and it leads small models away from plain Python.
"""

import re
from collections.abc import Iterable, Sequence

from mayirun.errors import Refusal
from mayirun.messages import Message, Note
from mayirun.prompting.wording import lines, say
from mayirun.userdata.user_data import UserData

BUDGET = 700  # characters for the tools, and again for the tables
DESCRIPTION_LENGTH = 140
_ABOUT_TOOLS = re.compile(r"\b(tools?|database|sql(ite)?|run-js|(get|create)Tool)\b", re.IGNORECASE)


def inventory(user_data: UserData, owner: int) -> str:
    tools = sorted(user_data.library.tools(owner).values(), key=lambda tool: -tool.version)
    try:
        tables = user_data.tables(owner)
    except Refusal:  # The chat goes on; a query will name the fault.
        tables = {}
    described = _within(
        [
            (tool.name, f"{tool.name}: {' '.join(tool.description.split())[:DESCRIPTION_LENGTH]}")
            for tool in tools
        ]
    )
    listed = _within([(name[:64], f"{name}({', '.join(columns)})") for name, columns in tables.items()])
    return lines(
        described and say("library", "tools", tools=described),
        listed and say("library", "tables", tables=listed),
    )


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
