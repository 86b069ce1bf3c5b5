"""The engine, with real SQLite, real workers and the scripted model, driven as a page would drive it."""

import io
from contextlib import ExitStack

import pytest

from mayirun.chat import states
from mayirun.settings import Settings
from mayirun.store.sessions import OWNER
from mayirun.wiring import wire
from tests.support.server import wait_for


class Driver:
    def __init__(self, settings):
        self._settings, self._stack = settings, ExitStack()
        self._open()

    def _open(self):
        self.services = self._stack.enter_context(wire(self._settings, {}))
        self.engine = self.services.engine
        self.room = self.engine.feed.room(OWNER, "chat000000000001")

    def close(self):
        self._stack.close()

    def restart(self):
        self.close()
        self._open()

    def switch(self, chat):
        self.room = self.engine.feed.room(OWNER, chat)

    def settle(self):
        wait_for(lambda: not states.is_busy(self.room.stored(set()).turn), 60)
        return self.room.turn()

    def send(self, text="Go on."):
        self.engine.send(self.room, text)
        return self.settle()

    def fingerprint(self, call):
        return self.engine.gate.fingerprint(self.room.chat(), call)

    def start(self, **options):
        call = self.room.offered()
        self.engine.approve(self.room, call.id, self.fingerprint(call), **options)
        return call

    def approve(self, **options):
        call = self.start(**options)
        self.settle()
        return self.room.call(call.id)

    def cancel(self, reason=""):
        self.engine.cancel(self.room, self.room.offered().id, reason)
        return self.settle()

    def attach(self, name, data):
        return self.engine.files.attach(self.room, name, io.BytesIO(data), len(data))

    @property
    def calls(self):
        return [call for message in self.room.history() for call in message.calls]

    @property
    def last(self):
        return self.room.history()[-1]

    @property
    def folder(self):
        return self.engine.files.place(self.room).folder


@pytest.fixture
def open_chat(tmp_path, model):
    drivers = []

    def open_chat(**settings):
        drivers.append(Driver(Settings(**{"data_dir": tmp_path / "data", "upstream": model.url, **settings})))
        return drivers[-1]

    yield open_chat
    for driver in drivers:
        driver.close()


@pytest.fixture
def chat(open_chat):
    return open_chat()


@pytest.fixture(params=["", "/v1"], ids=["ollama", "openai"])
def either(request, open_chat, model):
    """A chat on each kind of server."""
    return open_chat(upstream=model.url + request.param)
