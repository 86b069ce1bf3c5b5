"""The log of approvals. Triggers write it as calls change, so no path to a run can leave it out.

A guest's entries outlast their chat; the owner's go with theirs.
"""

from dataclasses import dataclass

from mayirun.messages import CallState, Language
from mayirun.store import codec
from mayirun.store.database import Database


@dataclass(frozen=True)
class Approval:
    id: int
    moment: float
    person: str  # Names as they were at the time.
    approver: str
    standing: bool  # Approved in advance, for the rest of a chat.
    language: Language
    code: str
    package: str
    policy: str
    outcome: CallState


class Approvals:
    def __init__(self, database: Database) -> None:
        self._rows = database.rows

    def newest(self, owner: int | None, limit: int, before: int = 0) -> list[Approval]:
        """Of one person's runs, or of everyone's."""
        query = "SELECT * FROM approvals WHERE id < ? AND owner = coalesce(?, owner) ORDER BY id DESC LIMIT ?"
        return [codec.build(Approval, row) for row in self._rows(query, before or 2**62, owner, limit)]

    def running(self, owner: int) -> int:
        query = "SELECT count(*) AS n FROM approvals WHERE outcome = 'running' AND owner = ?"
        return int(self._rows(query, owner)[0]["n"])
