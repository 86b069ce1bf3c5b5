"""The servers in `mcp.json`, and the owner's choices about their tools and guests."""

import threading
import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import wait
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from mayirun.errors import Conflict, NotFound, Refusal, TooLarge
from mayirun.json_file import JsonFile
from mayirun.mcp_client import config
from mayirun.mcp_client.server import McpServer
from mayirun.mcp_client.tools import McpResult, McpTool
from mayirun.store import codec
from mayirun.store.owner import OWNER

MAX_SERVERS = 20
FIRST_SECONDS = 10  # How long a request waits for a server that has only just been started.
STALE_SECONDS = 60
GONE = "That server is no longer configured; reload the page."


@dataclass
class Choices:
    """For one server. Tools go by their own names."""

    off: list[str] = field(default_factory=list)
    always: dict[str, str] = field(default_factory=dict)  # With the digest that was allowed.
    guests: list[int] = field(default_factory=list)


class McpServers:
    def __init__(self, folder: Path, changed: Callable[[], None]) -> None:
        """Starts nothing. `changed` is called when cards may have to be drawn again, never under a chat's lock."""
        self._file, self._choices_file = JsonFile(folder / "mcp.json"), JsonFile(folder / "mcp-choices.json")
        self._changed, self._lock, self._is_closed = changed, threading.RLock(), False
        self._first_deadline = 0.0
        # Each is replaced whole, so they can be read without the lock.
        self.all: dict[str, McpServer] = {}
        self.choices: dict[str, Choices] = {}
        self.problems: dict[
            str, str
        ] = {}  # By the name of an entry that cannot be used; "" for a whole file.

    def connect(self, person: int = OWNER) -> None:
        """Follows the files, and waits a little for new servers that this person may use."""
        self.load()
        usable = [server for server in self.all.values() if self._may_use(person, server.name)]
        for server in (server for server in usable if time.monotonic() - server.refreshed > STALE_SECONDS):
            server.refresh()
        wait(
            [each.refresh() for each in usable if not each.refreshed], self._first_deadline - time.monotonic()
        )

    def load(self) -> None:
        with self._lock:
            wanted, self.problems = ({}, {}) if self._is_closed else self._read()
            kept = {name: server for name, server in self.all.items() if wanted.get(name) == server.config}
            for server in (server for name, server in self.all.items() if name not in kept):
                server.close()
            self.all = {
                name: kept.get(name) or McpServer(name, each, self._changed) for name, each in wanted.items()
            }
            for server in (server for name, server in self.all.items() if name not in kept):
                self._first_deadline = time.monotonic() + FIRST_SECONDS
                server.refresh()

    def _read(self) -> tuple[dict[str, config.ServerConfig], dict[str, str]]:
        wanted: dict[str, config.ServerConfig] = {}
        problems = {}
        try:
            entries = self._entries(self._file.read())
            self.choices = self._parsed_choices(self._choices_file.read())
        except Refusal as refusal:
            return {}, {"": str(refusal)}
        for name, entry in entries.items():
            try:
                if len(wanted) == MAX_SERVERS:
                    raise TooLarge(f"At most {MAX_SERVERS} servers are used; remove another.")
                if (found := config.read_entry(entry)).disabled:
                    raise Refusal("It is marked as disabled in mcp.json.")
                wanted[name] = found
            except Refusal as refusal:
                problems[name] = str(refusal)
        return wanted, problems

    def _entries(self, content: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(
            entries := content.setdefault(config.KEY, {}) if not content else content.get(config.KEY), dict
        ):
            raise Refusal(
                f'{self._file.path} needs the form {{"{config.KEY}": {{"NAME": {{…}}}}}}; correct it.'
            )
        return entries

    def _parsed_choices(self, content: dict[str, Any]) -> dict[str, Choices]:
        try:
            return codec.build(dict[str, Choices], content)
        except ValidationError:
            raise self._choices_file.damaged() from None

    # Using the tools. Nothing here but `call` waits for a server.

    def tools(self, person: int) -> dict[str, McpTool]:
        found: dict[str, McpTool] = {}
        for name, server in self.all.items():
            for tool in server.tools if self._may_use(person, name) else ():
                if tool.own_name not in self.choices_for(name).off:
                    found.setdefault(tool.name, tool)
        return found

    def choices_for(self, server: str) -> Choices:
        return self.choices.get(server) or Choices()

    def _may_use(self, person: int, server: str) -> bool:
        return person == OWNER or person in self.choices_for(server).guests

    def is_always_allowed(self, tool: McpTool) -> bool:
        return self.choices_for(tool.server).always.get(tool.own_name) == tool.digest

    def call(
        self, tool: McpTool, arguments: dict[str, Any], seconds: float, is_stopped: Callable[[], bool]
    ) -> McpResult:
        self.load()
        if not (server := self.all.get(tool.server)):
            return McpResult("failed", problem="Nothing was sent: the server has been removed.")
        return server.call(tool, arguments, seconds, is_stopped)

    # The owner's changes

    def add(self, name: str, target: str, settings: str) -> None:
        entry = config.typed_entry(name, target, settings)
        with self._file.change() as content:
            if name in (entries := self._entries(content)):
                raise Conflict(f"There is a server called {name}; remove that first, or choose another name.")
            if len(entries) >= MAX_SERVERS:
                raise TooLarge(f"At most {MAX_SERVERS} servers can be added; remove one first.")
            entries[name] = entry
        self._forget_choices(name)

    def remove(self, name: str) -> None:
        with self._file.change() as content:
            self._entries(content).pop(name, None)
        self._forget_choices(name)

    def _forget_choices(self, name: str) -> None:
        with self._choices_file.change() as content:
            content.pop(name, None)
        self.load()
        self._changed()

    def restart(self, name: str) -> None:
        with self._lock:
            self._server(name).close()
            self.all = {other: server for other, server in self.all.items() if other != name}
            self.load()

    def choose(self, name: str, digest: str, choice: str) -> None:
        """`digest` names a tool as the owner saw it. `choice` is "ask", "always" or "off"."""
        if not (tool := next((each for each in self._server(name).tools if each.digest == digest), None)):
            raise Conflict("The server has changed that tool; reload the page and read it again.")
        with self._changing(name) as choices:
            choices.off = [each for each in choices.off if each != tool.own_name] + [tool.own_name] * (
                choice == "off"
            )
            choices.always.pop(tool.own_name, None)
            if choice == "always":
                choices.always[tool.own_name] = digest

    def allow_guests(self, name: str, guests: Collection[int]) -> None:
        with self._changing(self._server(name).name) as choices:
            choices.guests = sorted(guests)

    def _server(self, name: str) -> McpServer:
        if name not in self.all:
            raise NotFound(GONE)
        return self.all[name]

    @contextmanager
    def _changing(self, name: str) -> Iterator[Choices]:
        with self._choices_file.change() as content:
            yield (choices := self._parsed_choices(content).get(name) or Choices())
            content[name] = asdict(choices)
        self.load()
        self._changed()

    def close(self) -> None:
        """Ends the servers' processes. There are no tools from then on."""
        self._is_closed = True
        self.load()
