from contextlib import closing

import pytest

from tests.proxy.client import Client, Proxy
from tests.support.model import Model


@pytest.fixture(scope="package")
def proxies(tmp_path_factory):
    """One proxy for each kind of upstream, shared because they are stateless and slow to start."""
    with closing(Model()) as model:
        started = {
            kind: Proxy(tmp_path_factory.mktemp("proxy"), model.url + suffix)
            for kind, suffix in (("ollama", ""), ("openai", "/v1"))
        }
        yield model, started
        for proxy in started.values():
            proxy.stop()


@pytest.fixture(params=["ollama whole", "ollama streamed", "openai whole", "openai streamed"])
def client(request, proxies):
    (model, started), (kind, way) = proxies, request.param.split()
    return Client(started[kind], model, way == "streamed")


@pytest.fixture
def plain(proxies):
    """For what does not depend on the upstream's kind or on streaming."""
    model, started = proxies
    return Client(started["openai"], model, False)
