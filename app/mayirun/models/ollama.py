"""Ollama's own API. An Ollama that has no model is asked to pull one, if the owner agrees."""

import json
import logging
import os
import re
import threading
from collections.abc import Generator, Iterator
from contextlib import suppress
from dataclasses import replace

import httpx

from mayirun.models.http_backend import HttpBackend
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
    is_for_chat,
)
from mayirun.models.setup import READY, Offer, Setup

log = logging.getLogger(__name__)

# Ollama reserves memory for the whole window, so a model's full length is not asked for by default.
USUAL_WINDOW = 8192
USUAL_PULL = Offer(
    "qwen3:4b-instruct", 2_500_000_000, "apache-2.0", "Ollama's library", "Ollama has no model yet."
)


class OllamaBackend(HttpBackend):
    HOW_TO_START = "start it with `ollama serve`"
    NO_SUCH_MODEL = "Ollama has no model called {model}; pick another, or run `ollama pull {model}`."
    usual_slots = 2
    setup = READY

    def __init__(self, url: str, key: str, silence: float, configured_model: str) -> None:
        super().__init__(url, key or os.environ.get("OLLAMA_API_KEY", ""), silence)
        self._configured_model, self._offer = configured_model, USUAL_PULL
        if configured_model not in ("", USUAL_PULL.name):
            self._offer = replace(USUAL_PULL, name=configured_model, size=0, licence="")
        self._thinking_models: set[str] = set()
        self._setup_lock = threading.Lock()
        self._current_pull: CancelHandle | None = None
        self._has_listed = False

    def models(self) -> list[str]:
        try:
            with self._as_model_errors():
                listed = self._fetch_json(f"{self._url}/api/tags")["models"]
                names = [str(entry["model"]) for entry in listed if entry.get("model")]
        except ModelError:
            self._set_offered(False)  # A server that is down is an error to show, not something to wait for.
            raise
        self._has_listed = True
        self._set_offered(not any(map(is_for_chat, names)) and not self._serves_unlisted())
        return names

    def describe(self, model: str) -> ModelInfo:
        with self._as_model_errors():
            shown = self._fetch_json(f"{self._url}/api/show", model)
            facts = shown.get("model_info") or {}
            longest = next((int(v) for k, v in facts.items() if k.endswith(".context_length")), 0)
            chosen = re.search(r"^num_ctx\s+(\d+)", shown.get("parameters") or "", re.MULTILINE)
        window = int(chosen[1]) if chosen else USUAL_WINDOW
        abilities = shown.get("capabilities") or ()
        if "thinking" in abilities:
            self._thinking_models.add(model)
        longest = longest or window
        return ModelInfo(
            "tools" in abilities, min(window, longest), vision="vision" in abilities, longest=longest
        )

    def stream(self, request: Request, cancel_handle: CancelHandle) -> Generator[Chunk, None, None]:
        # Not through the `ollama` package, which would strip keywords from tools' schemas, drop the fields
        # that it does not know, and read a local file if an image looked like its path.
        with self._as_model_errors():
            body = chat_body(request, request.model in self._thinking_models)
        with self._post_chat("/api/chat", body, request, cancel_handle) as lines:
            for line in lines:
                event = json.loads(text := line.decode(errors="replace"))
                if event.get("error"):
                    raise self._refusal(0, text, request.model)
                message = event["message"]
                if message.get("thinking"):
                    yield Reasoning(str(message["thinking"]))
                if message.get("content"):
                    yield Content(str(message["content"]))
                for call in message.get("tool_calls") or ():
                    yield NativeCall(str(call["function"]["name"]), json.dumps(call["function"]["arguments"]))
                if event.get("done"):
                    counts = int(event.get("prompt_eval_count") or 0), int(event.get("eval_count") or 0)
                    yield Finish("length" if event.get("done_reason") == "length" else "stop", *counts)
                    return
        raise self._broke_off()

    def refresh(self) -> None:
        if self.setup.stage == "offered" or not self._has_listed:
            with suppress(ModelError):
                self.models()

    def proceed(self) -> None:
        with self._setup_lock:
            if self.setup.stage == "offered":
                self._current_pull, self.setup = CancelHandle(), Setup("downloading", self._offer)
                threading.Thread(
                    target=self._pull, args=(self._current_pull,), name="pull", daemon=True
                ).start()

    def cancel(self) -> None:
        with self._setup_lock:
            if self._current_pull:
                self._current_pull.cancel()  # Ollama stops when its client leaves.
                self._current_pull, self.setup = None, Setup("offered", self._offer)

    def _serves_unlisted(self) -> bool:
        """A gateway that speaks Ollama's API may serve the model in the settings without listing it."""
        try:
            return bool(self._configured_model and self.describe(self._configured_model))
        except ModelError:
            return False

    def _set_offered(self, offered: bool) -> None:
        with self._setup_lock:
            if self.setup.stage != "downloading" and offered != (self.setup.stage == "offered"):
                self.setup = Setup("offered", self._offer) if offered else READY

    def _pull(self, cancel_handle: CancelHandle) -> None:
        outcome = READY
        try:
            for done, total in self._pull_progress(self._offer.name, cancel_handle):
                with self._setup_lock:
                    if self._current_pull is cancel_handle:
                        self.setup = Setup("downloading", self._offer, done, total)
        except ModelError as error:
            outcome = Setup("offered", self._offer, problem=str(error))
        except Exception:
            log.exception("A pull failed")
            problem = f"mayirun hit a bug; run `ollama pull {self._offer.name}` instead."
            outcome = Setup("offered", self._offer, problem=problem)
        with self._setup_lock:
            if self._current_pull is cancel_handle:
                self._current_pull, self.setup = None, outcome

    def _pull_progress(self, model: str, cancel_handle: CancelHandle) -> Iterator[tuple[int, int]]:
        """Bytes done and bytes in all, of the layers that Ollama has named so far."""
        import ollama  # It would add over a tenth to the start.

        def add_trace(request: httpx.Request) -> None:
            request.extensions["trace"] = cancel_handle.trace

        # Left open, since closing it would close the transport that it shares with other requests.
        client = ollama.Client(self._url, event_hooks={"request": [add_trace]}, **self._client_options)
        layers: dict[str, tuple[int, int]] = {}
        with self._as_model_errors():
            try:
                for part in client.pull(model, stream=True):
                    if part.status == "success":
                        return
                    if part.digest and part.total:
                        layers[part.digest] = part.completed or 0, part.total
                        yield sum(d for d, _ in layers.values()), sum(t for _, t in layers.values())
            except ollama.ResponseError as error:
                reason = self._refusal(0, str(error.error)).server_message
                raise ModelError(
                    f"Ollama could not pull {model} ({reason}); check the name, the network and the disk's "
                    "free space, and try again."
                ) from None
        raise ModelError(f"Ollama broke off pulling {model}; check its log and try again.")
