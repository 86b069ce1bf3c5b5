"""A job's messages to the server, in order. The server comes for them; a node never calls it."""

import threading
from collections.abc import Iterable
from typing import Any

from mayirun.cluster.file_sync import PIECE
from mayirun.cluster.orders import Message, Reply
from mayirun.errors import Refusal

ABANDONED = "The server has given this run up."
COLLECT_SECONDS = 1.0


class Outbox:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._messages: list[Message] = []
        self._size = 0  # Of the pieces among them.
        self._reply: Reply | None = None
        self._abandoned = False

    # For the job's thread

    def send(self, kind: str, *arguments: Any) -> None:
        with self._changed:
            if kind == "progress" and self._messages and self._messages[-1][0] == kind:
                self._messages.pop()
            self._messages.append((kind, *arguments))
            self._changed.notify_all()

    def send_pieces(self, batches: Iterable[list[tuple[str, bytes]]]) -> None:
        for batch in batches:
            with self._changed:
                self._changed.wait_for(lambda: self._size < PIECE or self._abandoned)
                if self._abandoned:
                    raise Refusal(ABANDONED)
                self._size += sum(len(piece) for _, piece in batch)
                self.send("pieces", batch)

    def ask(self, kind: str, *arguments: Any) -> Any:
        with self._changed:
            self.send("ask", kind, *arguments)
            self._changed.wait_for(lambda: self._reply or self._abandoned)
            reply, self._reply = self._reply or Reply(error=Refusal(ABANDONED)), None
        if reply.error:
            raise reply.error
        return reply.value

    # For the server's calls

    def collect(self, reply: Reply | None) -> list[Message]:
        """Empty after a short while, by which the server knows that the node still answers."""
        with self._changed:
            if reply:
                self._reply = reply
                self._changed.notify_all()
            self._changed.wait_for(lambda: self._messages, COLLECT_SECONDS)
            messages, self._messages, self._size = self._messages, [], 0
            self._changed.notify_all()
            return messages

    def abandon(self) -> None:
        with self._changed:
            self._abandoned = True
            self._changed.notify_all()
