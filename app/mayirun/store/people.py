"""The people who use this server, and the credentials that let them in. Each secret is found by its digest."""

import secrets
import time
from dataclasses import dataclass
from typing import Literal

from mayirun.store import codec
from mayirun.store.database import Database
from mayirun.store.owner import OWNER
from mayirun.store.read_cache import ReadCache
from mayirun.store.sessions import Sessions

ROW_BYTES = 200  # Beside a row's text.

# An invitation makes a guest, a device link signs a browser in, a key opens /v1, and an MCP key /mcp.
Kind = Literal["invitation", "device", "key", "mcp"]


@dataclass(frozen=True)
class Person:
    id: int
    name: str
    joined: float = 0
    removed: bool = False
    instructions: str = ""  # For all their chats.


@dataclass(frozen=True)
class Credential:
    id: int
    owner: int
    kind: Kind
    digest: str
    label: str
    secret: str  # Kept only for an invitation, so that the owner can show it again.
    uses: int
    max_uses: int | None
    expires: float | None
    created: float
    project: str | None  # That an invitation also shares.

    @property
    def is_valid(self) -> bool:
        used_up = self.max_uses is not None and self.uses >= self.max_uses
        return not used_up and (self.expires is None or time.time() < self.expires)


class People:
    def __init__(self, database: Database, sessions: Sessions) -> None:
        self._rows, self.transaction = database.rows, database.transaction
        self._digest, self._cached = sessions.digest, ReadCache(database).get

    def person(self, person: int) -> Person | None:
        rows = self._rows("SELECT * FROM users WHERE id = ?", person)
        return codec.build(Person, rows[0]) if rows else None

    def is_active(self, person: int) -> bool:
        return person == OWNER or bool(self._rows("SELECT 1 FROM users WHERE id = ? AND NOT removed", person))

    def has_guests(self) -> bool:
        return bool(self._rows("SELECT 1 FROM users WHERE id != ? AND NOT removed LIMIT 1", OWNER))

    def everyone(self) -> list[Person]:
        return [codec.build(Person, row) for row in self._rows("SELECT * FROM users ORDER BY id")]

    def add(self, name: str) -> int:
        query = "INSERT INTO users (name, joined) VALUES (?, ?) RETURNING id"
        return int(self._rows(query, name, time.time())[0]["id"])

    def rename(self, person: int, name: str) -> None:
        self._rows("UPDATE users SET name = ? WHERE id = ?", name, person)

    def set_instructions(self, person: int, instructions: str) -> None:
        self._rows("UPDATE users SET instructions = ? WHERE id = ?", instructions, person)

    def remove(self, person: int) -> None:
        """Ends every way in. Their chats are kept, and so are their sessions, to tell them why."""
        with self.transaction():
            self._rows("UPDATE users SET removed = 1 WHERE id = ?", person)
            self._rows("DELETE FROM credentials WHERE owner = ?", person)
            self._rows("UPDATE chats SET shared = '', standing_approval = 0 WHERE owner = ?", person)

    def readmit(self, person: int) -> None:
        with self.transaction():
            if not self.is_active(person):
                self._rows("DELETE FROM sessions WHERE owner = ?", person)
                self._rows("UPDATE users SET removed = 0 WHERE id = ?", person)

    def erase(self, person: int) -> None:
        with self.transaction():
            self._rows("DELETE FROM users WHERE id = ?", person)
            self._rows("DELETE FROM approvals WHERE owner = ?", person)
            # Their words would stay in the index until it is next merged, and in the write-ahead log.
            self._rows("INSERT INTO search (search) VALUES ('optimize')")
        self._rows("PRAGMA wal_checkpoint(TRUNCATE)")

    def stored_size(self, person: int) -> int:
        """About how many bytes of the database are theirs."""
        theirs = "chat IN (SELECT id FROM chats WHERE owner = ?1)"
        tables = {
            f"messages WHERE {theirs}": "parts",
            f"calls WHERE {theirs}": "arguments || coalesce(result, '')",
            f"files WHERE {theirs}": "file",
            f"turns WHERE {theirs}": "notice",
            "chats WHERE owner = ?1": "title || instructions",
            "tools WHERE owner = ?1": "description || code || coalesce(recipe, '')",
            "projects WHERE owner = ?1": "name || instructions",
            "project_files WHERE project IN (SELECT id FROM projects WHERE owner = ?1)": "file",
            "users WHERE id = ?1": "instructions",
            "approvals WHERE owner = ?1": "arguments",
        }
        sums = (
            f"(SELECT total({ROW_BYTES} + length(CAST({text} AS BLOB))) FROM {rows})"
            for rows, text in tables.items()
        )
        return int(self._rows(f"SELECT {' + '.join(sums)} AS size", person)[0]["size"])

    def issue(
        self,
        owner: int,
        kind: Kind,
        label: str = "",
        uses: int | None = None,
        seconds: float | None = None,
        project: str | None = None,
    ) -> str:
        secret, now = {"key": "mr-", "mcp": "mrm-"}.get(kind, "") + secrets.token_urlsafe(24), time.time()
        self._rows(
            "INSERT INTO credentials (owner, kind, digest, label, secret, max_uses, expires, created, project)"
            " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            *(owner, kind, self._digest(secret), label, secret if kind == "invitation" else ""),
            *(uses, seconds and now + seconds, now, project),
        )
        return secret

    def find(self, secret: str) -> Credential | None:
        """Valid or not."""
        rows = self._rows("SELECT * FROM credentials WHERE digest = ?", self._digest(secret))
        return codec.build(Credential, rows[0]) if rows else None

    def credentials(self, owner: int, kind: Kind) -> list[Credential]:
        """Newest first. Those made under another token can no longer be found, and are left out."""
        rows = self._rows(
            "SELECT * FROM credentials WHERE owner = ? AND kind = ? ORDER BY id DESC", owner, kind
        )
        return [
            codec.build(Credential, row)
            for row in rows
            if not row["secret"] or self._digest(row["secret"]) == row["digest"]
        ]

    def use(self, number: int) -> None:
        self._rows("UPDATE credentials SET uses = uses + 1 WHERE id = ?", number)

    def revoke(self, owner: int, number: int) -> None:
        self._rows("DELETE FROM credentials WHERE id = ? AND owner = ?", number, owner)

    def guests_approve(self) -> bool:
        """Whether guests answer the cards of their own sandboxed runs."""
        query = "SELECT guests_approve FROM server_options"
        return bool(self._cached(query, lambda: self._rows(query)[0]["guests_approve"]))

    def let_guests_approve(self, allowed: bool) -> None:
        with self.transaction():
            self._rows("UPDATE server_options SET guests_approve = ?", allowed)
            if not allowed:
                self._rows("UPDATE chats SET standing_approval = 0 WHERE owner != ?", OWNER)
