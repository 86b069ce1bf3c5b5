"""The log of approvals and refusals. Triggers write it as calls start and end, so no run can be left out.

A guest's entries last until the guest is erased; the owner's go with their chat.
"""

import json
import time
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

    def add_refusal(self, call: str, by: int) -> None:
        self._rows(
            "INSERT INTO approvals SELECT NULL, calls.id, chats.owner, ?, person.name, refuser.name, 0, tool,"
            " package, '', 'cancelled', arguments FROM calls JOIN chats ON chats.id = chat"
            " JOIN users AS person ON person.id = chats.owner JOIN users AS refuser ON refuser.id = ?"
            " WHERE calls.id = ?",
            *(time.time(), by, call),
        )

    def running(self, owner: int) -> int:
        query = "SELECT count(*) AS n FROM approvals WHERE outcome = 'running' AND owner = ?"
        return int(self._rows(query, owner)[0]["n"])
