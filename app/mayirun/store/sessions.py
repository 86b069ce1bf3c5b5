"""Who is signed in. A session is stored as a digest keyed by the owner's token, so a new token ends them all."""

import hmac
import secrets
import time
from typing import Any

from mayirun.store.database import Database


class Sessions:
    def __init__(self, database: Database, token: str) -> None:
        self._rows = database.rows
        self._token = token.encode()
        # Cookies are shared between ports, so each installation on a machine names its own.
        self.cookie_name = "mayirun_" + self.digest("cookie name")[:8]

    def start(self, user: int) -> str:
        secret = secrets.token_urlsafe(32)
        self._rows("INSERT INTO sessions VALUES (?, ?, ?)", self.digest(secret), user, time.time())
        return secret

    def user(self, secret: str) -> int | None:
        return next((int(row["owner"]) for row in self._find(secret) if not row["removed"]), None)

    def is_of_removed_guest(self, secret: str) -> bool:
        return any(row["removed"] for row in self._find(secret))

    def _find(self, secret: str) -> list[dict[str, Any]]:
        query = "SELECT owner, removed FROM sessions JOIN users ON users.id = owner WHERE digest = ?"
        return self._rows(query, self.digest(secret))

    def end(self, secret: str) -> None:
        self._rows("DELETE FROM sessions WHERE digest = ?", self.digest(secret))

    def end_others(self, user: int, secret: str) -> None:
        self._rows("DELETE FROM sessions WHERE owner = ? AND digest != ?", user, self.digest(secret))

    def digest(self, text: str) -> str:
        return hmac.new(self._token, text.encode(errors="replace"), "sha256").hexdigest()
