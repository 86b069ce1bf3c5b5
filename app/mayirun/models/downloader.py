"""One download of a model at a time, on a thread, with its progress for the page."""

import logging
import threading
from collections.abc import Callable

from mayirun.errors import BUG, Conflict, Refusal
from mayirun.models.protocol import CancelHandle
from mayirun.models.setup import READY, Offer, Setup

log = logging.getLogger(__name__)

Report = Callable[[Setup], None]


class Downloader:
    def __init__(self, fetch: Callable[[Offer, CancelHandle, Report], None]) -> None:
        self._fetch = fetch
        self._lock = threading.Lock()
        self._current: CancelHandle | None = None
        self.state = READY  # With a problem, if the last one failed.

    @property
    def is_running(self) -> bool:
        return self.state.stage != "ready"

    def start(self, offer: Offer) -> None:
        with self._lock:
            if self.is_running and self.state.offer:
                if self.state.offer.name == offer.name:
                    return
                raise Conflict(f"{self.state.offer.name} is being downloaded; wait for it, or cancel it.")
            self._current, self.state = CancelHandle(), Setup("downloading", offer)
            threading.Thread(
                target=self._run, args=(offer, self._current), name="download", daemon=True
            ).start()

    def cancel(self) -> None:
        with self._lock:
            if self._current:
                self._current.cancel()
            self._current, self.state = None, READY

    def _run(self, offer: Offer, cancel_handle: CancelHandle) -> None:
        def report(state: Setup) -> None:
            with self._lock:
                if self._current is cancel_handle:
                    self.state = state

        try:
            self._fetch(offer, cancel_handle, report)
            report(READY)
        except Refusal as refusal:
            report(Setup("ready", problem=str(refusal)))
        except Exception:
            log.exception("A download failed")
            report(Setup("ready", problem=BUG))
