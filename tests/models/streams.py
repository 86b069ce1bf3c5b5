"""Ways to read a backend's reply that its tests share."""

import json

from mayirun.models.protocol import CancelHandle, Content, Request
from mayirun.models.server import backend_for

HELLO = [{"role": "user", "content": "Hello"}]


def read(backend, messages=HELLO, model="tiny:latest", cancel_handle=None, **fields):
    return list(backend.stream(Request(model, messages, **fields), cancel_handle or CancelHandle()))


def upstream(model, suffix="", key="", silence=30):
    return backend_for(model.url + suffix, key, silence)


def text_of(chunks, kind=Content):
    return "".join(chunk.text for chunk in chunks if isinstance(chunk, kind))


def sse(*deltas, reason="stop", **last):
    events = [{"choices": [{"delta": delta}]} for delta in deltas]
    events.append({"choices": [{"delta": {}, "finish_reason": reason}], **last})
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events) + "data: [DONE]\n\n"
