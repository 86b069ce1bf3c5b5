"""The ways of hosted services and of strict servers, as their documentation gives them."""

import pytest

from mayirun.models.openai import OpenAIBackend
from mayirun.models.protocol import ModelError, Reasoning, WindowExceeded
from mayirun.models.server import backend_for
from tests.models.streams import HELLO, read, sse, text_of, upstream
from tests.support.model import Raw, Status

CALL = {"id": "a", "type": "function", "function": {"name": "f", "arguments": "{}"}}


def refusal(message, status=400):
    return Status(status, {"error": {"message": message}})


def test_a_refused_option_is_changed_and_that_is_remembered(model):
    model.say(
        refusal("Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."),
        refusal("Unsupported value: 'temperature' does not support 0 with this model."),
    )
    model.forever, backend = "Hi", upstream(model, "/v1")
    for _ in range(2):
        assert text_of(read(backend, options={"temperature": 0, "max_tokens": 9})) == "Hi"
    assert len(model.requests) == 4 and model.requests[-1]["max_completion_tokens"] == 9
    assert not model.requests[-1].keys() & {"temperature", "max_tokens"}


def test_a_refusal_that_no_change_mends_is_reported(model):
    model.forever = refusal("Unsupported parameter: 'max_tokens' or 'max_completion_tokens'")
    with pytest.raises(ModelError, match="Unsupported parameter"):
        read(upstream(model, "/v1"), options={"max_tokens": 9})
    assert len(model.requests) <= 3


@pytest.mark.parametrize(
    ("said", "given", "sent"),
    [
        ("thinking is enabled but reasoning_content is missing in assistant tool call message", {}, " "),
        ("property 'reasoning_content' is unsupported", {"reasoning_content": "Hm."}, None),
    ],
)
def test_earlier_thinking_goes_back_as_the_server_wants(model, said, given, sent):
    model.say(refusal(said), "Hi")
    read(
        upstream(model, "/v1"), [*HELLO, {"role": "assistant", "content": "", "tool_calls": [CALL], **given}]
    )
    assert model.requests[-1]["messages"][1].get("reasoning_content") == sent


@pytest.mark.parametrize(
    "said", ["the model is loaded with context length of only 2048 tokens", "n_keep (3000) >= n_ctx (2048)"]
)
def test_lm_studios_overflows_name_the_window(model, said):
    model.say(refusal(said))
    with pytest.raises(WindowExceeded) as raised:
        read(upstream(model, "/v1"))
    assert raised.value.window == 2048


def test_mistrals_chunks_are_read(model):
    thought = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}
    model.say(Raw(sse({"content": [thought]}, {"content": [{"type": "text", "text": "Hi"}]})))
    chunks = read(upstream(model, "/v1"))
    assert (text_of(chunks, Reasoning), text_of(chunks)) == ("Hm.", "Hi")


@pytest.mark.parametrize("root", ["/v1beta/openai/", "/openai/v1"])
def test_other_roots_are_openai_compatible(model, root):
    model.answers[f"{root.rstrip('/')}/models"] = {"data": [{"id": "m"}]}
    backend = backend_for(model.url + root, "", 30)
    assert isinstance(backend, OpenAIBackend) and backend.models() == ["m"]


def test_only_a_distant_server_is_reached_through_the_proxy(model, other_model, monkeypatch):
    monkeypatch.setenv("http_proxy", other_model.url)
    monkeypatch.setenv("no_proxy", "none.invalid")
    other_model.answers["http://models.invalid/v1/models"] = {"data": [{"id": "far"}]}
    assert backend_for("http://models.invalid/v1", "", 30).models() == ["far"]
    assert upstream(model, "/v1").models() == model.names
