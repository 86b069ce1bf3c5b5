"""Full-text search over a person's chats.

Triggers only list the messages that changed, since a streaming reply is saved every second. They are indexed later.
"""

import functools
import re
import threading
import unicodedata
from dataclasses import dataclass

from mayirun.store.chat_repository import ChatRepository
from mayirun.store.database import Database

MAX_TERMS = 12
BATCH = 200  # matches read at once
START, END = "\x02", "\x03"  # Around each match in an excerpt.
_GAP = "\u200b"
# Scripts that put no spaces between words are indexed letter by letter, and searched as phrases.
_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff]")
_CONTROL = re.compile("[\x00-\x08\x0e-\x1f]")


@dataclass(frozen=True)
class Hit:
    chat: str
    title: str
    message: int = 0  # 0 when only the title matches.
    excerpt: str = ""


class Search:
    def __init__(self, database: Database) -> None:
        self._database, self._rows = database, database.rows
        self._lock = threading.Lock()
        self._closed = False

    def index_pending(self) -> None:
        with self._lock:
            while not self._closed and self._index_some():
                pass

    def close(self) -> None:
        """Before the database closes. What is left is indexed after the next start."""
        self._closed = True
        with self._lock:
            pass

    def _index_some(self) -> bool:
        """A few at a time, so that nobody else waits long for the database."""
        with self._database.transaction():
            rows = self._rows(
                "SELECT message, chat, owner FROM unindexed CROSS JOIN messages ON messages.id = message"
                " CROSS JOIN chats ON chats.id = chat LIMIT 50"
            )
            for row in rows:
                (message,) = ChatRepository(self._database, row["owner"], row["chat"]).messages(
                    [row["message"]]
                )
                texts = [message.text, message.file.name if message.file else ""]
                for call in message.calls:
                    texts += [
                        call.code,
                        *(o.text for o in (call.result.outputs if call.result else ())),
                    ]
                self._database.unshared(
                    "INSERT OR REPLACE INTO search (rowid, owner, text) VALUES (?, ?, ?)",
                    *(message.id, row["owner"], _spaced("\n".join(filter(None, texts)))),
                )
                self._database.unshared("DELETE FROM unindexed WHERE message = ?", message.id)
        return bool(rows)

    def find(self, owner: int, words: str, limit: int) -> list[Hit]:
        """Chats with every word in their title, then those with every word in one message. Words may be cut short."""
        if not (terms := _terms(words)):
            return []
        self.index_pending()
        phrases = " ".join('"' + _spaced(term).replace('"', '""') + '"*' for term in terms)
        query = f'owner:"{owner}" AND text:({phrases})'
        matches = self._newest_matches(query, limit)
        titles = {
            row["id"]: row["title"]
            for row in self._rows("SELECT id, title FROM chats WHERE owner = ? ORDER BY updated DESC", owner)
            if has_words(row["title"], words)
        }
        hits = []
        for chat in list(titles | matches)[:limit]:
            title, message = matches.get(chat) or (titles[chat], 0)
            hits.append(Hit(chat, title, message, self._excerpt(query, message) if message else ""))
        return hits

    def _newest_matches(self, query: str, limit: int) -> dict[str, tuple[str, int]]:
        """The title and newest matching message of each chat, until there are enough chats."""
        matches: dict[str, tuple[str, int]] = {}
        before = 2**62
        while len(matches) < limit and (
            rows := self._rows(
                "SELECT chat, title, found.rowid AS message FROM"
                " (SELECT rowid FROM search WHERE search MATCH ? AND rowid < ? ORDER BY rowid DESC LIMIT ?) AS found"
                " CROSS JOIN messages ON messages.id = found.rowid CROSS JOIN chats ON chats.id = chat"
                " ORDER BY message DESC",
                *(query, before, BATCH),
            )
        ):
            for row in rows:
                matches.setdefault(row["chat"], (row["title"], before := row["message"]))
        return matches

    def _excerpt(self, query: str, message: int) -> str:
        rows = self._rows(
            "SELECT snippet(search, 1, ?, ?, '…', 12) AS text FROM search WHERE search MATCH ? AND rowid = ?",
            *(START, END, query, message),
        )
        return str(rows[0]["text"]).replace(_GAP, "") if rows else ""


def has_words(text: str, words: str) -> bool:
    """For what is not in the index."""
    folded, terms = _folded(text), _terms(words)
    return bool(terms) and all(_folded(term) in folded for term in terms)


@functools.lru_cache(16)
def _terms(words: str) -> list[str]:
    return [term for term in _CONTROL.sub(" ", words).split() if re.search(r"[^\W_]", term)][:MAX_TERMS]


def _folded(text: str) -> str:
    """Without case and accents, as the index has a message."""
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text.casefold()))


def _spaced(text: str) -> str:
    return _UNSPACED.sub(rf"{_GAP}\g<0>{_GAP}", _CONTROL.sub(" ", text))
