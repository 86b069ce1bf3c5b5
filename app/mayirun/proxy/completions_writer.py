"""Writes a reply as a chat completion, whole or as a stream of chunks."""

import json
import secrets
import time
from collections.abc import Iterable
from typing import Any

from mayirun.models.protocol import Content, Finish, NativeCall, Reasoning
from mayirun.proxy.api_errors import ApiError
from mayirun.proxy.completions_request import ClientRequest, is_legacy
from mayirun.proxy.json_fields import Fields

Part = Content | Reasoning | NativeCall


class CompletionWriter:
    def __init__(self, client_request: ClientRequest, body: Fields) -> None:
        self._legacy = is_legacy(body)
        self._wants_usage = body.child("stream_options").get("include_usage", bool)
        self._head = {
            "id": f"chatcmpl-{secrets.token_hex(12)}",
            "object": "chat.completion.chunk" if client_request.stream else "chat.completion",
            "created": int(time.time()),
            "model": client_request.model,
        }
        self._calls = 0

    def whole(self, parts: Iterable[Part], finish: Finish) -> dict[str, Any]:
        parts = list(parts)
        calls = [part for part in parts if isinstance(part, NativeCall)]
        content = "".join(part.text for part in parts if isinstance(part, Content))
        message: dict[str, Any] = {"role": "assistant", "content": content or (None if calls else "")}
        if thought := "".join(part.text for part in parts if isinstance(part, Reasoning)):
            message["reasoning_content"] = thought
        if calls and self._legacy:
            message["function_call"] = _call(calls[0])["function"]
        elif calls:
            message["tool_calls"] = [_call(call) for call in calls]
        self._calls = len(calls)
        choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": self._reason(finish)}
        return self._head | {"choices": [choice], "usage": _usage(finish)}

    def start(self) -> str:
        return self._chunk({"role": "assistant", "content": ""})

    def add(self, part: Part) -> str:
        if isinstance(part, Content):
            return self._chunk({"content": part.text})
        if isinstance(part, Reasoning):
            return self._chunk({"reasoning_content": part.text})
        self._calls += 1
        if self._legacy:
            return self._chunk({"function_call": _call(part)["function"]})
        return self._chunk({"tool_calls": [{"index": self._calls - 1} | _call(part)]})

    def end(self, finish: Finish) -> str:
        usage = _event(self._head | {"choices": [], "usage": _usage(finish)}) if self._wants_usage else ""
        return f"{self._chunk({}, self._reason(finish))}{usage}data: [DONE]\n\n"

    def fail(self, failure: ApiError) -> str:
        return _event(failure.body())

    def _chunk(self, delta: dict[str, Any], reason: str | None = None) -> str:
        return _event(self._head | {"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]})

    def _reason(self, finish: Finish) -> str:
        if self._calls:
            return "function_call" if self._legacy else "tool_calls"
        return finish.reason


def _event(data: dict[str, Any]) -> str:
    return f"data: {json.dumps(data)}\n\n"


def _call(call: NativeCall) -> dict[str, Any]:
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}


def _usage(finish: Finish) -> dict[str, Any]:
    return {
        "prompt_tokens": finish.prompt_tokens,
        "completion_tokens": finish.completion_tokens,
        "total_tokens": finish.prompt_tokens + finish.completion_tokens,
        **finish.details,
    }
