"""OpenAI-compatible servers: llama.cpp, vLLM, LM Studio, hosted APIs and the like."""

import json
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import httpx

from mayirun.backends.endpoint import Endpoint
from mayirun.backends.protocol import Chunk, Content, Finish, Line, ModelInfo, NativeCall, Reasoning, Request

_WINDOW_KEYS = ("max_model_len", "context_length", "context_window")


class OpenAIBackend:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self.address = endpoint.address

    def models(self) -> list[str]:
        with self._client() as client:
            response = client.get(f"{self._endpoint.url}/models")
            self._check(response)
            return [str(entry["id"]) for entry in response.json()["data"]]

    def describe(self, model: str) -> ModelInfo:
        """Tool support must be reported, never tried: llama.cpp drops tools silently if it has none."""
        root = self._endpoint.url.removesuffix("/v1")
        with self._client() as client:
            listed = _object(client.get(f"{root}/v1/models")).get("data") or []
            entry: dict[str, Any] = next((entry for entry in listed if entry.get("id") == model), {})
            props = _object(client.get(f"{root}/props", params={"model": model}))
            abilities = [*(entry.get("capabilities") or ()), *(entry.get("supported_parameters") or ())]
            if entry.get("owned_by") == "library":  # Ollama says more on its own API.
                shown = _object(client.post(f"{root}/api/show", json={"model": model}))
                abilities += shown.get("capabilities") or ()
            sizes = [
                (props.get("default_generation_settings") or {}).get("n_ctx"),
                *map(entry.get, _WINDOW_KEYS),
            ]
            return ModelInfo(
                tools="tools" in abilities
                or bool((props.get("chat_template_caps") or {}).get("supports_tools")),
                window=next((size for size in sizes if isinstance(size, int) and size > 0), 0),
            )

    def stream(self, request: Request, line: Line) -> Generator[Chunk, None, None]:
        body = {
            **request.options,
            **({"tools": request.tools} if request.tools else {}),
            "model": request.model,
            "messages": request.messages,
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        with (
            self._client(line=line, session=request.session) as client,
            client.stream("POST", f"{self._endpoint.url}/chat/completions", json=body) as response,
        ):
            self._check(response, request.model)
            yield from self._read(_events(response.iter_bytes()))

    def _read(self, events: Iterable[bytes]) -> Iterator[Chunk]:
        calls: dict[Any, dict[str, list[str]]] = defaultdict(lambda: {"name": [], "arguments": []})
        usage: dict[str, Any] = {}
        reason = ""
        for data in events:
            if data == b"[DONE]":
                reason = reason or "stop"
                break
            event = json.loads(data)
            if event.get("error"):
                raise self._endpoint.refusal(0, data.decode(errors="replace"), "")
            usage = event.get("usage") or usage
            for choice in (event.get("choices") or [])[:1]:
                delta = choice.get("delta") or {}
                if thought := delta.get("reasoning_content") or delta.get("reasoning"):
                    yield Reasoning(str(thought))
                if text := delta.get("content"):
                    yield Content(str(text))
                for call in delta.get("tool_calls") or ():
                    for key, pieces in calls[call.get("index", call.get("id"))].items():
                        if piece := (call.get("function") or {}).get(key):
                            pieces.append(piece if isinstance(piece, str) else json.dumps(piece))
                    yield Content("")  # A sign of life, while a long call is being written.
                reason = choice.get("finish_reason") or reason
        if not reason:  # All that Ollama's /v1 shows of a crash.
            raise self._endpoint.broke_off()
        for call in calls.values():
            yield NativeCall("".join(call["name"]), "".join(call["arguments"]))
        counts = (int(usage.get(key) or 0) for key in ("prompt_tokens", "completion_tokens"))
        yield Finish("length" if reason == "length" else "stop", *counts)

    def _check(self, response: httpx.Response, model: str = "") -> None:
        if not response.is_success:
            response.read()
            missing = f"The server at {self.address} has no model called {model}; pick another."
            raise self._endpoint.refusal(response.status_code, response.text, model and missing)

    @contextmanager
    def _client(self, **options: Any) -> Iterator[httpx.Client]:
        with (
            self._endpoint.explained("start it"),
            httpx.Client(**self._endpoint.client_options(**options)) as client,
        ):
            yield client


def _events(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """The data of server-sent events. Split as bytes, since `iter_lines` also splits at U+2028 inside JSON."""
    pending: list[bytes] = []
    for piece in pieces:
        pending.append(piece)
        if b"\n" in piece:
            *lines, rest = b"".join(pending).split(b"\n")
            pending = [rest]
            yield from (line[5:].strip() for line in lines if line.startswith(b"data:") and line[5:].strip())


def _object(response: httpx.Response) -> dict[str, Any]:
    """The answer to an optional look-up; empty where a server does not have it."""
    try:
        answer = response.json() if response.is_success else {}
    except ValueError:
        return {}
    return answer if isinstance(answer, dict) else {}
