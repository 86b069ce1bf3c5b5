"""Keeps a model's replies by request, so that a step which has not changed costs nothing."""

import hashlib
import json
import re
import time
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

from mayirun.models import protocol
from mayirun.models.protocol import CancelHandle, Chunk, Finish, Request

Stream = Callable[[Request, CancelHandle], Generator[Chunk, None, None]]
HALT_SECONDS = 2  # for the reader of a replayed reply to halt where it did before
_CALL_ID = re.compile(r'"(?:tool_call_)?id": "[^"]*"')


class ReplyCache:
    def __init__(self, folder: Path, stream: Stream) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder, self._stream = folder, stream
        self.saved_seconds = 0.0

    def stream(self, request: Request, cancel_handle: CancelHandle) -> Generator[Chunk, None, None]:
        asked = [request.model, request.messages, request.tools, request.options, request.thinking]
        key = hashlib.sha256(_CALL_ID.sub("", json.dumps(asked)).encode()).hexdigest()
        path, chunks = self._folder / f"{key[:20]}.json", []
        if path.exists():
            kept = json.loads(path.read_text())
            chunks = [getattr(protocol, kind)(**values) for kind, values in kept["chunks"]]
            self.saved_seconds += kept["seconds"]
            yield from chunks
            if isinstance(chunks[-1], Finish) or _is_halted(cancel_handle):
                return
            self.saved_seconds -= kept["seconds"] + HALT_SECONDS
        started, replayed = time.perf_counter(), len(chunks)
        try:
            with closing(self._stream(request, cancel_handle)) as fresh:
                for number, chunk in enumerate(fresh):
                    if number >= replayed or isinstance(chunk, Finish):
                        chunks.append(chunk)
                        yield chunk
        finally:
            if chunks:
                written = [(type(chunk).__name__, asdict(chunk)) for chunk in chunks]
                draft = path.with_suffix(".part")
                draft.write_text(json.dumps({"seconds": time.perf_counter() - started, "chunks": written}))
                draft.rename(path)


def _is_halted(cancel_handle: CancelHandle) -> bool:
    deadline = time.monotonic() + HALT_SECONDS
    while not cancel_handle.cancelled and time.monotonic() < deadline:
        time.sleep(0.01)
    return cancel_handle.cancelled
