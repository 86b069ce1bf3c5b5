"""OpenAI-compatible servers: llama.cpp, vLLM, LM Studio, hosted APIs and the like."""

import json
from collections.abc import Generator, Iterable, Iterator
from typing import Any
from urllib.parse import urlencode

from mayirun.models.http_backend import MAX_LINE, HttpBackend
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

_WINDOW_KEYS = ("max_model_len", "context_length", "context_window")


class OpenAIBackend(HttpBackend):
    usual_slots = 8
    setup = READY
    _is_ollama = False

    def models(self) -> list[str]:
        with self._as_model_errors():
            return [str(entry["id"]) for entry in self._fetch_json(f"{self._url}/models")["data"]]

    def describe(self, model: str) -> ModelInfo:
        """Tool support must be reported, never tried: llama.cpp drops tools silently if it has none."""
        root = self._url.removesuffix("/v1")
        with self._as_model_errors():
            listed = self._fetch_optional(f"{root}/v1/models").get("data") or []
            entry: dict[str, Any] = next((entry for entry in listed if entry.get("id") == model), {})
            props = self._fetch_optional(f"{root}/props?{urlencode({'model': model})}")
            abilities = [*(entry.get("capabilities") or ()), *(entry.get("supported_parameters") or ())]
            if entry.get("owned_by") == "library":  # Ollama says more on its own API.
                self._is_ollama = True
                shown = self._fetch_optional(f"{root}/api/show", model)
                abilities += shown.get("capabilities") or ()
            sizes = [
                (props.get("default_generation_settings") or {}).get("n_ctx"),
                *map(entry.get, _WINDOW_KEYS),
            ]
            return ModelInfo(
                tools="tools" in abilities
                or bool((props.get("chat_template_caps") or {}).get("supports_tools")),
                window=next((size for size in sizes if isinstance(size, int) and size > 0), 0),
                tool_choice=not self._is_ollama,
                vision="vision" in abilities
                or bool((props.get("modalities") or {}).get("vision"))
                or "image" in _input_modalities(entry),
            )

    def stream(self, request: Request, cancel_handle: CancelHandle) -> Generator[Chunk, None, None]:
        body = {
            **request.options,
            **({"tools": request.tools} if request.tools else {}),
            "model": request.model,
            "messages": request.messages,
            "stream": not request.whole,
            **({} if request.whole else {"stream_options": {"include_usage": True}}),
        }
        if self._is_ollama and "max_completion_tokens" in body:  # It knows only the older name.
            body["max_tokens"] = body.pop("max_completion_tokens")
        with self._post_chat("/chat/completions", body, request, cancel_handle) as lines:
            yield from self._read(_events(lines))

    def _fetch_optional(self, url: str, model: str = "") -> dict[str, Any]:
        """Empty where a server does not have this look-up."""
        try:
            answer = self._fetch_json(url, model)
        except (ModelError, ValueError):
            return {}
        return answer if isinstance(answer, dict) else {}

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
                if content := delta.get("content"):
                    yield Content(str(content))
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


def _input_modalities(entry: dict[str, Any]) -> list[str]:
    """What a model reads, from its entry in a list of models. OpenRouter nests it."""
    nested = entry.get("architecture")
    inputs = (nested if isinstance(nested, dict) else entry).get("input_modalities")
    return inputs if isinstance(inputs, list) else []
