import pytest

from mayirun.models.upstream import Upstream


@pytest.fixture(params=["", "/v1"], ids=["ollama", "openai"])
def suffix(request):
    return request.param


@pytest.fixture
def backend(model, suffix):
    return Upstream(model.url + suffix, "", 30)
