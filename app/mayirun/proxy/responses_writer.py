"""Writes a reply as the Responses API does, whole or as a stream of events."""

import json
import secrets
import time
from collections.abc import Iterable
from itertools import count
from typing import Any

from mayirun.models.protocol import Content, Finish, NativeCall, Reasoning
from mayirun.proxy.api_errors import ApiError
from mayirun.proxy.completions_request import ClientRequest
from mayirun.proxy.completions_writer import Part
from mayirun.proxy.json_fields import Fields
from mayirun.proxy.recent_items import RecentItems
from mayirun.proxy.responses_tools import ToolOrigin

_ECHOED: dict[str, Any] = {
    **dict.fromkeys(["instructions", "max_output_tokens", "temperature", "top_p", "reasoning"]),
    "metadata": {},
    "text": {"format": {"type": "text"}},
    "tools": [],
    "tool_choice": "auto",
}
_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}


class ResponseWriter:
    def __init__(
        self, client_request: ClientRequest, body: Fields, origins: dict[str, ToolOrigin], recent: RecentItems
    ) -> None:
        self._origins = origins
        self._recent = None if body.values.get("store") is False else recent
        self._output: list[dict[str, Any]] = []
        self._response = {
            "id": _new_id("resp"),
            "object": "response",
            "created_at": int(time.time()),
            "status": "in_progress",
            "model": client_request.model,
            "output": self._output,
            "parallel_tool_calls": client_request.parallel,
            "store": False,
            **dict.fromkeys(["error", "incomplete_details", "previous_response_id", "usage"]),
            **_ECHOED,
            **{name: value for name, value in body.without().items() if name in _ECHOED},
        }
        self._sequence = count()
        self._open = ""  # The kind of text that the last item is still taking.
        self._texts: list[str] = []

    def whole(self, parts: Iterable[Part], finish: Finish) -> dict[str, Any]:
        for part in parts:
            self.add(part)
        self.end(finish)
        return self._response

    def start(self) -> str:
        return "".join(
            self._event(f"response.{name}", response=self._response) for name in ("created", "in_progress")
        )

    def add(self, part: Part) -> str:
        if isinstance(part, NativeCall):
            return self._close() + self._call(part)
        opening = "" if self._open == _kind(part) else self._close() + self._open_text(part)
        self._texts.append(part.text)
        return opening + self._text_event("delta", delta=part.text)

    def end(self, finish: Finish) -> str:
        called = any("call_id" in item for item in self._output)
        reason = None if called else _INCOMPLETE.get(finish.reason)
        status = "incomplete" if reason else "completed"
        closing = self._close(status)
        self._response |= {
            "status": status,
            "incomplete_details": reason and {"reason": reason},
            "usage": _usage(finish),
        }
        return closing + self._event(f"response.{status}", response=self._response)

    def fail(self, failure: ApiError) -> str:
        """Some clients read the error event's own fields, some its `error`, and some only the failed response."""
        closing, error = self._close("incomplete"), failure.body()["error"]
        self._response |= {"status": "failed", "error": {"code": "server_error", "message": str(failure)}}
        fields = {name: error[name] for name in ("code", "message", "param")}
        return (
            closing
            + self._event("error", **fields, error=error)
            + self._event("response.failed", response=self._response)
        )

    def _call(self, call: NativeCall) -> str:
        origin = self._origins[call.name]
        kind, field, text = "function_call", "arguments", call.arguments
        if origin.is_custom:
            kind, field, text = "custom_tool_call", "input", json.loads(call.arguments)["input"]
        item = {"id": _new_id("fc"), "type": kind, "call_id": call.id, "name": origin.name, field: ""}
        item |= {"namespace": origin.namespace} if origin.namespace else {}
        added = self._add_item(item)
        item[field] = text
        return (
            added
            + self._item_event(f"{kind}_{field}.delta", delta=text)
            + self._item_event(f"{kind}_{field}.done", name=origin.name, **{field: text})
            + self._end_item("completed")
        )

    def _open_text(self, part: Content | Reasoning) -> str:
        self._open, self._texts = _kind(part), []
        if isinstance(part, Content):
            added = self._add_item(
                {"id": _new_id("msg"), "type": "message", "role": "assistant", "content": []}
            )
        else:
            added = self._add_item({"id": _new_id("rs"), "type": "reasoning", "summary": [], "content": []})
        return added + self._item_event("content_part.added", content_index=0, part=self._text_part())

    def _close(self, status: str = "completed") -> str:
        if not self._open:
            return ""
        part = self._text_part()
        self._output[-1]["content"] = [part]
        done = self._text_event("done", text=part["text"])
        self._open = ""
        return (
            done + self._item_event("content_part.done", content_index=0, part=part) + self._end_item(status)
        )

    def _text_part(self) -> dict[str, Any]:
        extras: dict[str, Any] = {"annotations": [], "logprobs": []} if self._open == "output_text" else {}
        return {"type": self._open, "text": "".join(self._texts), **extras}

    def _add_item(self, item: dict[str, Any]) -> str:
        item["status"] = "in_progress"
        self._output.append(item)
        return self._event("response.output_item.added", output_index=len(self._output) - 1, item=item)

    def _end_item(self, status: str) -> str:
        self._output[-1]["status"] = status
        if self._recent:
            self._recent.add(self._output[-1])
        return self._event(
            "response.output_item.done", output_index=len(self._output) - 1, item=self._output[-1]
        )

    def _text_event(self, name: str, **fields: Any) -> str:
        extras: dict[str, Any] = {"logprobs": []} if self._open == "output_text" else {}
        return self._item_event(f"{self._open}.{name}", content_index=0, **fields, **extras)

    def _item_event(self, event: str, /, **fields: Any) -> str:
        place = {"item_id": self._output[-1]["id"], "output_index": len(self._output) - 1}
        return self._event(f"response.{event}", **place, **fields)

    def _event(self, event: str, /, **fields: Any) -> str:
        data = {"type": event, "sequence_number": next(self._sequence), **fields}
        return f"event: {event}\ndata: {json.dumps(data)}\n\n"


def _kind(part: Content | Reasoning) -> str:
    return "output_text" if isinstance(part, Content) else "reasoning_text"


def _new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(12)}"


def _usage(finish: Finish) -> dict[str, Any]:
    def detail(group: str, *names: str) -> dict[str, Any]:
        figures = finish.details.get(group)
        return {name: (figures.get(name) if isinstance(figures, dict) else 0) or 0 for name in names}

    return {
        "input_tokens": finish.prompt_tokens,
        "input_tokens_details": detail("prompt_tokens_details", "cached_tokens", "cache_write_tokens"),
        "output_tokens": finish.completion_tokens,
        "output_tokens_details": detail("completion_tokens_details", "reasoning_tokens"),
        "total_tokens": finish.prompt_tokens + finish.completion_tokens,
    }
