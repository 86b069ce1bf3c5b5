"""The file that tools are exported to and imported from."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from pydantic import ValidationError

from mayirun.errors import Refusal
from mayirun.messages import Tool
from mayirun.recipe_records import Recipe
from mayirun.store import codec
from mayirun.userdata.tools import checked

FORMAT = 2  # A file without recipes stays at 1, which every release reads.
MAX_BYTES = 32 * 1024 * 1024


def export(tools: Iterable[Tool]) -> str:
    listed = [
        {"name": tool.name, "description": tool.description, "code": tool.code}
        | ({"inputs": list(map(asdict, tool.recipe.inputs))} if tool.recipe else {})
        for tool in tools
    ]
    version = FORMAT if any("inputs" in entry for entry in listed) else 1
    return json.dumps({"mayirun_tools": version, "tools": listed}, indent=2, ensure_ascii=False) + "\n"


def _recipe(entry: dict[str, Any]) -> Recipe | None:
    """What a file says of a check cannot be known to be true, so none is taken over."""
    try:
        return codec.build(Recipe, {"inputs": entry["inputs"]}) if "inputs" in entry else None
    except ValidationError:
        raise Refusal("Its inputs are not as Export writes them.") from None


def read(data: bytes) -> list[Tool]:
    try:
        # From bytes it takes UTF-8, -16 and -32, with or without a byte order mark.
        document = json.loads(data)
    except UnicodeDecodeError:
        raise Refusal("The file is not Unicode text; save it as UTF-8 and import it again.") from None
    except (ValueError, RecursionError) as error:
        raise Refusal(f"The file is not valid JSON ({error}); choose one made by Export.") from None
    version = document.get("mayirun_tools") if isinstance(document, dict) else None
    if isinstance(version, int) and version > FORMAT:
        raise Refusal("The file was exported by a newer mayirun; upgrade to import it.")
    listed = document.get("tools") if isinstance(document, dict) else document
    if not isinstance(listed, list) or not all(isinstance(entry, dict) for entry in listed):
        raise Refusal('The file has no "tools" list; choose one made by Export.')
    tools = []
    for number, entry in enumerate(listed, start=1):
        try:
            tools.append(
                checked(entry.get("name"), entry.get("description"), entry.get("code"), _recipe(entry))
            )
        except Refusal as refusal:
            raise Refusal(f"Nothing was imported, because of entry {number}. {refusal}") from None
    if twice := [name for name, count in Counter(tool.name for tool in tools).items() if count > 1]:
        raise Refusal(f"Nothing was imported: the file has two tools called {twice[0]}; remove one.")
    return tools
