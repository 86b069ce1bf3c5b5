"""Each user's tools and database together, as the chat and the pages use them."""

from collections.abc import Callable
from dataclasses import dataclass

from mayirun.library import database
from mayirun.library.database import Connection
from mayirun.library.desk import Desk
from mayirun.library.tools import Library
from mayirun.store.data_dir import DataDir


@dataclass(frozen=True)
class Shelves:
    library: Library
    data: DataDir
    max_bytes: Callable[[int], int]  # of each user's database

    def tables(self, owner: int) -> dict[str, list[str]]:
        return database.schema(self.data.user_database(owner))

    def reader(self, owner: int) -> Connection:
        connection = Connection(self.data.user_database(owner), self.max_bytes(owner), writable=False)
        connection.show_tools(self.library.tools(owner).values())
        return connection

    def desk(self, owner: int, revision: int, stopped: Callable[[], bool]) -> Desk:
        connection = Connection(
            self.data.user_database(owner), self.max_bytes(owner), writable=True, stopped=stopped
        )
        return Desk(self.library, owner, revision, connection)
