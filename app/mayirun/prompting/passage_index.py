"""One document's text in passages, and the search for those that fit a question. It is a SQLite file of its own.

No rule here belongs to a language. A word is matched by its runs of four letters, which its inflected and compound
forms share with it. Scripts without spaces between words are matched by single characters and by pairs.
"""

import functools
import re
import sqlite3
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mayirun.errors import Refusal
from mayirun.prompting.window import estimate

PASSAGE_TOKENS = 160
MAX_TERMS = 300  # of a question
NUMBER_WEIGHT = 3  # A number has fewer runs of four than a word, and says no less.
_EDGE = "·"  # Beyond ASCII, where FTS5's `ascii` tokenizer splits nothing.
_IDEOGRAPHS = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
# `\w` lacks the vowel signs of South and Southeast Asian scripts.
_WORD = re.compile(
    rf"[{_IDEOGRAPHS}]+|\d+|(?:[^\W\d_{_IDEOGRAPHS}]|[\u0900-\u0963\u0970-\u0eff\u1000-\u103f\u1780-\u17d3])+"
)
_ACCENTS = re.compile("[\xad\u0300-\u036f\u0591-\u05c7\u064b-\u065f]")
# Where a passage had best end. A PDF has a line break in the middle of each sentence.
_ENDS = [re.compile(end) for end in (r"\n\s*\n", r"[.!?؟।]\s|[。！？]", r"\n", r"\s")]


@dataclass(frozen=True)
class IndexedPassage:
    number: int  # From 0, in the document's order.
    page: int
    text: str


class PassageIndex:
    def __init__(self, path: Path) -> None:
        self._path = path

    def exists(self) -> bool:
        return self._path.exists()

    def delete(self) -> None:
        self._path.unlink(missing_ok=True)

    def write(self, pages: Sequence[str]) -> None:
        """It appears whole or not at all, and never changes, so a backup may copy it at any time."""
        passages = [(page, text) for page, whole in enumerate(pages, 1) for text in _split(whole)]
        draft = self._path.with_suffix(".draft")
        try:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            draft.unlink(missing_ok=True)
            with closing(sqlite3.connect(draft)) as database, database:
                database.executescript(
                    "PRAGMA journal_mode = OFF; CREATE TABLE passages (number INTEGER PRIMARY KEY, page, text);"
                    "CREATE VIRTUAL TABLE search USING fts5(terms, content='', tokenize='ascii')"
                )
                for number, (page, text) in enumerate(passages):
                    database.execute("INSERT INTO passages VALUES (?, ?, ?)", (number, page, text))
                    # With its page's number, so that a question can ask for that.
                    terms = " ".join(map(_terms, _words(f"{page if len(pages) > 1 else ''} {text}")))
                    database.execute("INSERT INTO search (rowid, terms) VALUES (?, ?)", (number, terms))
            draft.replace(self._path)
        except (OSError, sqlite3.Error) as error:
            draft.unlink(missing_ok=True)
            raise Refusal(
                f"Its text could not be stored ({error}). Free some disk, and attach it again."
            ) from None

    def first(self, limit: int = -1) -> list[IndexedPassage]:
        return [IndexedPassage(*row) for row in self._rows("SELECT * FROM passages LIMIT ?", limit)]

    def best(self, question: str, limit: int) -> list[tuple[float, IndexedPassage]]:
        """Each with its score, which is lower the better it fits."""
        words = dict.fromkeys(_words(question))
        terms = [
            term for word in words for term in _terms(word).split() * (NUMBER_WEIGHT if word.isdigit() else 1)
        ]
        if not terms:
            return []
        rows = self._rows(
            "SELECT rank, passages.* FROM search JOIN passages ON number = search.rowid"
            " WHERE search MATCH ? ORDER BY rank LIMIT ?",
            # A long message has its question at one end or the other. No term holds a quote.
            " OR ".join(
                f'"{term}"' for term in terms[: MAX_TERMS // 2] + terms[MAX_TERMS // 2 :][-MAX_TERMS // 2 :]
            ),
            limit,
        )
        return [(score, IndexedPassage(*row)) for score, *row in rows]

    def _rows(self, query: str, *values: object) -> list[Any]:
        try:
            with closing(
                sqlite3.connect(f"{self._path.absolute().as_uri()}?immutable=1", uri=True)
            ) as database:
                return database.execute(query, values).fetchall()
        except sqlite3.DatabaseError:
            self.delete()
            raise Refusal("The stored text of a document was damaged; retry, and it is read again.") from None


def _split(page: str) -> Iterator[str]:
    """Joined, the pieces are the page again."""
    start = 0
    while start < len(page):
        ahead = page[start : start + 8 * PASSAGE_TOKENS]
        size = len(ahead) * PASSAGE_TOKENS // estimate(ahead)
        if start + size < len(page):
            ends = (
                found.end() for end in _ENDS for found in reversed(list(end.finditer(ahead, size // 2, size)))
            )
            size = next(ends, size)
        yield page[start : start + size]
        start += size


def _words(text: str) -> list[str]:
    plain = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())
    return _WORD.findall(unicodedata.normalize("NFC", plain))


@functools.lru_cache(10_000)
def _terms(word: str) -> str:
    if re.match(f"[{_IDEOGRAPHS}]", word):
        return " ".join([*word, *(word[at : at + 2] for at in range(len(word) - 1))])
    edged = f"{_EDGE}{word}{_EDGE}"
    return edged if word.isdigit() else " ".join(edged[at : at + 4] for at in range(max(1, len(edged) - 3)))
