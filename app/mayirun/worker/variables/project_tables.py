"""Tables from a project's file, which is stored once. Saved variables refer to it for unchanged columns."""

from __future__ import annotations

import hashlib
import json
import math
from pathlib import Path
from typing import Any

Place = tuple[str, str, int]  # A source, a table's variable, and the number of a piece of that table.

places: dict[str, Place] = {}  # By the digest of the piece's pickle.


def source_of(folder: str, file: str, variable: str, options: dict[str, Any]) -> str:
    return json.dumps([file, variable, options, _digest(Path(folder, file))])


def read(folder: str, source: str) -> dict[str, Any]:
    from ..readers import read_file

    file, variable, options, digest = json.loads(source)
    if _digest(path := Path(folder, file)) != digest:
        raise ValueError("The project has another file of this name now.")
    return read_file(path, variable, options, math.inf, lambda _: None).values


def forget(files: list[str]) -> None:
    """All but these, so that nothing more is saved as a reference to a file that has gone."""
    for digest, (source, *_) in list(places.items()):
        if json.loads(source)[0] not in files:
            del places[digest]


def _digest(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()
