"""The real `mayirun` command as a child process, and a client for it."""

import os
import re
import socket
import subprocess
import sys
import time

import httpx

TOKEN = "token-for-tests-0123456789"
COMMAND = [sys.executable, "-m", "mayirun"]


def wait_for(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def environment(**settings):
    """The test's own settings, and none of the developer's."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("MAYIRUN_", "OLLAMA_")) and k != "PORT"}
    settings.setdefault("cluster", os.environ.get("TEST_CLUSTER", ""))
    return kept | {f"MAYIRUN_{name.upper()}": str(value) for name, value in settings.items()}


class Server:
    def __init__(self, folder, upstream, command=COMMAND, **settings):
        self.data, self.log, self.command = folder / "data", folder / "server.log", command
        self.settings = {"data_dir": self.data, "upstream": upstream, "token": TOKEN, "port": 0, **settings}
        self.start()

    def start(self):
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [*self.command, "--no-browser"],
                env=environment(**self.settings),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        wait_for(lambda: "is running" in self.log.read_text() or self.process.poll() is not None)
        found = re.search(r"running at (https?://127.0.0.1:(\d+))", self.log.read_text())
        assert found, self.log.read_text()
        self.settings["port"] = int(found[2])
        self.url = found[1]
        self.link = f"{self.url}/?token={TOKEN}"

    def stop(self, kill=False):
        self.process.kill() if kill else self.process.terminate()
        self.process.wait(30)
        assert "Traceback" not in self.log.read_text(), self.log.read_text()

    def restart(self, kill=False):
        self.stop(kill)
        self.start()

    def client(self):
        cookies = httpx.get(self.link, trust_env=False).cookies
        headers = {"Origin": self.url}
        return httpx.Client(base_url=self.url, headers=headers, cookies=cookies, timeout=30, trust_env=False)
