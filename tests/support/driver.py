"""The chat service, with real SQLite, real workers and the scripted model, driven as a page would drive it."""

import io
from contextlib import ExitStack

from mayirun.chat import states
from mayirun.chat.undo import undo_run
from mayirun.chat.updates import read_state
from mayirun.store.owner import OWNER
from mayirun.wiring import wire
from tests.support.server import wait_for


def printed(call):
    return "".join(output.text for output in call.result.outputs).strip()


class Driver:
    def __init__(self, settings):
        self._settings, self._stack = settings, ExitStack()
        self._open()

    def _open(self):
        self.services = self._stack.enter_context(wire(self._settings, {}))
        self.chat_service = self.services.chat_service
        self.current = self.chat_service.registry.open(OWNER, "chat000000000001")

    def close(self):
        self._stack.close()

    def restart(self):
        self.close()
        self._open()

    def switch(self, chat):
        self.current = self.chat_service.registry.open(OWNER, chat)

    def settle(self):
        wait_for(lambda: not states.is_busy(read_state(self.current, set()).turn), 60)
        return self.current.repo.turn()

    def send(self, text="Go on."):
        self.chat_service.send(self.current, text)
        return self.settle()

    def fingerprint(self, call):
        return self.chat_service.gate.decide(self.current.repo.info(), call).fingerprint

    def start(self, **options):
        call = self.current.repo.offered()
        self.chat_service.approve(self.current, call.id, self.fingerprint(call), **options)
        return call

    def approve(self, **options):
        call = self.start(**options)
        self.settle()
        return self.current.repo.call(call.id)

    def cell(self, code, language="python"):
        """The person's own code, approved on its card."""
        self.current.repo.create()
        self.chat_service.offer(self.current, language, code, "cell", quiet=True)
        return self.approve()

    def cancel(self, reason=""):
        self.chat_service.cancel(self.current, self.current.repo.offered().id, reason)
        return self.settle()

    def undo(self, call_id, **options):
        return undo_run(self.current, self.chat_service.checkpoints, call_id, **options)

    def redo(self, call_id, **options):
        return self.undo(call_id, redo=True, **options)

    def attach(self, name, data):
        return self.chat_service.files.attach(self.current, name, io.BytesIO(data), len(data))

    @property
    def calls(self):
        return [call for message in self.current.history() for call in message.calls]

    @property
    def last(self):
        return self.current.history()[-1]

    @property
    def folder(self):
        return self.chat_service.files.run_env(self.current).folder
