"""Ollama's own API. An Ollama that has no model is asked to pull one, if the owner agrees."""

import json
import re
from collections.abc import Generator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import httpx

from mayirun.models.downloader import Downloader, Report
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

# Asked for where Ollama's own choice is smaller. It reserves memory for the whole window.
USUAL_WINDOW = 8192
# Their makers' templates drop earlier calls, whatever Ollama's does. Offered tools, SmolLM3 looks up even a capital.
DROP_CALLS = ("smollm3",)
USUAL_PULL = Offer(
    "qwen3:4b-instruct", 2_500_000_000, "apache-2.0", "Ollama's library", "Ollama has no model yet."
)


class OllamaBackend(HttpBackend):
    HOW_TO_START = "start it with `ollama serve`"
    NO_SUCH_MODEL = "Ollama has no model called {model}; pick another, or run `ollama pull {model}`."
    V1 = "/v1"
    usual_slots = 2

    def __init__(self, url: str, key: str, silence: float, configured_model: str) -> None:
        super().__init__(url, key, silence)
        self._configured_model, self._offer = (
            configured_model,
            self.offer_of(configured_model or USUAL_PULL.name),
        )
        self.downloader = Downloader(self._pull)
        self._listed: dict[str, dict[str, Any]] | None = None
        self._described: dict[str, ModelInfo] = {}
        self._own_windows: dict[str, int] = {}  # Ollama's choice, which it shows only for a loaded model.
        self._lacks_model = False

    @property
    def setup(self) -> Setup:
        if not self._lacks_model:
            return READY
        state = self.downloader.state
        return Setup("offered", self._offer, problem=state.problem) if state.stage == "ready" else state

    def models(self) -> list[str]:
        try:
            with self._as_model_errors():
                listed = self._fetch_json(f"{self._url}/api/tags")["models"]
                self._listed = {str(entry["model"]): entry for entry in listed if entry.get("model")}
        except ModelError:
            self._lacks_model = False  # A server that is down is an error to show, not something to wait for.
            raise
        self._lacks_model = not (any(map(self._answers_here, self._listed)) or self._serves_configured())
        return list(self._listed)

    def describe(self, model: str) -> ModelInfo:
        with self._as_model_errors():
            shown = (self._listed or {}).get(model, {}) | self._fetch_json(f"{self._url}/api/show", model)
            facts, abilities = shown.get("model_info") or {}, shown.get("capabilities") or ()
            longest = next((int(v) for k, v in facts.items() if k.endswith(".context_length")), 0)
            chosen = re.search(r"^num_ctx\s+(\d+)", shown.get("parameters") or "", re.MULTILINE)
            cloud, template = bool(shown.get("remote_host")), shown.get("template") or ""
            own = 0 if chosen or cloud or longest <= USUAL_WINDOW else self._own_window(model)
            window = int(chosen[1]) if chosen else max(USUAL_WINDOW, longest if cloud else own or 0)
            info = self._described[model] = ModelInfo(
                tools="tools" in abilities,
                window=min(window, longest or window),
                vision="vision" in abilities,
                longest=longest or window,
                keeps_calls=(".ToolCalls" in template or ".Tools" not in template)
                and facts.get("general.architecture") not in DROP_CALLS,
                follows_refs=False,
                parameters=int(facts.get("general.parameter_count") or 0),
                thinks="thinking" in abilities,
                takes_thinking="thinking" in abilities,
                chat=is_for_chat(model) and ("completion" in abilities or "embedding" not in abilities),
                cloud=cloud,
                loaded=own is not None,
            )
        return info

    def load(self, model: str, cancel_handle: CancelHandle) -> None:
        with suppress(ModelError):  # The request that follows will meet the same fault, and show it.
            body = {"model": model, "stream": False}
            with self._send("POST", f"{self._url}/api/generate", body, cancel_handle) as response:
                response.read()
        if not cancel_handle.cancelled:
            with self._as_model_errors():
                self._own_windows[model] = self._own_window(model) or 0

    def stream(self, request: Request, cancel_handle: CancelHandle) -> Generator[Chunk, None, None]:
        try:
            yield from self._stream(request, cancel_handle)
        except ModelError as error:
            if not error.server_message.startswith("error parsing tool call"):
                raise
            yield from (NativeCall("", error.server_message), Finish("stop"))

    def _stream(self, request: Request, cancel_handle: CancelHandle) -> Generator[Chunk, None, None]:
        # Not through the `ollama` package, which would strip keywords from tools' schemas, drop the fields
        # that it does not know, and read a local file if an image looked like its path.
        info = self._described.get(request.model)
        with self._as_model_errors():
            body = chat_body(request, bool(info and info.thinks))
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
        if self.setup.stage == "offered" or self._listed is None:
            with suppress(ModelError):
                self.models()

    def offer_of(self, model: str) -> Offer:
        return USUAL_PULL if model == USUAL_PULL.name else replace(USUAL_PULL, name=model, size=0, licence="")

    def proceed(self) -> None:
        if self.setup.stage == "offered":
            self.downloader.start(self._offer)

    def cancel(self) -> None:
        self.downloader.cancel()  # Ollama stops when its client leaves.

    def delete(self, model: str) -> None:
        with self._send("DELETE", f"{self._url}/api/delete", {"model": model}, CancelHandle()):
            self._described.pop(model, None)

    def _own_window(self, model: str) -> int | None:
        """None if loading the model would tell, and 0 if this Ollama does not say."""
        if model not in self._own_windows:
            running = self._fetch_optional(f"{self._url}/api/ps").get("models", [{"model": model}])
            entry = next((one for one in running if one.get("model") in (model, f"{model}:latest")), None)
            if entry is None:
                return None
            self._own_windows[model] = int(entry.get("context_length") or 0)
        return self._own_windows[model]

    def _answers_here(self, model: str) -> bool:
        try:
            info = self._described.get(model) or self.describe(model)
        except ModelError:
            return is_for_chat(model)
        return info.chat and not info.cloud

    def _serves_configured(self) -> bool:
        """A gateway that speaks Ollama's API may serve the model in the settings without listing it."""
        try:
            return bool(self._configured_model and self.describe(self._configured_model))
        except ModelError:
            return False

    def _pull(self, offer: Offer, cancel_handle: CancelHandle, report: Report) -> None:
        import ollama  # It would add over a tenth to the start.

        def prepare(request: httpx.Request) -> None:
            request.extensions["trace"] = cancel_handle.trace
            if not self._key:  # The package adds OLLAMA_API_KEY, which may be another server's.
                request.headers.pop("Authorization", None)

        # Left open, since closing it would close the transport that it shares with other requests.
        client = ollama.Client(self._url, event_hooks={"request": [prepare]}, **self._client_options)
        layers: dict[str, tuple[int, int]] = {}  # Bytes done and in all, of those named so far.
        with self._as_model_errors():
            try:
                for part in client.pull(offer.name, stream=True):
                    if part.status == "success":
                        self._lacks_model = False
                        return
                    if part.digest and part.total:
                        layers[part.digest] = part.completed or 0, part.total
                        done, total = map(sum, zip(*layers.values(), strict=True))
                        report(Setup("downloading", offer, done, total))
            except ollama.ResponseError as error:
                reason = self._refusal(0, str(error.error)).server_message
                raise ModelError(
                    f"Ollama could not pull {offer.name} ({reason}); check the name, the network and the disk's "
                    "free space, and try again."
                ) from None
        raise ModelError(f"Ollama broke off pulling {offer.name}; check its log and try again.")
