"""OpenAI-compatible servers: llama.cpp, vLLM, LM Studio, hosted APIs and the like."""

import json
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import urlencode

from mayirun.models import openai_models
from mayirun.models.http_backend import MAX_LINE, HttpBackend
from mayirun.models.openai_request import change_after, chat_body
from mayirun.models.protocol import (
    CancelHandle,
    Chunk,
    Content,
    Finish,
    ModelError,
    ModelInfo,
    NativeCall,
    Reasoning,
    Request,
)
from mayirun.models.setup import READY
from mayirun.models.upstream_address import is_nearby

LIST_SECONDS = 5  # Describing every model takes one list between them.
MAX_CHANGES = 1000


class OpenAIBackend(HttpBackend):
    usual_slots = 8
    setup = READY

    def __init__(self, url: str, key: str, silence: float) -> None:
        super().__init__(url, key, silence)
        self._root = url.removesuffix("/v1")
        self._entries: dict[str, dict[str, Any]] = {}
        self._lm_studio: dict[str, dict[str, Any]] = {}
        self._listed_at = float("-inf")
        self._has_template = False
        self._changes: dict[str, frozenset[str]] = {}  # By model.

    def models(self) -> list[str]:
        with self._as_model_errors():
            entries = {str(entry["id"]): entry for entry in self._fetch_json(f"{self._url}/models")["data"]}
            more = self._fetch_optional(f"{self._root}/api/v1/models") if is_nearby(self._url) else {}
            self._lm_studio = {
                name: entry
                for entry in more.get("models") or ()
                for name in (
                    entry.get("key"),
                    *(one.get("id") for one in entry.get("loaded_instances") or ()),
                )
            }
        self._entries, self._listed_at = entries, time.monotonic()
        return list(entries)

    def describe(self, model: str) -> ModelInfo:
        if time.monotonic() - self._listed_at > LIST_SECONDS:
            with suppress(ModelError):  # Some servers list nothing, and answer all the same.
                self.models()
        with self._as_model_errors():
            if model in self._lm_studio:
                return openai_models.from_lm_studio(self._lm_studio[model])
            entry = self._entries.get(model, {})
            if entry.get("owned_by") == "library":  # Ollama says more on its own API.
                shown = self._fetch_optional(f"{self._root}/api/show", model)
                self._changes[model] = self._changes.get(model, frozenset()) | {"max_completion_tokens"}
                info = openai_models.from_entry(model, entry, shown.get("capabilities") or [])
                return replace(
                    info, tool_choice=False, follows_refs=False, cloud=bool(shown.get("remote_host"))
                )
            info = openai_models.from_entry(model, entry, [])
            self._has_template |= entry.get("owned_by") in ("vllm", "llamacpp")
            if info.tools or not info.loaded:
                return info
            props = self._fetch_optional(self._props_url(model) + "&autoload=false")
            if not props.keys() & {"chat_template_caps", "default_generation_settings", "modalities"}:
                return info
            self._has_template = True
            return openai_models.from_llama_cpp(model, props)

    def load(self, model: str, cancel_handle: CancelHandle) -> None:
        """llama.cpp's router loads a model when asked about it. LM Studio does with the first request."""
        if model not in self._lm_studio:
            with (
                suppress(ModelError),
                self._send("GET", self._props_url(model), {}, cancel_handle) as response,
            ):
                response.read()
        self._listed_at = float("-inf")

    def stream(self, request: Request, cancel_handle: CancelHandle) -> Generator[Chunk, None, None]:
        while True:
            changes = self._changes.get(request.model, frozenset())
            body = chat_body(request, self._has_template, changes)
            try:
                with self._post_chat("/chat/completions", body, request, cancel_handle) as lines:
                    yield from self._read(_events(lines))
                return
            except ModelError as error:
                change = change_after(error, body)
                if not change or change in changes or sum(map(len, self._changes.values())) > MAX_CHANGES:
                    raise
                self._changes[request.model] = changes | {change}

    def _props_url(self, model: str) -> str:
        return f"{self._root}/props?{urlencode({'model': model})}"

    def _read(self, events: Iterable[bytes]) -> Iterator[Chunk]:
        calls = _CallBuilder()
        usage: dict[str, Any] = {}
        reason: Any = ""
        for data in events:
            if data == b"[DONE]":
                reason = reason or "stop"
                break
            text = data.decode(errors="replace")
            event = json.loads(text)
            if event.get("error"):
                raise self._refusal(0, text)
            usage = event.get("usage") or usage
            for choice in (event.get("choices") or [])[:1]:
                delta = choice.get("delta") or choice.get("message") or {}
                if thought := delta.get("reasoning_content") or delta.get("reasoning"):
                    yield Reasoning(str(thought))
                yield from _content(delta.get("content"), Content)
                for at, call in enumerate(delta.get("tool_calls") or ()):
                    calls.add(call if "delta" in choice else call | {"index": at})
                    yield Content("")  # A sign of life, while a long call is being written.
                reason = choice.get("finish_reason") or (
                    "stop" if "message" in choice and "delta" not in choice else reason
                )
        if not reason:  # All that Ollama's /v1 shows of a crash.
            raise self._broke_off()
        yield from calls.whole()
        read, written, _ = (
            int(usage.pop(f"{kind}_tokens", 0) or 0) for kind in ("prompt", "completion", "total")
        )
        yield Finish(reason if reason in ("length", "content_filter") else "stop", read, written, usage)


class _CallBuilder:
    """Native calls, put together from their deltas."""

    def __init__(self) -> None:
        self._calls: list[dict[str, list[str]]] = []
        self._by_index: dict[Any, dict[str, list[str]]] = {}

    def add(self, delta: dict[str, Any]) -> None:
        function, given = delta.get("function") or {}, str(delta.get("id") or "")
        call = self._by_index.get(delta.get("index"))
        # Some servers give every call the same index, or none; some repeat id and name in every delta.
        if call is None or (given and function.get("name") and call["id"] != [given]):
            call = self._by_index[delta.get("index")] = {"name": [], "arguments": [], "id": [given]}
            self._calls.append(call)
        if function.get("name") and call["name"] != [function["name"]]:
            call["name"].append(function["name"])
        if piece := function.get("arguments"):
            call["arguments"].append(piece if isinstance(piece, str) else json.dumps(piece))

    def whole(self) -> list[NativeCall]:
        return [NativeCall(**{key: "".join(pieces) for key, pieces in call.items()}) for call in self._calls]


def _events(lines: Iterable[bytes]) -> Iterator[bytes]:
    """The data of server-sent events; or a body that is no stream, as one."""
    other: bytearray | None = bytearray()
    for line in lines:
        if line.startswith(b"data:") and (data := line[5:].strip()):
            other = None
            yield data
        elif other is not None and not line.startswith(b":") and len(other) < MAX_LINE:
            other += line
    if other:
        yield bytes(other)


def _content(content: Any, kind: type[Content | Reasoning]) -> Iterator[Chunk]:
    """Mistral sends a list of chunks, and its thinking as a list within one."""
    for part in content if isinstance(content, list) else [{"text": content}]:
        if part.get("type") == "thinking":
            yield from _content(part.get("thinking"), Reasoning)
        elif text := part.get("text"):
            yield kind(str(text))
