"""Each user's tools and database together, as the chat and the pages use them."""

from collections.abc import Callable
from dataclasses import dataclass, field

from mayirun.store.data_dir import DataDir
from mayirun.userdata import database
from mayirun.userdata.database import SqlConnection
from mayirun.userdata.run_requests import RunRequests
from mayirun.userdata.tools import ToolLibrary
from mayirun.userdata.tracked_database import TrackedDatabase


@dataclass(frozen=True)
class UserData:
    library: ToolLibrary
    data: DataDir
    max_bytes: Callable[[int], int]  # of each user's database
    _open: dict[int, set[TrackedDatabase]] = field(default_factory=dict)

    def tables(self, owner: int) -> dict[str, list[str]]:
        return database.schema(self.data.user_database(owner))

    def reader(self, owner: int) -> SqlConnection:
        connection = SqlConnection(self.data.user_database(owner), self.max_bytes(owner), writable=False)
        connection.show_tools(self.library.tools(owner).values())
        return connection

    def tracked_database(self, owner: int, stopped: Callable[[], bool] = lambda: False) -> TrackedDatabase:
        path = self.data.user_database(owner)
        connection = SqlConnection(path, self.max_bytes(owner), writable=True, stopped=stopped)
        return TrackedDatabase(connection, path, self._open.setdefault(owner, set()))

    def run_requests(self, owner: int, revision: int, stopped: Callable[[], bool]) -> RunRequests:
        return RunRequests(self.library, owner, revision, self.tracked_database(owner, stopped))
