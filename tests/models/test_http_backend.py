"""Cancelling, batching, TLS and proxy variables."""

import ssl
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from mayirun.errors import Refusal
from mayirun.models import http_backend
from mayirun.models.protocol import CancelHandle, ModelError, Request
from mayirun.models.server import backend_for
from tests.models.streams import HELLO, read, sse, text_of
from tests.support.model import Pause
from tests.support.server import free_port


@pytest.mark.parametrize("before", [[], ["Once"]], ids=["before the first token", "in the middle"])
def test_cancelling_wakes_the_reader_and_reaches_the_server(model, backend, before):
    pause, cancel_handle = Pause(), CancelHandle()
    model.say([*before, pause], "next")
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(read, backend, cancel_handle=cancel_handle)
        assert pause.reached.wait(30)
        cancel_handle.cancel()
        assert isinstance(reply.exception(30), ModelError)
    assert pause.hung_up.wait(30)
    assert text_of(read(backend)) == "next"


def test_a_request_cancelled_beforehand_asks_nothing(model, backend):
    cancel_handle = CancelHandle()
    cancel_handle.cancel()
    with pytest.raises(ModelError):
        read(backend, cancel_handle=cancel_handle)
    assert not model.requests


def test_proxy_variables_are_ignored(model, suffix, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{free_port()}")
    for name in ("http_proxy", "NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    assert backend_for(model.url + suffix, "", 30).models() == model.names


class ChunkedHandler(BaseHTTPRequestHandler):
    """Like a real server, it keeps connections alive and sends each token as an HTTP chunk."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        if self.server.stall:
            self.server.stall.set()
            self.rfile.read(1)
            return
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        with suppress(OSError):
            for text in [*sse(*[{"content": "ok"}] * self.server.tokens).splitlines(keepends=True), ""]:
                self.wfile.write(f"{len(text):x}\r\n{text}\r\n".encode())
                time.sleep(0.001)


@pytest.fixture(params=["http", "https"])
def chunked(request, tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), ChunkedHandler) as server:
        server.tokens, server.stall = 1, None
        server.url = f"{request.param}://127.0.0.1:{server.server_port}/v1"
        if request.param == "https":
            key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
            command = (
                "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
            )
            subprocess.run(
                [*command.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True
            )
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate, key)
            server.socket = context.wrap_socket(server.socket, server_side=True)
            monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_late_cancel_leaves_the_next_request_alone_and_that_can_be_cancelled_too(chunked):
    backend = backend_for(chunked.url, "", 30)
    for _ in range(3):
        cancel_handle = CancelHandle()
        assert text_of(read(backend, cancel_handle=cancel_handle)) == "ok"
        cancel_handle.cancel()
    chunked.stall, cancel_handle = threading.Event(), CancelHandle()
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(read, backend, cancel_handle=cancel_handle)
        assert chunked.stall.wait(30)
        cancel_handle.cancel()
        assert isinstance(reply.exception(30), ModelError)


def test_batching_pauses_for_several_tokens_at_a_time_and_not_before_the_first(chunked, monkeypatch):
    pauses = []
    clock = SimpleNamespace(monotonic=time.monotonic, sleep=lambda seconds: pauses.append(time.sleep(0.1)))
    monkeypatch.setattr(http_backend, "time", clock)
    chunked.tokens = 300
    chunks = backend_for(chunked.url, "", 30).stream(Request("m", HELLO, batched=True), CancelHandle())
    assert (next(chunks).text, pauses) == ("ok", [])
    assert text_of(chunks) == "ok" * 299
    assert 0 < len(pauses) < 100


@pytest.mark.parametrize("chunked", ["http"], indirect=True)
def test_the_pause_grows_with_the_replies_that_stream(chunked, monkeypatch):
    pauses, others = [], set(range(59))
    monkeypatch.setattr(http_backend, "time", SimpleNamespace(monotonic=lambda: 0, sleep=pauses.append))
    monkeypatch.setattr(http_backend, "_replies", others)
    monkeypatch.setattr(http_backend, "UNBATCHED_READS", 0)
    chunked.tokens = 300
    text_of(backend_for(chunked.url, "", 30).stream(Request("m", HELLO, batched=True), CancelHandle()))
    assert set(pauses) == {60 / http_backend.READS_PER_SECOND} and len(others) == 59


@pytest.mark.parametrize("chunked", ["https"], indirect=True)
def test_https_with_a_trusted_certificate_only(chunked, monkeypatch, tmp_path):
    backend = backend_for(chunked.url, "", 30)
    assert [text_of(read(backend)) for _ in range(3)] == ["ok"] * 3
    monkeypatch.delenv("SSL_CERT_FILE")
    with pytest.raises(ModelError, match="check its certificate"):
        read(backend_for(chunked.url, "", 30))
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "absent.pem"))
    with pytest.raises(Refusal, match="correct SSL_CERT_FILE"):
        backend_for(chunked.url, "", 30)
