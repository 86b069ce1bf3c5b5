"""Ollama, through its own client."""

import json
import re
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import httpx
import ollama

from mayirun.backends.endpoint import Endpoint
from mayirun.backends.protocol import Chunk, Content, Finish, Line, ModelInfo, NativeCall, Reasoning, Request

# Ollama reserves memory for the whole window, so a model's full length is not asked for by default.
USUAL_WINDOW = 8192


class OllamaBackend:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self.address = endpoint.address

    def models(self) -> list[str]:
        with self._explained(), self._client() as client:
            return [model.model for model in client.list().models if model.model]

    def describe(self, model: str) -> ModelInfo:
        # Not through the client, whose `show` rejects an answer that has no `model_info`.
        with self._explained(model), httpx.Client(**self._endpoint.client_options()) as client:
            response = client.post(f"{self._endpoint.url}/api/show", json={"model": model})
            if not response.is_success:
                raise ollama.ResponseError(response.text, response.status_code)
            shown = response.json()
            facts = shown.get("model_info") or {}
            longest = next((int(v) for k, v in facts.items() if k.endswith(".context_length")), 0)
            chosen = re.search(r"^num_ctx\s+(\d+)", shown.get("parameters") or "", re.MULTILINE)
        window = int(chosen[1]) if chosen else USUAL_WINDOW
        return ModelInfo("tools" in (shown.get("capabilities") or ()), min(window, longest or window))

    def stream(self, request: Request, line: Line) -> Generator[Chunk, None, None]:
        options = dict(request.options) | ({"num_ctx": request.window} if request.window else {})
        # Left to itself, Ollama drops old messages without a word when the window is full.
        fields = {"truncate": False, "shift": False}
        names: dict[str, str] = {}
        messages = [_translate(message, names) for message in request.messages]
        with (
            self._explained(request.model),
            self._client(line=line, session=request.session, fields=fields) as client,
        ):
            for part in client.chat(
                request.model, messages, tools=request.tools, options=options, stream=True
            ):
                if part.message.thinking:
                    yield Reasoning(part.message.thinking)
                if part.message.content:
                    yield Content(part.message.content)
                for call in part.message.tool_calls or ():
                    yield NativeCall(call.function.name, json.dumps(call.function.arguments))
                if part.done:
                    cut = part.done_reason == "length"
                    yield Finish(
                        "length" if cut else "stop", part.prompt_eval_count or 0, part.eval_count or 0
                    )
                    return
        raise self._endpoint.broke_off()

    def _client(self, **options: Any) -> ollama.Client:
        return ollama.Client(self._endpoint.url, **self._endpoint.client_options(**options))

    @contextmanager
    def _explained(self, model: str = "") -> Iterator[None]:
        with self._endpoint.explained("start it with `ollama serve`"):
            try:
                yield
            except ollama.ResponseError as error:
                missing = f"Ollama has no model called {model}; pick another, or run `ollama pull {model}`."
                raise self._endpoint.refusal(
                    max(error.status_code, 0), str(error.error), model and missing
                ) from None


def _translate(message: Mapping[str, Any], names: dict[str, str]) -> dict[str, Any]:
    """Ollama takes arguments as an object, and ties a result to its call by name where OpenAI uses an id."""
    translated = {"role": message["role"], "content": message.get("content") or ""}
    if calls := message.get("tool_calls"):
        names.update({call["id"]: call["function"]["name"] for call in calls})
        translated["tool_calls"] = [
            {
                "function": {
                    "name": call["function"]["name"],
                    "arguments": json.loads(call["function"]["arguments"]),
                }
            }
            for call in calls
        ]
    if message["role"] == "tool":
        translated["tool_name"] = names.get(message["tool_call_id"], "")
    return translated
