"""The table reader as an exported recipe has it. It runs in that script, never in the server."""

from __future__ import annotations

import math
import sys
from pathlib import Path
from typing import Any

from . import tracebacks
from .attachments import Attachments


def read(file: str, script: str, as_relation: bool = False, **options: Any) -> Any:
    """A document's text, or the file's tables by their sheets' names."""
    # `pd.read_csv` of a messy file is helped only when the script calls it.
    vars(tracebacks)["RUN_PREFIX"] = script
    path, values = Path(file).resolve(), dict[str, Any]()
    attachments = Attachments(values, str(path.parent), lambda note: print(note, file=sys.stderr))
    found = attachments.load(path.name, "table", options, memory=0 if as_relation else math.inf)
    if not found["ok"]:
        sys.exit(f"{file} could not be read: {found['error']}")
    for table in found.get("tables", ()):
        for doubt in table["doubts"]:
            print(f"{file}: {doubt}", file=sys.stderr)
    return {table["sheet"]: values[table["variable"]] for table in found.get("tables", ())} or values.get(
        "table"
    )
