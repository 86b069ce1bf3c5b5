"""What a server says of a model, and the window that a chat then gets."""

from types import SimpleNamespace

import pytest

from mayirun.models.profiles import MAX_MODELS, ModelProfiles
from mayirun.models.protocol import ModelInfo
from mayirun.settings import Settings
from tests.models.streams import upstream
from tests.support.model import _Handler


@pytest.mark.parametrize(
    ("suffix", "wanted", "granted"),
    [
        ("", 0, 8192),
        ("", 2048, 2048),
        ("", 20_000, 20_000),
        ("", 99_000, 32_768),
        ("/v1", 0, 32_768),
        ("/v1", 2048, 2048),
        ("/v1", 99_000, 32_768),
    ],
)
def test_a_chats_window_is_granted_as_far_as_the_server_can(model, suffix, wanted, granted):
    model.window = 32_768
    assert ModelProfiles(upstream(model, suffix), Settings()).profile("", wanted).window == granted


@pytest.mark.parametrize(
    ("suffix", "answer", "sees"),
    [
        ("", {"capabilities": ["completion", "vision"]}, True),
        ("", {"capabilities": ["completion"]}, False),
        ("/v1", {"modalities": {"vision": True}}, True),
        ("/v1", {"modalities": {"vision": False}}, False),
        ("/v1", {"data": [{"id": "m", "architecture": {"input_modalities": ["text", "image"]}}]}, True),
        ("/v1", {"data": [{"id": "m", "input_modalities": ["image"]}]}, True),
        ("/v1", {"data": [{"id": "m", "architecture": "llama"}]}, False),
    ],
)
def test_vision_is_taken_from_what_the_server_reports(model, monkeypatch, suffix, answer, sees):
    def reply(handler):
        handler.rfile.read(int(handler.headers["Content-Length"] or 0))
        handler._json(answer)

    monkeypatch.setattr(_Handler, "do_GET", reply)
    monkeypatch.setattr(_Handler, "do_POST", reply)
    assert ModelProfiles(upstream(model, suffix), Settings()).profile("m").vision is sees


def test_the_chats_and_the_proxy_share_a_look_up_but_not_a_refusal():
    described = []
    backend = SimpleNamespace(describe=lambda name: described.append(name) or ModelInfo(True, 4096))
    profiles = ModelProfiles(backend, Settings())
    profiles.refused_proxy_tools("a")
    assert (profiles.takes_proxy_tools("a"), profiles.profile("a").style) == (False, "native")
    profiles.refused_tools(profiles.profile("b"))
    assert (profiles.takes_proxy_tools("b"), profiles.profile("b").style) == (True, "fence")
    assert described == ["a", "b"]
    for number in range(MAX_MODELS):
        profiles.describe(str(number))
    profiles.describe("a")
    assert described.count("a") == 2
