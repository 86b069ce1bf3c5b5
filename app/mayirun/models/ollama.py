"""Ollama, through its own client. That is slow to import, so the first page's look-ups do without it."""

import json
import re
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

import httpx

from mayirun.models.endpoint import Endpoint
from mayirun.models.ollama_request import chat_body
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

if TYPE_CHECKING:
    import ollama

# Ollama reserves memory for the whole window, so a model's full length is not asked for by default.
USUAL_WINDOW = 8192
START_IT = "start it with `ollama serve`"


class OllamaBackend:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self.address = endpoint.address
        self._clients = endpoint.connections(self._new_client)
        self._plain_clients = endpoint.connections(httpx.Client)
        self._thinkers: set[str] = set()

    def models(self) -> list[str]:
        with self._endpoint.explained(START_IT):
            return [
                name for model in self._look_up("tags")["models"] if (name := str(model.get("model") or ""))
            ]

    def describe(self, model: str) -> ModelInfo:
        # The client's `show` would also reject an answer that has no `model_info`.
        with self._endpoint.explained(START_IT):
            shown = self._look_up("show", model)
            facts = shown.get("model_info") or {}
            longest = next((int(v) for k, v in facts.items() if k.endswith(".context_length")), 0)
            chosen = re.search(r"^num_ctx\s+(\d+)", shown.get("parameters") or "", re.MULTILINE)
        window = int(chosen[1]) if chosen else USUAL_WINDOW
        abilities = shown.get("capabilities") or ()
        if "thinking" in abilities:
            self._thinkers.add(model)
        longest = longest or window
        return ModelInfo(
            "tools" in abilities, min(window, longest), vision="vision" in abilities, longest=longest
        )

    def stream(self, request: Request, line: CancelHandle) -> Generator[Chunk, None, None]:
        import ollama

        # The body is ours, not the client's. That would strip keywords from tools' schemas, drop the fields
        # that it does not know, and read a local file if an image looked like its path.
        body = chat_body(request, request.model in self._thinkers)
        with self._explained(request.model), self._clients.lend(line, request.session, body) as client:
            parts = client.chat(request.model, stream=True)
            for part in parts:
                yield from _chunks(part)
                if part.done:
                    with suppress(httpx.HTTPError, ollama.ResponseError, ValueError):
                        next(parts, None)
                    return
        raise self._endpoint.broke_off()

    def pull(self, model: str, line: CancelHandle) -> Iterator[tuple[int, int]]:
        """Bytes done and bytes in all, of the layers that Ollama has named so far."""
        import ollama

        layers: dict[str, tuple[int, int]] = {}
        with self._endpoint.explained(START_IT), self._clients.lend(line) as client:
            try:
                for part in client.pull(model, stream=True):
                    if part.status == "success":
                        return
                    if part.digest and part.total:
                        layers[part.digest] = part.completed or 0, part.total
                        yield sum(d for d, _ in layers.values()), sum(t for _, t in layers.values())
            except ollama.ResponseError as error:
                said = self._endpoint.refusal(0, str(error.error), "").said
                raise ModelError(
                    f"Ollama could not pull {model} ({said}); check the name, the network and the disk's "
                    "free space, and try again."
                ) from None
        raise ModelError(f"Ollama broke off pulling {model}; check its log and try again.")

    def _new_client(self, **options: Any) -> "ollama.Client":
        import ollama

        return ollama.Client(self._endpoint.url, **options)

    def _look_up(self, what: str, model: str = "") -> Any:
        url = f"{self._endpoint.url}/api/{what}"
        with self._plain_clients.lend() as client:
            response = client.post(url, json={"model": model}) if what == "show" else client.get(url)
        if not response.is_success:
            raise self._refusal(response.status_code, response.text, model)
        return response.json()

    @contextmanager
    def _explained(self, model: str) -> Iterator[None]:
        import ollama

        with self._endpoint.explained(START_IT):
            try:
                yield
            except ollama.ResponseError as error:
                raise self._refusal(max(error.status_code, 0), str(error.error), model) from None

    def _refusal(self, status: int, body: str, model: str) -> ModelError:
        missing = f"Ollama has no model called {model}; pick another, or run `ollama pull {model}`."
        return self._endpoint.refusal(status, body, model and missing)


def _chunks(part: "ollama.ChatResponse") -> Iterator[Chunk]:
    if part.message.thinking:
        yield Reasoning(part.message.thinking)
    if part.message.content:
        yield Content(part.message.content)
    for call in part.message.tool_calls or ():
        yield NativeCall(call.function.name, json.dumps(call.function.arguments))
    if part.done:
        counts = part.prompt_eval_count or 0, part.eval_count or 0
        yield Finish("length" if part.done_reason == "length" else "stop", *counts)
