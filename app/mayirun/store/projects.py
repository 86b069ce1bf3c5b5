"""Projects: their files, their recipes, the guests who share them and the chats that are in them."""

import json
from collections.abc import Collection
from dataclasses import astuple, dataclass

from mayirun.attached_files import File
from mayirun.messages import ChatInfo
from mayirun.store import codec
from mayirun.store.database import Database

_LEAVE = "UPDATE chats SET project = '', owner_reads = 0 WHERE project = ?1"


@dataclass(frozen=True)
class Project:
    id: str
    owner: int
    name: str
    instructions: str = ""
    model: str = ""
    owner_reads: bool = False  # The chats that guests start in it from now on.


class ProjectStore:
    def __init__(self, database: Database) -> None:
        self._rows, self.transaction = database.rows, database.transaction

    def get(self, project: str) -> Project | None:
        return next(iter(self._projects("id = ?", project)), None) if project else None

    def open_to(self, person: int) -> list[Project]:
        """Their own, and those that are shared with them."""
        return self._projects(
            "owner = ?1 OR id IN (SELECT project FROM project_members WHERE person = ?1)", person
        )

    def _projects(self, condition: str, *values: object) -> list[Project]:
        rows = self._rows(f"SELECT * FROM projects WHERE {condition} ORDER BY name COLLATE NOCASE", *values)
        return [codec.build(Project, row) for row in rows]

    def add(self, project: Project) -> None:
        self._rows("INSERT INTO projects VALUES (?, ?, ?, ?, ?, ?)", *astuple(project))

    def describe(self, project: str, name: str, instructions: str, model: str) -> None:
        query = "UPDATE projects SET name = ?, instructions = ?, model = ? WHERE id = ?"
        self._rows(query, name, instructions, model, project)

    def set_owner_reads(self, project: str, on: bool) -> None:
        """Switching it on opens no chat that exists. Switching it off closes them all for good."""
        with self.transaction():
            self._rows("UPDATE projects SET owner_reads = ? WHERE id = ?", on, project)
            if not on:
                self._rows("UPDATE chats SET owner_reads = 0 WHERE project = ?", project)

    def delete(self, project: str) -> None:
        with self.transaction():
            self._rows(_LEAVE, project)
            self._rows("DELETE FROM projects WHERE id = ?", project)

    def chats(self, project: str) -> list[ChatInfo]:
        """Everyone's, the latest first."""
        rows = self._rows("SELECT * FROM chats WHERE project = ? ORDER BY updated DESC", project)
        return [codec.build(ChatInfo, row) for row in rows]

    # Files

    def files(self, project: str) -> dict[str, File]:
        rows = self._rows("SELECT * FROM project_files WHERE project = ? ORDER BY rowid", project)
        return {row["name"]: codec.build(File, json.loads(row["file"])) for row in rows}

    def save_file(self, project: str, file: File) -> None:
        query = "INSERT INTO project_files VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET file = ?3"
        self._rows(query, project, file.name, codec.dump(file))

    def remove_file(self, project: str, name: str) -> None:
        self._rows("DELETE FROM project_files WHERE project = ? AND name = ?", project, name)

    # Guests

    def members(self, project: str) -> set[int]:
        return {
            row["person"] for row in self._rows("SELECT * FROM project_members WHERE project = ?", project)
        }

    def add_member(self, project: str, person: int) -> None:
        self._rows("INSERT OR IGNORE INTO project_members VALUES (?, ?)", project, person)

    def remove_member(self, project: str, person: int) -> None:
        """Their chats leave it."""
        with self.transaction():
            self._rows("DELETE FROM project_members WHERE project = ? AND person = ?", project, person)
            self._rows(f"{_LEAVE} AND owner = ?2", project, person)

    # Recipes, by their names in the library of the project's owner

    def recipes(self, project: str) -> list[str]:
        return [row["name"] for row in self._rows("SELECT * FROM project_recipes WHERE project = ?", project)]

    def set_recipes(self, project: str, names: Collection[str]) -> None:
        with self.transaction():
            self._rows("DELETE FROM project_recipes WHERE project = ?", project)
            for name in set(names):
                self._rows("INSERT INTO project_recipes VALUES (?, ?)", project, name)
