"""A model server that someone else runs. If it is an Ollama with no model, it is asked to pull one."""

import logging
import threading
from contextlib import suppress
from dataclasses import replace

from mayirun.models.protocol import CancelHandle, ModelError, is_for_chat
from mayirun.models.setup import READY, Offer, Setup
from mayirun.models.upstream import Upstream

log = logging.getLogger(__name__)

ORIGIN = "Ollama's library"
USUAL_PULL = Offer("qwen3:4b-instruct", 2_500_000_000, "apache-2.0", ORIGIN, "Ollama has no model yet.")


class ExternalServer(Upstream):
    def __init__(self, upstream: str, key: str, silence: float, wanted: str) -> None:
        super().__init__(upstream, key, silence)
        self.setup = READY
        self.usual_slots = 2 if self.is_ollama else 8
        self._wanted, self._offer = wanted, USUAL_PULL
        if wanted not in ("", USUAL_PULL.name):
            self._offer = replace(USUAL_PULL, name=wanted, size=0, licence="")
        self._changing = threading.Lock()
        self._pulling: CancelHandle | None = None
        self._listed = False

    def models(self) -> list[str]:
        try:
            names = super().models()
        except ModelError:
            self._found(empty=False)  # A server that is down is an error to show, not something to wait for.
            raise
        self._listed = True
        self._found(empty=self.is_ollama and not any(map(is_for_chat, names)) and not self._serves_unlisted())
        return names

    def refresh(self) -> None:
        if self.is_ollama and (self.setup.stage == "offered" or not self._listed):
            with suppress(ModelError):
                self.models()

    def proceed(self) -> None:
        with self._changing:
            if self.setup.stage == "offered":
                self._pulling = line = CancelHandle()
                self.setup = Setup("downloading", self._offer)
                threading.Thread(target=self._pull, args=(line,), name="pull", daemon=True).start()

    def cancel(self) -> None:
        with self._changing:
            if self._pulling:
                self._pulling.cancel()  # Ollama stops when its client leaves.
                self._pulling, self.setup = None, Setup("offered", self._offer)

    close = cancel

    def _serves_unlisted(self) -> bool:
        """A gateway that speaks Ollama's API may serve the model in the settings without listing it."""
        try:
            return bool(self._wanted and self.describe(self._wanted))
        except ModelError:
            return False

    def _found(self, empty: bool) -> None:
        with self._changing:
            if self.setup.stage == ("ready" if empty else "offered"):
                self.setup = Setup("offered", self._offer) if empty else READY

    def _pull(self, line: CancelHandle) -> None:
        from mayirun.models.ollama import OllamaBackend

        ollama, outcome = self._load(), READY
        assert isinstance(ollama, OllamaBackend)
        try:
            for done, total in ollama.pull(self._offer.name, line):
                with self._changing:
                    if self._pulling is line:
                        self.setup = Setup("downloading", self._offer, done, total)
        except ModelError as error:
            outcome = Setup("offered", self._offer, problem=str(error))
        except Exception:
            log.exception("A pull failed")
            problem = f"mayirun hit a bug; run `ollama pull {self._offer.name}` instead."
            outcome = Setup("offered", self._offer, problem=problem)
        with self._changing:
            if self._pulling is line:
                self._pulling, self.setup = None, outcome
