"""A machine with no model: its own cache, its own Hugging Face, and its own "usual address" of Ollama."""

import os
import sys
from contextlib import ExitStack, closing

import psutil
import pytest

from mayirun.models import servers
from mayirun.models.builtin.names import SUGGESTED
from mayirun.models.builtin.subprocesses import child
from mayirun.settings import Settings
from tests.models.builtin import tiny
from tests.models.builtin.servers import EmptyOllama, Hub
from tests.support.server import Server, free_port, wait_for

USUAL, *_, SECOND = (suggestion.reference.repository for suggestion in SUGGESTED)


class Machine:
    def __init__(self, folder, stack, gguf):
        self.folder, self._stack, self.gguf = folder, stack, gguf
        self.cache = folder / "cache"
        self.hub = stack.enter_context(closing(Hub()))
        self.hub.repositories = {USUAL: {"usual-Q4_K_M.gguf": gguf}, SECOND: tiny.repository()}
        self.ollama_address = ("127.0.0.1", free_port())
        patch = f"from mayirun.models import servers; servers.USUAL_OLLAMA = {self.ollama_address}"
        self.command = [sys.executable, "-c", f"{patch}; from mayirun import cli; cli.main()"]
        self.settings = {"data_dir": folder / "data", "cache_dir": self.cache, "engine_threads": 1}

    def servers(self, environ=(), **settings):
        environ = {"HF_ENDPOINT": self.hub.url, **dict(environ)}
        opened = servers.ModelServers(Settings(**self.settings | settings), environ)
        return self._stack.enter_context(closing(opened))

    def serve(self, **settings):
        server = Server(self.folder, "", self.command, **self.settings | settings)
        self._stack.callback(server.stop)
        return server

    def start_ollama(self):
        return self._stack.enter_context(closing(EmptyOllama(self.ollama_address[1])))

    def model_file(self, data=None):
        path = self.folder / "my model.gguf"
        path.write_bytes(self.gguf if data is None else data)
        return str(path)

    def cached(self):
        return sorted(
            p.name for p in self.cache.rglob("*") if p.is_file() and p.name not in ("lock", "last-used")
        )


def at(model_servers, stage):
    return wait_for(lambda: (setup := model_servers.refresh()).stage == stage and setup)


def engines(parent=None):
    found = []
    for process in psutil.Process(parent).children():
        try:
            found += [process] * process.cmdline()[-1].endswith("serve.py")
        except (psutil.Error, IndexError):
            continue
    return found


@pytest.fixture(scope="session")
def gguf(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    files = tiny.repository()
    for name, data in files.items():
        (folder / name).write_bytes(data)
    job = {
        "files": {name: str(folder / name) for name in files},
        "target": str(folder / "tiny.gguf"),
        "quant": "Q8_0",
    }
    with child("convert.py", job) as converter:
        assert (converter.stdout.read(), converter.wait()) == ("", 0)
    return (folder / "tiny.gguf").read_bytes()


@pytest.fixture
def machine(tmp_path, gguf, monkeypatch):
    with ExitStack() as stack:
        machine = Machine(tmp_path, stack, gguf)
        for name in list(os.environ):
            if name.startswith("HF_") or name.lower().endswith("_proxy"):
                monkeypatch.delenv(name)
        monkeypatch.setenv("HF_ENDPOINT", machine.hub.url)
        monkeypatch.setattr(servers, "USUAL_OLLAMA", machine.ollama_address)
        yield machine
