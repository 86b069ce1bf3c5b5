"""What the benchmarks of the page and of a crowd share: a real server, a paced model and a counting relay."""

import functools
import os
import selectors
import socket
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psutil

from tests.support.model import Model
from tests.support.server import COMMAND, Server

MIB = 2**20


@contextmanager
def serving(
    fill: Callable[[Path], None] = lambda _: None, api: str = "", **settings: object
) -> Iterator[tuple[Server, Model]]:
    """`fill` writes the data folder before the server starts."""
    with tempfile.TemporaryDirectory() as folder, closing(Model()) as model:
        model.tools, model.window = True, 8192
        fill(Path(folder) / "data")
        server = Server(Path(folder), model.url + api, _compiled_command(), **settings)
        try:
            yield server, model
        finally:
            server.stop()


@functools.cache
def _compiled_command() -> list[str]:
    """pip compiles what it installs, and otherwise a first start does, unless the environment forbids it."""
    cache = Path(tempfile.gettempdir(), f"mayirun-bytecode-{os.getuid()}")
    cache.mkdir(mode=0o700, exist_ok=True)
    return ["env", "-u", "PYTHONDONTWRITEBYTECODE", f"PYTHONPYCACHEPREFIX={cache}", *COMMAND]


def cpu_seconds(server: Server) -> float:
    """With the children that have ended, such as the check of the sandbox."""
    return float(sum(psutil.Process(server.process.pid).cpu_times()[:4]))


def mebibytes(server: Server) -> float:
    return float(psutil.Process(server.process.pid).memory_info().rss / MIB)


def mebibytes_with_workers(server: Server) -> float:
    """Resident, so the libraries that processes share are counted for each."""
    process = psutil.Process(server.process.pid)
    return float(sum(one.memory_info().rss for one in (process, *process.children(recursive=True))) / MIB)


def paced(tokens: Iterable[str], per_second: float) -> Iterator[str]:
    began = time.monotonic()
    for count, token in enumerate(tokens):
        time.sleep(max(0, began + count / per_second - time.monotonic()))
        yield token


class Report:
    def __init__(self) -> None:
        self.missed = False

    def line(self, name: str, value: float, unit: str, most: float | None = None, remark: str = "") -> None:
        missed = most is not None and value > most
        self.missed |= missed
        verdict = "" if most is None else f" (at most {most:g}: {'MISSED' if missed else 'met'})"
        figure = f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
        print(f"{name}: {figure} {unit}{verdict}{remark and '; '}{remark}", flush=True)

    def end(self) -> int:
        print(f"Load in the last minute: {os.getloadavg()[0]:.1f}, on {os.cpu_count()} cores")
        return int(self.missed)


class Relay:
    """Passes TCP on to a port on loopback, and counts the bytes in both directions."""

    def __init__(self, port: int) -> None:
        self.bytes = 0
        self._port = port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._listener, selectors.EVENT_READ)
        self._open = True
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._open = False
        self._thread.join()
        for key in list(self._selector.get_map().values()):
            key.fileobj.close()

    def _run(self) -> None:
        while self._open:
            for key, _ in self._selector.select(0.2):
                if key.fileobj is self._listener:
                    self._accept()
                elif key.fileobj.fileno() >= 0:
                    self._pass_on(key.fileobj, key.data)

    def _accept(self) -> None:
        ends = self._listener.accept()[0], socket.create_connection(("127.0.0.1", self._port))
        for end, other in (ends, ends[::-1]):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._selector.register(end, selectors.EVENT_READ, other)

    def _pass_on(self, source: socket.socket, target: socket.socket) -> None:
        with suppress(ConnectionError):
            if data := source.recv(1 << 16):
                self.bytes += len(data)
                target.sendall(data)
                return
        for end in (source, target):
            self._selector.unregister(end)
            end.close()
