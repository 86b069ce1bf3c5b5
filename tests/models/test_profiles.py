"""What a server says of a model, and the profile that follows from it."""

import pytest

from mayirun.errors import Refusal
from mayirun.models.profiles import Choices, ModelProfiles
from mayirun.models.protocol import CancelHandle
from mayirun.models.server import ModelServer
from mayirun.settings import Settings
from tests.models.streams import upstream
from tests.support.model import _Handler

TINY = "tiny:latest"


@pytest.fixture
def profile_of(model, tmp_path):
    def profile_of(suffix="", name=TINY, **options):
        server = ModelServer(upstream(model, suffix), Settings())
        return ModelProfiles(tmp_path, Settings()).profile(server, name, CancelHandle(), **options)

    return profile_of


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
def test_a_chats_window_is_granted_as_far_as_the_server_can(model, profile_of, suffix, wanted, granted):
    model.window = 32_768
    assert profile_of(suffix, window=wanted).window == granted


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
def test_vision_is_taken_from_what_the_server_reports(profile_of, monkeypatch, suffix, answer, sees):
    def reply(handler):
        handler.rfile.read(int(handler.headers["Content-Length"] or 0))
        handler._json(answer)

    monkeypatch.setattr(_Handler, "do_GET", reply)
    monkeypatch.setattr(_Handler, "do_POST", reply)
    assert profile_of(suffix, "m").vision is sees


def test_vllm_is_offered_tools_and_leaves_the_temperature_alone(model, profile_of):
    model.answers["/v1/models"] = {"data": [{"id": TINY, "owned_by": "vllm", "max_model_len": 40_960}]}
    profile = profile_of("/v1")
    assert (profile.style, profile.vision, profile.window, profile.temperature) == (
        "native",
        True,
        40_960,
        None,
    )


def test_lm_studio_is_asked_on_its_own_api(model, profile_of):
    abilities = {"vision": True, "trained_for_tool_use": True}
    running = [{"id": TINY, "config": {"context_length": 16_000}}]
    entry = {"key": "tiny", "type": "llm", "capabilities": abilities, "loaded_instances": running}
    model.answers["/api/v1/models"] = {"models": [entry]}
    profile = profile_of("/v1")
    assert (profile.style, profile.vision, profile.window) == ("native", True, 16_000)


def test_a_template_that_drops_calls_is_not_offered_tools(model, profile_of):
    model.answers["/props"] = {"chat_template_caps": {"supports_tools": True, "supports_tool_calls": False}}
    assert profile_of("/v1").style == "fence"


@pytest.mark.parametrize(("family", "style"), [("granite", "native"), ("smollm3", "fence")])
def test_on_ollama_that_goes_by_the_models_family_too(model, profile_of, family, style):
    facts = {"general.architecture": family}
    model.answers["/api/show"] = {"capabilities": ["tools"], "model_info": facts}
    assert profile_of().style == style


def test_a_model_is_greedy_only_while_it_does_not_think(model, profile_of):
    model.answers["/props"] = {"chat_template_caps": {}, "chat_template": "{% if enable_thinking %}"}
    assert [profile_of("/v1", thinking=on).temperature for on in (None, True, False)] == [None, None, 0]


@pytest.mark.parametrize(("own", "window"), [(4096, 8192), (32_768, 32_768)])
def test_ollamas_own_window_is_never_shrunk(model, profile_of, own, window):
    model.window, running = 131_072, []
    model.answers["/api/ps"] = {"models": running}
    model.answers["/api/generate"] = lambda body: running.append(body | {"context_length": own}) or {}
    assert profile_of().window == window


def test_a_routers_model_is_loaded_only_for_a_request(model):
    asked = []
    model.answers["/v1/models"] = {"data": [{"id": TINY, "status": {"value": "unloaded"}}]}
    model.answers["/props"] = lambda _: asked.append(TINY) or {}
    server = ModelServer(upstream(model, "/v1"), Settings())
    assert (server.describe(TINY).loaded, asked) == (False, [])
    server.describe(TINY, CancelHandle())
    assert asked == [TINY]


def test_a_flag_wins_over_the_owner_and_the_owner_over_what_was_learnt(model, tmp_path):
    model.tools = True
    server = ModelServer(upstream(model), Settings())

    def after_restart(**settings):
        profiles = ModelProfiles(tmp_path, Settings(**settings))
        return profiles, profiles.profile(server, TINY)

    profiles, profile = after_restart()
    profiles.learn(profile, prefers_fences=True)
    profiles, profile = after_restart()
    assert (profile.style, profiles.takes_proxy_tools(profile)) == ("fence", False)
    profiles.choose(profile, Choices(style="tag", window=2000))
    assert (after_restart()[1].style, after_restart()[1].window) == ("tag", 2000)
    assert after_restart(call_style="native")[1].style == "native"
    profiles.reset(profile)
    assert after_restart()[1].style == "native"


def test_a_refusal_of_a_clients_tools_leaves_the_chats_style_alone(model, tmp_path):
    model.tools = True
    server, profiles = ModelServer(upstream(model), Settings()), ModelProfiles(tmp_path, Settings())
    profiles.refused_proxy_tools(profiles.profile(server, TINY))
    profile = profiles.profile(server, TINY)
    assert (profiles.takes_proxy_tools(profile), profile.style) == (False, "native")


@pytest.mark.parametrize("text", ["{", "[]", '{"m@s": {"choices": {"style": "loud"}}}'])
def test_a_damaged_file_is_named(tmp_path, text):
    (tmp_path / "profiles.json").write_text(text)
    with pytest.raises(Refusal, match=r"profiles\.json is damaged"):
        ModelProfiles(tmp_path, Settings())


@pytest.mark.parametrize(
    ("name", "is_tiny"),
    [
        ("SmolLM2-1.7B-Q8_0", True),
        ("gemma3:270m", True),
        ("Qwen2.5-7B-1M", False),
        ("30B-A1B", False),
        ("x", False),
    ],
)
def test_a_models_size_is_read_from_its_name_where_the_server_gives_none(model, profile_of, name, is_tiny):
    model.models = [name]
    assert profile_of("/v1", name).is_tiny == is_tiny
