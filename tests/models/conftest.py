import pytest

from mayirun.models.server import backend_for


@pytest.fixture(params=["", "/v1"], ids=["ollama", "openai"])
def suffix(request):
    return request.param


@pytest.fixture
def backend(model, suffix):
    return backend_for(model.url + suffix, "", 30)
