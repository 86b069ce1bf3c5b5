"""Hanging up, and using a connection again."""

import json
import ssl
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from mayirun.models.protocol import CancelHandle, ModelError
from mayirun.models.upstream import Upstream
from tests.models.streams import read, sse, text_of
from tests.support.model import Pause


@pytest.mark.parametrize("before", [[], ["Once"]], ids=["before the first token", "in the middle"])
def test_a_hang_up_wakes_the_reader_and_reaches_the_server(model, backend, before):
    pause, line = Pause(), CancelHandle()
    model.say([*before, pause], "next")
    with ThreadPoolExecutor() as pool:
        reading = pool.submit(read, backend, line=line)
        assert pause.reached.wait(30)
        line.cancel()
        assert isinstance(reading.exception(30), ModelError)
    assert pause.hung_up.wait(30)
    assert text_of(read(backend)) == "next"


def test_a_line_hung_up_beforehand_asks_nothing(model, backend):
    line = CancelHandle()
    line.cancel()
    with pytest.raises(ModelError):
        read(backend, line=line)
    assert not model.requests


class KeepingAlive(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *arguments):
        pass

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.server.ports.append(self.client_address[1])
        if len(self.server.ports) == self.server.drop_at:
            self.close_connection = True
            return
        ollama = json.dumps({"message": {"role": "assistant", "content": "ok"}, "done": True}) + "\n"
        body = ollama if self.path == "/api/chat" else sse({"content": "ok"})
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self.wfile.write(f"{len(body):x}\r\n{body}\r\n0\r\n\r\n".encode())


@pytest.fixture
def keeping(suffix):
    with ThreadingHTTPServer(("127.0.0.1", 0), KeepingAlive) as server:
        server.ports, server.drop_at = [], 0
        server.backend = Upstream(f"http://127.0.0.1:{server.server_port}{suffix}", "", 30)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_connection_is_used_again_and_a_late_hang_up_leaves_it_alone(keeping):
    for _ in range(3):
        line = CancelHandle()
        assert text_of(read(keeping.backend, line=line)) == "ok"
        line.cancel()
    assert len(set(keeping.ports)) == 1


def test_a_kept_connection_that_the_server_drops_is_replaced(keeping):
    keeping.drop_at = 2
    assert [text_of(read(keeping.backend)) for _ in range(2)] == ["ok", "ok"]
    assert keeping.ports[0] == keeping.ports[1] != keeping.ports[2]


def test_https_with_a_trusted_certificate_only(tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with ThreadingHTTPServer(("127.0.0.1", 0), KeepingAlive) as server:
        server.ports, server.drop_at = [], 3
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"https://127.0.0.1:{server.server_port}/v1"
        with pytest.raises(ModelError, match="check its certificate"):
            read(Upstream(url, "", 30))
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        backend = Upstream(url, "", 30)
        assert [text_of(read(backend)) for _ in range(3)] == ["ok"] * 3
        server.shutdown()
    assert len(set(server.ports)) == 2
