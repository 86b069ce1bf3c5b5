"""Each user's tools and database together, as the chat and the pages use them."""

from collections.abc import Callable
from dataclasses import dataclass

from mayirun.store.data_dir import DataDir
from mayirun.userdata import database
from mayirun.userdata.database import SqlConnection
from mayirun.userdata.run_requests import RunRequests
from mayirun.userdata.tools import ToolLibrary


@dataclass(frozen=True)
class UserData:
    library: ToolLibrary
    data: DataDir
    max_bytes: Callable[[int], int]  # of each user's database

    def tables(self, owner: int) -> dict[str, list[str]]:
        return database.schema(self.data.user_database(owner))

    def reader(self, owner: int) -> SqlConnection:
        connection = SqlConnection(self.data.user_database(owner), self.max_bytes(owner), writable=False)
        connection.show_tools(self.library.tools(owner).values())
        return connection

    def run_requests(self, owner: int, revision: int, stopped: Callable[[], bool]) -> RunRequests:
        connection = SqlConnection(
            self.data.user_database(owner), self.max_bytes(owner), writable=True, stopped=stopped
        )
        return RunRequests(self.library, owner, revision, connection)
