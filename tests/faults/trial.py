"""One server and one data folder that are killed over and over, and what must hold after every restart."""

import json
from collections import Counter
from contextlib import suppress

import psutil

from tests.faults.remains import rows
from tests.support.people import Owner, new_chat
from tests.support.server import COMMAND, Server, wait_for

CHATS = 6  # Few, so that most kills hit a chat that has been hit before.
TALLY = "ran.txt"  # Every piece of code first adds its mark to this file.


class Trial:
    def __init__(self, folder, model):
        self.folder, self.model = folder, model
        self.scratch = folder / "scratch"
        self.scratch.mkdir()
        self.server = Server(folder, model.url, ["env", f"TMPDIR={self.scratch}", *COMMAND], warm_up=False)
        self.person = Owner(self.server)
        self.chats = [new_chat() for _ in range(CHATS)]
        self.begun = set()  # The languages whose code has been killed.
        self.offered = {}  # Every file that an upload began to send, by name.
        self._replies = {}
        model.forever = self._reply

    def _reply(self, request):
        mark = next(
            (mark for mark in list(self._replies) if mark in request["messages"][-1]["content"]), None
        )
        return self._replies.pop(mark) if mark else "Done."

    def prompt(self, chat, mark, reply):
        self._replies[mark] = reply
        response = self.person.send_once(f"Please do {mark} now.", chat)
        assert response.is_success, response.text

    def rows(self, query, *values):
        return rows(self.server.data, query, *values)

    def turn(self, chat):
        return self.rows("SELECT state FROM turns WHERE chat = ? ORDER BY id", chat.removeprefix("/c/"))[-1][
            0
        ]

    def retry(self, chat):
        assert "interrupted when mayirun stopped" in self.person.page(chat)
        self.person.retry(chat)
        assert self.turn(chat) == "done"

    def files(self, pattern):
        return list(self.server.data.glob(f"users/1/folders/*/{pattern}"))

    def runs(self):
        return Counter(mark for tally in self.files(TALLY) for mark in tally.read_text().split())

    def kill(self):
        """Returns how many processes the server had under it, once they are all gone."""
        descendants = psutil.Process(self.server.process.pid).children(recursive=True)
        self.server.stop(kill=True)
        self._replies.clear()
        wait_for(lambda: not any(map(_is_alive, descendants)) and not self._strays())
        return len(descendants)

    def _strays(self):
        """Also those that were started in the last instant, or have lost their parent."""
        return [
            process
            for process in psutil.process_iter(["environ"])
            if any(str(self.scratch) in value for value in (process.info["environ"] or {}).values())
        ]

    def restart(self):
        self.server.start()
        assert self.rows("SELECT id FROM turns WHERE state IN ('queued', 'streaming', 'running')") == []
        assert self.rows("SELECT id FROM calls WHERE result IS NULL AND state != 'waiting'") == []
        assert self.rows("SELECT id FROM calls WHERE state = 'running'") == []
        for (chat,) in self.rows("SELECT id FROM chats"):
            self.person.page(f"/c/{chat}")
        self.person.check_nothing_is_lost()
        self._check_files()

    def _check_files(self):
        kept = {path.name: path for path in self.files("*") if path.name != TALLY}
        assert [name for name, path in kept.items() if path.read_bytes() != self.offered.get(name)] == []
        for (stored,) in self.rows("SELECT file FROM files"):
            file = json.loads(stored)
            assert kept[file["name"]].stat().st_size == file["size"]

    def check_nothing_ran_twice(self):
        assert [mark for mark, times in self.runs().items() if times > 1] == []


def _is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
