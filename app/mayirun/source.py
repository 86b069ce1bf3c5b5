"""Where replies come from, as the settings and the machine decide."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from mayirun.backends.upstream import Upstream
from mayirun.settings import Settings


class Source(Upstream):
    @property
    def ready(self) -> bool:
        """Whether `await_ready` would return at once."""
        return True

    @property
    def usual_slots(self) -> int:
        """How many replies to let through at once, unless model_slots says."""
        return 2 if self.is_ollama else 8

    def await_ready(self, stopped: Callable[[], bool], tell: Callable[[str], None]) -> None:
        """Wait until there is a model to ask, or `stopped()`. A model server that was named needs no wait."""


@contextmanager
def open_source(settings: Settings, environ: Mapping[str, str]) -> Iterator[Source]:
    address = settings.upstream or environ.get("OLLAMA_HOST", "")
    yield Source(address, settings.upstream_key, settings.model_timeout)
