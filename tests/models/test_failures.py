"""Each way of failing has its own sentence, which names the fix."""

import pytest

from mayirun.errors import Refusal
from mayirun.models.http_backend import MAX_LINE
from mayirun.models.protocol import ModelError, ModelMissing, ToolsUnsupported, WindowExceeded
from mayirun.models.server import backend_for
from mayirun.models.upstream_address import normalise
from tests.models.streams import read, text_of, upstream
from tests.support.model import CRASH, Pause, Raw, Status
from tests.support.server import free_port

LLAMA_OVERFLOW = {
    "type": "exceed_context_size_error",
    "message": "the request exceeds the available context size",
}


@pytest.mark.parametrize(
    ("reply", "kind", "sentence"),
    [
        (Status(400, {"error": "tiny does not support tools"}), ToolsUnsupported, "--call-style fence"),
        (
            Status(500, {"error": {"message": "tools param requires --jinja flag"}}),
            ToolsUnsupported,
            "cannot call",
        ),
        (Status(400, {"error": "the input length exceeds the context length"}), WindowExceeded, "too long"),
        (Status(500, {"error": "out of memory"}), ModelError, r"failed \(out of memory\); check its log"),
        (Status(502, "<html>Bad gateway</html>"), ModelError, r"failed \(502\)"),
        (Status(403, {}), ModelError, "set MAYIRUN_UPSTREAM_KEY"),
        (Status(404, "404 page not found"), ModelError, "did not answer like a model server"),
        (Status(302, ""), ModelError, "did not answer like a model server"),
        (Raw("data: [1]\n\n"), ModelError, "did not answer like a model server"),
        (Raw("<html>Welcome</html>"), ModelError, "did not answer like a model server"),
        (["Once", CRASH], ModelError, "broke off its reply"),
        ([CRASH], ModelError, "broke off its reply"),
    ],
)
def test_sentence(model, backend, reply, kind, sentence):
    model.say(reply)
    with pytest.raises(ModelError, match=sentence) as caught:
        read(backend)
    assert type(caught.value) is kind


def test_an_error_inside_a_stream(model):
    model.say(Raw('data: {"error": {"message": "slot lost"}}\n\n'))
    with pytest.raises(ModelError, match="slot lost"):
        read(upstream(model, "/v1"))


def test_an_overflow_tells_the_real_window(model):
    model.say(Status(400, {"error": LLAMA_OVERFLOW | {"n_ctx": 2048}}))
    with pytest.raises(WindowExceeded) as caught:
        read(upstream(model, "/v1"))
    assert caught.value.window == 2048


def test_a_missing_model(backend, suffix):
    with pytest.raises(ModelMissing, match="no model called huge" if suffix else "`ollama pull huge`"):
        read(backend, model="huge")


def test_a_server_that_is_down_is_named_without_its_password(suffix):
    address = f"127.0.0.1:{free_port()}{suffix}"
    backend = backend_for(f"http://me:hunter2@{address}", "", 30)
    for use in (backend.models, lambda: backend.describe("a"), lambda: read(backend)):
        with pytest.raises(ModelError, match=f"at http://{address} is not answering; start it"):
            use()


def test_https_to_a_plain_server(model, suffix):
    with pytest.raises(ModelError, match="No secure connection"):
        backend_for(f"https://127.0.0.1:{model.port}{suffix}", "", 30).models()


def test_silence(model, suffix):
    model.say([Pause()])
    with pytest.raises(ModelError, match=r"went silent.*model_timeout") as caught:
        read(upstream(model, suffix, silence=0.02))
    assert caught.value.status == 504


@pytest.mark.parametrize("status", [200, 500])
def test_an_endless_line(model, backend, status):
    model.say(Status(status, "x" * (MAX_LINE + 1)))
    with pytest.raises(ModelError, match="a line of over"):
        read(backend)


def test_the_key_is_sent_and_never_shown(model, suffix):
    model.key = "sk-secret"
    with pytest.raises(ModelError, match="wants a valid key"):
        upstream(model, suffix).models()
    backend = upstream(model, suffix, key="sk-secret")
    model.say("ok", Status(400, {"error": "sk-secret is over its quota"}))
    assert backend.describe(backend.models()[0]).window == 4096
    assert text_of(read(backend)) == "ok"
    with pytest.raises(ModelError, match="… is over its quota"):
        read(backend)


def test_a_key_that_no_header_can_carry():
    with pytest.raises(Refusal, match="paste it again"):
        backend_for("", "sk-a\nb", 30)


@pytest.mark.parametrize(
    ("written", "url"),
    [
        ("", "http://127.0.0.1:11434"),
        ("0.0.0.0", "http://127.0.0.1:11434"),
        (":9000", "http://127.0.0.1:9000"),
        (' "box.example:9000" ', "http://box.example:9000"),
        ("box.example/ollama/", "http://box.example:11434/ollama"),
        ("http://box.example", "http://box.example"),
        ("HTTPS://box.example/v1/", "https://box.example/v1"),
        ("::", "http://[::1]:11434"),
        ("::1", "http://[::1]:11434"),
        ("[::]:9000", "http://[::1]:9000"),
        ("http://me:pw@box.example:81", "http://me:pw@box.example:81"),
    ],
)
def test_spellings_of_an_address(written, url):
    assert normalise(written) == url


@pytest.mark.parametrize(
    "written", ["ftp://box.example", "box:port", "box:70000", "two words", "http://[::1"]
)
def test_addresses_that_are_not_valid(written):
    with pytest.raises(Refusal, match="write it like"):
        normalise(written)
