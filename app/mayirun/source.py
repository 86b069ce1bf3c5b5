"""Where replies come from, as the settings and the machine decide."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from mayirun.backends.upstream import Upstream
from mayirun.settings import Settings

Source = Upstream


@contextmanager
def open_source(settings: Settings, environ: Mapping[str, str]) -> Iterator[Source]:
    address = settings.upstream or environ.get("OLLAMA_HOST", "")
    yield Upstream(address, settings.upstream_key, settings.model_timeout)
