"""The log of approvals. Triggers write it as calls change, so no path to a run can leave it out.

A guest's entries outlast their chat; the owner's go with theirs.
"""

import json
from dataclasses import dataclass
from typing import Any

from mayirun.messages import CallState, ToolUse
from mayirun.store import codec
from mayirun.store.database import Database


@dataclass(frozen=True)
class Approval(ToolUse):
    id: int
    moment: float
    person: str  # Names as they were at the time.
    approver: str
    standing: bool  # Approved in advance, for the rest of a chat.
    tool: str
    arguments: dict[str, Any]
    package: str
    policy: str
    outcome: CallState


class Approvals:
    def __init__(self, database: Database) -> None:
        self._rows = database.rows

    def newest(self, owner: int | None, limit: int, before: int = 0) -> list[Approval]:
        """Of one person's runs, or of everyone's."""
        query = "SELECT * FROM approvals WHERE id < ? AND owner = coalesce(?, owner) ORDER BY id DESC LIMIT ?"
        rows = self._rows(query, before or 2**62, owner, limit)
        return [codec.build(Approval, row | {"arguments": json.loads(row["arguments"])}) for row in rows]

    def running(self, owner: int) -> int:
        query = "SELECT count(*) AS n FROM approvals WHERE outcome = 'running' AND owner = ?"
        return int(self._rows(query, owner)[0]["n"])
